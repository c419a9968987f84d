"""A traced or scripted module, as torch.jit.save writes it."""

import warnings

import torch
from torch import Tensor

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import as_network, outputs_of
from shiftaudit.models.backends.network import Network
from shiftaudit.models.devices import CPU, exclusive
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Blueprint


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    with (
        explained("The TorchScript file cannot be loaded; save it again with torch.jit.save"),
        warnings.catch_warnings(action="ignore"),  # That torch.jit is deprecated.
        exclusive(device),  # Loading there moves the constants in its graph too.
    ):
        module = torch.jit.load(blueprint.weights.verified(), map_location=device).to(CPU).float().eval()

    def call(batch: Tensor) -> Tensor:
        # Optimising would change the rounding after the first few batches.
        with torch.jit.optimized_execution(False):
            outputs = outputs_of(module(batch))
        if features and len(outputs) < 2:
            raise ShiftAuditError(
                "To be the encoder, a TorchScript model must give features as a second output."
            )
        return outputs[1 if features else 0]

    return as_network(module, call, device)
