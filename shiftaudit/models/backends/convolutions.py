"""Less arithmetic for a convolutional network on a CPU. Its outputs stay the same, up to float32 rounding."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

# In these, each convN feeds bnN and nothing else.
_RESNETS = ("timm.models.resnet", "torchvision.models.resnet")
# With fewer, moving the tiles costs more than is saved.
_FEWEST_CHANNELS = 128

# F(4x4, 3x3) of Lavin and Gray (2016), "Fast Algorithms for Convolutional Neural Networks".
_TILE, _PATCH = 4, 6
_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FILTER = torch.tensor([[6.0, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


@torch.no_grad()
def quicken(network: nn.Module) -> None:
    """Rewrite a network that is in eval mode, has its weights, and is built of a library's own layers."""
    for parent in list(network.modules()):
        for first, second in _neighbours(parent):
            convolution, norm = getattr(parent, first, None), getattr(parent, second, None)
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                setattr(parent, first, fuse_conv_bn_eval(convolution, norm))
                setattr(parent, second, nn.Identity())
    # oneDNN has no Winograd kernel for AVX2. Wider vectors leave less to gain, and were not measured.
    if torch.backends.cpu.get_cpu_capability() == "AVX2":
        for name, layer in list(network.named_modules()):
            if type(layer) is nn.Conv2d and Winograd.suits(layer):
                network.set_submodule(name, Winograd(layer))


def _neighbours(parent: nn.Module) -> list[tuple[str, str]]:
    """The names of layers of which the first feeds only the second."""
    if type(parent).forward is nn.Sequential.forward:
        return list(pairwise(parent._modules))
    return [(f"conv{n}", f"bn{n}") for n in "123"] if type(parent).__module__ in _RESNETS else []


class Winograd(nn.Module):
    """A 3 x 3 convolution that takes 36 products for each tile of 4 x 4 outputs, in place of 144."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.bias = layer.bias
        self.filters = (_FILTER @ layer.weight @ _FILTER.T).permute(2, 3, 1, 0).flatten(0, 1).contiguous()

    @staticmethod
    def suits(layer: nn.Conv2d) -> bool:
        shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)
        plain = shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and layer.padding_mode == "zeros"
        return plain and min(layer.in_channels, layer.out_channels) >= _FEWEST_CHANNELS

    def forward(self, batch: Tensor) -> Tensor:
        count, channels, height, width = batch.shape
        padded = functional.pad(
            batch.permute(0, 2, 3, 1), (0, 0, 1, 1 + -width % _TILE, 1, 1 + -height % _TILE)
        )
        patches = padded.unfold(1, _PATCH, _TILE).unfold(2, _PATCH, _TILE)
        down, across = patches.shape[1:3]

        # The place within a patch comes first, so that each step is one large matrix product.
        spectra = _on_both_axes(_INPUT, patches.permute(4, 5, 0, 1, 2, 3))
        products = spectra.view(_PATCH**2, -1, channels) @ self.filters
        tiles = _on_both_axes(_OUTPUT, products).view(_TILE, _TILE, count, down, across, -1)

        image = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, down * _TILE, across * _TILE, -1)
        image = image[:, :height, :width]
        return (image.contiguous() if self.bias is None else image + self.bias).permute(0, 3, 1, 2)


def _on_both_axes(matrix: Tensor, patches: Tensor) -> Tensor:
    return matrix @ (matrix @ patches.reshape(_PATCH, -1)).view(len(matrix), _PATCH, -1)
