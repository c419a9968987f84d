import numpy as np
import pytest
from sklearn import metrics as sk

from shiftaudit.stats import Cohort
from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.stats.performance import WeightedMetrics
from shiftaudit.stats.reviewed import Reviewed


def measure(cohort, threshold, weights=None, **options):
    return WeightedMetrics(Reviewed.of(cohort, threshold, weights), threshold, **options).estimates()


@pytest.mark.parametrize(("top", "threshold"), [(1, 0.5), (100, 50)])
def test_weighted_metrics_with_ties_agree_with_scikit_learn(top, threshold):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(2, size=300), rng.uniform(1, 5, 300)
    risk = (rng.integers(8, size=300) + 3 * labels) / 10
    cohort, flagged = Cohort(scores=risk * top, labels=labels), risk >= 0.5
    found = measure(cohort, threshold, weights, prevalence=True, scale=ScoreScale.of(cohort.scores))
    assert found == pytest.approx(
        {
            "sensitivity": sk.recall_score(labels, flagged, sample_weight=weights),
            "specificity": sk.recall_score(labels, flagged, sample_weight=weights, pos_label=0),
            "PPV": sk.precision_score(labels, flagged, sample_weight=weights),
            "AUC": sk.roc_auc_score(labels, risk, sample_weight=weights),
            "prevalence": np.average(labels, weights=weights),
            "Brier score": sk.brier_score_loss(labels, risk, sample_weight=weights),
        }
    )


def test_a_grade_at_the_threshold_is_flagged_and_has_no_brier_score():
    cohort = Cohort(scores=[1, 2, 3, 3, 4, 5], labels=[0, 1, 0, 1, 1, 1])
    found = measure(cohort, 3, scale=ScoreScale.of(cohort.scores))
    assert found == pytest.approx({"sensitivity": 0.75, "specificity": 0.5, "PPV": 0.75, "AUC": 6.5 / 8})


def test_three_classes_are_each_measured_against_the_rest():
    rng = np.random.default_rng(1)
    scores = rng.dirichlet([1, 1, 1], 200)
    labels = np.array([rng.choice(3, p=p) for p in scores])
    found = measure(Cohort(scores=scores, labels=labels, classes=["a", "b", "c"]), 0.4)
    assert len(found) == 12
    for c, name in enumerate("abc"):
        assert found[f"AUC ({name})"] == pytest.approx(sk.roc_auc_score(labels == c, scores[:, c]))
        assert found[f"PPV ({name})"] == pytest.approx(sk.precision_score(labels == c, scores[:, c] >= 0.4))


def test_undefined_metrics_are_left_out():
    assert measure(Cohort(scores=[0.1, 0.2], labels=[0, 0]), 0.5) == {"specificity": 1}
