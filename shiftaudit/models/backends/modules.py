"""Run a torch module as a Network. All the back ends but ONNX end here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.choosing import Output, place_of_scores
from shiftaudit.models.backends.convolutions import quicken
from shiftaudit.models.backends.network import ANY_BATCH, Forward, Network
from shiftaudit.models.devices import CPU
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Blueprint

NO_LINEAR_LAYER = "The task model has no linear layer to take features from; use another encoder."


def as_network(
    module: nn.Module, call: Callable[[Tensor], Tensor], device: torch.device, batches: range = ANY_BATCH
) -> Network:
    """`call` runs `module` on a batch that is on `device`."""

    @torch.inference_mode()
    def forward(batch: np.ndarray) -> np.ndarray:
        return call(torch.from_numpy(batch).to(device)).float().cpu().numpy()

    @contextmanager
    def ready() -> Iterator[Forward]:
        if device == CPU:
            yield forward
            return
        try:
            module.to(device)
            yield forward
        finally:
            module.to(CPU)
            torch.cuda.empty_cache()

    return Network(ready, device, batches)


def classifier(
    module: nn.Module, blueprint: Blueprint, device: torch.device, *, features: bool, stock: bool = True
) -> Network:
    """A module built from source. With `features`, it stops short of its last linear layer.

    Only one of `stock` layers is rewritten. A user's own code may read a layer's weights, or call `view`,
    which fails on the channels-last layout.
    """
    module.eval()
    if features:
        _drop_last_linear(module)
    if stock:
        if device == CPU:
            quicken(module)
        with explained("The model cannot be set up for 2D images; check its arguments"):
            module.to(memory_format=torch.channels_last)

    def call(batch: Tensor) -> Tensor:
        return chosen(module(channels_last(batch) if stock else batch), blueprint)

    return as_network(module, call, device)


def channels_last(batch: Tensor) -> Tensor:
    """The layout in which convolutions are quickest."""
    return batch.contiguous(memory_format=torch.channels_last)


def chosen(result: Any, blueprint: Blueprint, place: Callable[..., int] = place_of_scores) -> Tensor:
    """Some networks return a tuple or a dictionary: their scores, and hidden states or maps."""
    named = list(_tensors_in(result))
    outputs = [Output(name, tensor.is_floating_point()) for name, tensor in named]
    return named[place(outputs, blueprint.output)][1]


def _tensors_in(result: Any, name: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(result, Tensor):
        yield name, result
    elif isinstance(result, Mapping):
        for key, value in result.items():
            yield from _tensors_in(value, str(key))
    elif isinstance(result, list | tuple):
        for key, value in zip(getattr(result, "_fields", [name] * len(result)), result, strict=True):
            yield from _tensors_in(value, key)


def _drop_last_linear(module: nn.Module) -> None:
    names = [name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)]
    if not names:
        raise ShiftAuditError(NO_LINEAR_LAYER)
    module.set_submodule(names[-1], nn.Identity())
