"""Run the task model, in full float32, with the back end for its kind."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

import numpy as np
import torch

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.network import Network
from shiftaudit.models.devices import choose_device
from shiftaudit.models.identity import Architecture, Blueprint
from shiftaudit.models.inference import LOADING, run
from shiftaudit.models.outputs import are_probabilities

_ROUNDING = 1e-4
_DARKEST_MID_GREY = 32
_checked: set[tuple[Network, bool]] = set()


def run_task_model(
    blueprint: Blueprint,
    images: Sequence[np.ndarray],
    device: str,
    *,
    plain: Callable[[], np.ndarray],
    logits: bool,
    features: bool = False,
) -> np.ndarray:
    """The network's outputs for prepared images. `logits` says that an activation is still to come.

    `plain` prepares a mid-grey image. With `features`, the network stops short of its last linear layer.
    """
    with LOADING:
        network = load_task_model(blueprint, choose_device(device), features)
        if not isinstance(blueprint.architecture, Architecture) and (network, logits) not in _checked:
            if network.takes_bytes:
                _check_bytes(plain())
            _check_graph(network, images[0], logits=logits)
            _checked.add((network, logits))
    return run(network, images)


@cache
def load_task_model(blueprint: Blueprint, device: torch.device, features: bool) -> Network:
    backend = import_module(f"shiftaudit.models.backends.{blueprint.kind}")
    return backend.load(blueprint, device, features=features)


def _check_bytes(plain: np.ndarray) -> None:
    """Values from 0 to 1, cast to bytes, would show the network a black image."""
    if plain.min() < -_DARKEST_MID_GREY or plain.max() < _DARKEST_MID_GREY:
        raise ShiftAuditError(
            f"The model takes bytes from 0 to 255, and its preprocessing turns mid-grey into "
            f"{plain.mean():.2g}; leave out any normalisation, and write mean = 0 and std = 0.00392157."
        )


def _check_graph(network: Network, example: np.ndarray, *, logits: bool) -> None:
    """Catch two slips that give plausible but wrong scores."""
    noise = list(np.random.default_rng(0).random((2, *example.shape), np.float32) * (np.ptp(example) or 1))
    alone, together = run(network, noise[:1]), run(network, noise)
    if not np.allclose(alone, together[:1], atol=_ROUNDING, equal_nan=True):
        raise ShiftAuditError(
            "The model's output for an image changes from batch to batch; call model.eval() before exporting."
        )
    if logits and together.shape[1] > 1 and are_probabilities(together, summing=True):
        raise ShiftAuditError('The model already gives probabilities; set activation = "none".')
