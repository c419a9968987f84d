"""Two textbook tests on the embeddings. They detect a shift, but do not name it."""

import numpy as np
from scipy.stats import rankdata

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.components import Components, cross_fit, patient_folds
from shiftaudit.stats.paper import Seed, TestResult
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import length_test
from shiftaudit.stats.tuning import PROBE_RANK


def classifier_test(
    reference: Cohort, target: Cohort, *, n_resamples: int = 1000, rng: Seed = None
) -> TestResult:
    """The cross-validated AUC of a ridge classifier that tells target from reference.

    Folds hold whole patients. They train on each other, so a binomial or rank test of the AUC would
    raise too many alarms. The classifier is refitted to each permutation of the patients instead.

    reference, target: cohorts with features, and with `groups` where patients repeat.
    n_resamples: the number of permutations.
    rng: a seed or generator for them.
    """
    pool, components = _pooled(reference, target)
    if not len(components):
        return TestResult(0.5, 1.0)
    # Column 0 is the real assignment to the target.
    sides = np.tile(np.arange(pool.patients.max() + 1) >= reference.patients, (n_resamples + 1, 1))
    np.random.default_rng(rng).permuted(sides[1:], axis=1, out=sides[1:])
    in_target = sides[:, pool.patients].T
    predictions = cross_fit(
        components.values,
        components.ridge(PROBE_RANK) / components.variances,
        in_target.astype(np.float32),
        np.arange(len(in_target)),
        patient_folds(pool.patients, components.values[:, 0]),
    )
    n = in_target.sum(axis=0)
    rank_sums = rankdata(predictions, axis=0).sum(axis=0, where=in_target, dtype=float)
    auc = (rank_sums - n * (n + 1) / 2) / (n * (len(in_target) - n))
    return TestResult(float(auc[0]), float(np.mean(auc >= auc[0])))


def means_test(reference: Cohort, target: Cohort) -> TestResult:
    """The squared distance between the mean embeddings, less sampling noise, over the total variance.

    reference, target: cohorts with features, and with `groups` where patients repeat.
    """
    pool, components = _pooled(reference, target)
    if not len(components):
        return TestResult(0.0, 1.0)
    values = components.values * np.sqrt(components.variances / components.variances.sum())
    terms = pool.per_patient(values * np.where(pool.in_target, 1 / len(target), -1 / len(reference))[:, None])
    own_terms = np.square(np.square(terms).sum(axis=1)).sum()
    test = length_test(pool.difference(values), terms.T @ terms, own_terms)
    return TestResult(test.excess, test.p_value)


def _pooled(reference: Cohort, target: Cohort) -> tuple[Pool, Components]:
    pool = Pool.of(reference, target)
    features = pool.stack("features")
    if features is None:
        raise ShiftAuditError("The classifier and means tests need features on both sides.")
    return pool, Components.fit(features)
