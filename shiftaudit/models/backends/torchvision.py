"""A torchvision architecture with a state dict."""

import json

import torch
import torchvision
from torch import nn

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import classifier
from shiftaudit.models.backends.network import Network
from shiftaudit.models.backends.state_dicts import load_weights
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Architecture, Blueprint

# With pretrained weights these rescale their input, and nothing in a state dict says so.
_RESCALING = ("googlenet", "inception_v3")


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    architecture = blueprint.architecture
    assert isinstance(architecture, Architecture)
    arguments = json.loads(architecture.arguments)
    if architecture.name.lower() in _RESCALING:
        if "transform_input" not in arguments:
            raise ShiftAuditError(
                f"A state dict does not say whether {architecture.name} rescales its input; write "
                "arguments = { transform_input = true } if it was trained from torchvision's pretrained "
                "weights, and false if not."
            )
        arguments |= {"aux_logits": False, "init_weights": False}
    with explained("torchvision cannot build the architecture; check its name and arguments"):
        module = torchvision.models.get_model(architecture.name, num_classes=blueprint.outputs, **arguments)
    if blueprint.channels == 1:  # torchvision has no argument for this; people narrow the first layer.
        first = next(layer for layer in module.modules() if isinstance(layer, nn.Conv2d))
        first.weight, first.in_channels = nn.Parameter(first.weight[:, :1].clone()), 1
    load_weights(module, blueprint, architecture.name)
    return classifier(module, blueprint, device, features=features)
