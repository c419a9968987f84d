import numpy as np
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats import Cohort
from shiftaudit.stats.two_sample import classifier_test, means_test


def quick_classifier_test(reference, target):
    return classifier_test(reference, target, n_resamples=99, rng=0)


both = pytest.mark.parametrize("test", [quick_classifier_test, means_test])


def side(rng, patients, images=1, shift=0.0, grouped=True):
    """A patient's images are nearly alike."""
    groups = np.repeat(np.arange(patients), images)
    features = rng.normal(size=(patients, 8))[groups] + 0.2 * rng.normal(size=(len(groups), 8))
    features[:, 0] += shift
    return Cohort(features, groups=groups if grouped else None)


@both
@pytest.mark.parametrize(("grouped", "low", "high"), [(True, 0.01, 0.1), (False, 0.5, 1)])
def test_false_alarms_hold_their_level_only_when_patients_are_given(test, grouped, low, high):
    rng = np.random.default_rng(0)
    alarms = [
        test(side(rng, 60, 4, grouped=grouped), side(rng, 30, 4, grouped=grouped)).p_value <= 0.05
        for _ in range(150 if grouped else 20)
    ]
    assert low <= np.mean(alarms) <= high


def test_the_auc_is_that_of_two_normals_one_deviation_apart():
    rng = np.random.default_rng(0)
    result = quick_classifier_test(side(rng, 800), side(rng, 800, shift=1.02))
    assert result.statistic == pytest.approx(0.760, abs=0.03)
    assert result.p_value == 0.01


def test_the_means_statistic_is_the_squared_shift_over_the_total_variance():
    rng = np.random.default_rng(0)
    result = means_test(side(rng, 4000), side(rng, 4000, shift=1))
    assert result.statistic == pytest.approx(1 / (8 * 1.04 + 0.25), rel=0.1)
    assert result.p_value < 1e-50


@both
def test_constant_features_show_no_shift(test):
    assert test(Cohort(np.ones((30, 4))), Cohort(np.ones((30, 4)))).p_value == 1


@both
def test_scores_alone_are_refused(test):
    with pytest.raises(ShiftAuditError, match="need features"):
        test(Cohort(scores=[0.1, 0.2]), Cohort(scores=[0.3, 0.4]))
