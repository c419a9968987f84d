"""Whether scores still follow from the images.

A model that is swapped, or whose results go to the wrong patients, can leave the distribution of its scores
as it was. The embeddings then predict those scores less well than they did in the baseline.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import MIN_PATIENTS

_MOST_ROWS = 1500
_BEYOND_CHANCE = 2.33  # One-sided 1%.
_LEAST_GROWTH = 1.25
_BANDS = 16


class _Errors(NamedTuple):
    """For each patient, the mean squared error, and the band of the baseline's scores that theirs are in."""

    error: NDArray
    band: NDArray


def astray(baselines: Mapping[str, Cohort], targets: Mapping[str, Cohort]) -> set[str]:
    """The findings whose scores the embeddings predict plainly worse in the target than in the baseline.

    A ridge regression is fitted to the scores' ranks on each half of the baseline's patients, and tried on
    the other half and on half of the target's. The mean squared errors are then compared, at like scores.
    """
    baseline, target = (next(iter(side.values())) for side in (baselines, targets))
    names = [name for name in baselines if baselines[name].scored.any() and targets[name].scored.any()]
    if baseline.features is None or target.features is None or not names:
        return set()
    if min(baseline.patients // 2, target.patients) < MIN_PATIENTS:
        return set()
    kept = [np.arange(0, len(side), -(-len(side) // _MOST_ROWS)) for side in (baseline, target)]
    features = np.concatenate([baseline.features[kept[0]], target.features[kept[1]]])
    features -= features[: len(kept[0])].mean(axis=0)
    ranks = np.column_stack([_ranks(baselines[name], targets[name], kept) for name in names])
    patients = [
        np.unique(side.groups[rows], return_inverse=True)[1]
        for side, rows in zip((baseline, target), kept, strict=True)
    ]
    odd, in_baseline = np.concatenate(patients) % 2 == 1, np.arange(len(ranks)) < len(kept[0])
    errors = np.empty_like(ranks)
    for tried in (odd, ~odd):
        x, y = features[in_baseline & ~tried], np.nan_to_num(ranks[in_baseline & ~tried])
        gram = (x.T @ x).astype(float)
        gram[np.diag_indices_from(gram)] += np.trace(gram) / max(len(x), 1) + 1e-9
        errors[tried] = np.square(
            ranks[tried] - features[tried] @ linalg.solve(gram, x.T @ y, assume_a="pos")
        )
    before, after = (
        [_by_patient(error[rows], rank[rows], ids) for error, rank in zip(errors.T, ranks.T, strict=True)]
        for rows, ids in zip((in_baseline, ~in_baseline), patients, strict=True)
    )
    return {name for name, *sides in zip(names, before, after, strict=True) if _grew(*sides)}


def _ranks(baseline: Cohort, target: Cohort, kept: list[NDArray]) -> NDArray:
    """Each row's place among the baseline's scores, from -1 to 1, and NaN without a score."""
    assert baseline.scores is not None
    assert target.scores is not None
    ordered = np.sort(baseline.scores[baseline.scored, 1:].sum(axis=1))
    risk = np.concatenate([baseline.scores[kept[0], 1:], target.scores[kept[1], 1:]]).sum(axis=1)
    places = (np.searchsorted(ordered, risk) + np.searchsorted(ordered, risk, "right")) / len(ordered) - 1
    return np.where(np.isnan(risk), np.nan, places)


def _by_patient(errors: NDArray, ranks: NDArray, patients: NDArray) -> _Errors:
    known = ~np.isnan(errors)
    counts = np.bincount(patients[known])
    error, rank = (
        np.bincount(patients[known], values[known])[counts > 0] / counts[counts > 0]
        for values in (errors, ranks)
    )
    return _Errors(error, np.digitize(rank, np.linspace(-1, 1, _BANDS + 1)[1:-1]))


def _grew(before: _Errors, after: _Errors) -> bool:
    """The baseline is weighted to the target's scores.

    Some scores are harder to predict than others, and a new class mix alone can make those commoner.
    """
    if min(len(before.error), len(after.error)) < MIN_PATIENTS:
        return False
    had, has = (np.bincount(side.band, minlength=_BANDS) for side in (before, after))
    weights = (has[before.band] + 1e-9) / had[before.band]
    weights /= weights.sum()
    expected = weights @ before.error
    spread = np.sqrt((weights @ np.square(before.error - expected) + after.error.var()) / 2)
    error = spread * np.sqrt(weights @ weights + 1 / len(after.error))
    return bool(after.error.mean() > max(expected + _BEYOND_CHANCE * error, _LEAST_GROWTH * expected))
