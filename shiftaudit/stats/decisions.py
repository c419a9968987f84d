"""The decisions that a product really made, where it says which threshold it applied to each image."""

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.stats.cohort import Cohort

_DIGITS = 6
_TAKES_OVER = 0.5
"""A threshold that the baseline also has is news once its share of the results has risen by this much."""


def as_decided(cohort: Cohort, threshold: float) -> Cohort:
    """The cohort with scores that reach `threshold` just where they reached their image's own threshold.

    Scores are stretched on each side of that threshold, so they keep their order and their scale. The cohort
    itself comes back if no image has a threshold other than this one.
    """
    if cohort.thresholds is None or cohort.scores is None:
        return cohort
    rows = np.flatnonzero(cohort.scored & (np.abs(cohort.thresholds - threshold) > 0))
    if not len(rows):
        return cohort
    scale, scores = ScoreScale.of(cohort.scores), cohort.scores.copy()
    values, places = np.unique(cohort.thresholds[rows], return_inverse=True)
    own = np.array([scale.threshold(value) for value in values])[places, None]
    if np.allclose(own, threshold):
        return cohort
    given = scores[rows, 1:]
    flagged = given >= own
    end = np.where(flagged, max(scale.high, threshold), min(scale.low, threshold))
    way = np.divide(given - own, end - own, out=np.zeros_like(given), where=end != own)
    moved = threshold + way * (end - threshold)
    scores[rows, 1:] = np.where(flagged, moved, np.minimum(moved, np.nextafter(threshold, -np.inf)))
    if scores.shape[1] == 2:
        scores[rows, 0] -= scores[rows, 1] - given[:, 0]
    return cohort.replace(scores=scores, thresholds=None)


def new_thresholds(before: NDArray | None, now: NDArray | None, usual: float) -> list[float]:
    """The thresholds sent `now` that are news. `usual` stands in for a baseline that came with none."""
    earlier, later = _shares(before) or _shares(np.array([usual])), _shares(now)
    return [
        value
        for value, share in later.items()
        if value not in earlier or share - earlier[value] > _TAKES_OVER
    ]


def _shares(thresholds: NDArray | None) -> dict[float, float]:
    sent = np.empty(0) if thresholds is None else thresholds[~np.isnan(thresholds)]
    values, counts = np.unique(sent.round(_DIGITS), return_counts=True)
    return dict(zip(values.tolist(), (counts / max(len(sent), 1)).tolist(), strict=True))
