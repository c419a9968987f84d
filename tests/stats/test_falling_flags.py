import numpy as np
import pytest

from benchmarks.failures import Clinic
from shiftaudit import Cohort, watch


def levels(seed, signal, earlier=0, weeks=4, scanners=1, **change):
    """Of small weeks without labels: some `earlier` ones with more ill patients, and then changed ones.

    `signal` is how plainly the embeddings show the class.
    """
    rng = np.random.default_rng(seed)

    def week(prevalence=0.54, missed=0.0, labelled=True, images=68):
        ill = rng.random(images) < prevalence
        features = rng.normal(size=(images, 16))
        features[:, 0] += signal * ill
        logits = rng.normal(size=images) + 3 * (ill & (rng.random(images) >= missed)) - 1.5
        return Cohort(features, 1 / (1 + np.exp(-logits)), ill if labelled else None)

    baseline, later = [week() for _ in range(4)], [week(0.9, labelled=False) for _ in range(earlier)]
    later += [week(labelled=False, **change) for _ in range(weeks)]
    return [one.level for one in watch(baseline, later, threshold=0.5, scanners=scanners)]


@pytest.mark.parametrize("seed", range(5))
def test_a_gross_fall_that_faint_embeddings_cannot_explain_is_an_alarm(seed):
    assert "alarm" in levels(seed, 0.9, weeks=2, missed=0.65)


@pytest.mark.parametrize("seed", range(3))
def test_a_fall_in_prevalence_that_the_embeddings_confirm_is_watched(seed):
    assert set(levels(seed, 3, scanners=20, prevalence=0.18)) == {"watch"}


def test_on_a_lone_scanner_such_a_fall_keeps_to_the_budget_of_false_alarms():
    # The whole year's budget is this scanner's, so 48 weeks are allowed about one. Over three is rare.
    assert sum(levels(seed, 3, prevalence=0.18).count("alarm") for seed in range(12)) <= 3


def test_a_week_whose_own_labels_rule_out_more_misses_is_not_given_that_reading():
    def last_week(labelled):
        rng = np.random.default_rng(0)

        def week(prevalence, labelled):
            ill = rng.random(300) < prevalence
            features = rng.normal(size=(300, 16))
            features[:, 0] += 4 * ill - 2
            return Cohort(features, 1 / (1 + np.exp(-features[:, 0])), ill if labelled else None)

        return watch([week(0.55, True) for _ in range(3)], [week(0.2, labelled)], threshold=0.5)[-1]

    assert last_week(labelled=False).performance.readings.metric == "sensitivity"
    assert last_week(labelled=True).performance.readings is None


@pytest.mark.parametrize("seed", range(3))
def test_a_class_mix_that_explained_earlier_weeks_does_not_excuse_a_later_fall(seed):
    assert levels(seed, 1.5, earlier=3, weeks=1, scanners=20, missed=0.68) == [
        "watch",
        "watch",
        "watch",
        "alarm",
    ]


def test_a_fully_labelled_week_without_a_flag_has_one_reading_and_asks_for_no_labels(rng):
    clinic = Clinic(70, prevalence=0.55, embedded=True)
    silent = clinic.week(rng)
    [week] = watch(clinic.weeks(4, rng), [silent.replace(scores=silent.scores * [0, 0.4] + [0.8, 0])])
    found = week.performance
    assert (found.status, found.readings, found.cases_to_read) == ("worse", None, None)


def test_flags_that_stop_are_the_reason_and_not_older_labels_that_raised_a_doubt():
    def week(hits, misses, clears, false_flags, *, labelled=True):
        counts = (hits, misses, clears, false_flags)
        labels = np.repeat([1, 1, 0, 0], counts) if labelled else None
        return Cohort(scores=np.repeat([0.9, 0.1, 0.1, 0.9], counts), labels=labels)

    weeks = watch([week(18, 2, 76, 4)] * 8, [week(14, 6, 76, 4), week(0, 20, 80, 0, labelled=False)])
    assert weeks[0].performance.ground == "labels_doubt"
    assert weeks[1].performance.ground != "labels_doubt"
    assert weeks[1].performance.readings.flagged_now == 0
