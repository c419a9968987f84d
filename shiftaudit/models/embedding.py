"""Run the encoder."""

from functools import cache
from typing import Any

import numpy as np
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.architectures import build_backbone
from shiftaudit.models.devices import choose_device, exclusive
from shiftaudit.models.encoder import Encoder
from shiftaudit.models.identity import Images
from shiftaudit.models.inference import LOADING, Runner, batch_size
from shiftaudit.models.precision import RoundedBlock, half_precision
from shiftaudit.models.scoring import load_task_model
from shiftaudit.models.task_model import TaskModel


def embed(encoder: Encoder, images: Images, device_name: str) -> np.ndarray:
    device = choose_device(device_name)
    with exclusive(device):
        with LOADING:
            run = load_encoder(encoder, device)
        features = run(images)
    if not features.half().isfinite().all():
        raise ShiftAuditError(
            "The encoder's features do not fit in float16; choose other weights or a layer."
        )
    return features.numpy()


@cache
def load_encoder(encoder: Encoder, device: torch.device) -> Runner:
    source, block = encoder.source, encoder.block
    if isinstance(source, TaskModel):
        return load_task_model(source, device, features=True)
    network: Any = build_backbone(source)
    if block:
        _cut_after(network, block)
    if isinstance(network, VisionTransformer):
        network.blocks = nn.Sequential(
            *(RoundedBlock(each, half_precision(device)) for each in network.blocks)
        )
    network.to(device).to(memory_format=torch.channels_last)

    def forward(batch: Tensor) -> Tensor:
        batch = batch.contiguous(memory_format=torch.channels_last)
        if not block:
            return network(batch)
        (tokens,) = network.forward_intermediates(
            batch, indices=[block - 1], stop_early=True, intermediates_only=True
        )
        return tokens.float().mean(dim=(2, 3))

    return Runner(forward, source.preprocessing, device, batch_size(source.preprocessing, device))


def _cut_after(network: Any, block: int) -> None:
    if not hasattr(network, "prune_intermediate_layers"):
        raise ShiftAuditError('This encoder cannot be cut short; set layer = "last".')
    if block > (depth := len(network.feature_info)):
        raise ShiftAuditError(f'The encoder has {depth} blocks; set `layer` to at most that, or to "last".')
    network.prune_intermediate_layers([block - 1])
