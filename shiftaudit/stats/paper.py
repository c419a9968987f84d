"""The published method: Roschewitz et al., "Automatic dataset shift identification" (arXiv:2411.07940).

Two departures. The kernel's width scales with the squared median distance, so that the scale of the
features does not matter. A permutation p-value is (b + 1) / (B + 1), so that it is never zero.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, stats
from scipy.spatial.distance import pdist

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.calibration import Calibration
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.components import Components
from shiftaudit.stats.conditions import Conditions
from shiftaudit.stats.finding import Finding, Verdict
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.pool import Pool, learnable_classes
from shiftaudit.stats.prevalence import Estimates

Seed = int | np.random.Generator | None
MAX_MMD_IMAGES = 50_000
_MMD_COMPONENTS, _WIDTH_SAMPLE, _BLOCK = 32, 1000, 512

_RULES = {
    Verdict.NONE: "No p-value was below alpha over the number of tests.",
    Verdict.PREVALENCE: "The features no longer differed once the reference had the target's prevalence.",
    Verdict.MIXED: "The features still differed at the target's prevalence, and the scores no longer did.",
    Verdict.COVARIATE: "The features still differed once the reference had the target's prevalence.",
}


@dataclass(frozen=True)
class TestResult:
    statistic: float
    p_value: float


def bbsd(reference: Cohort, target: Cohort) -> TestResult:
    """One two-sample K-S test per class. The p-value is the smallest times the number of classes.

    reference, target: cohorts with scores. Images count as independent, whatever their `groups`.
    """
    statistic, p_value = _smallest_ks(reference, target)
    return TestResult(statistic, min(1.0, p_value * len(reference.classes)))


def mmd(reference: Cohort, target: Cohort, *, n_resamples: int = 1000, rng: Seed = None) -> TestResult:
    """Unbiased squared MMD on 32 principal components, permuting whole groups.

    reference, target: cohorts with features, of at most 50,000 images together.
    n_resamples: the number of permutations.
    rng: a seed or generator for them.
    """
    pool = Pool.of(reference, target)
    features = pool.stack("features")
    if features is None:
        raise ShiftAuditError("The MMD test needs features on both sides.")
    if len(features) > MAX_MMD_IMAGES:
        raise ShiftAuditError(f"The MMD test takes at most {MAX_MMD_IMAGES:,} images; use method='auto'.")
    rng = np.random.default_rng(rng)
    components = Components.fit(features, limit=_MMD_COMPONENTS)
    points = components.values * np.sqrt(components.variances)
    sample = points[rng.permutation(len(points))[:_WIDTH_SAMPLE]]
    points *= 2 / (np.median(pdist(sample)) or 1)

    # Column 0 is the real assignment to the target. One product with the kernel scores them all.
    assigned = np.tile(
        np.arange(reference.patients + target.patients) >= reference.patients, (n_resamples + 1, 1)
    )
    rng.permuted(assigned[1:], axis=1, out=assigned[1:])
    x = np.ascontiguousarray(assigned[:, pool.patients].T, dtype=np.float32)
    lengths = np.square(points).sum(axis=1)
    within_target, with_target, total = np.zeros(x.shape[1]), np.zeros(x.shape[1]), 0.0
    for start in range(0, len(points), _BLOCK):  # In blocks, so that memory stays linear.
        rows = slice(start, start + _BLOCK)
        kernel = np.exp(2 * points[rows] @ points.T - lengths[rows, None] - lengths)
        np.fill_diagonal(kernel[:, start:], 0)
        sums = kernel.sum(axis=1, dtype=float)
        within_target += np.einsum("ij,ij->j", x[rows], kernel @ x, dtype=float)
        with_target += sums @ x[rows]
        total += sums.sum()
    n = x.sum(axis=0, dtype=float)
    m = len(points) - n
    across = with_target - within_target
    within_reference = total - 2 * across - within_target
    squared = within_target / (n * (n - 1)) + within_reference / (m * (m - 1)) - 2 * across / (n * m)
    return TestResult(float(squared[0]), float(np.mean(squared >= squared[0])))


def duo(reference: Cohort, target: Cohort, *, n_resamples: int = 1000, rng: Seed = None) -> TestResult:
    """The smallest of the K-S and MMD p-values, as the statistic, and with Bonferroni's correction.

    reference, target: cohorts with features and scores.
    n_resamples, rng: as in `mmd`.
    """
    return duo_given(mmd(reference, target, n_resamples=n_resamples, rng=rng).p_value, reference, target)


def duo_given(mmd_p_value: float, reference: Cohort, target: Cohort) -> TestResult:
    """`duo`, for a caller that has run the MMD test already."""
    smallest = min(_smallest_ks(reference, target)[1], mmd_p_value)
    return TestResult(smallest, min(1.0, smallest * (len(reference.classes) + 1)))


def cpmcn(calibrated: NDArray, reference_prevalence: NDArray) -> NDArray:
    """The target's prevalence, by class probability matching (Wen et al., 2024) on its calibrated scores.

    calibrated: (n, classes) probabilities of the target's images, calibrated on the reference.
    reference_prevalence: each class's share of the reference.
    """

    def mismatch(weights: NDArray) -> NDArray:
        return (calibrated / (calibrated @ weights)[:, None]).mean(axis=0) - reference_prevalence

    weights = optimize.least_squares(mismatch, np.ones(len(reference_prevalence)), bounds=(0, np.inf)).x
    return weights * reference_prevalence / (weights @ reference_prevalence)


def undersample(reference: Cohort, prevalence: NDArray, *, rng: Seed = None) -> Cohort:
    """The largest subset of the reference that has this prevalence."""
    rng = np.random.default_rng(rng)
    members = [np.flatnonzero(reference.labels == c) for c in range(len(prevalence))]
    total = min(len(rows) / share for rows, share in zip(members, prevalence, strict=True) if share > 0)
    kept = [
        rng.permutation(rows)[: round(total * share)] for rows, share in zip(members, prevalence, strict=True)
    ]
    return reference.take(np.sort(np.concatenate(kept)))


def identify_as_published(
    reference: Cohort, target: Cohort, alpha: float, n_resamples: int, rng: Seed
) -> Finding:
    pool = Pool.of(reference, target)
    scores = pool.stack("scores")
    if (
        scores is None
        or reference.features is None
        or reference.labels is None
        or not len(learnable_classes(reference))
    ):
        raise ShiftAuditError(
            "The paper's method needs features, scores and reference labels; use method='auto'."
        )
    rng, count, known = np.random.default_rng(rng), len(reference.classes), reference.labelled
    distance, p_scores = _smallest_ks(reference, target)
    features = mmd(reference, target, n_resamples=n_resamples, rng=rng)
    p = {"scores": p_scores, "features": features.p_value}
    thresholds = dict.fromkeys(p, alpha / (count + 1))

    calibration = Calibration.fit(scores[pool.reference][known], reference.labels[known])
    calibrated = calibration(scores)
    estimate = cpmcn(
        calibrated[pool.target], np.bincount(reference.labels[known], minlength=count) / known.sum()
    )

    verdict = Verdict.NONE
    if duo_given(features.p_value, reference, target).p_value < alpha:
        adjusted = undersample(reference, estimate, rng=rng)
        p["adjusted_scores"] = _smallest_ks(adjusted, target)[1]
        p["adjusted_features"] = mmd(adjusted, target, n_resamples=n_resamples, rng=rng).p_value
        thresholds |= {"adjusted_scores": alpha / count, "adjusted_features": alpha}
        if p["adjusted_features"] >= alpha:
            verdict = Verdict.PREVALENCE
        else:
            verdict = Verdict.MIXED if p_scores < alpha / count <= p["adjusted_scores"] else Verdict.COVARIATE

    # The paper gives no interval. This one is the moment estimator's, stretched to hold the estimate.
    caveat = "The paper's method falls back on `prevalence` without ruling out an image shift."
    conditions = Conditions.of(pool, [reference.replace(diseases={})])
    mixture = Mixture(conditions, calibrated[:, -len(conditions.owner) :].astype(np.float32), moved=(0,))
    around = Estimates(mixture, alpha / (count + 1)).of(0, caveat)
    return Finding(
        verdict,
        _RULES[verdict],
        p_values=p,
        thresholds=thresholds,
        effect_sizes={"ks_distance": distance, "mmd_squared": features.statistic},
        prevalence=replace(
            around,
            estimate=estimate,
            low=np.minimum(around.low, estimate),
            high=np.maximum(around.high, estimate),
        ),
        calibration=calibration,
    )


def _smallest_ks(reference: Cohort, target: Cohort) -> tuple[float, float]:
    if reference.scores is None or target.scores is None:
        raise ShiftAuditError("The K-S test needs scores on both sides.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ks_2samp: Exact calculation unsuccessful")
        result = stats.ks_2samp(reference.scores[reference.scored], target.scores[target.scored])
    return float(result.statistic.max()), float(result.pvalue.min())
