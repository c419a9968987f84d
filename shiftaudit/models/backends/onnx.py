"""An ONNX graph, in either layout and any precision. Needs the `onnx` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.choosing import Output, place_of_features, place_of_scores
from shiftaudit.models.backends.network import ANY_BATCH, Forward, Network
from shiftaudit.models.devices import CPU
from shiftaudit.models.failures import explained, missing_extra
from shiftaudit.models.identity import Blueprint

_FLOATS = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8"}
_TYPES = _FLOATS | {"tensor(uint8)": "u1"}
_CHANNELS = (1, 3)
_ON_CPU, _ON_GPU = "CPUExecutionProvider", "CUDAExecutionProvider"


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("An ONNX model", "onnxruntime", "onnx") from None

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Each core gets a batch of its own.
    options.log_severity_level = 4  # Its errors are raised as well as logged.
    with explained("The .onnx file cannot be loaded; export it again"):
        session = onnxruntime.InferenceSession(blueprint.weights.verified(), options, [_ON_CPU])
    pixels = _image_input(session)
    outputs = [Output(each.name, each.type in _FLOATS) for each in session.get_outputs()]
    output = outputs[(place_of_features if features else place_of_scores)(outputs, blueprint.output)].name
    name, shape, dtype = pixels.name, pixels.shape, _TYPES[pixels.type]
    channels_last = shape[3] in _CHANNELS and shape[1] not in _CHANNELS  # As Keras exports.
    device = device if _ON_GPU in onnxruntime.get_available_providers() else CPU

    def forward(batch: np.ndarray) -> np.ndarray:
        batch = batch.transpose(0, 2, 3, 1) if channels_last else batch
        _check_shape(batch.shape[1:], shape[1:])
        batch = np.rint(batch).clip(0, 255) if dtype == "u1" else batch
        return session.run([output], {name: np.ascontiguousarray(batch, dtype)})[0]

    @contextmanager
    def ready() -> Iterator[Forward]:
        if device == CPU:
            yield forward
            return
        exact = {"device_id": device.index, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        try:
            session.set_providers([(_ON_GPU, exact), _ON_CPU])
            yield forward
        finally:
            session.set_providers([_ON_CPU])

    batches = range(shape[0], shape[0] + 1) if isinstance(shape[0], int) else ANY_BATCH
    return Network(ready, device, batches, takes_bytes=dtype == "u1")


def _check_shape(given: tuple[int, ...], declared: list[Any]) -> None:
    if any(isinstance(side, int) and side != ours for side, ours in zip(declared, given, strict=True)):
        raise ShiftAuditError(
            f"The ONNX model takes images of shape {tuple(declared)} and is given {given}; "
            "check its size and channels."
        )


def _image_input(session: Any) -> Any:
    pixels, *others = session.get_inputs()
    if others:
        raise ShiftAuditError("The ONNX model takes several inputs; export it with the image alone.")
    if len(pixels.shape) != 4 or pixels.type not in _TYPES:
        raise ShiftAuditError(
            f"The ONNX model takes a {pixels.type} of {len(pixels.shape)} dimensions; "
            "export it for a batch of 2D images, as floats or bytes."
        )
    return pixels
