import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
import yaml
from monai.bundle import ConfigParser
from PIL import Image
from safetensors.torch import save_file

from shiftaudit import ShiftAuditError
from shiftaudit.models import describe_model
from tests.models.makers import small_network, texture, write_png, write_radiograph

SCRIPT = """
from tests.models.makers import small_network

def Net(out_channels, in_channels):
    return small_network(out_channels, channels=in_channels)

def Gamma():
    return lambda image: image ** %s
"""


def write_bundle(folder, *, classes=("normal", "mass", "nodule"), channels=1, gamma=2, **changes):
    steps = [
        {"_target_": "LoadImaged", "keys": ["image"], "ensure_channel_first": True},
        {"_target_": "ScaleIntensityRanged", "keys": ["image", "label"], "a_min": 0, "a_max": 1000},
        {"_target_": "Lambdad", "keys": "image", "func": {"_target_": "scripts.own.Gamma"}},
        {"_target_": "Resized", "keys": "image", "spatial_size": "@size"},
        {"_target_": "NormalizeIntensityd", "keys": "image", "channel_wise": True},
    ]
    config = {
        "imports": ["$import glob"],
        "device": "$torch.device('cuda:0')",
        "size": [32, 32],
        "datalist": "$glob.glob('/absent/*')",
        "network_def": {"_target_": "scripts.own.Net", "out_channels": len(classes), "in_channels": channels},
        "network": "$@network_def.to(@device)",
        "preprocessing": {"_target_": "Compose", "transforms": steps},
        "dataset": {"_target_": "Dataset", "data": "@datalist", "transform": "@preprocessing"},
        "inferer": {"_target_": "SimpleInferer"},
        "postprocessing": {"_target_": "Activationsd", "keys": "pred", "softmax": True},
    } | changes
    for name in ("configs", "models", "scripts"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "configs" / "inference.yaml").write_text(yaml.safe_dump(config))
    formats = {"outputs": {"pred": {"channel_def": dict(enumerate(classes))}}}
    (folder / "configs" / "metadata.json").write_text(json.dumps({"network_data_format": formats}))
    (folder / "scripts" / "own.py").write_text(SCRIPT % gamma)
    network = small_network(len(classes), channels=channels)
    torch.save({"model": network.state_dict()}, folder / "models" / "model.pt")
    return folder


@pytest.fixture
def own_logits(monkeypatch):
    """As MONAI itself runs the bundle."""

    def run(folder, file):
        monkeypatch.syspath_prepend(folder)
        for name in ("scripts", "scripts.own"):
            sys.modules.pop(name, None)
        parser = ConfigParser(ConfigParser.load_config_file(folder / "configs" / "inference.yaml"))
        image = parser.get_parsed_content("preprocessing")({"image": file, "label": torch.zeros(1)})["image"]
        return parser.get_parsed_content("network_def")(image.as_tensor()[None])[0].detach()

    return run


@pytest.mark.filterwarnings("ignore:PydicomReader")
def test_bundles_score_files_as_monai_does_each_with_its_own_scripts(tmp_path, own_logits):
    keywords = {"PhotometricInterpretation": "MONOCHROME1", "RescaleSlope": 2, "RescaleIntercept": 300}
    files = [write_png(tmp_path / "a.png"), write_radiograph(tmp_path / "b.dcm", 1, **keywords)]
    folders = [write_bundle(tmp_path / str(gamma), gamma=gamma) for gamma in (2, 3)]
    models = [describe_model(folder) for folder in folders]
    ours = [[model.score_file(file) for file in files] for model in models]
    theirs = [[own_logits(folder, file).softmax(0) for file in files] for folder in folders]
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert models[0].id != models[1].id
    assert (models[0].classes, models[0].size) == (("normal", "mass", "nodule"), (32, 32))


def test_a_bundle_for_colour_pictures_is_given_a_dicom_file_as_one(tmp_path, own_logits):
    folder, grey = write_bundle(tmp_path / "bundle", channels=3), write_png(tmp_path / "grey.png")
    Image.open(grey).convert("RGB").save(tmp_path / "colour.png")
    expected = own_logits(folder, tmp_path / "colour.png").softmax(0)
    np.testing.assert_allclose(describe_model(folder).score_file(grey), expected, atol=1e-6)
    dicom = write_radiograph(tmp_path / "a.dcm", WindowCenter=2048, WindowWidth=4096)
    np.testing.assert_allclose(describe_model(folder).score_file(dicom), expected, atol=1e-3)


def test_a_bundles_id_ignores_its_place_and_its_data(tmp_path):
    first, second = write_bundle(tmp_path / "a"), write_bundle(tmp_path / "b", datalist=["other"])
    assert describe_model(first).id == describe_model(second).id
    assert describe_model(write_bundle(second, size=[48, 48])).id != describe_model(first).id


