"""Score real radiographs with each kind of model, beside that model's own pipeline.

    python -m benchmarks.parity

Needs torchxrayvision and the `transformers` extra. The weights are ImageNet's, from Hugging Face, with a
two-class head that is fitted here. Each model's threshold is its median score, where most could flip.
"""

import json
import tempfile
import warnings
from collections.abc import Callable
from datetime import UTC
from pathlib import Path

import numpy as np
import timm
import torch
import torchvision
from huggingface_hub import snapshot_download
from PIL import Image

from benchmarks import datasets
from benchmarks.accuracy import print_table
from shiftaudit import read_image
from shiftaudit.imaging import read_files
from shiftaudit.models import describe_model

Own = Callable[[Path], float]
"""A model's own pipeline, from a file to the probability of the second class."""

CLASSES = 'classes = ["normal", "finding"]\nactivation = "softmax"\n'
TORCHVISION = """\
weights = "model.pth"
architecture = "torchvision:resnet18"
pixels = "pillow"
mean = [0.485, 0.456, 0.406]
std = [0.229, 0.224, 0.225]
preprocessing = [
  { _target_ = "torchvision.transforms.Resize", size = 256 },
  { _target_ = "torchvision.transforms.CenterCrop", size = 224 },
  { _target_ = "torchvision.transforms.ToTensor" },
]
"""
XRAY = """\
weights = "model.ts"
channels = 1
preprocessing = [
  { _target_ = "ScaleIntensityRange", a_min = 0, a_max = 1, b_min = -1024, b_max = 1024 },
  { _target_ = "CenterSquareCrop" },
  { _target_ = "ToNumpy" },
  { _target_ = "torchxrayvision.datasets.XRayResizer", size = 224 },
]
"""


def resnet(inputs: list[torch.Tensor], scale: float = 1) -> torch.nn.Module:
    """Its head is the features' first principal component, so that scores spread over all of 0 to 1."""
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, in_chans=len(inputs[0]), num_classes=2)
    network.conv1.weight.data *= scale
    features = network.eval().forward_head(network.forward_features(torch.stack(inputs)), pre_logits=True)
    fit_head(network.fc, features)
    return network


def fit_head(head: torch.nn.Linear, features: torch.Tensor) -> None:
    direction = torch.linalg.svd(features - features.mean(0), full_matrices=False).Vh[0]
    direction = direction / (features @ direction).std()
    head.weight.data = torch.stack([-direction, direction])
    head.bias.data = -head.weight.data @ features.mean(0)


def scorer(network: torch.nn.Module, prepare: Callable[[Path], torch.Tensor]) -> Own:
    return lambda file: float(network(prepare(file)[None]).softmax(1)[0, 1])


def write_torchvision(folder: Path, sample: list[Path]) -> Own:
    preset = torchvision.models.ResNet18_Weights.DEFAULT.transforms()  # Resize(256), CenterCrop(224).

    def prepare(file: Path) -> torch.Tensor:
        return preset(Image.open(file).convert("RGB"))

    network = torchvision.models.resnet18(num_classes=2).eval()
    network.load_state_dict(resnet([*map(prepare, sample)]).state_dict())
    torch.save(network.state_dict(), folder / "model.pth")
    (folder / "model.toml").write_text(CLASSES + TORCHVISION)
    return scorer(network, prepare)


def write_xray(folder: Path, sample: list[Path]) -> Own:
    import torchxrayvision as xrv

    def prepare(file: Path) -> torch.Tensor:
        image = xrv.datasets.normalize(np.asarray(Image.open(file).convert("L")), 255)[None]
        return torch.from_numpy(xrv.datasets.XRayResizer(224)(xrv.datasets.XRayCenterCrop()(image)))

    network = resnet([*map(prepare, sample)], scale=1 / 512)
    torch.jit.save(torch.jit.script(network), folder / "model.ts")
    (folder / "model.toml").write_text(CLASSES + XRAY)
    return scorer(network, prepare)


