"""Networks that cost almost nothing and need no download."""

from pathlib import Path

import numpy as np
import onnx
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


def write_tiny_graph(folder):
    """The same model as an ONNX graph. That spares each process that runs it the import of MONAI."""
    path = write_tiny_model(folder)
    graph = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        tiny (float[N, 1, 32, 32] pixels) => (float[N, 1] logit) {
            mean = ReduceMean <axes = [2, 3], keepdims = 0> (pixels)
            logit = Add(mean, mean)
        }"""
    )
    onnx.save(graph, path.with_suffix(".onnx"))
    path.write_text(f'weights = "model.onnx"\n{TINY_MODEL[TINY_MODEL.index("classes") :]}')
    return path
