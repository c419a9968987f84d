"""Sixteen-bit arithmetic for vision transformers that gives the same features on every machine.

Rounding activations is noise, which averages out. Rounding weights moves every image the same way,
which reads as a shift. So the weights are rounded to bfloat16 everywhere, even where the arithmetic
is float32 or float16, both of which hold such values. The patch embedding and the residual stream
stay in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device multiplies natively. Emulating one is slower than float32."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


class RoundedBlock(nn.Module):
    def __init__(self, block: nn.Module, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.block, self.dtype = block, dtype
        for layer in block.modules():
            if isinstance(layer, nn.Linear):
                layer.bfloat16().to(dtype or torch.float32)

    def forward(self, tokens: Tensor, **options: Any) -> Tensor:
        with torch.autocast(tokens.device.type, self.dtype, enabled=self.dtype is not None):
            return self.block(tokens, **options)
