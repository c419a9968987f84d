"""To do as well as a failing baseline is never green."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from benchmarks.failures import Clinic
from shiftaudit import Cohort, watch
from shiftaudit.stats.agreement import astray
from tests.stats.test_measured import counted

CLINIC = Clinic(150)
UNLABELLED = replace(CLINIC, labelling=(0, 0))


def outcomes(weeks):
    return [(week.level, week.performance.status, week.performance.ground) for week in weeks]


@pytest.mark.parametrize("threshold", [50, 0.999, 1e-4])
def test_a_threshold_that_flags_nothing_or_everything_is_an_alarm_whatever_later_labels_say(rng, threshold):
    weeks = watch(CLINIC.weeks(4, rng), [UNLABELLED.week(rng), CLINIC.week(rng)], threshold=threshold)
    assert outcomes(weeks) == [(level, "at_risk", "reference_useless") for level in ("alarm", "ongoing")]
    assert weeks[0].performance.reference_flaws[0].estimate == 0
    assert weeks[0].performance.cases_to_read is None


def test_a_weak_model_is_not_a_useless_one(rng):
    weak = Clinic(300, sensitivity=0.6, specificity=0.7)
    assert watch(weak.weeks(4, rng), weak.weeks(1, rng))[0].performance.reference_flaws == ()


def test_a_baseline_far_under_the_validation_set_is_an_alarm_until_labels_show_better(rng):
    poor = replace(CLINIC, sensitivity=0.6)
    later = [replace(poor, labelling=(0, 0)).week(rng), replace(CLINIC, patients=1500).week(rng)]
    first, second = watch(poor.weeks(4, rng), later, labelled=Clinic(1000).week(rng))
    assert outcomes([first]) == [("alarm", "at_risk", "baseline_under_validation")]
    [flaw] = first.performance.reference_flaws
    assert (flaw.reference, flaw.estimate) == pytest.approx((0.91, 0.6), abs=0.06)
    assert (second.performance.status, second.track.flawed_since) == ("holding", None)


def test_an_unlabelled_baseline_that_flags_less_than_any_prevalence_allows_is_not_holding(rng):
    slid = replace(UNLABELLED, failure="slow slide", severity=1.2)
    weeks = watch(slid.weeks(4, rng), slid.weeks(1, rng), labelled=Clinic(1000).week(rng))
    assert outcomes(weeks) == [("watch", "unknown", "baseline_unlike_validation")]


def test_a_baseline_with_one_positive_cannot_show_that_sensitivity_holds():
    [week] = watch([counted(1, 0, 900, 100)], [counted(0, 1, 900, 100)])
    assert outcomes([week]) == [("clear", "unknown", "no_reference")]


def test_labels_that_copy_the_flags_show_nothing_and_close_no_alarm(rng):
    def copied(week):
        return week.replace(labels=(week.scores[:, 1] >= 0.5).astype(int))

    [week] = watch(map(copied, CLINIC.weeks(4, rng)), UNLABELLED.weeks(1, rng))
    assert (week.performance.status, week.performance.ground) == ("unknown", "labels_copy_flags")
    baseline, failing = CLINIC.weeks(4, rng), replace(CLINIC, patients=350, sensitivity=0.6)
    [week] = watch(baseline, [copied(replace(CLINIC, patients=350).week(rng))])
    assert (week.level, week.performance.ground) == ("watch", "labels_copy_flags")
    assert watch(baseline, [failing.week(rng), copied(failing.week(rng))])[1].performance.status == "worse"


def test_scores_that_go_to_the_wrong_patients_are_seen_without_labels(rng):
    clinic = replace(CLINIC, embedded=True)
    quiet = replace(clinic, patients=300, labelling=(0, 0))
    later = [quiet.week(rng), replace(quiet, failure="swapped version", severity=0.4).week(rng)]
    weeks = watch(clinic.weeks(4, rng), later)
    assert [week.performance.ground for week in weeks] == ["nothing_changed", "scores_astray"]


def test_more_ill_patients_do_not_make_their_scores_look_astray(rng):
    def side(images, prevalence):
        ill, features = rng.random(images) < prevalence, rng.normal(size=(images, 16))
        features[:, 0] += 4 * ill
        # The ill are scored on something that the embeddings do not show.
        logits = np.where(ill, rng.normal(3, 2, images), features[:, 0] - 3)
        return {"": Cohort(features, expit(logits))}

    assert sum(bool(astray(side(400, 0.15), side(200, 0.8))) for _ in range(20)) <= 2
