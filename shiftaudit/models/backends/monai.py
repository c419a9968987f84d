"""One of MONAI's architectures with a state dict."""

import inspect
import json

import monai.networks.nets
import torch

from shiftaudit.models.backends.modules import classifier
from shiftaudit.models.backends.network import Network
from shiftaudit.models.backends.state_dicts import load_weights
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Architecture, Blueprint


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    architecture = blueprint.architecture
    assert isinstance(architecture, Architecture)
    implied = {
        "spatial_dims": 2,
        "in_channels": blueprint.channels,
        "out_channels": blueprint.outputs,
        "num_classes": blueprint.outputs,
        "pretrained": False,
    }
    with explained("monai cannot build the architecture; check its name and arguments"):
        build = getattr(monai.networks.nets, architecture.name)
        accepted = {
            key: value for key, value in implied.items() if key in inspect.signature(build).parameters
        }
        module = build(**accepted | json.loads(architecture.arguments))
    load_weights(module, blueprint, architecture.name)
    return classifier(module, blueprint, device, features=features)
