"""Load a timm network as the encoder."""

from functools import cache
from typing import Any

import torch
from timm.layers import Mlp
from timm.models.vision_transformer import Block, VisionTransformer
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
        last: Any = module.blocks[-1]
        module.blocks = nn.Sequential(*(RoundedBlock(each, half_precision(device)) for each in module.blocks))
        if block and type(last) is Block and type(last.mlp) is Mlp:
            last.mlp.add_module("fc2", _MeanFirst(last.mlp.fc2, module.num_prefix_tokens))
    module.to(memory_format=torch.channels_last)

    def call(batch: Tensor) -> Tensor:
        if not block:
            return module(channels_last(batch))
        (tokens,) = module.forward_intermediates(
            channels_last(batch), indices=[block - 1], stop_early=True, intermediates_only=True
        )
        return tokens.float().mean(dim=(2, 3))

    return as_network(module, call, device)


class _MeanFirst(nn.Module):
    """The last layer before the mean over patches is linear, so it need see only their mean."""

    def __init__(self, layer: nn.Module, prefix_tokens: int) -> None:
        super().__init__()
        self.layer, self.prefix_tokens = layer.float(), prefix_tokens

    def forward(self, tokens: Tensor) -> Tensor:
        mean = tokens[:, self.prefix_tokens :].mean(dim=1, keepdim=True, dtype=torch.float32)
        # In float32, since nothing is left over which rounding could average out.
        with torch.autocast(tokens.device.type, enabled=False):
            return self.layer(mean)


def _cut_after(module: Any, block: int) -> None:
    if not hasattr(module, "prune_intermediate_layers"):
        raise ShiftAuditError('This encoder cannot be cut short; set layer = "last".')
    if block > (depth := len(module.feature_info)):
        raise ShiftAuditError(f'The encoder has {depth} blocks; set `layer` to at most that, or to "last".')
    module.prune_intermediate_layers([block - 1])
