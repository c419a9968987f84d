"""Recalibration under prevalence shift: the paper's equation 1, on scores first calibrated."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.calibration import Calibration
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Finding, Prevalence, Verdict

_SEEN_BELOW = 0.05
_REFUSALS = {
    Verdict.COVARIATE: "the images changed, and reweighting would mistake that for a new class mix",
    Verdict.MIXED: "the images changed as well, so the prevalence estimate is biased",
    Verdict.OUTPUTS: "the scores changed in a way that no class mix explains",
    Verdict.UNDETERMINED: "the kind of shift is not known",
    Verdict.INSUFFICIENT_DATA: "there are too few patients",
}


@dataclass(frozen=True)
class Correction:
    """Calibrate on the reference, multiply each class by its weight, and normalise."""

    calibration: Calibration
    weights: NDArray

    @classmethod
    def from_finding(cls, finding: Finding, class_mix: ArrayLike | None = None) -> Self:
        """Raise ValueError where the finding makes a correction unsafe. With no shift, only calibrate.

        `class_mix` takes the place of the finding's own estimate.
        """
        prevalence = finding.prevalence
        if finding.verdict in _REFUSALS:
            raise ShiftAuditError(
                f"Recalibration is unsafe: {_REFUSALS[finding.verdict]}. Find the cause first."
            )
        if finding.calibration is None or prevalence is None:
            raise ShiftAuditError("Recalibration needs the model's scores on a labelled reference.")
        if finding.verdict is Verdict.NONE:
            return cls(finding.calibration, np.ones(len(prevalence.classes)))
        if not prevalence.reliable:
            raise ShiftAuditError(f"Recalibration is unsafe. {prevalence.caveat}")
        if not _seen_in_images(finding):
            raise ShiftAuditError(
                "Recalibration is unsafe. The scores suggest a new class mix, but the embeddings alone do "
                "not show it, so the model may instead be making more errors. Have some cases read."
            )
        estimate = shares_to_correct_to(prevalence) if class_mix is None else np.asarray(class_mix)
        return cls(finding.calibration, estimate / estimate.sum() / prevalence.reference)

    def __call__(self, scores: ArrayLike) -> NDArray:
        """Corrected probabilities, in the shape of `scores`."""
        table = Cohort(scores=scores).scores
        assert table is not None
        if table.shape[1] != len(self.weights):
            raise ShiftAuditError(
                f"The finding has {len(self.weights)} classes but the scores {table.shape[1]}."
            )
        scale = self.calibration.scale
        if scale.proportional and np.nanmax(table[:, 1:], initial=0) > scale.high * (1 + 1e-6):
            raise ShiftAuditError(
                f"The reference's scores ran from 0 to {scale.high:g}; give these the same scale."
            )
        weighted = self.calibration(table) * self.weights
        corrected = weighted / weighted.sum(axis=1, keepdims=True)
        shape = np.shape(scores)
        return corrected if shape == corrected.shape else corrected[:, 1].reshape(shape)

    def thresholds(self, threshold: float) -> tuple[float, float]:
        """Two matches for a two-class model's operating threshold.

        The first, on corrected scores, flags the same images as today. The second, on the model's own
        scores, flags at the same risk as the threshold stood for on the reference.
        """
        if len(self.weights) != 2:
            raise ShiftAuditError("Only a model with two classes has one threshold.")
        scale = self.calibration.scale
        grid = np.linspace(scale.low, scale.high, 10_001)
        risk = self.calibration(np.array([[1 - threshold, threshold]]))[0, 1]
        # Never the very bottom of the scale, which would flag every image.
        return float(self([threshold])[0]), float(max(np.interp(risk, self(grid), grid), grid[1]))

    def to_dict(self) -> dict[str, Any]:
        """Everything needed to apply the correction without this package."""
        scale = self.calibration.scale
        return {
            "formula": "softmax(slope * (f - mean(f)) + bias + log(weights))",
            "f": "log(clip(x, 1e-7, 1))" if scale.proportional else "x",
            "x": "(score - low) / (high - low) for each class; a single score stands for (1 - x, x)",
            "low": scale.low,
            "high": scale.high,
            "slope": self.calibration.slope.tolist(),
            "bias": self.calibration.bias.tolist(),
            "weights": self.weights.tolist(),
        }


def shares_to_correct_to(prevalence: Prevalence) -> NDArray:
    """An estimate of zero would silence a class for good, so it is raised into its own interval."""
    return np.maximum(prevalence.estimate, prevalence.high / 4)


def _seen_in_images(finding: Finding) -> bool:
    """Scores cannot tell fewer ill patients from more misses. The embeddings' own estimate can."""
    by_scores, by_images = finding.prevalence, finding.image_prevalence
    if by_scores is None or by_images is None or finding.p_values["image_prevalence"] >= _SEEN_BELOW:
        return False
    return bool((by_scores.estimate - by_scores.reference) @ (by_images.estimate - by_images.reference) > 0)


def recalibrate(finding: Finding, scores: ArrayLike) -> NDArray:
    """Scores calibrated on the reference, then reweighted to the target's class mix.

    Args:
        finding: What `identify` said of the target.
        scores: The model's, on the reference's scale. The result has their shape.

    Raises:
        ShiftAuditError: Where the finding makes a correction unsafe. The message says why.
    """
    return Correction.from_finding(finding)(scores)
