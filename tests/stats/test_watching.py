import json
from dataclasses import asdict, replace

import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy.special import expit, logit

from benchmarks.failures import Clinic
from shiftaudit import Cohort, ShiftAuditError, recalibrate, watch
from shiftaudit.stats.monitor import Track
from shiftaudit.stats.watching import joined
from tests.stats.synthetic import draw


def levels(weeks):
    return [week.level for week in weeks]


def statuses(weeks):
    return [week.performance.status for week in weeks]


def unlabelled(weeks):
    return [week.replace(labels=None) for week in weeks]


@pytest.fixture
def baseline(rng):
    return [draw(rng, 250) for _ in range(4)]


def test_a_model_that_starts_to_miss_raises_one_alarm_that_stays_until_labels_clear_it(rng):
    clinic = Clinic()
    failing = replace(clinic, failure="misses", severity=0.4)
    later = (
        failing.weeks(6, rng) + unlabelled(clinic.weeks(2, rng)) + replace(clinic, patients=300).weeks(4, rng)
    )
    weeks = watch(clinic.weeks(8, rng), later, scanners=20)
    assert levels(weeks).count("alarm") == 1
    assert set(levels(weeks)[2:8]) == {"ongoing"}
    assert set(statuses(weeks)[1:8]) == {"worse"}
    assert (weeks[5].onset, weeks[5].performance.measured.missed > 30) == (0, True)
    assert "prevalence" not in [week.finding.verdict for week in weeks[:8]]
    assert "worse" not in statuses(weeks)[-1:]
    for week in weeks:
        assert TypeAdapter(Track).validate_json(json.dumps(asdict(week.track))) == week.track


def test_without_labels_or_pixels_a_falling_flag_rate_has_two_readings(rng):
    clinic = Clinic(400)
    later = replace(clinic, failure="misses", severity=0.4, labelling=(0, 0)).weeks(1, rng)
    [week] = watch(clinic.weeks(4, rng), later)
    readings = week.performance.readings
    assert (week.level, week.finding.verdict, week.performance.status) == ("alarm", "prevalence", "unknown")
    assert (readings.prevalence, readings.metric_now) == pytest.approx((0.29, 0.59), abs=0.08)
    assert week.performance.cases_to_read > 20


def test_embeddings_tell_fewer_ill_patients_from_more_misses(rng):
    clinic = Clinic(400, embedded=True)
    baseline, quiet = clinic.weeks(4, rng), replace(clinic, labelling=(0, 0))
    [fewer] = watch(baseline, replace(quiet, prevalence=0.25).weeks(1, rng))
    assert (fewer.level, fewer.performance.status, fewer.performance.basis) == (
        "watch",
        "holding",
        "estimated",
    )
    assert recalibrate(fewer.finding, [0.5]) < 0.4
    [misses] = watch(baseline, replace(quiet, failure="misses", severity=0.4).weeks(1, rng))
    assert (misses.level, misses.performance.status) == ("alarm", "at_risk")
    with pytest.raises(ShiftAuditError, match="unsafe"):
        recalibrate(misses.finding, [0.5])


def test_a_harmless_case_mix_is_silent_until_the_processing_changes_too(rng, baseline):
    later = [draw(rng, 250, women=0.9, processed=share) for share in (0, 0, 1, 1)]
    weeks = watch(baseline, unlabelled(later), scanners=20)
    assert levels(weeks) == ["watch", "watch", "alarm", "ongoing"]
    assert [status == "holding" for status in statuses(weeks)] == [True, True, False, False]


def test_a_case_mix_that_the_model_does_badly_on_is_an_alarm(rng):
    def week(women):
        cohort = draw(rng, 400, women=women)
        risk = expit(logit(cohort.scores[:, 1]) - 2 * (cohort.attributes["sex"] == "F"))
        return cohort.replace(scores=np.column_stack([1 - risk, risk]))

    [result] = watch([week(0.3) for _ in range(4)], unlabelled([week(0.9)]), scanners=20)
    assert (result.level, result.performance.status) == ("alarm", "at_risk")
    assert result.performance.loss == pytest.approx(0.26, abs=0.08)


def test_labels_from_after_a_change_of_processing_settle_it(rng):
    baseline = [draw(rng, 1000) for _ in range(3)]
    changed = [draw(rng, 1000, processed=1) for _ in range(4)]
    later = [draw(rng, 1000), *unlabelled(changed[:2]), changed[2], *unlabelled(changed[3:])]
    weeks = watch(baseline, later, scanners=20)
    assert levels(weeks) == ["clear", "alarm", "ongoing", "watch", "watch"]
    assert [week.performance.basis for week in weeks] == ["measured", "none", "none", "measured", "estimated"]


def test_an_unlabelled_baseline_borrows_the_validation_set(rng, baseline):
    later = [draw(rng, 250, women=0.9), draw(rng, 250, processed=1, scores=lambda s: s**3)]
    mix, update = watch(unlabelled(baseline), unlabelled(later), labelled=draw(rng, 1000), scanners=20)
    assert (mix.level, mix.performance.status) == ("watch", "holding")
    assert (update.level, update.performance.status) == ("alarm", "at_risk")
    assert statuses(watch(unlabelled(baseline), unlabelled(baseline[:1]))) == ["unknown"]


