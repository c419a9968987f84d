from dataclasses import replace

import numpy as np
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats import Cohort, Verdict
from shiftaudit.stats.scenarios import Scenario, Shortage, suggest

STILL = Scenario(Verdict.NONE, 300, (0.7, 0.3), (0.7, 0.3))
N = 2000
ROWS = np.arange(N)


def numbered(labels=ROWS % 2, groups=None, **attributes):
    """An image's feature is its row."""
    sex = np.where(ROWS // 2 % 2, "F", "M")
    return Cohort(ROWS, ROWS / N, labels, groups, {"sex": sex, "age": ROWS % 100} | attributes)


def rows(cohort):
    return cohort.features[:, 0].astype(int)


def draws(scenario, cohort, count, size=100, **options):
    rng = np.random.default_rng(0)
    return [scenario.draw(cohort, size, rng, **options) for _ in range(count)]


def test_sides_have_their_sizes_and_no_image_twice():
    for reference, target in draws(STILL, numbered(), 10):
        assert (len(reference), len(target)) == (300, 100)
        assert len({*rows(reference), *rows(target)}) == 400


@pytest.mark.parametrize(("groups", "units"), [(None, 100), (ROWS // 8 * 2 + ROWS % 2, 25)])
def test_class_counts_are_multinomial_in_patients(groups, units):
    scenario = replace(STILL, target_prevalence=(0.4, 0.6))
    shares = [target.labels.mean() for _, target in draws(scenario, numbered(groups=groups), 300)]
    assert np.mean(shares) == pytest.approx(0.6, abs=0.02)
    assert np.std(shares) == pytest.approx((0.24 / units) ** 0.5, rel=0.15)


@pytest.mark.parametrize(("attribute", "value", "natural"), [("sex", "F", 0.5), ("age", 70, 0.3)])
def test_the_attribute_has_its_share_within_each_class_of_the_target_alone(attribute, value, natural):
    scenario = replace(STILL, attribute=attribute, value=value, attribute_share=0.8)
    pairs = draws(scenario, numbered(), 40)
    for label in (0, 1):
        shares = [[scenario.holders(side)[side.labels == label].mean() for side in pair] for pair in pairs]
        assert np.mean(shares, axis=0) == pytest.approx([natural, 0.8], abs=0.04)


def test_altered_images_are_the_same_rows_of_the_copy_in_features_and_scores():
    altered = Cohort(-ROWS - 1, -ROWS / N)
    [(reference, target)] = draws(replace(STILL, altered_share=0.3), numbered(), 1, 800, altered=altered)
    changed = rows(target) < 0
    assert changed.mean() == pytest.approx(0.3, abs=0.05)
    assert target.scores[changed, 1] == pytest.approx((rows(target)[changed] + 1) / N)
    assert (target.labels[changed] == (-rows(target)[changed] - 1) % 2).all()
    assert rows(reference).min() >= 0


def test_patients_are_drawn_whole():
    groups = np.random.default_rng(0).integers(500, size=N)
    for pair in draws(STILL, numbered(groups % 2, groups), 10):
        for side in pair:
            assert np.isin(groups, groups[rows(side)]).sum() == len(side)


def test_patients_of_several_classes_are_never_shared_and_keep_their_weight_in_a_class():
    groups = ROWS // 2
    labels = (groups % 2) * (ROWS % 2)  # A third of the negatives are of patients with a positive.
    shares = []
    for reference, target in draws(
        replace(STILL, target_prevalence=(0.4, 0.6)), numbered(labels, groups), 100
    ):
        assert not {*groups[rows(reference)]} & {*groups[rows(target)]}
        shares.append([(groups[rows(side)] % 2)[side.labels == 0].mean() for side in (reference, target)])
    assert np.mean(shares, axis=0) == pytest.approx([1 / 3, 1 / 3], abs=0.03)


def test_a_draw_that_would_repeat_images_is_refused():
    with pytest.raises(Shortage, match="were left"):
        draws(replace(STILL, target_prevalence=(0, 1)), numbered(), 1, size=990)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target_prevalence": (0.5, 0.6)}, "add up to 1"),
        ({"attribute_share": 25}, "between 0 and 1"),
        ({"attribute": "view", "value": "AP"}, "needs an attribute view"),
        ({"attribute": "age", "value": "old"}, "numbers for a limit"),
        ({"altered_share": 0.5}, "altered copy"),
    ],
)
def test_an_impossible_scenario_is_explained(change, message):
    with pytest.raises(ShiftAuditError, match=message):
        draws(replace(STILL, **change), numbered(), 1)


def test_suggestions_move_odds_fourfold_and_pass_over_attributes_that_do_not_split():
    cohort = numbered(
        (ROWS % 50 == 0).astype(int),
        constant=["x"] * N,
        unique=ROWS.astype(str),
        patchy=np.where(ROWS % 2, ROWS, np.nan),
    )
    scenarios = suggest(cohort, 500, ["constant", "unique", "patchy", "sex", "age"], most=2)
    assert [(one.truth, one.describe(("well", "ill"))) for one in scenarios] == [
        ("none", "no shift"),
        ("prevalence", "ill from 2% to 7.5%"),
        ("prevalence", "ill from 2% to 0.51%"),
        ("covariate", "sex F in 80%"),
        ("covariate", "age 50 or over in 80%"),
        ("mixed", "ill from 2% to 7.5%, sex F in 80%"),
    ]


def test_one_class_supports_no_scenario():
    with pytest.raises(ShiftAuditError, match="two classes"):
        suggest(numbered(np.zeros(N)), 500, [], most=3)
