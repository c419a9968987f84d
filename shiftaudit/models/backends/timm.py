"""A timm architecture with a state dict: as a task model, or as an encoder's backbone."""

import json
import sys
from typing import Any

import timm
import torch
from torch import nn

from shiftaudit.models.backends.modules import classifier
from shiftaudit.models.backends.network import Network
from shiftaudit.models.backends.state_dicts import State, load_state, load_weights, read_state
from shiftaudit.models.checkpoints import Checkpoint
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Architecture, Blueprint


def load(blueprint: Blueprint, device: torch.device, *, features: bool) -> Network:
    architecture = blueprint.architecture
    assert isinstance(architecture, Architecture)
    module = _build(architecture, blueprint.channels, blueprint.size, blueprint.outputs)
    load_weights(module, blueprint, architecture.name)
    return classifier(module, blueprint, device, features=features)


def build_backbone(checkpoint: Checkpoint, *, seed: int = 0) -> nn.Module:
    """A network that ends at its pooled feature."""
    inputs = checkpoint.preprocessing
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module = _build(checkpoint.architecture, inputs.channels, inputs.size, 0)
    if checkpoint.weights:
        state, _ = read_state(checkpoint.weights, module)
        load_state(module, _backbone_part(state, module), checkpoint.architecture.name)
    return module.eval()


def _build(architecture: Architecture, channels: int, size: tuple[int, int], outputs: int) -> nn.Module:
    with explained("timm cannot build the architecture; check its name and arguments"):
        card = timm.get_pretrained_cfg(architecture.name)
        fixed: dict[str, Any] = {"img_size": size} if card and card.fixed_input_size else {}
        shape: dict[str, Any] = {"in_chans": channels, "num_classes": outputs}
        return timm.create_model(architecture.name, **fixed | json.loads(architecture.arguments) | shape)


def _backbone_part(state: State, module: Any) -> State:
    """Rename keys as timm would, and drop the classifier and pre-training parts such as a decoder."""
    convert = getattr(sys.modules[type(module).__module__], "checkpoint_filter_fn", None)
    with explained("The weights do not fit the encoder's architecture; check `name`"):
        state = convert(state, module) if convert else state
    head = module.pretrained_cfg.get("classifier") or ()
    heads = [head] if isinstance(head, str) else head
    parts = {key.partition(".")[0] for key in module.state_dict()}
    return {
        key: value
        for key, value in state.items()
        if key.partition(".")[0] in parts and key.rpartition(".")[0] not in heads
    }