def test_a_new_version_stays_open_and_is_never_recalibrated(rng):
    def week(version, prevalence=0.3):
        return draw(rng, 300, prevalence, attributes={"model_version": [version] * 300})

    weeks = watch([week("3.1") for _ in range(3)], unlabelled([week("4.0"), week("4.0", 0.7), week("3.1")]))
    assert levels(weeks)[0] == "alarm"
    assert levels(weeks)[1] in ("alarm", "ongoing")
    assert "version" in weeks[1].performance.realignment_refusal
    with pytest.raises(ShiftAuditError, match="version"):
        recalibrate(weeks[1].finding, [0.5])


def test_images_without_a_result_are_an_alarm_that_names_their_subgroup(rng):
    clinic = Clinic(200, labelling=(0, 0))
    later = clinic.weeks(2, rng)
    for week in later:
        week.scores[(week.attributes["view"] == "AP") & (rng.random(200) < 0.5)] = np.nan
    weeks = watch(Clinic(200).weeks(4, rng), later, scanners=20)
    assert (levels(weeks), statuses(weeks)) == (["alarm", "ongoing"], ["at_risk"] * 2)
    assert weeks[0].performance.no_result.value == "AP"


def test_three_classes_are_each_measured_against_the_rest(rng):
    def week(blind=False):
        labels = rng.integers(3, size=200)
        scores = np.exp(rng.normal(size=(200, 3)) + 4 * np.eye(3)[np.where(blind & (labels == 2), 1, labels)])
        return Cohort(
            scores=scores / scores.sum(axis=1, keepdims=True), labels=labels, classes=("a", "b", "c")
        )

    [result] = watch([week() for _ in range(3)], [week(blind=True)])
    failures = {(m.name, m.of_class) for m in result.performance.measured.failures}
    assert {("sensitivity", "c"), ("specificity", "b")} <= failures


def test_an_empty_week_waits(rng, baseline):
    [week] = watch(baseline, [baseline[0].take(np.arange(0))])
    assert (week.level, week.performance.status) == ("waiting", "unknown")


def test_a_patient_is_known_again_unless_each_week_numbers_its_own():
    def patients(*weeks):
        return joined([Cohort(scores=[0.5] * 3, groups=ids) for ids in weeks]).patients

    assert patients(["a", "b", "b"], ["b", "c", None]) == 4
    assert patients([7, 9, 12], [12, 7, 30]) == 4
    assert patients([0, 1, 2], [0, 1, 2]) == patients(None, None) == 6


def test_bad_input_is_named(rng, baseline):
    inverted = [week.replace(scores=week.scores[:, ::-1]) for week in baseline]
    for before, later, cause in ((inverted, [], "inverted"), (baseline[0], [], "list"), ([], [], "one week")):
        with pytest.raises(ShiftAuditError, match=cause):
            watch(before, later)


def test_a_settled_change_is_an_alarm_again_if_the_scores_move_once_more(rng):
    changed = [draw(rng, 1000, processed=1) for _ in range(2)] + [
        draw(rng, 1000, processed=1, labels=None, scores=lambda s: s**3)
    ]
    assert levels(watch([draw(rng, 1000) for _ in range(3)], changed)) == ["alarm", "watch", "alarm"]


def test_labels_on_the_old_version_say_nothing_of_the_new(rng):
    def week(version, **more):
        return draw(rng, 1000, attributes={"model_version": [version] * 1000}, **more)

    weeks = watch([week("3.1") for _ in range(3)], [week("3.1"), week("4.0", labels=None)])
    assert statuses(weeks) == ["holding", "unknown"]


def test_without_pixels_a_case_mix_is_judged_by_its_headers(rng):
    def week(women, bias):
        cohort = draw(rng, 400, women=women, features=None)
        risk = expit(logit(cohort.scores[:, 1]) - bias * (cohort.attributes["sex"] == "F"))
        return cohort.replace(scores=np.column_stack([1 - risk, risk]))

    for bias, expected in ((0, ("watch", False)), (2, ("alarm", True))):
        [result] = watch([week(0.3, bias) for _ in range(4)], unlabelled([week(0.9, bias)]), scanners=20)
        assert (result.level, result.performance.status == "at_risk") == expected


def test_what_is_offered_stays_the_same_from_week_to_week(rng):
    baseline = [draw(rng, 800) for _ in range(3)]
    sicker = watch(baseline, [draw(rng, 800, 0.6, labels=None) for _ in range(3)])
    assert len({week.performance.class_mix for week in sicker}) == 1
    assert sicker[0].performance.class_mix == pytest.approx((0.4, 0.6), abs=0.06)
    slid = watch(baseline, [draw(rng, 800, labels=None, scores=lambda s: s**2) for _ in range(3)])
    offers = [week.performance.realignment.threshold for week in slid if week.performance.realignment]
    assert (len(offers), len(set(offers))) == (3, 1)


def test_a_week_whose_labels_are_all_in_is_not_told_that_only_labels_can_say(rng, baseline):
    week = draw(rng, 60, processed=1)
    week = week.replace(scores=baseline[0].scores[:60], labels=baseline[0].labels[:60])
    grounds = [watch(baseline, [one])[0].performance.ground for one in (*unlabelled([week]), week)]
    assert grounds == ["processing_changed", "too_few"]
