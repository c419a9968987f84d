"""Folder to embeddings and scores, as whole runs, beside a MONAI DataLoader with the full encoder.

    python -m benchmarks.ingest [--monai PYTHON] [--files 2000] [--device cuda]

2,000 full-size files take 30 GB in the temporary folder.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy import print_table
from benchmarks.radiographs import SYNTAXES, write_jpegs, write_radiographs
from benchmarks.timing import Measured, measure, shiftaudit

_PEER = """
import sys, pathlib, numpy, timm, torch, warnings
from monai.data import DataLoader, Dataset
from monai.transforms import Compose, LoadImage, Resize, ScaleIntensity

warnings.simplefilter("ignore")
folder, workers, device, scored = pathlib.Path(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]
read = Compose([LoadImage(ensure_channel_first=True), ScaleIntensity(), Resize((224, 224))])
encoder = timm.create_model("vit_small_patch16_224.dino", pretrained=True, num_classes=0).eval().to(device)
models = [timm.create_model("resnet18", num_classes=2).eval().to(device)] if scored == "True" else []
mean, std = (torch.tensor(encoder.pretrained_cfg[key]).view(3, 1, 1).to(device) for key in ("mean", "std"))
rows = []
with torch.inference_mode():
    for batch in DataLoader(Dataset(sorted(folder.iterdir()), read), batch_size=16, num_workers=workers):
        batch = (batch.as_tensor().to(device) - mean) / std
        rows.append(torch.cat([encoder(batch), *(model(batch).softmax(1) for model in models)], 1).cpu())
numpy.save(folder.parent / "peer.npy", torch.cat(rows).numpy())
"""
_MODEL = """\
weights = "model.safetensors"
architecture = "timm:resnet18"
classes = ["normal", "finding"]
size = 224
channels = 3
mean = [0.485, 0.456, 0.406]
std = [0.229, 0.224, 0.225]
activation = "softmax"
"""
WRITERS = {
    "uncompressed": lambda folder, count: write_radiographs(folder, SYNTAXES["Uncompressed"], count),
    "jpeg": write_jpegs,
}


def write_resnet(folder: Path) -> Path:
    """Random weights take as long as trained ones."""
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("resnet18", num_classes=2).state_dict(), folder / "model.safetensors")
    (folder / "model.toml").write_text(_MODEL)
    return folder / "model.toml"


def ingest(folder: Path, model: Path | None, device: str) -> Measured:
    workspace = Path(tempfile.mkdtemp(dir=folder.parent))
    shiftaudit("init", workspace)
    product = f"[model]\npath = '{model}'\n" if model else ""
    (workspace / "shiftaudit.toml").write_text(f"{product}[compute]\ndevice = '{device}'\n")
    return shiftaudit("ingest", folder, "-w", workspace)


def stock(peer_python: str, folder: Path, model: Path | None, device: str) -> Measured:
    return measure(peer_python, "-c", _PEER, folder, os.cpu_count(), device, bool(model))


def run(peer_python: str, count: int = 2000, device: str = "cpu") -> None:
    rows = []
    for name, write in WRITERS.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = write(Path(scratch, "images"), count)[0].parent
            os.sync()
            for networks, model in [("encoder and model", write_resnet(folder.parent)), ("encoder", None)]:
                ours, peer = ingest(folder, model, device), stock(peer_python, folder, model, device)
                seconds = (peer.seconds, ours.seconds, peer.cpu_seconds, ours.cpu_seconds)
                speed_up = f"{peer.seconds / ours.seconds:.1f}x"
                rows.append([name, networks, speed_up, *(f"{each:.1f}" for each in seconds)])
                print(*rows[-1], sep=", ", file=sys.stderr)
    header = ["Files", "Networks", "Speed-up", "MONAI, s", "Ours, s", "MONAI, CPU s", "Ours, CPU s"]
    print_table(f"Ingest of {count:,} files on {device}, start-up included", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--monai", default=sys.executable, help="the Python that runs the peer")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    run(options.monai, options.files, options.device)
