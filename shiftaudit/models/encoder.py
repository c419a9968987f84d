"""The network that turns an image into features, as the plan's [encoder] table describes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.checkpoints import Checkpoint, hub_checkpoint, local_checkpoint, random_checkpoint
from shiftaudit.models.identity import Images, Prepared, fingerprint
from shiftaudit.models.preparation import Transforms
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
        source = self.source
        return source.size if isinstance(source, TaskModel) else source.preprocessing.size

    @property
    def view(self) -> tuple[int, int] | Transforms:
        """What to ask the reader for, in order to pass it to `embed`."""
        return self.source.preprocessing.view

    def embed(self, images: Images | Sequence[Prepared], device: str = "auto") -> np.ndarray:
        """Features, (n, d) float32 and finite as float16.

        Args:
            images: As displayed, and already at `size`.
            device: auto, cpu or cuda:N.
        """
        # No images still take one blank, to learn the width.
        given = images if len(images) else [np.zeros(self.size, np.uint8)]
        inputs = self.source.preprocessing
        prepared = [each if isinstance(each, Prepared) else inputs.prepare(each) for each in given]
        arrays = [each.array for each in prepared if each.array is not None]
        if len(arrays) < len(prepared):
            raise ShiftAuditError(
                "The task model's preprocessing failed on an image; use another encoder.",
                next(each.problem for each in prepared if each.array is None),
            )
        features = self._run(arrays, device)
        if not (np.abs(features) <= np.finfo(np.float16).max).all():
            raise ShiftAuditError(
                "The encoder's features do not fit in float16; choose other weights or a layer."
            )
        return features[: len(images)]

    def _run(self, arrays: list[np.ndarray], device: str) -> np.ndarray:
        from shiftaudit.models.devices import choose_device
        from shiftaudit.models.embedding import load_encoder
        from shiftaudit.models.inference import LOADING, run
        from shiftaudit.models.scoring import run_task_model

        if isinstance(self.source, TaskModel):
            blueprint, plain = self.source.blueprint, self.source.preprocessing.plain
            return run_task_model(blueprint, arrays, device, plain=plain, logits=False, features=True)
        with LOADING:
            network = load_encoder(self.source, self.block, choose_device(device))
        return run(network, arrays)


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
