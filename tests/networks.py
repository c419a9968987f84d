"""Networks that cost almost nothing and need no download."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from shiftaudit import plan

TINY_MODEL = """\
weights = "model.safetensors"
architecture = "monai:FullyConnectedNet"
arguments = { in_channels = 1024, hidden_channels = [] }
classes = ["normal", "disease"]
size = 32
channels = 1
mean = 0.5
std = 0.25
activation = "sigmoid"
"""


def tiny_encoder_settings():
    return plan.Encoder(name="test_byobnet", weights="random", layer=2)


def write_tiny_model(folder):
    """A model.toml whose score for "disease" is sigmoid(8 * (mean brightness - 0.5))."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    weights = {"output.weight": np.full((1, 1024), 2 / 1024, "f4"), "output.bias": np.zeros(1, "f4")}
    save_file(weights, folder / "model.safetensors")
    (folder / "model.toml").write_text(TINY_MODEL)
    return folder / "model.toml"
