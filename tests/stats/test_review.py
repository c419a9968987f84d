import numpy as np
import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.stats import Cohort
from shiftaudit.stats.review import review_sample

SCORES = np.concatenate([np.linspace(0, 0.4, 900), np.linspace(0.5, 1, 100)])


@pytest.mark.parametrize("stratified", [True, False])
@pytest.mark.parametrize("size", [1, 80, 700, 999, 1000, 5000])
def test_the_sample_has_the_size_asked_for_and_no_repeats(size, stratified):
    rows, weights = review_sample(Cohort(scores=SCORES), size, stratified=stratified, rng=0)
    assert len(set(rows)) == len(rows) == len(weights) == min(size, 1000)
    assert weights.min() >= 1


def test_flagged_images_get_a_square_root_share():
    rows, weights = review_sample(Cohort(scores=SCORES * 100), 80, threshold=50, rng=0)
    assert weights == pytest.approx(np.where(rows >= 900, 100 / 20, 900 / 60))
    assert (rows >= 900).sum() == 20


@pytest.mark.parametrize("stratified", [True, False])
def test_weights_are_each_images_inverse_chance_of_being_drawn(stratified):
    cohort = Cohort(scores=[0.1] * 14 + [0.9] * 2 + [np.nan] * 4)
    totals = np.zeros(len(cohort))
    for seed in range(1000):
        rows, weights = review_sample(cohort, 12, stratified=stratified, rng=seed)
        totals[rows] += weights
    assert totals / 1000 == pytest.approx(1, abs=0.12)


def test_a_cohort_without_scores_is_sampled_evenly():
    assert review_sample(Cohort(features=np.eye(10)), 5, rng=0)[1] == pytest.approx(2)


@pytest.mark.parametrize("size", [0, -1, 2.5])
def test_a_senseless_size_is_refused(size):
    with pytest.raises(ShiftAuditError, match="whole number"):
        review_sample(Cohort(scores=SCORES), size)
