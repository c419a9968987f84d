"""Which cases to have read, and how many."""

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.calibration import Calibration
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import as_decided
from shiftaudit.stats.paper import Seed
from shiftaudit.stats.pool import learnable_classes
from shiftaudit.stats.reviewed import sides_of
from shiftaudit.stats.standards import TOLERANCE

_HEDGE = 0.1
"""The share of positives that may have any score. A model that fails hides them among its lowest."""
_ERRORS_PER_MARGIN = 1.645 + 0.842  # One-sided 5%, and four times in five.
_PATIENTS_PER_CLASS = 97  # Gives any share to within 10 points, 19 times in 20.
_FEWEST_READS = 20


def review_sample(
    cohort: Cohort,
    size: int,
    *,
    threshold: float = 0.5,
    stratified: bool = True,
    rng: Seed = None,
    reference: Cohort | None = None,
    prevalence: float | None = None,
) -> tuple[NDArray, NDArray]:
    """The rows of `size` images to label, in order, and each one's inverse probability of being drawn.

    With a labelled `reference`, an image's chance is in proportion to how much its label could move
    sensitivity and specificity. Without one, flagged, unflagged and unscored images get shares in proportion
    to the square roots of their counts. Either way the sample steps evenly through the scores (Madow's
    systematic sampling).

    Args:
        cohort: The images to draw from.
        size: How many to draw.
        threshold: The score at which the model flags.
        stratified: False gives every image the same chance.
        rng: Seeds the draw.
        reference: Labelled images of a two-class model, from which each score's risk is learnt.
        prevalence: The share of positives expected in `cohort`, where it is unlike the reference's.
    """
    if not isinstance(size, int | np.integer) or size < 1:
        raise ShiftAuditError(f"A review sample needs a whole number of images, at least 1, not {size}.")
    n, generator = len(cohort), np.random.default_rng(rng)
    if size >= n:
        return np.arange(n), np.ones(n)
    order, chance = generator.permutation(n), np.full(n, size / n)
    if stratified and cohort.scores is not None:
        side, score = sides_of(_decided_scores(cohort, threshold), threshold)
        order = order[np.lexsort((score[order], side[order]))]
        risk = _risks(cohort, reference, prevalence)
        appeal = np.bincount(side)[side] ** -0.5 if risk is None else _appeal(risk, score >= threshold)
        chance = _chances(appeal, size)
    steps = generator.random() + np.arange(size)
    rows = np.sort(order[np.searchsorted(np.cumsum(chance[order])[:-1], steps, side="right")])
    return rows, 1 / chance[rows]


def cases_to_read(
    cohort: Cohort,
    reference: Cohort | None,
    *,
    threshold: float = 0.5,
    tolerance: float = TOLERANCE,
    prevalence: float | None = None,
) -> int:
    """How many cases from `review_sample` rule out a loss of twice the tolerance, four times in five.

    More than `cohort` holds means that every case must be read, over as many weeks as it takes.

    Args:
        cohort: The images to draw from.
        reference: Labelled images of a two-class model, from which each score's risk is learnt.
        threshold: The score at which the model flags.
        tolerance: The loss of sensitivity or specificity that does not matter.
        prevalence: The share of positives expected in `cohort`, where it is unlike the reference's.
    """
    risk = _risks(cohort, reference, prevalence)
    if risk is None or cohort.scores is None or reference is None:
        rarest = min(prevalence, 1 - prevalence) if prevalence else 0.5
        return _rounded(
            _PATIENTS_PER_CLASS / rarest / (tolerance / TOLERANCE) ** 2 * len(cohort) / cohort.patients
        )
    flagged, n = _decided_scores(cohort, threshold)[:, 1] >= threshold, len(cohort)
    influence, classes = np.square(_influence(risk, flagged)), np.array([risk, 1 - risk])
    in_full = (influence * classes).sum(axis=1) * n / cohort.patients
    # The reference's own error counts too, but no reading can lessen it.
    known = np.array([len(np.unique(reference.groups[reference.labels == c])) for c in (1, 0)])
    wanted = (2 * tolerance / _ERRORS_PER_MARGIN) ** 2
    wanted = np.maximum(wanted - in_full * cohort.patients * classes.mean(axis=1) / known, wanted / 2)
    if (in_full >= wanted).any():
        return _rounded(n * (in_full / wanted).max())
    appeal = _appeal(risk, flagged)

    def shortfall(size: float) -> float:
        sampling = influence @ (risk * (1 - risk) * (1 / _chances(appeal, size) - 1))
        return float((in_full + sampling - wanted).max())

    return _rounded(1 if shortfall(1) < 0 else optimize.brentq(shortfall, 1, n, xtol=1))


def _decided_scores(cohort: Cohort, threshold: float) -> NDArray:
    scores = as_decided(cohort, threshold).scores
    assert scores is not None
    return scores


def _rounded(count: float) -> int:
    return max(10 * int(np.ceil(count / 10)), _FEWEST_READS)


def _risks(cohort: Cohort, reference: Cohort | None, prevalence: float | None) -> NDArray | None:
    """Each image's chance of being positive. One without a score has the mean."""
    if reference is None or cohort.scores is None or cohort.scores.shape[1] != 2 or not cohort.scored.any():
        return None
    known = reference.take(reference.labelled & reference.scored)
    if known.scores is None or known.labels is None or len(learnable_classes(known)) != 2:
        return None
    risk = Calibration.fit(known.scores, known.labels)(cohort.scores[cohort.scored])[:, 1]
    logits = special.logit(risk.clip(1e-6, 1 - 1e-6))
    if prevalence is not None:
        share = float(np.clip(prevalence, 1e-3, 1 - 1e-3))
        logits += optimize.brentq(lambda move: special.expit(logits + move).mean() - share, -30, 30)
    risk = special.expit(logits)
    risks = np.full(len(cohort), risk.mean())
    risks[cohort.scored] += (1 - _HEDGE) * (risk - risk.mean())
    return risks


def _influence(risk: NDArray, flagged: NDArray) -> NDArray:
    """How far each image moves the sensitivity if it is positive, and the specificity if it is not."""
    return np.array(
        [
            (flagged - np.clip(mass @ flagged / mass.sum(), 0.02, 0.98)) / mass.sum()
            for mass in (risk, 1 - risk)
        ]
    )


def _appeal(risk: NDArray, flagged: NDArray) -> NDArray:
    """Neyman's allocation, for the sum of the two variances."""
    return np.sqrt(np.square(_influence(risk, flagged)).sum(axis=0) * risk * (1 - risk))


def _chances(appeal: NDArray, size: float) -> NDArray:
    """In proportion to `appeal`, but at most one, and summing to `size`."""
    falling = np.sort(appeal)[::-1]
    scales = (size - np.arange(len(appeal))) / np.cumsum(falling[::-1])[::-1]
    return np.minimum(appeal * scales[np.argmax(scales * falling <= 1 + 1e-9)], 1)
