import numpy as np
import pytest

from shiftaudit import Cohort
from shiftaudit.stats.monitor import Monitor, WeeklyCohorts
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.volumes import mix_change, share_rose, silence
from shiftaudit.stats.weeks import Budget, back_test_each, shared_wobble
from tests.stats.synthetic import draw


def joined(weeks, first=0):
    cohort = Cohort(
        *(np.concatenate([getattr(w, f) for w in weeks]) for f in ("features", "scores", "labels"))
    )
    return cohort, np.repeat(np.arange(len(weeks)) + first, list(map(len, weeks)))


def monitor(baseline, later, level=1e-3, *, learn=True):
    reference, weeks = joined(baseline)
    [wobble] = shared_wobble([back_test(reference, weeks)]) if learn else [{}]
    cohort, numbers = joined(later, 100)
    watch, tracks, outcomes = (
        Monitor(WeeklyCohorts({"": reference}, weeks), {"": Goal()}, level, {"": wobble}),
        {},
        [],
    )
    for week in range(100, 100 + len(later)):
        past = WeeklyCohorts({"": cohort.replace(labels=None)}, numbers).between(100, week)
        outcomes.append(watch.step(tracks, week, past, past)[""])
        tracks = {"": outcomes[-1].track}
    return outcomes


def back_test(baseline, weeks):
    return back_test_each({"": baseline}, weeks, {})[""]


def levels(outcomes):
    return [outcome.level for outcome in outcomes]


@pytest.fixture
def baseline(rng):
    return [draw(rng, 150) for _ in range(8)]


def test_one_episode_is_one_alarm_and_it_closes(rng, baseline):
    outcomes = monitor(baseline, [draw(rng, 150, processed=share) for share in [0, 1, 1, 1] + [0] * 10 + [1]])
    assert levels(outcomes)[:4] == ["clear", "alarm", "ongoing", "ongoing"]
    assert levels(outcomes)[-2:] == ["clear", "alarm"]
    assert levels(outcomes).count("alarm") == 2
    assert outcomes[3].onset == 101


def test_a_scanner_fault_during_a_prevalence_episode_raises_an_alarm(rng, baseline):
    outcomes = monitor(baseline, [draw(rng, 150, 0.7, processed=share) for share in (0, 0, 1, 1)])
    assert levels(outcomes) == ["watch", "watch", "alarm", "ongoing"]


def test_slow_drift_builds_up_to_an_episode_with_its_onset(rng, baseline):
    outcomes = monitor(
        baseline, [draw(rng, 60, 0.3 if week < 5 else 0.44) for week in range(20)], learn=False
    )
    alarm = next(outcome for outcome in outcomes if outcome.track.shift.onset)
    assert alarm.finding.verdict == "prevalence"
    assert alarm.latest.p_values["overall"] > 0.6 * 1e-3  # Too weak for a week on its own.
    assert abs(alarm.onset - 105) <= 3


def test_a_small_scanner_is_assessed_every_week_on_a_rolling_window(rng, baseline):
    outcomes = monitor(baseline, [draw(rng, 10, processed=1) for _ in range(4)])
    assert levels(outcomes) == ["waiting", "waiting", "alarm", "ongoing"]
    assert [outcome.first_week for outcome in outcomes[2:]] == [100, 101]


def test_wobble_seen_in_the_baseline_opens_no_episode(rng):
    weeks = [draw(rng, 600, 0.3 + 0.09 * (-1) ** week) for week in range(16)]
    assert any(outcome.track.shift.onset for outcome in monitor(weeks[:8], weeks[8:], learn=False))
    assert not any(outcome.track.shift.onset for outcome in monitor(weeks[:8], weeks[8:]))


def test_the_back_test_shows_a_baseline_that_spans_an_upgrade(rng, baseline):
    assert back_test(*joined(baseline)).alarms(1e-3) == 0
    assert back_test(*joined([*baseline, draw(rng, 150, processed=1)])).alarms(1e-3) >= 1


def test_the_budget_adds_up_to_its_alarms_a_year():
    budget = Budget(2, scanners=20, sites=3)
    assert 365.25 / 7 * (20 * budget.scanner + 4 * budget.pooled + 2 * 23 * budget.other) == pytest.approx(2)


def test_a_busier_week_is_not_a_new_mix_but_a_moved_share_is(rng):
    usual = list(rng.poisson([[100], [300]], (2, 8)))
    assert mix_change(np.array([150, 450]), usual).p_value > 0.05
    moved = mix_change(np.array([300, 100]), usual)
    assert moved.p_value < 1e-6
    assert moved.moved == pytest.approx(0.5, abs=0.03)


def test_silence_means_more_on_a_busy_scanner():
    assert silence(1, np.full(8, 50)) < 1e-6
    assert silence(1, np.array([0, 50, 50, 50])) == 0.25


def test_a_slight_rise_in_a_share_is_routine():
    assert share_rose(150, 10_000, 0.01) > 0.5
    assert share_rose(20, 100, 0.01) < 1e-6
