import numpy as np
import pytest
from scipy.special import expit, logit

from benchmarks import alignment
from shiftaudit import ShiftAuditError, expected_impact, identify, realign
from tests.stats.synthetic import draw


def slid(scores):
    return expit(0.8 * logit(scores) - 1.5)


@pytest.fixture
def reference(rng):
    return draw(rng, 3000, separation=3)


def test_scores_that_slid_get_an_estimate_and_a_threshold_that_undoes_it(rng, reference):
    target = draw(rng, 2000, separation=3, processed=1, scores=slid)
    finding = identify(reference, target)
    impact = expected_impact(finding, reference, target)
    assert "kept their order" in impact.assumption
    for metric, truth in zip(impact.metrics, alignment.recalls(target, 0.5), strict=False):
        assert metric.low < truth < metric.high
        assert metric.estimate == pytest.approx(truth, abs=0.04)
    assert realign(finding, reference, target) == pytest.approx(slid(0.5), abs=0.03)


def test_an_unlabelled_reference_is_realigned_through_the_finding(rng, reference):
    baseline, target = draw(rng, 2000, separation=3, labels=None), draw(rng, 2000, separation=3, scores=slid)
    finding = identify(baseline, target, labelled=reference)
    assert realign(finding, baseline, target) == pytest.approx(slid(0.5), abs=0.03)


def test_with_no_shift_the_threshold_stays(rng, reference):
    target = draw(rng, 500, separation=3)
    assert realign(identify(reference, target, alpha=1e-4), reference, target, threshold=0.4) == 0.4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"prevalence": 0.6}, "class mix"),
        ({"prevalence": 0.6, "processed": 1, "scores": slid}, "class mix"),
        ({"prevalence": 0.6, "scores": slid, "features": None}, "class mix"),
        ({"women": 0.9}, "the patients"),
        ({"processed": 0.4}, "only some"),
        ({"scores": lambda s: np.round(4 * slid(s)) / 4}, "graded"),
    ],
)
def test_an_unsafe_threshold_is_refused(rng, reference, changes, cause):
    target = draw(rng, 1500, separation=3, **changes)
    with pytest.raises(ShiftAuditError, match=cause):
        realign(identify(reference, target), reference, target)


@pytest.mark.usefixtures("public_data")
def test_another_mammography_vendor_is_estimated_and_realigned(rng):
    case = alignment.mammography("B")
    _, metrics, threshold = next(alignment.trials(case, 1, rng))
    assert [m.estimate for m in metrics] == pytest.approx(
        alignment.recalls(case.after, case.threshold), abs=0.06
    )
    assert alignment.recalls(case.after, threshold) == pytest.approx((0.75, 0.9), abs=0.04)
