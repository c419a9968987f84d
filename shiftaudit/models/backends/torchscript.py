"""A traced or scripted module, as torch.jit.save writes it."""

import warnings
from typing import Any

import torch
from torch import Tensor

from shiftaudit.models.backends.choosing import place_of_features, place_of_scores
from shiftaudit.models.backends.modules import as_network, chosen
from shiftaudit.models.backends.network import Network
from shiftaudit.models.devices import CPU, exclusive
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Blueprint

_ALLOW_TF32 = 12  # Its place among the arguments of aten::_convolution.


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    with (
        explained("The TorchScript file cannot be loaded; save it again with torch.jit.save"),
        warnings.catch_warnings(action="ignore"),  # That torch.jit is deprecated.
        exclusive(device),  # Loading there moves the constants in its graph too.
    ):
        module = torch.jit.load(blueprint.weights.verified(), map_location=device).to(CPU).float().eval()
    _forbid_tf32(module)

    def call(batch: Tensor) -> Tensor:
        # Optimising would change the rounding after the first few batches.
        with torch.jit.optimized_execution(False):
            return chosen(module(batch), blueprint, place_of_features if features else place_of_scores)

    return as_network(module, call, device)


def _forbid_tf32(module: torch.jit.ScriptModule) -> None:
    """Tracing writes that day's TF32 setting into each convolution, where it overrules ours on a GPU."""
    for layer in module.modules():
        compiled: Any = layer._c
        for graph in (compiled._get_method(name).graph for name in compiled._method_names()):
            for node in graph.findAllNodes("aten::_convolution"):
                if node.inputsSize() > _ALLOW_TF32:
                    with graph.insert_point_guard(node):
                        node.replaceInput(_ALLOW_TF32, graph.insertConstant(False))
