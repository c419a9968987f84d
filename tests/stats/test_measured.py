from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.failures import Clinic
from shiftaudit import Cohort, ShiftAuditError
from shiftaudit.stats.label_watch import LabelMemory, LabelWatch, ScannerLabels, pooled, reads_of
from shiftaudit.stats.rates import PooledRate, WeekPools
from shiftaudit.stats.reads import Reads
from shiftaudit.stats.standards import Goal, inversion


def counted(hits, misses, clears=200, false_flags=20, **more):
    counts = (hits, misses, clears, false_flags)
    return Cohort(
        scores=np.repeat([0.9, 0.1, 0.1, 0.9], counts), labels=np.repeat([1, 1, 0, 0], counts), **more
    )


def outcome(reference, target, level=1e-3, goal=None):
    held_to = LabelWatch.of(goal or Goal(), {"baseline": reads_of(reference, 0.5)})
    return held_to.step(LabelMemory(), reads_of(target, 0.5), level)


def test_with_equal_weights_the_test_is_the_beta_binomial_one():
    before, now = (
        WeekPools.whole(Reads.of(c, 0.5)).sensitivity() for c in (counted(182, 18), counted(14, 10))
    )
    draws = stats.beta(14.5, 10.5).sf(stats.beta(182.5, 18.5).ppf(np.linspace(0, 1, 200_001)[1:-1]))
    assert now.chance_to_reach(before)[0] == pytest.approx(draws.mean(), rel=0.02)
    assert now.quantile(0.025)[0] == pytest.approx(stats.beta(14.5, 10.5).ppf(0.025))
    assert PooledRate.of(0.8, 50).chance_to_reach(0.9)[0] == pytest.approx(stats.beta(40.5, 10.5).sf(0.9))


def test_each_pool_is_what_its_weeks_alone_give(rng):
    week = Clinic(300).week(rng).replace(groups=rng.integers(100, size=300))
    weeks = np.repeat([3, 5, 9], 100)
    pools, last_two = (
        WeekPools.by_week(Reads.of(week, 0.5, weeks=weeks)),
        WeekPools.whole(Reads.of(week.take(weeks > 3), 0.5)),
    )
    assert pools.first_weeks.tolist() == [9, 5, 3]
    for metric in ("sensitivity", "specificity", "PPV"):
        assert pools.rate(metric).estimate[1] == pytest.approx(last_two.rate(metric).estimate[0])
        assert pools.rate(metric).right[1] == pytest.approx(last_two.rate(metric).right[0], rel=0.02)


def test_auc_is_mann_and_whitneys(rng):
    week = Clinic(200, sensitivity=0.7, specificity=0.7).week(rng)
    ill, well = (week.scores[week.labels == c, 1] for c in (1, 0))
    expected = stats.mannwhitneyu(ill, well).statistic / len(ill) / len(well)
    assert WeekPools.whole(Reads.of(week, 0.5)).auc().estimate[0] == pytest.approx(expected)


@pytest.mark.parametrize("chance", [lambda s: np.where(s >= 0.5, 0.9, 0.15), lambda s: 0.05 + 0.9 * s])
def test_labels_on_high_scores_first_are_weighted_back(rng, chance):
    week = Clinic(20_000, sensitivity=0.75).week(rng)
    partly = week.replace(labels=np.where(rng.random(len(week)) < chance(week.scores[:, 1]), week.labels, -1))
    pools = WeekPools.whole(Reads.of(partly, 0.5))
    assert pools.sensitivity().estimate[0] == pytest.approx(0.75, abs=0.02)
    assert pools.prevalence().estimate[0] == pytest.approx(0.48, abs=0.02)


def test_one_patient_missed_thirty_times_is_one_miss():
    patients = np.concatenate([np.arange(40), np.full(30, 40), np.arange(41, 261)])
    assert outcome(counted(900, 100), counted(40, 30)).level == "alarm"
    assert outcome(counted(900, 100), counted(40, 30, groups=patients)).level != "alarm"


