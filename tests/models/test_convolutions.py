import copy

import pytest
import timm
import torch
import torchvision
from torch import nn

from shiftaudit.models.backends.convolutions import Winograd, quicken


@pytest.fixture(autouse=True)
def avx2(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    torch.manual_seed(0)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (4, 8), (7, 10), (13, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_winograd_is_the_convolution_at_any_size(height, width, bias):
    layer, batch = nn.Conv2d(5, 3, 3, padding=1, bias=bias), torch.randn(2, 5, height, width)
    torch.testing.assert_close(Winograd(layer)(batch), layer(batch), atol=2e-5, rtol=0)


def unsuited():
    options = [{"stride": 2}, {"groups": 2}, {"dilation": 2}, {"padding_mode": "reflect"}, {"padding": 0}]
    return nn.Sequential(
        nn.Conv2d(3, 128, 4, 4), *(nn.Conv2d(128, 128, 3, **{"padding": 1} | each) for each in options)
    )


@pytest.mark.parametrize(
    ("build", "norms", "winograds"),
    [
        (lambda: torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4), 0, 3),
        (lambda: timm.create_model("test_resnet", channels=(32, 32, 128, 128)), 1, 1),
        (lambda: torchvision.models.DenseNet(4, (1, 1), 8), 6, 0),
        (unsuited, 0, 0),
    ],
)
@torch.no_grad()
def test_a_quickened_network_gives_the_same_outputs(build, norms, winograds):
    network, batch = build(), torch.randn(4, 3, 64, 72)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.5, 1.5)
            layer.bias.normal_()
    network(batch)
    quicken(quick := copy.deepcopy(network.eval()))
    kinds = [type(layer) for layer in quick.modules()]
    assert (kinds.count(nn.BatchNorm2d), kinds.count(Winograd)) == (norms, winograds)
    torch.testing.assert_close(quick(batch), network(batch), atol=1e-4, rtol=0)
