"""Run the task model, in full float32, and turn its outputs into probabilities."""

from functools import cache

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.architectures import build_classifier, drop_last_linear
from shiftaudit.models.devices import choose_device, exclusive
from shiftaudit.models.exported import first_output, load_onnx, load_program
from shiftaudit.models.identity import Images
from shiftaudit.models.inference import LOADING, Runner, batch_size, explained
from shiftaudit.models.task_model import TaskModel

_ROUNDING = 1e-4


def score(model: TaskModel, images: Images, device_name: str) -> np.ndarray:
    device = choose_device(device_name)
    with exclusive(device):
        with LOADING:
            run = load_task_model(model, device)
        return _probabilities(run(images).double().numpy(), model).astype(np.float32)


@cache
def load_task_model(model: TaskModel, device: torch.device, *, features: bool = False) -> Runner:
    """With `features`, the network stops short of its last linear layer."""
    if model.architecture is None:
        load = load_onnx if model.weights.path.suffix.lower() == ".onnx" else load_program
        run = load(model, device, features=features)
        _check_export(run, activation="none" if features else model.activation)
        return run

    one_logit = model.activation == "sigmoid" and not model.multi_label
    width = 1 if one_logit else len(model.classes)
    network = build_classifier(model.architecture, model.preprocessing, width, model.weights)
    if features:
        drop_last_linear(network)
    with explained("The model cannot be set up for 2D images; check its arguments"):
        network.to(device).to(memory_format=torch.channels_last)

    def forward(batch: Tensor) -> Tensor:
        return first_output(network(batch.contiguous(memory_format=torch.channels_last)))

    return Runner(forward, model.preprocessing, device, batch_size(model.preprocessing, device))


def _check_export(run: Runner, *, activation: str) -> None:
    """Catch two slips that give plausible but wrong scores."""
    noise = np.random.default_rng(0).random((2, *run.preprocessing.size), np.float32)
    alone, together = run(noise[:1]), run(noise)
    if not torch.allclose(alone, together[:1], atol=_ROUNDING, equal_nan=True):
        raise ShiftAuditError(
            "The model's output for an image changes from batch to batch; call model.eval() before exporting."
        )
    if activation != "none" and together.shape[1] > 1 and _are_probabilities(together.numpy(), summing=True):
        raise ShiftAuditError('The model already gives probabilities; set activation = "none".')


def _probabilities(outputs: np.ndarray, model: TaskModel) -> np.ndarray:
    width, classes = outputs.shape[1], len(model.classes)
    binary = classes == 2 and not model.multi_label
    positive_only = binary and width == 1
    if positive_only and model.activation == "softmax":
        raise ShiftAuditError('The model gives one output per image; set activation = "sigmoid".')
    if width != classes and not positive_only:
        raise ShiftAuditError(f"The model gives {width} outputs for {classes} classes; correct `classes`.")
    if binary and width == 2 and model.activation == "sigmoid":
        raise ShiftAuditError(
            'The model gives two outputs; set activation = "softmax" or multi_label = true.'
        )
    if not np.isfinite(outputs).all():
        raise ShiftAuditError("The model gives outputs that are not finite; check its weights, mean and std.")

    if model.activation != "none":
        outputs = expit(outputs) if model.activation == "sigmoid" else softmax(outputs, axis=1)
    if positive_only:
        outputs = np.hstack([1 - outputs, outputs])
    if not _are_probabilities(outputs, summing=not model.multi_label):
        raise ShiftAuditError(
            "The model's outputs are not probabilities; check `activation` and `multi_label`."
        )
    return outputs.clip(0, 1)


def _are_probabilities(rows: np.ndarray, *, summing: bool) -> bool:
    in_range = np.allclose(rows, rows.clip(0, 1), atol=_ROUNDING)
    return in_range and (not summing or np.allclose(rows.sum(axis=1), 1, atol=_ROUNDING))
