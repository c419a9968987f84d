"""Build a timm, torchvision or MONAI network by name, and give it its weights."""

import inspect
import json
import sys
from typing import Any

import monai.networks.nets
import timm
import torch
import torchvision
from torch import Tensor, nn

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.checkpoints import Checkpoint
from shiftaudit.models.identity import Architecture, Preprocessing, Weights
from shiftaudit.models.inference import explained


def build_classifier(
    architecture: Architecture, inputs: Preprocessing, outputs: int, weights: Weights
) -> nn.Module:
    network = _build(architecture, inputs, outputs)
    _load(network, _read(weights), architecture)
    return network.eval()


def build_backbone(checkpoint: Checkpoint, *, seed: int = 0) -> nn.Module:
    """A network that ends at its pooled feature."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        network = _build(checkpoint.architecture, checkpoint.preprocessing, 0)
    if checkpoint.weights:
        _load(network, _backbone_part(_read(checkpoint.weights), network), checkpoint.architecture)
    return network.eval()


def _build(architecture: Architecture, inputs: Preprocessing, outputs: int) -> nn.Module:
    build = {"timm": _timm, "torchvision": _torchvision, "monai": _monai}[architecture.library]
    with explained(f"{architecture.library} cannot build the architecture; check its name and arguments"):
        return build(architecture.name, inputs, outputs, json.loads(architecture.arguments))


def _timm(name: str, inputs: Preprocessing, outputs: int, arguments: dict[str, Any]) -> nn.Module:
    card = timm.get_pretrained_cfg(name)
    size: dict[str, Any] = {"img_size": inputs.size} if card and card.fixed_input_size else {}
    shape: dict[str, Any] = {"in_chans": inputs.channels, "num_classes": outputs}
    return timm.create_model(name, **size | arguments | shape)


def _torchvision(name: str, inputs: Preprocessing, outputs: int, arguments: dict[str, Any]) -> nn.Module:
    network = torchvision.models.get_model(name, num_classes=outputs, **arguments)
    if inputs.channels == 1:  # torchvision has no argument for this; people narrow the first layer.
        first = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
        first.weight, first.in_channels = nn.Parameter(first.weight[:, :1].clone()), 1
    return network


def _monai(name: str, inputs: Preprocessing, outputs: int, arguments: dict[str, Any]) -> nn.Module:
    build = getattr(monai.networks.nets, name)
    implied = {
        "spatial_dims": 2,
        "in_channels": inputs.channels,
        "out_channels": outputs,
        "num_classes": outputs,
        "pretrained": False,
    }
    accepted = inspect.signature(build).parameters
    return build(**{key: value for key, value in implied.items() if key in accepted} | arguments)


def _read(weights: Weights) -> dict[str, Tensor]:
    with explained("The weights are neither safetensors nor a plain state dict; save model.state_dict()"):
        state = timm.models.load_state_dict(str(weights.verified()), use_ema=False, weights_only=True)
        return dict(state.get("model_state_dict", state))


def _backbone_part(state: dict[str, Tensor], network: Any) -> dict[str, Tensor]:
    """Rename keys as timm would, and drop the classifier and pre-training parts such as a decoder."""
    convert = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    with explained("The weights do not fit the encoder's architecture; check `name`"):
        state = convert(state, network) if convert else state
    classifier = network.pretrained_cfg.get("classifier") or ()
    heads = [classifier] if isinstance(classifier, str) else classifier
    parts = {key.partition(".")[0] for key in network.state_dict()}
    return {
        key: value
        for key, value in state.items()
        if key.partition(".")[0] in parts and key.rpartition(".")[0] not in heads
    }


def _load(network: nn.Module, state: dict[str, Tensor], architecture: Architecture) -> None:
    with explained(
        f"The weights do not fit {architecture.name}; check the architecture, classes, channels and size"
    ):
        network.load_state_dict(state)


def drop_last_linear(network: nn.Module) -> None:
    """Make a classifier return what its last linear layer is given."""
    names = [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    if not names:
        raise ShiftAuditError(
            "The task model has no linear layer to take features from; use another encoder."
        )
    network.set_submodule(names[-1], nn.Identity())