def test_a_bundles_outputs_follow_its_postprocessing_and_put_the_negative_class_first(tmp_path, own_logits):
    file, sigmoid = (
        write_png(tmp_path / "a.png"),
        {"_target_": "Activationsd", "keys": "pred", "sigmoid": True},
    )
    findings = write_bundle(tmp_path / "findings", postprocessing=sigmoid)
    single = write_bundle(tmp_path / "single", classes=["mass"], postprocessing=sigmoid)
    reverse = write_bundle(tmp_path / "reverse", classes=["abnormal", "normal"])
    assert describe_model(findings).multi_label
    assert describe_model(single).classes == ("no mass", "mass")
    assert describe_model(reverse).classes == ("normal", "abnormal")
    for folder, expected in [
        (findings, own_logits(findings, file).sigmoid()),
        (single, own_logits(single, file).sigmoid()),
        (reverse, own_logits(reverse, file).softmax(0)[:1]),
    ]:
        np.testing.assert_allclose(
            describe_model(folder).score_file(file)[-len(expected) :], expected, atol=1e-6
        )


def test_a_bundle_that_started_from_pretrained_weights_downloads_none_and_rescales_as_they_do(tmp_path):
    network = {"_target_": "torchvision.models.get_model", "name": "googlenet", "weights": "DEFAULT"}
    network |= {"init_weights": False}
    folder = write_bundle(tmp_path, channels=3, network_def=network | {"num_classes": 3, "in_channels": None})
    config = yaml.safe_load((path := folder / "configs" / "inference.yaml").read_text())
    del config["network_def"]["in_channels"]
    config["preprocessing"] = [
        {"_target_": "Resize", "spatial_size": [32, 32]},
        {"_target_": "RepeatChannel", "repeats": 3},
    ]
    path.write_text(yaml.safe_dump(config))
    own = torchvision.models.GoogLeNet(3, aux_logits=False, transform_input=True, init_weights=False)
    for layer in own.modules():
        layer.momentum = 1.0
    images = torch.rand(8, 1, 32, 32, generator=torch.manual_seed(0))
    own(images.repeat(1, 3, 1, 1))
    torch.save(own.state_dict(), folder / "models" / "model.pt")
    expected = own.eval()(images.repeat(1, 3, 1, 1)).softmax(1).detach()
    np.testing.assert_allclose(describe_model(folder).score(images[:, 0].numpy()), expected, atol=0.02)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inferer": {"_target_": "SlidingWindowInferer"}}, "SlidingWindowInferer"),
        ({"network_def": {"_target_": "DenseNet121", "spatial_dims": 3}}, "for volumes"),
        ({"network_def": {"_target_": "absent.Net"}}, "cannot build the network"),
        (
            {"preprocessing": {"_target_": "LoadImaged", "keys": "image", "reader": "NumpyReader"}},
            "NumpyReader",
        ),
        ({"postprocessing": [{"_target_": "Lambdad", "keys": "pred"}, "@last"]}, "may change its scores"),
        ({"postprocessing": {"_target_": "Activationsd", "other": "$torch.tanh"}}, "may change its scores"),
    ],
)
def test_a_bundle_that_cannot_be_followed_is_refused_with_the_cause(tmp_path, changes, message):
    with pytest.raises(ShiftAuditError, match=message):
        describe_model(write_bundle(tmp_path, **changes)).score_file(write_png(tmp_path / "a.png"))


def test_a_bundle_is_scored_with_the_weights_and_the_activation_that_it_names(tmp_path, own_logits):
    loader = {"_target_": "CheckpointLoader", "load_path": "$@bundle_root + '/models/model_v2.pt'"}
    sigmoid = {"_target_": "Activationsd", "keys": "pred", "other": "$torch.sigmoid"}
    steps = [{"_target_": "EnsureTyped", "keys": "pred"}, "@last", {"_target_": "Lambdad", "keys": "pred"}]
    write_bundle(tmp_path, handlers=[loader], last=sigmoid, postprocessing=steps)
    older = (tmp_path / "models" / "model.pt").rename(tmp_path / "models" / "model_v2.pt")
    torch.save({key: -value for key, value in torch.load(older)["model"].items()}, older.with_stem("model"))
    file = write_png(tmp_path / "a.png")
    expected = own_logits(tmp_path, file).sigmoid()
    np.testing.assert_allclose(describe_model(tmp_path).score_file(file), expected, atol=1e-6)


def test_pilreader_gets_all_16_bits_of_a_png(tmp_path, own_logits):
    steps = [
        {"_target_": "LoadImaged", "keys": "image", "reader": "PILReader", "ensure_channel_first": True},
        {"_target_": "ScaleIntensityRanged", "keys": "image", "a_min": 0, "a_max": 1000},
        {"_target_": "Resized", "keys": "image", "spatial_size": [32, 32]},
    ]
    write_bundle(tmp_path, preprocessing={"_target_": "Compose", "transforms": steps})
    Image.fromarray((4095 * texture(0)).astype("u2")).save(file := tmp_path / "a.png")
    expected = own_logits(tmp_path, file).softmax(0)
    np.testing.assert_allclose(describe_model(tmp_path).score_file(file), expected, atol=1e-6)