def test_labels_on_flagged_cases_alone_show_false_flags_and_never_show_holding(rng):
    reference, clinic = Clinic(2000).week(rng), Clinic(600, labelling=(1, 0))
    steady = outcome(reference, clinic.week(rng)).measured
    assert ([metric.name for metric in steady.metrics], steady.holding) == (["PPV"], False)
    failing = outcome(reference, replace(clinic, specificity=0.6).week(rng)).measured
    assert {failure.name for failure in failing.failures} == {"specificity"}


def test_a_list_of_confirmed_cases_gives_their_sensitivity(rng):
    week = Clinic(2000).week(rng)
    result = outcome(Clinic(2000).week(rng), week.replace(labels=np.where(week.labels == 1, 1, -1)))
    assert result.level == "clear"
    assert [(m.name, round(m.estimate, 1)) for m in result.measured.metrics] == [("sensitivity", 0.9)]


def test_a_floor_binds_without_any_reference():
    goal = Goal(floor={"sensitivity": 0.85})
    assert outcome(None, counted(140, 60), goal=goal).measured.failures[0].floor == 0.85
    assert outcome(None, counted(190, 10), goal=goal).measured.holding
    assert not outcome(None, counted(190, 10)).measured.holding


def test_a_sure_loss_within_the_tolerance_holds():
    reference, target = counted(18_000, 2000, 2000, 200), counted(17_400, 2600, 2000, 200)
    assert outcome(reference, target).measured.holding
    assert outcome(reference, target, goal=Goal(tolerance=0.02)).level == "alarm"


def test_a_failing_subgroup_is_named_and_its_misses_come_first(rng):
    clinic = Clinic(1000)
    week = replace(clinic, failure="one subgroup", severity=0.2).week(rng)
    measured = outcome(clinic.week(rng), week).measured
    assert [m.key for m in measured.subgroups if m.worse and m.differs] == [("sensitivity", "view", "AP")]
    missed = (week.labels == 1) & (week.scores[:, 1] < 0.5)
    assert measured.missed == missed.sum()
    assert missed[list(measured.disagreements)].all()


def test_scanners_together_show_what_none_does_alone():
    baseline, week = reads_of(counted(180, 20), 0.5), reads_of(counted(16, 5), 0.5)
    assert outcome(counted(180, 20), counted(16, 5)).level != "alarm"
    held_to, recent = pooled([ScannerLabels(week, baseline, Goal())] * 12, {})
    assert held_to.step(LabelMemory(), recent, 1e-3).level == "alarm"


def test_more_labels_from_the_weaker_scanner_are_no_loss():
    strong, weak = (reads_of(counted(hits, 500 - hits), 0.5) for hits in (480, 300))
    scanners = [
        ScannerLabels(reads_of(counted(19, 1), 0.5), strong, Goal()),
        ScannerLabels(weak, weak, Goal()),
    ]
    held_to, recent = pooled(scanners, {})
    assert held_to.step(LabelMemory(), recent, 1e-3).measured.holding


def test_inverted_scores_are_told_from_weak_ones(rng):
    week = Clinic(300).week(rng)
    assert "inverted" in inversion(week.replace(scores=week.scores[:, ::-1]))
    assert not inversion(week.replace(scores=rng.permutation(week.scores)))


@pytest.mark.parametrize(
    "settings", [{"floor": {"recall": 0.8}}, {"floor": {"auc": 85}}, {"tolerance": 5}, {"threshold": np.nan}]
)
def test_a_senseless_goal_is_refused(settings):
    with pytest.raises(ShiftAuditError, match=next(iter(settings))):
        Goal(**settings)


def test_an_alarm_ends_with_the_labels_that_raised_it():
    held_to = LabelWatch.of(Goal(), {"baseline": reads_of(counted(180, 20), 0.5)})
    raised = held_to.step(LabelMemory(), reads_of(counted(10, 14), 0.5), 1e-3)
    assert held_to.step(raised.memory, reads_of(counted(10, 14), 0.5), 1e-3).level == "ongoing"
    assert held_to.step(raised.memory, reads_of(counted(22, 2), 0.5), 1e-3).level == "clear"
    assert held_to.step(raised.memory, {}, 1e-3).level == "clear"
    assert held_to.step(raised.memory, {}, 1e-3, horizon=1).level == "ongoing"
