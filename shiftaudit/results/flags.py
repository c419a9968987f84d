"""Where a product's word and its score disagree, the word counts: it is what clinicians are shown."""

import numpy as np

from shiftaudit.results.polarity import is_finding, sign
from shiftaudit.results.scale import DEFAULT_THRESHOLD, ScoreScale
from shiftaudit.results.tables.classes import Classes

_MARGIN = 1e-3
"""How far past its threshold a score is moved at most, as a share of the threshold."""


def as_flagged(scores: np.ndarray, flags: np.ndarray, thresholds: np.ndarray, classes: Classes) -> np.ndarray:
    """The scores, with each that its word contradicts moved just across its threshold, keeping their order.

    Args:
        scores: For each image and class.
        flags: For each scored column: 1 for the word `abnormal`, 0 for `normal`, and else NaN.
        thresholds: Shaped as `scores`, with NaN where none is known.
        classes: What the columns are.
    """
    scores = scores.copy()
    if classes.multi_label:
        # "Abnormal" of several findings does not say which.
        flags = np.where((flags == 1) & ((flags == 1).sum(axis=1, keepdims=True) > 1), np.nan, flags)
        for place in np.flatnonzero(list(map(_is_ill, classes.names))):
            own = scores[:, place]
            own[:] = _across(own, flags[:, place], _in_force(own, thresholds[:, place], classes))
    elif _is_ill(classes.names[1]) and (len(classes.names) == 2 or not _is_ill(classes.names[0])):
        ill = scores[:, 1:].sum(axis=1)
        moved = _across(ill, flags[:, -1], _in_force(ill, thresholds[:, -1], classes))
        rows = np.flatnonzero(~np.isnan(ill) & (moved != ill))
        shares = np.abs(scores[rows, 1:]) + np.finfo(float).tiny
        scores[rows, 1:] = moved[rows, None] * (shares / shares.sum(axis=1, keepdims=True))
        scores[rows, 0] += ill[rows] - moved[rows]
    return scores


def _is_ill(name: str) -> bool:
    return is_finding(name) or sign(name) is not False


def _in_force(scores: np.ndarray, given: np.ndarray, classes: Classes) -> np.ndarray:
    scale = ScoreScale() if classes.unit_scale or np.isnan(scores).all() else ScoreScale.of(scores[:, None])
    distinct, places = np.unique(np.nan_to_num(given, nan=DEFAULT_THRESHOLD), return_inverse=True)
    return np.array([scale.threshold(value) for value in distinct.tolist()])[places]


def _across(scores: np.ndarray, flags: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    contradicted = np.where(scores >= thresholds, flags == 0, flags == 1)
    step = _MARGIN * np.where(thresholds, np.abs(thresholds), 1) / (1 + np.abs(scores - thresholds))
    # A whole number, such as 1 or a grade, may be the top of the scale.
    moved = np.where(flags == 1, thresholds + step * (thresholds % 1 > 0), thresholds - step)
    return np.where(contradicted, moved, scores)
