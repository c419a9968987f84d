import numpy as np
import pytest

from benchmarks.failures import Clinic
from shiftaudit import Cohort, ShiftAuditError, expected_impact, identify, observed_performance, watch
from shiftaudit.stats.decisions import as_decided, new_thresholds


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 100), (-8, 8)])
def test_scores_reach_one_threshold_just_where_they_reached_their_own(rng, low, high):
    scores = np.concatenate([np.linspace(low, high, 11), rng.uniform(low, high, 400), [np.nan]])
    own, usual = rng.choice([*np.linspace(low, high, 11)[[3, 9, 10]], np.nan], len(scores)), (low + high) / 2
    decided = as_decided(Cohort(scores=scores, thresholds=own), usual).scores[:, 1]
    assert ((decided >= usual) == (scores >= np.where(np.isnan(own), usual, own))).all()
    assert (np.nanmin(decided), np.nanmax(decided)) == pytest.approx((low, high), abs=(high - low) / 50)
    alike = own == np.nanmin(own)
    assert (np.argsort(decided[alike]) == np.argsort(scores[alike])).all()


def test_a_threshold_is_news_if_the_baseline_hardly_had_it():
    by_view, now = np.repeat([0.4, 0.6], 50), np.array([0.9, 0.9, np.nan])
    assert new_thresholds(by_view, np.repeat([0.4, 0.6], [20, 80]), 0.4) == []
    assert new_thresholds(np.append(by_view, 0.9), now, 0.4) == new_thresholds(None, now, 0.5) == [0.9]
    assert new_thresholds(None, now, 0.9) == new_thresholds(by_view, None, 0.5) == []


def test_every_function_judges_the_threshold_that_the_product_applied(rng):
    reference, target = Clinic(2000).week(rng), Clinic(1000).week(rng)
    target = Cohort(scores=target.scores, labels=target.labels, thresholds=[0.9] * 1000)
    truth = np.mean(target.scores[target.labels == 1, 1] >= 0.9)
    assert observed_performance(reference, target).metrics[0].estimate == pytest.approx(truth)
    estimated = expected_impact(identify(reference, target), reference, target).metrics[0]
    assert estimated.estimate == pytest.approx(truth, abs=0.05)
    weeks = watch([reference], [target.replace(labels=None), target])
    assert [(week.level, week.performance.status) for week in weeks] == [
        ("alarm", "at_risk"),
        ("alarm", "worse"),
    ]
    assert "same threshold" in weeks[0].performance.realignment_refusal


def test_thresholds_in_words_are_refused():
    with pytest.raises(ShiftAuditError, match="thresholds must be numbers"):
        Cohort(scores=[0.2], thresholds=["high"])
