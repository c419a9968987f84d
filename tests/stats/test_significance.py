import numpy as np
import pytest
from scipy import stats

from shiftaudit.stats.significance import TwoSides, combine, length_test, weighted_chi2_sf


@pytest.mark.parametrize("freedom", [1, 3, 50])
@pytest.mark.parametrize("p", [0.9, 0.5, 0.05, 1e-6])
def test_the_saddlepoint_matches_the_chi_square(freedom, p):
    assert weighted_chi2_sf(2 * stats.chi2.isf(p, freedom), np.full(freedom, 2.0)) == pytest.approx(
        p, rel=0.1
    )


def test_the_length_test_matches_flipping_signs(rng):
    terms = (rng.standard_t(8, (200, 12)) + 0.1) * np.linspace(1, 0.2, 12)
    lengths = np.square(terms).sum(axis=1)
    flipped = np.square(rng.choice([-1, 1], (40_000, 200)) @ terms).sum(axis=1)
    for p in (0.05, 0.005):
        displacement = np.sqrt([np.quantile(flipped, 1 - p)])
        assert length_test(displacement, terms.T @ terms, lengths @ lengths).p_value == pytest.approx(
            p, rel=0.25
        )


def test_the_mean_test_is_near_fishers_exact_test_on_a_rare_event():
    values = np.r_[np.arange(1000) < 30, np.arange(30) < 5].astype(float)
    p_value = TwoSides(np.arange(1030) >= 1000, np.arange(1030)).mean_tests(values[:, None])[0].p_value
    assert 0.5 < p_value / stats.fisher_exact([[30, 970], [5, 25]]).pvalue < 2


def test_copies_of_a_patients_image_add_no_evidence(rng):
    values, side, patients = rng.standard_normal((100, 1)), np.arange(100) >= 60, np.arange(100)
    copied = TwoSides(np.repeat(side, 4), np.repeat(patients, 4)).mean_tests(np.repeat(values, 4, axis=0))[0]
    assert copied.p_value == pytest.approx(TwoSides(side, patients).mean_tests(values)[0].p_value, rel=1e-4)


def test_combined_p_values_keep_their_level(rng):
    assert combine([0.01, 0.01, 0.01]) == pytest.approx(0.01)
    assert combine([1e-30, 1.0]) == pytest.approx(2e-30)
    assert np.mean([combine(p) < 0.05 for p in rng.random((5000, 3))]) == pytest.approx(0.05, abs=0.01)
