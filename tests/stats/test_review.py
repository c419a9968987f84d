import numpy as np
import pytest

from benchmarks.failures import Clinic
from shiftaudit import ShiftAuditError
from shiftaudit.stats import Cohort
from shiftaudit.stats.label_watch import LabelMemory, LabelWatch, reads_of
from shiftaudit.stats.review import cases_to_read, review_sample
from shiftaudit.stats.standards import Goal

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


def test_with_a_reference_the_doubtful_cases_are_read_and_every_case_has_a_chance(rng):
    reference, week = Clinic(2000).week(rng), Clinic(2000).week(rng)
    rows, weights = review_sample(week, 200, reference=reference, rng=0)
    doubtful = np.abs(week.scores[:, 1] - 0.5) < 0.15
    assert doubtful[rows].mean() > 1.3 * doubtful.mean()
    assert weights.sum() == pytest.approx(2000, rel=0.1)


def test_the_stated_number_of_reads_mostly_settles_it(rng):
    clinic = Clinic(1500, prevalence=0.3, sensitivity=0.8)
    reference, settled = clinic.week(rng), []
    held_to = LabelWatch.of(Goal(), {"baseline": reads_of(reference, 0.5)})
    size = cases_to_read(clinic.week(rng), reference)
    for week in clinic.weeks(40, rng):
        rows, weights = review_sample(week, size, reference=reference, rng=rng)
        read = week.replace(weights=np.bincount(rows, weights, len(week)))
        settled.append(held_to.step(LabelMemory(), reads_of(read, 0.5), 1e-3).measured.holding)
    assert size < 400
    assert 0.6 <= np.mean(settled) < 1
