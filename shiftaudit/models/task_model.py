"""The monitored model."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.identity import Blueprint, Images, Prepared, Preprocessing, fingerprint
from shiftaudit.models.outputs import Head
from shiftaudit.models.preparation import Transforms


@dataclass(frozen=True)
class TaskModel:
    """Says which model it is without loading it."""

    blueprint: Blueprint
    preprocessing: Preprocessing | Transforms
    outputs: Head

    @property
    def id(self) -> str:
        """A hash of the weights, and of every setting that changes a score."""
        choices = {
            "swapped": self.outputs.swapped or None,
            "state": self.blueprint.state,
            "output": self.blueprint.output,
        }
        return fingerprint(
            weights=self.blueprint.weights.sha256,
            architecture=self.blueprint.architecture,
            preprocessing=self.preprocessing,
            classes=self.classes,
            multi_label=self.multi_label,
            activation=self.outputs.activation,
            **{name: value for name, value in choices.items() if value is not None},
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.outputs.classes

    @property
    def multi_label(self) -> bool:
        return self.outputs.multi_label

    @property
    def size(self) -> tuple[int, int]:
        """The rows and columns of the network's input. For a model's own transforms it may be an estimate."""
        return self.blueprint.size

    @property
    def view(self) -> tuple[int, int] | Transforms:
        """What to ask the reader for, in order to pass it to `score`."""
        return self.preprocessing.view

    def score(self, images: Images | Sequence[Prepared], device: str = "auto") -> np.ndarray:
        """Probabilities, (n, classes) float32. A row is NaN if the model's own transforms failed on it.

        Args:
            images: As displayed. They are already at `size`, or at full size if the model has transforms.
            device: auto, cpu or cuda:N.
        """
        from shiftaudit.models.scoring import run_task_model

        arrays = [each.array for each in self.prepared(images)]
        scores = np.full((len(arrays), len(self.classes)), np.nan, np.float32)
        if usable := [array for array in arrays if array is not None]:
            logits, plain = self.outputs.activation != "none", self.preprocessing.plain
            outputs = run_task_model(self.blueprint, usable, device, plain=plain, logits=logits)
            scores[[array is not None for array in arrays]] = self.outputs.probabilities(outputs)
        return scores

    def score_file(self, path: str | os.PathLike[str], device: str = "auto") -> np.ndarray:
        """The probability of each class for one DICOM, PNG or JPEG file, read as an ingest reads it."""
        from shiftaudit.imaging import Rejection, read_file

        reading = read_file(path, [self.view], UTC)
        if isinstance(reading, Rejection):
            raise ShiftAuditError(reading.reason, str(path))
        [image] = self.prepared([reading.images[self.view]])
        if image.array is None:
            raise ShiftAuditError("The model's preprocessing failed on the image.", image.problem)
        return self.score([image], device)[0]

    def prepared(self, images: Images | Sequence[Prepared]) -> list[Prepared]:
        """The network's inputs. Those that the reader has prepared stay as they are."""
        return [each if isinstance(each, Prepared) else self.preprocessing.prepare(each) for each in images]
