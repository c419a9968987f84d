"""What a task model's outputs mean, and how they become probabilities."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from shiftaudit.errors import ShiftAuditError

Activation = Literal["softmax", "sigmoid", "none"]

# Wide enough for a softmax that was computed in float16.
_ROUNDING = 2e-3


@dataclass(frozen=True)
class Head:
    """`classes` are in the order of the probabilities: the network's own, or if `swapped` its reverse."""

    classes: tuple[str, ...]
    multi_label: bool
    activation: Activation
    swapped: bool = False

    def __post_init__(self) -> None:
        count = len(self.classes)
        if len(set(self.classes)) < count:
            raise ShiftAuditError("The model's classes must differ from one another; correct `classes`.")
        if self.multi_label and self.activation == "softmax":
            raise ShiftAuditError("A multi_label model's activation is sigmoid or none; correct one of them.")
        if not self.multi_label and count < 2:
            raise ShiftAuditError("A model has at least two classes; name the negative one first.")
        if not self.multi_label and self.activation == "sigmoid" and count > 2:
            raise ShiftAuditError("A sigmoid over more than two classes needs multi_label = true.")

    @property
    def width(self) -> int:
        """How many outputs an architecture is built with."""
        return 1 if self.activation == "sigmoid" and not self.multi_label else len(self.classes)

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """One column for each class, from the network's outputs."""
        self._check_width(outputs.shape[1])
        if not np.isfinite(outputs).all():
            raise ShiftAuditError(
                "The model gives outputs that are not finite; check its weights and its preprocessing."
            )
        values = outputs.astype(float)
        if self.activation == "sigmoid":
            values = np.exp(-np.logaddexp(0, -values))
        elif self.activation == "softmax":
            values = np.exp(values - np.logaddexp.reduce(values, axis=1, keepdims=True))
        if values.shape[1] < len(self.classes):
            values = np.hstack([1 - values, values])
        if not are_probabilities(values, summing=not self.multi_label):
            raise ShiftAuditError(
                "The model's outputs are not probabilities; check `activation` and `multi_label`."
            )
        return (values[:, ::-1] if self.swapped else values).clip(0, 1)

    def _check_width(self, width: int) -> None:
        count = len(self.classes)
        binary = count == 2 and not self.multi_label
        positive_only = binary and width == 1
        if positive_only and self.activation == "softmax":
            raise ShiftAuditError('The model gives one output per image; set activation = "sigmoid".')
        if width != count and not positive_only:
            raise ShiftAuditError(
                f"The model gives {width} outputs for {count} classes; correct `classes`, or set `output` "
                "if it returns several tensors."
            )
        if binary and width == 2 and self.activation == "sigmoid":
            raise ShiftAuditError(
                'The model gives two outputs; set activation = "softmax" or multi_label = true.'
            )


def are_probabilities(rows: np.ndarray, *, summing: bool) -> bool:
    in_range = np.allclose(rows, rows.clip(0, 1), atol=_ROUNDING)
    return in_range and (not summing or np.allclose(rows.sum(axis=1), 1, atol=_ROUNDING))
