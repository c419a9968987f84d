"""Load a timm network as the encoder."""

from functools import cache
from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import as_network, channels_last
from shiftaudit.models.backends.network import Network
from shiftaudit.models.backends.timm import build_backbone
from shiftaudit.models.checkpoints import Checkpoint
from shiftaudit.models.precision import RoundedBlock, half_precision


@cache
def load_encoder(checkpoint: Checkpoint, block: int | None, device: torch.device) -> Network:
    """It gives the mean patch token after `block`, or the pooled feature if that is None."""
    module: Any = build_backbone(checkpoint)
    if block:
        _cut_after(module, block)
    if isinstance(module, VisionTransformer):
        module.blocks = nn.Sequential(*(RoundedBlock(each, half_precision(device)) for each in module.blocks))
    module.to(memory_format=torch.channels_last)

    def call(batch: Tensor) -> Tensor:
        if not block:
            return module(channels_last(batch))
        (tokens,) = module.forward_intermediates(
            channels_last(batch), indices=[block - 1], stop_early=True, intermediates_only=True
        )
        return tokens.float().mean(dim=(2, 3))

    return as_network(module, call, device)


def _cut_after(module: Any, block: int) -> None:
    if not hasattr(module, "prune_intermediate_layers"):
        raise ShiftAuditError('This encoder cannot be cut short; set layer = "last".')
    if block > (depth := len(module.feature_info)):
        raise ShiftAuditError(f'The encoder has {depth} blocks; set `layer` to at most that, or to "last".')
    module.prune_intermediate_layers([block - 1])
