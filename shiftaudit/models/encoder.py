"""The network that turns an image into features, as the plan's [encoder] table describes it."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.checkpoints import Checkpoint, hub_checkpoint, local_checkpoint, random_checkpoint
from shiftaudit.models.identity import Images, fingerprint
from shiftaudit.models.task_model import TaskModel

DEFAULT_NAME = plan.Encoder.model_fields["name"].default
# Half the work of the whole network, and as good at telling shifts apart.
DEFAULT_BLOCK = 6
# Part of every id: change it with any change to the code that moves the features.
_ARITHMETIC = "transformer blocks with bfloat16 weights"


@dataclass(frozen=True)
class Encoder:
    """Says which encoder it is without loading it. `block` is None for the final pooled feature."""

    id: str
    name: str
    source: Checkpoint | TaskModel
    block: int | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.source.preprocessing.size

    def embed(self, images: Images, device: str = "auto") -> np.ndarray:
        """Features, (n, d) float32 and finite as float16, for images that are already at `size`."""
        from shiftaudit.models.embedding import embed

        return embed(self, images, device)


def describe_encoder(settings: plan.Encoder, model: TaskModel | None = None) -> Encoder:
    """Name the encoder that `settings` asks for, downloading its weights if they are not yet here."""
    if settings.name == "task-model":
        return _from_task_model(settings, model)
    checkpoint = find_checkpoint(settings)
    block = settings.layer if isinstance(settings.layer, int) else None
    if settings.layer == "default" and checkpoint.name == DEFAULT_NAME:
        block = DEFAULT_BLOCK
    # Seeded weights repeat only under the same initialisation code.
    weights = checkpoint.weights.sha256 if checkpoint.weights else [version("torch"), version("timm")]
    identity = fingerprint(
        weights=weights,
        architecture=checkpoint.architecture,
        preprocessing=checkpoint.preprocessing,
        block=block,
        arithmetic=_ARITHMETIC,
    )
    origin = "" if checkpoint.weights else ", random weights"
    layer = f"block {block}" if block else "last layer"
    return Encoder(identity, f"{checkpoint.name}{origin}, {layer}", checkpoint, block)


def find_checkpoint(settings: plan.Encoder) -> Checkpoint:
    if not isinstance(settings.weights, Path):
        return (random_checkpoint if settings.weights == "random" else hub_checkpoint)(settings.name)
    checkpoint = local_checkpoint(settings.weights, settings.name)
    found = checkpoint.architecture.name
    if settings.name != DEFAULT_NAME and settings.name.partition(".")[0] != found:
        raise ShiftAuditError(
            f"The config.json beside the encoder's weights describes {found}; remove `name` or correct it.",
            private=str(settings.weights),
        )
    return checkpoint


def _from_task_model(settings: plan.Encoder, model: TaskModel | None) -> Encoder:
    if model is None:
        raise ShiftAuditError("The task-model encoder needs a task model; give a model.toml.")
    if settings.weights != "pretrained" or isinstance(settings.layer, int):
        raise ShiftAuditError("The task-model encoder takes no `weights` or `layer`; remove them.")
    return Encoder(fingerprint(features_of=model.id), "task model, last layer", model)
