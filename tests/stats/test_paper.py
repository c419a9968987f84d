import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from benchmarks import datasets
from shiftaudit import Cohort, ShiftAuditError, identify
from shiftaudit.stats import bbsd, cpmcn, duo, mmd
from shiftaudit.stats.paper import undersample
from tests.stats.synthetic import draw


def test_it_agrees_with_the_authors_program(public_data):
    chest = datasets.chest()
    cases = list(map(json.loads, (public_data / "chest" / "paper_cases.jsonl").read_text().splitlines()))
    assert len(cases) == 8
    for case in cases:
        sides = (chest.take(np.array(case[rows])) for rows in ("reference_rows", "target_rows"))
        finding = identify(*sides, method="paper", rng=0)
        assert finding.verdict == case["verdict"]
        assert finding.p_values["scores"] == pytest.approx(case["ks_p"], rel=0.02)
        assert finding.p_values["features"] == pytest.approx(case["mmd_p"], abs=0.07)
        assert finding.prevalence.estimate[1] == pytest.approx(case["prevalence"], abs=0.01)


@pytest.mark.parametrize(
    ("verdict", "change"),
    [
        ("none", {}),
        ("prevalence", {"prevalence": 0.6}),
        ("covariate", {"women": 0.9}),
        ("mixed", {"prevalence": 0.7, "women": 0.9}),
    ],
)
def test_the_four_verdicts(rng, verdict, change):
    assert identify(draw(rng, 600), draw(rng, 300, **change), method="paper", rng=rng).verdict == verdict


def test_mmd_is_the_unbiased_estimate(rng):
    x, y = rng.standard_normal((40, 5)), rng.standard_normal((30, 5)) + 0.5
    distances = pdist(np.vstack([x, y]))
    kernel = squareform(np.exp(-4 * distances**2 / np.median(distances) ** 2))
    expected = (
        kernel[:40, :40].sum() / (40 * 39) + kernel[40:, 40:].sum() / (30 * 29) - 2 * kernel[:40, 40:].mean()
    )
    assert mmd(Cohort(x), Cohort(y), rng=0).statistic == pytest.approx(expected, rel=1e-3)


def test_mmd_permutes_whole_exams(rng):
    pairs = [(draw(rng, 40, images=4), draw(rng, 30, images=4)) for _ in range(20)]
    grouped = [mmd(*pair, n_resamples=99, rng=rng).p_value for pair in pairs]
    single = [mmd(*(Cohort(c.features) for c in pair), n_resamples=99, rng=rng).p_value for pair in pairs]
    assert sum(p <= 0.05 for p in grouped) <= 3
    assert sum(p <= 0.05 for p in single) >= 15


def test_bbsd_sees_scores_and_duo_sees_images_too(rng):
    reference, target = draw(rng, 400), draw(rng, 200, women=0.9)
    assert bbsd(reference, draw(rng, 200, 0.7)).p_value < 1e-4
    assert bbsd(reference, target).p_value > 0.05
    assert duo(reference, target, n_resamples=999, rng=0).p_value == pytest.approx(0.003)


def test_cpmcn_recovers_the_prevalence_of_a_perfect_model():
    scores = np.eye(3)[np.repeat([0, 1, 2], [10, 30, 60])]
    assert cpmcn(scores, np.array([0.5, 0.3, 0.2])) == pytest.approx([0.1, 0.3, 0.6], abs=1e-4)


def test_undersampling_keeps_as_much_as_the_prevalence_allows():
    reference = Cohort(np.zeros(100), labels=np.arange(100) < 30)
    assert np.bincount(undersample(reference, np.array([0.25, 0.75]), rng=0).labels).tolist() == [10, 30]


def test_it_says_what_it_needs(rng):
    with pytest.raises(ShiftAuditError, match="needs features, scores and reference labels"):
        identify(draw(rng, 50, labels=None), draw(rng, 50), method="paper")
