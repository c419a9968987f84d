"""Folder to embeddings and scores, as whole runs, beside a MONAI DataLoader with the full encoder.

    python -m benchmarks.ingest [--monai PYTHON] [--files 2000] [--device cuda] [--inputs FOLDER]

2,000 full-size files take 30 GB. Files in FOLDER are written once and kept; without it they are temporary.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy import print_table
from benchmarks.radiographs import SYNTAXES, write_jpegs, write_radiographs
from benchmarks.timing import Measured, measure, shiftaudit
from shiftaudit import plan
from shiftaudit.models import describe_encoder

_PEER = """
import sys, pathlib, tempfile, numpy, timm, torch, warnings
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
with tempfile.TemporaryFile() as file:
    numpy.save(file, torch.cat(rows).numpy())
print(sum(map(len, rows)))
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
# The files, and whether a task model scores them. Those with a goal come first.
CASES = (("uncompressed", True), ("jpeg", True), ("uncompressed", False), ("jpeg", False))


def write_resnet(folder: Path) -> Path:
    """Random weights take as long as trained ones."""
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("resnet18", num_classes=2).state_dict(), folder / "model.safetensors")
    (folder / "model.toml").write_text(_MODEL)
    return folder / "model.toml"


def images(inputs: Path, kind: str, count: int) -> Path:
    folder = inputs / f"{kind}-{count}"
    if len(list(folder.glob("*"))) != count:
        WRITERS[kind](folder, count)
        os.sync()
    return folder


def ingest(folder: Path, model: Path | None, device: str, scratch: str) -> Measured:
    workspace = Path(tempfile.mkdtemp(dir=scratch))
    shiftaudit("init", workspace)
    product = f"[model]\npath = '{model}'\n" if model else ""
    (workspace / "shiftaudit.toml").write_text(f"{product}[compute]\ndevice = '{device}'\n")
    return shiftaudit("ingest", folder, "-w", workspace, "--json")


def stock(peer_python: str, folder: Path, model: Path | None, device: str) -> Measured:
    return measure(peer_python, "-c", _PEER, folder, os.cpu_count(), device, bool(model))


def level_the_field() -> None:
    """Both sides get every core, and neither waits for the hub."""
    describe_encoder(plan.Encoder())
    os.environ["HF_HUB_OFFLINE"] = "1"
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)


def run(peer_python: str, count: int = 2000, device: str = "cpu", inputs: Path | None = None) -> None:
    level_the_field()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        resnet = write_resnet(Path(scratch))
        for kind, scored in CASES:
            folder, model = images(inputs or Path(scratch), kind, count), resnet if scored else None
            ours, peer = ingest(folder, model, device, scratch), stock(peer_python, folder, model, device)
            assert json.loads(ours.output)["ingested"] == int(peer.output) == count
            seconds = (peer.seconds, ours.seconds, peer.cpu_seconds, ours.cpu_seconds)
            networks, speed_up = "encoder and model" if scored else "encoder", peer.seconds / ours.seconds
            rows.append([kind, networks, f"{speed_up:.2f}x", *(f"{each:.1f}" for each in seconds)])
            print(*rows[-1], sep=", ", file=sys.stderr)
    header = ["Files", "Networks", "Speed-up", "MONAI, s", "Ours, s", "MONAI, CPU s", "Ours, CPU s"]
    print_table(f"Ingest of {count:,} files on {device}, start-up included", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--monai", default=sys.executable, help="the Python that runs the peer")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--inputs", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    run(options.monai, options.files, options.device, options.inputs)
