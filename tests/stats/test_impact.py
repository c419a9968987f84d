from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import special, stats

from benchmarks import datasets
from shiftaudit.report import model
from shiftaudit.stats import Cohort, Verdict, identify
from shiftaudit.stats.impact import expected_impact


def draw(rng, n, prevalence=0.3, hard=0.2, novel=0.0):
    """The model sees the classes 3 apart in easy images and 1 apart in hard ones, which look different."""
    labels, is_hard = rng.random(n) < prevalence, rng.random(n) < hard
    features = rng.normal(size=(n, 24))
    features[:, 0] += (labels - 0.5) * np.where(is_hard, 1, 3)
    features[:, 1] += 6 * is_hard
    features[:, 2] += 10 * (rng.random(n) < novel)
    return Cohort(features=features, scores=special.expit(features[:, 0]), labels=labels)


def truth(prevalence=0.3, hard=0.2):
    recall = stats.norm.cdf([0.5, 1.5]) @ [hard, 1 - hard]
    ppv = prevalence * recall / (prevalence * recall + (1 - prevalence) * (1 - recall))
    return {"sensitivity": recall, "specificity": recall, "PPV": ppv}


def impact_of(reference, target, **options):
    target = target.replace(labels=None)
    return expected_impact(identify(reference, target), reference, target, **options)


def assert_near(impact, expected, tolerance=0.05):
    found = {metric.name: metric for metric in impact.metrics}
    assert list(found) == ["sensitivity", "specificity", "PPV", "AUC"]
    for name, value in expected.items():
        assert found[name].estimate == pytest.approx(value, abs=tolerance)
        assert found[name].low - 0.01 <= value <= found[name].high + 0.01


def assert_refused(impact, cause):
    assert cause in impact.refusal
    assert not impact.metrics
    assert impact.labels_needed >= 200


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def reference():
    return draw(np.random.default_rng(1), 4000)


def test_a_prevalence_shift_moves_ppv_alone(rng, reference):
    impact = impact_of(reference, draw(rng, 1500, prevalence=0.7))
    assert model.Impact(**asdict(impact)).weighting == "prevalence"
    assert_near(impact, truth(prevalence=0.7))
    assert impact.metrics[0].estimate == pytest.approx(impact.metrics[0].reference)
    assert impact.overlap > 0.97


def test_a_smaller_target_leaves_ppv_less_certain(rng, reference):
    few, many = (impact_of(reference, draw(rng, n, prevalence=0.6)).metrics[2] for n in (60, 3000))
    assert few.high - few.low > 1.5 * (many.high - many.low)


def test_more_hard_images_lower_the_expected_performance(rng, reference):
    impact = impact_of(reference, draw(rng, 1500, hard=0.8))
    assert impact.weighting == "importance"
    assert_near(impact, truth(hard=0.8))
    assert impact.effective_size == pytest.approx(4000 / (0.8**2 / 0.2 + 0.2**2 / 0.8), rel=0.2)


def test_intervals_hold_the_truth_when_the_images_hide_a_new_class_mix(rng, reference):
    impact = impact_of(reference, draw(rng, 1500, prevalence=0.7, hard=0.8))
    assert_near(impact, truth(0.7, hard=0.8), tolerance=1)


def test_a_steady_scanner_is_still_matched_to_the_labelled_set(rng, reference):
    baseline, week = (draw(rng, 1500, hard=0.8).replace(labels=None) for _ in range(2))
    finding = identify(baseline, week, labelled=reference, alpha=0.001)
    assert finding.verdict is Verdict.NONE
    assert_near(expected_impact(finding, reference, week), truth(hard=0.8), tolerance=0.08)


def test_a_surge_of_a_rare_and_distinct_class_is_no_lack_of_overlap(rng):
    def cohort(n, prevalence):
        labels = rng.random(n) < prevalence
        features = rng.normal(size=(n, 200)) + labels[:, None]
        return Cohort(features=features, scores=special.expit(rng.normal(2 * labels - 1)), labels=labels)

    impact = impact_of(cohort(2000, 0.02), cohort(500, 0.5))
    assert impact.overlap > 0.9
    assert_near(impact, {"PPV": stats.norm.cdf(1)})


def test_scores_that_move_with_the_images_widen_the_interval_to_the_truth(rng, reference):
    target = draw(rng, 1500, hard=0.5)
    finding = replace(identify(reference, target), verdict=Verdict.COVARIATE)
    moved = Cohort(features=target.features, scores=special.expit(target.features[:, 0] + 0.6))
    specificity = expected_impact(finding, reference, moved).metrics[1]
    assert specificity.low < stats.norm.cdf([-0.1, 0.9]).mean() < specificity.estimate - 0.1


@pytest.mark.parametrize("novel", [0.3, 1.0])
def test_images_outside_the_reference_are_refused_from_embeddings_alone(rng, reference, novel):
    impact = impact_of(reference, draw(rng, 500, novel=novel).replace(scores=None))
    assert_refused(impact, "overlap")
    assert impact.overlap == pytest.approx(1 - novel, abs=0.05)
    assert impact.labels_needed == pytest.approx(97 / 0.3, abs=20)


def test_changed_outputs_are_followed_unless_they_are_only_flags(rng, reference):
    target = draw(rng, 500)
    lowered = target.scores[:, 1] ** 2
    sensitivity = impact_of(reference, Cohort(target.features, lowered)).metrics[0]
    assert sensitivity.low < np.mean(lowered[target.labels == 1] >= 0.5) < sensitivity.high < 0.8
    assert_refused(impact_of(reference, Cohort(target.features, 1.0 * (lowered > 0.8))), "finely graded")


def test_too_little_to_go_on_is_refused(rng, reference):
    target = draw(rng, 300)
    assert_refused(impact_of(reference, draw(rng, 10)), "too few patients")
    assert_refused(impact_of(reference.replace(labels=None), draw(rng, 300, 0.9)), "not known")
    finding = replace(identify(reference, target), verdict=Verdict.NONE)
    assert_refused(expected_impact(finding, reference.replace(scores=None), target), "label and a score")
    flagged_only = reference.replace(labels=np.where(reference.scores[:, 1] >= 0.5, reference.labels, -1))
    assert expected_impact(finding, flagged_only, target).refusal


def test_percentages_with_gaps_and_no_embeddings_work(rng):
    def gappy(cohort):
        n = len(cohort)
        scores = np.where(rng.random(n) < 0.1, np.nan, 100 * cohort.scores[:, 1])
        return Cohort(scores=scores, labels=np.where(rng.random(n) < 0.3, -1, cohort.labels))

    impact = impact_of(gappy(draw(rng, 3000)), gappy(draw(rng, 1000, 0.6)), threshold=50)
    assert impact.overlap is None
    assert_near(impact, truth(0.6))


def test_the_effective_size_counts_patients(rng):
    copied = draw(rng, 400).take(np.repeat(np.arange(400), 5))
    assert 250 < impact_of(copied, draw(rng, 400)).effective_size < 401


@pytest.mark.usefixtures("public_data")
def test_children_lie_outside_the_adult_reference(rng):
    adults = datasets.chest().take(rng.permutation(4479)[:1500])
    assert_refused(impact_of(adults, Cohort(features=datasets.pediatric().features[::12])), "overlap")
