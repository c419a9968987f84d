"""Fine-tune an ImageNet network, for trying the audit with no model at hand."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor, nn
from torchvision.transforms import v2

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.backends.timm import build_backbone
from shiftaudit.models.checkpoints import WEIGHTS, Checkpoint
from shiftaudit.models.devices import choose_device
from shiftaudit.models.identity import Images
from shiftaudit.models.model_file import describe_model
from shiftaudit.models.training import loop

_FOLDS = 5


@dataclass(frozen=True)
class TrainedClassifier:
    """`path` is the model.toml. `auc` is each class against the rest, averaged, on the `held_out` rows."""

    path: Path
    losses: tuple[float, ...]
    auc: float
    held_out: np.ndarray


def train_classifier(
    images: Images,
    labels: Sequence[int] | np.ndarray,
    classes: Sequence[str],
    out: Path,
    *,
    groups: Sequence[Any] | np.ndarray | None = None,
    architecture: str = "resnet50",
    epochs: int = 10,
    batch_size: int = 32,
    pretrained: bool | Path = True,
    learning_rate: float = 5e-4,
    device: str = "auto",
    seed: int = 0,
    progress: loop.Progress | None = None,
) -> TrainedClassifier:
    """Train a timm network on four fifths of the patients (`groups`), and write it to `out`.

    `labels` index `classes`. The images share one size, which becomes the model's. `pretrained` may
    be a local checkpoint.
    """
    where = choose_device(device)
    truth = np.asarray(labels)
    patients = np.arange(len(images)) if groups is None else np.asarray(groups)
    if not len(images) == len(truth) == len(patients):
        raise ShiftAuditError("Training needs one label and one patient for each image.")
    training, held_out = _split(truth, patients, classes, seed)
    start = loop.starting_point(architecture, pretrained, images)
    loop.prepare_folder(out)
    inputs = start.preprocessing
    # No flips: left and right can be the finding.
    augment = v2.Compose(
        [v2.RandomResizedCrop(inputs.size, scale=(0.8, 1)), v2.ColorJitter(brightness=0.1, contrast=0.1)]
    )

    with loop.seeded(seed, where):
        network: Any = build_backbone(start, seed=seed)
        network.reset_classifier(len(classes))

        def loss_of(rows: np.ndarray) -> Tensor:
            pixels = loop.stacked([images[row] for row in rows], inputs, where)
            logits = network(loop.augmented(pixels, augment, inputs))
            return nn.functional.cross_entropy(logits, torch.as_tensor(truth[rows], device=where).long())

        losses = loop.fit(
            network,
            loss_of,
            training,
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            device=where,
            progress=progress,
        )
    loop.save_weights(network, out)
    path = _write_model_file(out, start, classes)
    # Through the written files, so that the figure is that of the model as it will be loaded.
    scores = describe_model(path).score([images[row] for row in held_out], device)
    auc = roc_auc_score(truth[held_out, None] == np.arange(len(classes)), scores)
    return TrainedClassifier(path, losses, float(auc), held_out)


def _split(
    truth: np.ndarray, patients: np.ndarray, classes: Sequence[str], seed: int
) -> tuple[np.ndarray, np.ndarray]:
    every_class = set(range(len(classes)))
    if len(classes) < 2 or len(set(classes)) < len(classes) or not set(truth.tolist()) <= every_class:
        raise ShiftAuditError("Training needs two or more distinct classes, and labels that index them.")
    if all(len(np.unique(patients[truth == label])) >= _FOLDS for label in every_class):
        folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
        for training, held_out in folds.split(truth, truth, patients):
            if set(truth[training]) == set(truth[held_out]) == every_class:
                return training, held_out
    raise ShiftAuditError(f"Each class needs at least {_FOLDS} patients; add labels, or merge rare classes.")


def _write_model_file(out: Path, start: Checkpoint, classes: Sequence[str]) -> Path:
    inputs = start.preprocessing
    keys = {
        "weights": WEIGHTS,
        "architecture": f"timm:{start.architecture.name}",
        **{f"arguments.{key}": value for key, value in json.loads(start.architecture.arguments).items()},
        "classes": list(classes),
        "size": inputs.size,
        "channels": inputs.channels,
        "mean": inputs.mean,
        "std": inputs.std,
        "activation": "softmax",
    }
    # JSON's strings, numbers and lists are also TOML's.
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items())
    path = out / "model.toml"
    path.write_text("".join(lines), encoding="utf-8")
    return path