@pytest.mark.parametrize(
    "classes", [["normal", "abnormal"], ["normal", "mass"], ["mass", "Normal"], ["no mass", "mass"]]
)
def test_renaming_a_folders_classes_does_not_move_their_scores(tmp_path, classes):
    write_bundle(tmp_path, classes=["abnormal", "normal"])
    logits, own = np.array([[2.0, 0.0]]), describe_model(tmp_path).outputs
    (tmp_path / "model.toml").write_text(f'weights = "."\nclasses = {json.dumps(classes)}')
    renamed = describe_model(tmp_path).outputs
    assert renamed.classes[1] in ("abnormal", "mass")
    assert renamed.probabilities(logits)[0, 1] == own.probabilities(logits)[0, 1] > 0.5


def test_three_classes_in_another_order_than_the_folders_are_refused(tmp_path):
    (write_bundle(tmp_path) / "model.toml").write_text(
        'weights = "."\nclasses = ["normal", "nodule", "mass"]'
    )
    with pytest.raises(ShiftAuditError, match="another order"):
        describe_model(tmp_path)


def test_a_model_file_supplies_what_a_folder_lacks(tmp_path):
    (write_bundle(tmp_path) / "configs" / "metadata.json").unlink()
    with pytest.raises(ShiftAuditError, match="does not name its classes"):
        describe_model(tmp_path)
    (tmp_path / "model.toml").write_text('weights = "."\nclasses = ["a", "b", "c"]')
    assert describe_model(tmp_path).classes == ("a", "b", "c")


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "holds no model.toml"), ("m.onnx", "in a model.toml"), ("moved", "is not there")],
)
def test_a_path_that_describes_no_model_is_explained(tmp_path, name, message):
    (tmp_path / "m.onnx").write_bytes(b"\x08\xff")
    with pytest.raises(ShiftAuditError, match=message):
        describe_model(tmp_path / name)


@pytest.fixture(scope="module")
def hugging_face(tmp_path_factory):
    """A folder, a file, and the scores that the folder's own pipeline gives it."""
    folder = tmp_path_factory.mktemp("hugging-face")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    labels = {0: "normal", 1: "mass", 2: "nodule"}
    config = transformers.ViTConfig(
        image_size=32, patch_size=8, id2label=labels, initializer_range=0.5, **sizes
    )
    transformers.ViTForImageClassification(config).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8).save_pretrained(folder)
    file = write_png(tmp_path_factory.mktemp("images") / "a.png")
    own = transformers.pipeline("image-classification", str(folder), device="cpu")(str(file))
    return (
        folder,
        file,
        [next(row["score"] for row in own if row["label"] == name) for name in labels.values()],
    )


def test_a_hugging_face_folder_scores_as_its_pipeline_does(hugging_face):
    folder, file, expected = hugging_face
    model = describe_model(folder)
    assert model.classes == ("normal", "mass", "nodule")
    np.testing.assert_allclose(model.score_file(file), expected, atol=1e-5)


def test_describing_a_folder_imports_no_torch(tmp_path, hugging_face):
    script = "import sys, shiftaudit.models as m; [*map(m.describe_model, sys.argv[1:])]; print(*sys.modules)"
    command = [sys.executable, "-c", script, hugging_face[0], write_bundle(tmp_path)]
    assert "torch" not in subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@pytest.mark.parametrize("name", ["model.pt2", "model.onnx"])
def test_a_hugging_face_export_scores_as_the_pipeline_does(tmp_path, hugging_face, name):
    folder, file, expected = hugging_face
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
    network = transformers.ViTForImageClassification.from_pretrained(folder).eval()
    example = {"pixel_values": torch.zeros(1, 3, 32, 32)}
    if name == "model.pt2":
        torch.export.save(torch.export.export(network, (), example), tmp_path / name)
    else:
        torch.onnx.export(network, (), tmp_path / name, kwargs=example, dynamo=False)
    np.testing.assert_allclose(describe_model(tmp_path).score_file(file), expected, atol=1e-5)


def test_a_hugging_face_backbone_or_a_missing_extra_is_named(tmp_path, hugging_face, monkeypatch):
    folder, file, _ = hugging_face
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr("shiftaudit.models.pipeline.find_spec", lambda _: None)
    with pytest.raises(ShiftAuditError, match="`transformers` extra"):
        describe_model(tmp_path).score_file(file)
    (tmp_path / "config.json").write_text('{"model_type": "vit", "problem_type": "regression"}')
    with pytest.raises(ShiftAuditError, match="regression model"):
        describe_model(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "dinov2", "architectures": ["Dinov2Model"]}')
    with pytest.raises(ShiftAuditError, match="no image classifier"):
        describe_model(tmp_path)


def test_a_timm_folder_scores_with_timms_own_crop(tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("test_byobnet", num_classes=3)
    timm.models._hub.save_config_for_hf(network, tmp_path / "config.json", {"label_names": ["a", "b", "c"]})
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    file = write_png(tmp_path / "a.png")
    own = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    prepared = describe_model(tmp_path).prepared([np.asarray(Image.open(file))])[0].array
    np.testing.assert_allclose(prepared, planes := own(Image.open(file).convert("RGB")), atol=1e-6)
    expected = network.eval()(planes[None]).softmax(1)[0].detach()
    np.testing.assert_allclose(describe_model(tmp_path).score_file(file), expected, atol=1e-5)
