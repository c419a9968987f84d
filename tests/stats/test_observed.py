from dataclasses import asdict

import numpy as np
import pytest
from scipy import special, stats

from shiftaudit import ShiftAuditError
from shiftaudit.report import model
from shiftaudit.stats import Cohort
from shiftaudit.stats.observed import observed_performance
from shiftaudit.stats.review import review_sample

RECALL = stats.norm.cdf(1)


def draw(rng, n, prevalence=0.3):
    labels = (rng.random(n) < prevalence).astype(int)
    return Cohort(scores=special.expit(rng.normal(2 * labels - 1)), labels=labels)


def keep_labels(cohort, known):
    return cohort.replace(labels=np.where(known, cohort.labels, -1))


def relabel(cohort, rng):
    return cohort.replace(labels=np.where(rng.random(len(cohort)) < 0.2, 1, cohort.labels))


def by_name(observed):
    return {metric.name: metric for metric in observed.metrics}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_result_fills_the_report_record(rng):
    observed = observed_performance(draw(rng, 500), draw(rng, 300))
    record = model.Observed(**asdict(observed))
    assert (record.labelled, record.coverage) == (300, 1)
    assert sum(count for *_, count in record.calibration) == 300
    assert all(0 <= m.low <= m.estimate <= m.high <= 1 and m.reference for m in record.metrics)


@pytest.mark.parametrize("hits", [14, 20])
def test_a_simple_share_gets_jeffreys_interval(hits):
    target = Cohort(scores=[1] * hits + [0] * (50 - hits), labels=[1] * 20 + [0] * 30)
    found = by_name(observed_performance(None, target))["sensitivity"]
    expected = stats.beta(hits + 0.5, 20 - hits + 0.5).ppf([0.025, 0.975])
    assert (found.low, found.high) == pytest.approx(expected, abs=0.04)


def test_copies_of_a_patients_image_do_not_narrow_the_interval(rng):
    single = draw(rng, 200)
    copied = single.take(np.repeat(np.arange(200), 9))
    one, nine = (by_name(observed_performance(None, c))["AUC"] for c in (single, copied))
    assert nine.high - nine.low == pytest.approx(one.high - one.low, rel=0.2)


def test_labels_that_favour_flagged_cases_are_weighted_back(rng):
    target = draw(rng, 6000)
    observed = observed_performance(None, keep_labels(target, rng.random(6000) < target.scores[:, 1] ** 1.5))
    assert "Post-stratified" in observed.weighting
    assert by_name(observed)["prevalence"].estimate == pytest.approx(0.3, abs=0.03)
    assert by_name(observed)["specificity"].estimate == pytest.approx(RECALL, abs=0.03)


@pytest.mark.parametrize("finished", [True, False])
def test_a_review_sample_is_weighted_back(rng, finished):
    target = draw(rng, 8000, prevalence=0.1)
    rows, inverse = review_sample(target, 2000, rng=rng)
    weights = np.bincount(rows, inverse, len(target))
    known = (weights > 0) & (finished | (target.scores[:, 1] > 0.5) | (rng.random(8000) < 0.4))
    observed = observed_performance(None, keep_labels(target, known), weights=weights)
    assert ("unfinished" in observed.weighting) is not finished
    assert observed.coverage == known.mean()
    assert by_name(observed)["prevalence"].estimate == pytest.approx(0.1, abs=0.02)


def test_weights_on_the_sample_alone_are_used_as_given():
    target = Cohort(scores=[0.9, 0.9, 0.1, 0.1], labels=[1, 0, 1, 0])
    found = by_name(observed_performance(None, target, weights=[1, 1, 9, 9]))
    assert found["sensitivity"].estimate == pytest.approx(0.1)


def test_no_miss_among_a_few_unflagged_labels_is_not_certainty():
    labels = [1] * 100 + [0] * 10 + [None] * 890
    found = by_name(observed_performance(None, Cohort(scores=[1] * 100 + [0] * 900, labels=labels)))
    assert found["sensitivity"].estimate == 1
    assert found["sensitivity"].low < 0.5


@pytest.mark.parametrize("lowest", [0.5, 0.35])
def test_labels_on_high_scores_alone_give_only_ppv_and_no_false_alarm(rng, lowest):
    target = draw(rng, 2000)
    observed = observed_performance(draw(rng, 2000), keep_labels(target, target.scores[:, 1] >= lowest))
    assert list(by_name(observed)) == ["PPV"]
    assert "has no labels" in observed.weighting
    assert observed.concept_p_value > 0.05


@pytest.mark.parametrize("top", [1, 100])
def test_relabelling_a_fifth_of_negatives_is_a_concept_shift(rng, top):
    cohorts = draw(rng, 1500), relabel(draw(rng, 500), rng)
    scaled = [Cohort(scores=c.scores[:, 1] * top, labels=c.labels) for c in cohorts]
    assert observed_performance(*scaled, threshold=top / 2).concept_shift


def test_a_prevalence_shift_rarely_fires(rng):
    fired = [observed_performance(draw(rng, 300), draw(rng, 150, 0.8)).concept_shift for _ in range(60)]
    assert sum(fired) <= 6


def test_a_case_mix_that_keeps_the_risk_at_each_score_is_no_concept_shift(rng):
    risks = rng.beta(2, 4, 3000), rng.beta(4, 2, 3000)
    cohorts = [Cohort(scores=risk, labels=rng.random(3000) < risk) for risk in risks]
    assert observed_performance(*cohorts).concept_p_value > 0.05


def test_confusing_two_of_three_classes_is_a_concept_shift(rng):
    labels = rng.integers(3, size=900)
    cohort = Cohort(scores=special.softmax(rng.normal(2 * np.eye(3)[labels]), axis=1), labels=labels)
    reference, target = cohort.take(np.arange(600)), cohort.take(np.arange(600, 900))
    assert not observed_performance(reference, target).concept_shift
    confused = np.where((target.labels == 1) & (rng.random(300) < 0.4), 2, target.labels)
    assert observed_performance(reference, target.replace(labels=confused)).concept_shift


def test_there_is_no_concept_test_without_enough_labels_on_both_sides(rng):
    full = draw(rng, 200)
    for pair in ((None, full), (full.replace(labels=None), full), (full, keep_labels(full, full.groups < 9))):
        observed = observed_performance(*pair)
        assert observed.metrics
        assert (observed.concept_p_value, observed.concept_shift) == (None, False)


def test_images_without_a_label_or_a_score_are_not_counted():
    observed = observed_performance(None, Cohort(scores=[0.9, np.nan, 0.1, 0.2], labels=[1, 1, None, 0]))
    assert (observed.labelled, observed.coverage) == (2, 0.5)
    assert observed_performance(None, Cohort(scores=[0.1])).metrics == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "one weight for each"),
        ({"weights": [-1] * 50}, "one weight for each"),
        ({"weights": ["heavy"] * 50}, "one weight for each"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"threshold": np.nan}, "threshold"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(ShiftAuditError, match=message):
        observed_performance(None, draw(rng, 50), **options)


def test_cohorts_whose_classes_differ_are_refused():
    one, other = (Cohort(scores=[0.1, 0.9], labels=[0, 1], classes=names) for names in ("ab", "ba"))
    with pytest.raises(ShiftAuditError, match="different classes"):
        observed_performance(one, other)
