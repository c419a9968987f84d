"""SimCLR (Chen et al., 2020): an encoder for one modality, from unlabelled images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.losses import ContrastiveLoss
from torch import Tensor, nn
from torchvision.transforms import v2

from shiftaudit.models.backends.timm import build_backbone
from shiftaudit.models.checkpoints import write_config
from shiftaudit.models.devices import choose_device
from shiftaudit.models.identity import Images
from shiftaudit.models.training import loop

_TEMPERATURE = 0.1
_PROJECTION = 128


@dataclass(frozen=True)
class TrainedEncoder:
    """`path` is the folder for `[encoder] weights`. `losses` has one mean per epoch."""

    path: Path
    losses: tuple[float, ...]


def train_encoder(
    images: Images,
    out: Path,
    *,
    architecture: str = "resnet50",
    epochs: int = 100,
    batch_size: int = 64,
    pretrained: bool | Path = True,
    learning_rate: float = 3e-4,
    device: str = "auto",
    seed: int = 0,
    progress: loop.Progress | None = None,
) -> TrainedEncoder:
    """Train a timm network to match two random views of each image, and write it to `out`.

    The images share one size, which becomes the encoder's. `pretrained` may be a local checkpoint.
    """
    where = choose_device(device)
    start = loop.starting_point(architecture, pretrained, images)
    loop.prepare_folder(out)
    inputs = start.preprocessing
    # No blur: an encoder taught to ignore sharpness would miss a scanner's software update.
    augment = v2.Compose(
        [
            v2.RandomResizedCrop(inputs.size, scale=(0.3, 1)),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(brightness=0.4, contrast=0.4)], p=0.8),
        ]
    )
    contrast = ContrastiveLoss(_TEMPERATURE)

    with loop.seeded(seed, where):
        backbone: Any = build_backbone(start, seed=seed)
        width = backbone.head_hidden_size
        network = nn.Sequential(
            backbone, nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, _PROJECTION)
        )

        def loss_of(rows: np.ndarray) -> Tensor:
            pixels = loop.stacked([images[row] for row in rows], inputs, where)
            projections = network(loop.augmented(torch.cat([pixels, pixels]), augment, inputs))
            return contrast(*projections.float().chunk(2))

        losses = loop.fit(
            network,
            loss_of,
            np.arange(len(images)),
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            device=where,
            progress=progress,
        )
    loop.save_weights(backbone, out)
    write_config(out, start)
    return TrainedEncoder(out, losses)
