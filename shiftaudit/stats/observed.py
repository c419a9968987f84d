"""Performance measured on labels that arrive late, and the test for concept shift."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.calibration import Calibration, ScoreScale
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import as_decided
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.paper import Seed
from shiftaudit.stats.performance import Metric, WeightedMetrics, bootstrap, interval
from shiftaudit.stats.pool import MIN_CLASS_PATIENTS
from shiftaudit.stats.reviewed import Reviewed
from shiftaudit.stats.significance import MeanTest

_MOST_BINS, _LABELS_PER_BIN = 10, 20
# Variances are themselves estimates. Taken at face value, they gave 5% to 7% false alarms at the 5% level.
_CAUTION = 1.15


@dataclass(frozen=True)
class Observed:
    labelled: int
    """Images with a label and a score, less any that `weights` leaves out."""
    coverage: float
    """Their share of the target."""
    weighting: str
    metrics: tuple[Metric, ...] = ()
    calibration: tuple[tuple[float, float, int], ...] = ()
    """Mean score from 0 to 1, share of positives and count, by bin. Of the top class, with more than two."""
    concept_p_value: float | None = None
    concept_shift: bool = False


def observed_performance(
    reference: Cohort | None,
    target: Cohort,
    *,
    threshold: float = 0.5,
    weights: ArrayLike | None = None,
    alpha: float = 0.05,
    rng: Seed = 0,
) -> Observed:
    """Measure the model on the target's labels, and test them against a labelled reference.

    Args:
        reference: Labelled images. Without them there are no reference values, and no test of concept shift.
        target: Its labels may be partial.
        threshold: The score at which the model flags.
        weights: Each target image's inverse probability of being reviewed, and 0 or NaN outside the sample.
            Without them, partial labels are post-stratified by score, since flagged cases tend to be
            labelled first.
        alpha: The chance of a false report of concept shift.
        rng: Seeds the bootstrap.
    """
    if not 0 < alpha < 1:
        raise ShiftAuditError(f"alpha must lie between 0 and 1, such as 0.05, and not be {alpha}.")
    after = Reviewed.of(target, threshold, weights)
    if after is None:
        return Observed(0, 0.0, "None, as no image has both a label and a score.")
    before = None if reference is None else Reviewed.of(reference, threshold)
    if before is not None:
        _require_same_classes(before.cohort, target)
    generator = np.random.default_rng(rng)
    scale = ScoreScale.of(np.vstack([s.cohort.scores for s in (before, after) if s is not None]))  # type: ignore[misc]
    performance = _performance(after, threshold, scale)
    earlier = _performance(before, threshold, scale).estimates() if before else {}
    replicates = bootstrap(lambda count: performance(after.draw(generator, count)))
    p_value = None if before is None else _concept_p_value(before, after, threshold, generator)
    return Observed(
        labelled=int(after.real.sum()),
        coverage=float(after.real.sum() / len(target)),
        weighting=_weighting(after, sampled=weights is not None),
        metrics=tuple(
            Metric(name, earlier.get(name), value, *interval(replicates[name], value))
            for name, value in performance.estimates().items()
        ),
        calibration=_calibration(after, scale),
        concept_p_value=p_value,
        concept_shift=p_value is not None and p_value < alpha,
    )


def _performance(sample: Reviewed, threshold: float, scale: ScoreScale) -> WeightedMetrics:
    """Scores that were moved to follow the product's decisions are no longer its risks."""
    decided = as_decided(sample.cohort, threshold)
    risks = scale if decided is sample.cohort else None
    return WeightedMetrics(replace(sample, cohort=decided), threshold, prevalence=True, scale=risks)


def _require_same_classes(reference: Cohort, target: Cohort) -> None:
    numbered = tuple(map(str, range(len(target.classes))))
    named = {cohort.classes for cohort in (reference, target)} - {numbered}
    if len(reference.classes) != len(target.classes) or len(named) > 1:
        raise ShiftAuditError("The reference and the target have different classes; give both the same ones.")


def _weighting(sample: Reviewed, *, sampled: bool) -> str:
    if sample.strata is None:
        text = "By the review sample's weights." if sampled else "None, as every scored image has a label."
    elif sampled:
        text = "By the review sample's weights, then post-stratified by score, as its review is unfinished."
    else:
        text = "Post-stratified by score, as flagged cases tend to be labelled first."
    if sample.complete:
        return text
    return f"{text} Part of the range of scores has no labels, so measures that need it are left out."


