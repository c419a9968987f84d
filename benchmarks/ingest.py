"""Folder to embeddings and scores, beside a MONAI DataLoader with the full encoder."""

import os
import tempfile
from pathlib import Path

from benchmarks.accuracy import print_table
from benchmarks.radiographs import SYNTAXES, write_jpegs, write_radiographs
from benchmarks.timing import measure, shiftaudit

_PEER = """
import sys, pathlib, numpy, timm, torch, warnings
from monai.data import DataLoader, Dataset
from monai.transforms import Compose, LoadImage, Resize, ScaleIntensity

warnings.simplefilter("ignore")
folder, workers = pathlib.Path(sys.argv[1]), int(sys.argv[2])
read = Compose([LoadImage(ensure_channel_first=True), ScaleIntensity(), Resize((224, 224))])
encoder = timm.create_model("vit_small_patch16_224.dino", pretrained=True, num_classes=0).eval()
model = timm.create_model("resnet18", num_classes=2).eval()
mean, std = (torch.tensor(encoder.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
rows = []
with torch.inference_mode():
    for batch in DataLoader(Dataset(sorted(folder.iterdir()), read), batch_size=16, num_workers=workers):
        batch = (batch.as_tensor() - mean) / std
        rows.append(torch.cat([encoder(batch), model(batch).softmax(1)], 1))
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
SMALL = 32


def write_resnet(folder: Path) -> Path:
    """Random weights take as long as trained ones."""
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("resnet18", num_classes=2).state_dict(), folder / "model.safetensors")
    (folder / "model.toml").write_text(_MODEL)
    return folder / "model.toml"


def run(peer_python: str, large: int = 160) -> None:
    writers = {
        "Uncompressed": lambda folder: write_radiographs(folder, SYNTAXES["Uncompressed"], large),
        "JPEG lossless": lambda folder: write_radiographs(folder, SYNTAXES["JPEG lossless"], large),
        "1024 px JPEG": lambda folder: write_jpegs(folder, 2 * large),
    }
    rows, workers = [], os.cpu_count()
    for name, write in writers.items():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            model, files = write_resnet(root), write(root / "large")
            (root / "small").mkdir()
            for file in files[:SMALL]:
                (root / "small" / file.name).hardlink_to(file)
            os.sync()
            ours, peer = [], []
            for size in ("small", "large"):
                workspace = root / f"{size}-workspace"
                shiftaudit("init", workspace)
                (workspace / "shiftaudit.toml").write_text(
                    f"[model]\npath = '{model}'\n[compute]\nworkers = {workers}"
                )
                ours.append(shiftaudit("ingest", root / size, "-w", workspace))
                peer.append(measure(peer_python, "-c", _PEER, root / size, workers))
        each = [1000 * (b.seconds - a.seconds) / (len(files) - SMALL) for a, b in (peer, ours)]
        whole = (f"{p.seconds:.1f} / {o.seconds:.1f}" for p, o in zip(peer, ours, strict=True))
        rows.append(
            [f"{name}, {len(files)}", *whole, f"{each[0]:.0f} / {each[1]:.0f}", f"{each[0] / each[1]:.1f}x"]
        )
    header = ["Files", f"First {SMALL}, s", "All, s", "Each further image, ms", "Speed-up on that"]
    print_table("Ingest, as baseline / shiftaudit", header, rows)