def write_bundle(folder: Path, sample: list[Path]) -> Own:
    from monai.bundle import ConfigParser

    steps = {
        "LoadImaged": {"ensure_channel_first": True},
        "ScaleIntensityRangePercentilesd": {"lower": 1, "upper": 99, "b_min": -2, "b_max": 2, "clip": True},
        "Resized": {"spatial_size": 224, "size_mode": "longest"},
        "SpatialPadd": {"spatial_size": [224, 224]},
    }
    transforms = [{"_target_": name, "keys": "image"} | arguments for name, arguments in steps.items()]
    config = {
        "network_def": {
            "_target_": "timm.create_model",
            "model_name": "resnet18",
            "in_chans": 1,
            "num_classes": 2,
        },
        "preprocessing": {"_target_": "Compose", "transforms": transforms},
        "postprocessing": {"_target_": "Activationsd", "keys": "pred", "softmax": True},
    }
    formats = {"outputs": {"pred": {"channel_def": {0: "normal", 1: "finding"}}}}
    (folder / "configs").mkdir()
    (folder / "models").mkdir()
    (folder / "configs" / "inference.json").write_text(json.dumps(config))
    (folder / "configs" / "metadata.json").write_text(json.dumps({"network_data_format": formats}))
    compose = ConfigParser(config).get_parsed_content("preprocessing")

    def prepare(file: Path) -> torch.Tensor:
        return compose({"image": file})["image"].as_tensor()

    network = resnet([*map(prepare, sample)])
    torch.save(network.state_dict(), folder / "models" / "model.pt")
    return scorer(network, prepare)


def write_hugging_face(folder: Path, sample: list[Path]) -> Own:
    import transformers

    source = snapshot_download("microsoft/resnet-50", allow_patterns=["*.json", "*.safetensors"])
    processor = transformers.AutoImageProcessor.from_pretrained(source)
    network = transformers.AutoModelForImageClassification.from_pretrained(
        source, id2label={0: "normal", 1: "finding"}, label2id={}, ignore_mismatched_sizes=True
    ).eval()
    batch = processor([Image.open(file).convert("RGB") for file in sample], return_tensors="pt")
    fit_head(network.classifier[1], network.resnet(**batch).pooler_output.flatten(1))
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    own = transformers.pipeline("image-classification", str(folder), device="cpu")
    return lambda file: next(row["score"] for row in own(str(file)) if row["label"] == "finding")


@torch.no_grad()
def main(count: int = 116) -> None:
    warnings.simplefilter("ignore")
    names = np.random.default_rng(0).permutation(datasets.columns("chest/index.csv")["file"])[:count]
    small = [datasets.root() / "chest" / name for name in names]
    large = (
        "cr_fuji_rg3_rle",
        "cr_fuji_chest_pseudo_phi_rle",
        "dx_fuji_mono1_inverse",
        "rsna_chest_sc_jpeg8",
    )
    dicoms = [datasets.root() / "dicom_zoo" / f"{name}.dcm" for name in large]
    writers = {
        "MONAI bundle": write_bundle,
        "torchvision, Resize and CenterCrop": write_torchvision,
        "Hugging Face": write_hugging_face,
        "torchxrayvision-style": write_xray,
    }
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        # Only MONAI reads DICOM. The other pipelines are given those files as exported pictures.
        exported = [Path(scratch, f"{file.stem}.png") for file in dicoms]
        for file, picture in zip(dicoms, exported, strict=True):
            Image.fromarray(np.rint(255 * read_image(file, None)).astype(np.uint8)).save(picture)
        for name, write in writers.items():
            folder, files = (
                Path(tempfile.mkdtemp(dir=scratch)),
                small + (dicoms if write is write_bundle else exported),
            )
            theirs = np.array([*map(write(folder, small[:24]), files)])
            model = describe_model(folder)
            readings = read_files(files, [model.view], UTC, workers=1)
            ours = model.score([reading.images[model.view] for reading in readings])[:, 1]
            flipped = np.sum((ours >= np.median(theirs)) != (theirs >= np.median(theirs)))
            rows.append([name, len(files), f"{theirs.std():.2f}", f"{abs(ours - theirs).max():.1e}", flipped])
    print_table("Parity", ["Model", "Images", "SD of scores", "Largest difference", "Flipped"], rows)


if __name__ == "__main__":
    main()