def _calibration(sample: Reviewed, scale: ScoreScale) -> tuple[tuple[float, float, int], ...]:
    scores, labels, weights = (
        values[sample.real] for values in (sample.scores, sample.labels, sample.weights)
    )
    binary = scores.shape[1] == 2
    risk = scale.unit(scores[:, 1] if binary else scores.max(axis=1))
    truth = labels == (1 if binary else scores.argmax(axis=1))
    edges = np.unique(risk)
    if len(edges) > _MOST_BINS:
        count = int(np.clip(len(risk) // _LABELS_PER_BIN, 1, _MOST_BINS))
        edges = np.quantile(risk, np.arange(count) / count)
    bins = np.searchsorted(edges, risk, side="right")
    return tuple(
        (
            float(np.average(risk[i], weights=weights[i])),
            float(np.average(truth[i], weights=weights[i])),
            len(i),
        )
        for i in (np.flatnonzero(bins == b) for b in np.unique(bins))
    )


def _concept_p_value(
    before: Reviewed, after: Reviewed, threshold: float, rng: np.random.Generator
) -> float | None:
    """Concept shift is what is left when two harmless accounts both fail, so the larger p-value counts.

    A new class mix keeps each class's scores as they were. A new case mix may move those, but keeps the
    risk at each score. Each account's tests are combined by Bonferroni's rule.
    """
    if not (before.complete and after.complete):
        shared = _on_shared_scores(before, after, threshold)
        if shared is None:
            return None
        before, after = shared
    if min(len(np.unique(s.cohort.groups[s.rows])) for s in (before, after)) < MIN_PATIENTS:
        return None
    scores, labels = np.vstack([before.scores, after.scores]), np.concatenate([before.labels, after.labels])
    real, count = np.concatenate([before.real, after.real]), scores.shape[1]
    ranks = np.column_stack([_ranks(column) for column in scores.T])
    # Fitted on both sides, so that neither has the smaller errors merely from the fit.
    errors = np.eye(count)[labels] - Calibration.fit(scores[real], labels[real])(scores)
    by_class = [np.where(labels == c, ranks[:, 1 if count == 2 else c], np.nan) for c in range(count)]
    by_score = [errors[:, c] * tilt for c in range(count == 2, count) for tilt in (1, ranks[:, c])]
    tests = _compare(before, after, np.column_stack(by_class + by_score), rng)
    accounts = [[test.p_value for test in part if test] for part in (tests[:count], tests[count:])]
    return min(max(len(p) * min(p) for p in accounts), 1.0) if all(accounts) else None


def _on_shared_scores(
    before: Reviewed, after: Reviewed, threshold: float
) -> tuple[Reviewed, Reviewed] | None:
    """Both samples, cut to the scores that the labels of each reach. A cut by score keeps both accounts."""
    reached = [s.cohort.scores[s.covered] for s in (before, after) if not s.complete]  # type: ignore[index]
    low = np.max([scores.min(axis=0) for scores in reached], axis=0)
    high = np.min([scores.max(axis=0) for scores in reached], axis=0)
    cut = []
    for sample in (before, after):
        inside = ((sample.cohort.scores >= low) & (sample.cohort.scores <= high)).all(axis=1)
        weights = np.bincount(sample.rows, sample.weights, len(sample.cohort))[inside]
        part = Reviewed.of(sample.cohort.take(inside), threshold, weights)
        if part is None or not sample.covered[inside].all():
            return None
        cut.append(part)
    return cut[0], cut[1]


def _ranks(values: NDArray) -> NDArray:
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / len(values) - 1


def _compare(
    before: Reviewed, after: Reviewed, columns: NDArray, rng: np.random.Generator
) -> list[MeanTest | None]:
    """Test the change in each column's weighted mean, leaving out NaN. Rows are both samples' in turn."""
    samples, known = (before, after), ~np.isnan(columns)
    sides = np.split(np.arange(len(columns)), [len(before.rows)])
    values = np.where(known, columns, 0)

    def means(rows: NDArray, weights: NDArray) -> NDArray:
        return values[rows].T @ weights / np.maximum(known[rows].T @ weights, 1e-300)

    def change(weights: list[NDArray]) -> NDArray:
        return means(sides[1], weights[1]) - means(sides[0], weights[0])

    differences = change([sample.weights[:, None] for sample in samples])[:, 0]
    replicates = bootstrap(lambda count: {"change": change([s.draw(rng, count) for s in samples]).T})
    tests: list[MeanTest | None] = []
    for j, variance in enumerate(replicates["change"].var(axis=0)):
        parts = [sample.weights * known[rows, j] for sample, rows in zip(samples, sides, strict=True)]
        counts = np.array([sample.effective_patients(w) for sample, w in zip(samples, parts, strict=True)])
        pooled = values[np.concatenate(parts) > 0, j]
        if counts.min() < MIN_CLASS_PATIENTS or pooled.std() < 1e-9:
            tests.append(None)
            continue
        # A few images may happen to be alike, so the variance is never less than the pooled one.
        shares = np.concatenate([-parts[0] / parts[0].sum(), parts[1] / parts[1].sum()])
        noise = _CAUTION * max(variance / pooled.var(), shares @ shares)
        skew = (
            np.mean(((pooled - pooled.mean()) / pooled.std()) ** 3)
            * (shares**3).sum()
            / (shares @ shares) ** 1.5
        )
        tests.append(MeanTest(float(differences[j] / pooled.std()), float(noise), float(skew)))
    return tests
