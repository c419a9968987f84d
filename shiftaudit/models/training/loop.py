"""The training loop that SimCLR and the classifier share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn
from torchvision.transforms.v2.functional import normalize

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.modules import channels_last
from shiftaudit.models.checkpoints import CONFIG, WEIGHTS, Checkpoint
from shiftaudit.models.encoder import find_checkpoint
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Images, Preprocessing
from shiftaudit.models.precision import half_precision

Progress = Callable[[str, int, int], None]
"""Called with the step's name, the batches done and the batches in all."""


def starting_point(architecture: str, pretrained: bool | Path, images: Images) -> Checkpoint:
    """The network to train, at the size of the images."""
    if len(images) < 2:
        raise ShiftAuditError("Training needs at least two images; check the folder.")
    weights = pretrained if isinstance(pretrained, Path) else "pretrained" if pretrained else "random"
    start = find_checkpoint(plan.Encoder.model_validate({"name": architecture, "weights": weights}))
    return replace(start, preprocessing=replace(start.preprocessing, size=images[0].shape[:2]))


def prepare_folder(out: Path) -> None:
    """Refuse before training, not after."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ShiftAuditError(
            f"The output folder cannot be made ({error.strerror}); choose another.", private=str(out)
        ) from None
    if any((out / name).exists() for name in (WEIGHTS, CONFIG, "model.toml")):
        raise ShiftAuditError("The output folder already holds a model; choose another.", private=str(out))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def stacked(images: Images, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """(n, C, H, W) in [0, 1]. Grey images keep one channel until they are augmented, which is quicker."""
    channels = preprocessing.channels if any(image.ndim == 3 for image in images) else 1
    return torch.from_numpy(np.stack([preprocessing.planes(image)[:channels] for image in images])).to(device)


def augmented(pixels: Tensor, augment: nn.Module, preprocessing: Preprocessing) -> Tensor:
    """One random view of each image, ready for the network."""
    views = torch.stack([augment(image) for image in pixels]).expand(-1, preprocessing.channels, -1, -1)
    return channels_last(normalize(views, list(preprocessing.mean), list(preprocessing.std)))


def fit(
    network: nn.Module,
    loss_of: Callable[[np.ndarray], Tensor],
    rows: np.ndarray,
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    device: torch.device,
    progress: Progress | None,
) -> tuple[float, ...]:
    """Minimise `loss_of` over shuffled batches of `rows`. Returns each epoch's mean loss."""
    if epochs < 1 or batch_size < 2:
        raise ShiftAuditError("Training needs at least 1 epoch and a batch size of at least 2.")
    network.to(device).to(memory_format=torch.channels_last).train()
    # Even batches: a last one of a single image would break batch normalisation.
    batches = min(math.ceil(len(rows) / batch_size), len(rows) // 2)
    steps = epochs * batches
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step / steps, 1 / steps))
    half = half_precision(device)
    scaler = torch.amp.GradScaler(device.type, enabled=half == torch.float16)

    losses = []
    with explained("Training failed; check the image size and the architecture"):
        for _ in range(epochs):
            for batch in np.array_split(rows[torch.randperm(len(rows)).numpy()], batches):
                with torch.autocast(device.type, half, enabled=half is not None):
                    loss = loss_of(batch)
                if not loss.isfinite():
                    raise ShiftAuditError("Training diverged; lower the learning rate.")
                optimiser.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(optimiser)
                scaler.update()
                schedule.step()
                losses.append(loss.item())
                if progress:
                    progress("Training", len(losses), steps)
    return tuple(np.reshape(losses, (epochs, batches)).mean(axis=1).tolist())


def _rate(done: float, step: float) -> float:
    """Rise over the first tenth, then fall along a cosine."""
    return min(1, 10 * (done + step)) * (1 + math.cos(math.pi * done)) / 2


def save_weights(network: nn.Module, out: Path) -> None:
    state = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
    (out / WEIGHTS).write_bytes(save(state))
