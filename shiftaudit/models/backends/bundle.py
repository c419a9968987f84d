"""A network written in MONAI's bundle syntax, with a state dict."""

import json
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import classifier
from shiftaudit.models.backends.network import Network
from shiftaudit.models.backends.state_dicts import load_weights
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Blueprint, Recipe
from shiftaudit.models.recipes import instantiate

_LIBRARIES = ("monai.", "torchvision.", "timm.")
# Arguments that download weights, which the bundle's own then replace.
_DOWNLOADS = {"pretrained": False, "weights": None}


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    recipe = blueprint.architecture
    assert isinstance(recipe, Recipe)
    downloads: list[str] = []

    def offline(entry: dict[str, Any]) -> dict[str, Any]:
        target = str(entry.get("_target_", ""))
        # Elsewhere these words may mean something else.
        if target and ("." not in target or target.startswith(_LIBRARIES)):
            asked = {name: off for name, off in _DOWNLOADS.items() if entry.get(name)}
            downloads.extend(asked)
            return entry | asked
        return entry

    config = json.dumps(json.loads(recipe.config, object_hook=offline))
    with explained("MONAI cannot build the network; check its definition, and install what it imports"):
        module = instantiate(replace(recipe, config=config))
    if not isinstance(module, nn.Module):
        raise ShiftAuditError("The network's definition gives no torch module; check its _target_.")
    if downloads and "transform_input" not in config:
        for layer in module.modules():
            if hasattr(layer, "transform_input"):  # As torchvision sets it for pretrained weights.
                layer.transform_input = True  # type: ignore[assignment]
    load_weights(module, blueprint, type(module).__name__)
    stock = all(type(layer).__module__.startswith(("torch.", *_LIBRARIES)) for layer in module.modules())
    return classifier(module, blueprint, device, features=features, stock=stock)
