"""An ONNX graph, in either layout and any precision. Needs the `onnx` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.network import ANY_BATCH, Forward, Network
from shiftaudit.models.devices import CPU
from shiftaudit.models.failures import explained, missing_extra
from shiftaudit.models.identity import Blueprint

_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(double)": "f8", "tensor(uint8)": "u1"}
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
    if features and len(session.get_outputs()) < 2:
        raise ShiftAuditError("To be the encoder, an ONNX model must give its features as a second output.")
    output = session.get_outputs()[1 if features else 0].name
    name, shape, dtype = pixels.name, pixels.shape, _TYPES[pixels.type]
    channels_last = shape[3] in _CHANNELS and shape[1] not in _CHANNELS  # As Keras exports.
    device = device if _ON_GPU in onnxruntime.get_available_providers() else CPU

    def forward(batch: np.ndarray) -> np.ndarray:
        batch = batch.transpose(0, 2, 3, 1) if channels_last else batch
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

    return Network(ready, device, range(shape[0], shape[0] + 1) if isinstance(shape[0], int) else ANY_BATCH)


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
