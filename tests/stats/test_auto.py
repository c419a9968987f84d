import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax

from benchmarks import datasets
from shiftaudit import Cohort, ShiftAuditError, Verdict, identify, identify_each
from tests.stats.synthetic import draw


@pytest.mark.parametrize(
    ("verdict", "change"),
    [
        ("none", {}),
        ("prevalence", {"prevalence": 0.6}),
        ("covariate", {"women": 0.8}),
        ("covariate", {"processed": 0.3}),
        (
            "covariate",
            {"features": lambda z: z.mean(axis=0) + (z - z.mean(axis=0)) * np.r_[1, 1, [1.4] * 22]},
        ),
        ("mixed", {"prevalence": 0.7, "women": 0.8}),
        ("outputs", {"scores": lambda s: expit(logit(s) + 0.8)}),
        ("outputs", {"scores": lambda s: 100 * s}),
    ],
)
def test_each_kind_of_shift_gets_its_verdict(rng, verdict, change):
    verdicts = [identify(draw(rng, 800), draw(rng, 400, **change)).verdict for _ in range(5)]
    assert verdicts.count(verdict) >= 4


def test_a_second_shift_needs_more_evidence_beside_an_overwhelming_class_change(rng):
    reference = draw(rng, 800, separation=6)
    slight, huge = (identify(reference, draw(rng, 100, share, separation=6)) for share in (0.5, 0.95))
    assert slight.thresholds["unexplained"] == pytest.approx(0.0675)
    assert huge.thresholds["unexplained"] == 0.007


def test_a_strong_model_shows_a_new_class_mix_through_a_huge_image_shift(rng):
    def moved(z):
        return z + np.r_[0, 0, [3] * 22]

    reference = draw(rng, 400, separation=6)
    assert identify(reference, draw(rng, 200, 0.7, separation=6, features=moved)).verdict == "mixed"
    dragged = draw(rng, 200, separation=6, features=moved, scores=lambda s: expit(logit(s) + 3))
    assert identify(reference, dragged).verdict == "covariate"


@pytest.mark.parametrize("design", [{"images": 4}, {"prevalence": 0.03}])
def test_with_no_shift_about_alpha_of_draws_get_a_verdict(rng, design):
    draws = [identify(draw(rng, 250, **design), draw(rng, 30, **design), alpha=0.1) for _ in range(100)]
    assert 2 <= sum(finding.verdict != "none" for finding in draws) <= 17


@pytest.mark.parametrize(
    ("reference", "target", "verdict", "missing"),
    [
        ({"features": None}, {"features": None}, "prevalence", "Embeddings"),
        ({"scores": None}, {"scores": None}, "prevalence", "Scores"),
        ({"labels": None}, {}, "undetermined", "Reference labels"),
        *[
            (
                {"features": None, "scores": np.round},
                {"features": None, "scores": np.round},
                "undetermined",
                "Graded",
            )
        ],
    ],
)
def test_the_verdict_says_what_is_missing(rng, reference, target, verdict, missing):
    finding = identify(draw(rng, 800, **reference), draw(rng, 400, 0.65, **target))
    assert finding.verdict == verdict
    assert any(line.startswith(missing) for line in finding.missing)


@pytest.mark.parametrize("scale", [np.round, lambda s: 100 * s, lambda s: np.ceil(5 * s), logit])
def test_flags_percentages_grades_and_logits_all_give_the_prevalence(rng, scale):
    finding = identify(draw(rng, 1000, scores=scale), draw(rng, 600, 0.6, scores=scale))
    assert finding.verdict == "prevalence"
    assert finding.prevalence.estimate[1] == pytest.approx(0.6, abs=0.08)


def test_scores_alone_never_license_recalibration(rng):
    reference, target = draw(rng, 1500), draw(rng, 800, 0.65)
    assert identify(reference, target).prevalence.reliable
    assert not identify(reference.replace(features=None), target).prevalence.reliable


def test_an_unlabelled_reference_borrows_class_structure(rng):
    reference, validation = draw(rng, 800, labels=None), draw(rng, 600, 0.5)
    finding = identify(reference, draw(rng, 400, 0.6), labelled=validation)
    assert finding.verdict == "prevalence"
    assert finding.prevalence.reference[1] == pytest.approx(0.3, abs=0.08)
    assert identify(reference, draw(rng, 400, processed=1), labelled=validation).verdict == "covariate"


def test_the_interval_covers_the_truth_and_the_detectable_change_is_found(rng):
    findings = [identify(draw(rng, 400), draw(rng, 150, 0.5)) for _ in range(40)]
    assert sum(f.prevalence.low[1] <= 0.5 <= f.prevalence.high[1] for f in findings) >= 35
    change = np.mean([f.prevalence.detectable[1] for f in findings])
    found = [identify(draw(rng, 400), draw(rng, 150, 0.3 + change)).verdict.is_shift for _ in range(40)]
    assert 26 <= sum(found) <= 39


def test_a_tiny_shift_in_much_data_is_negligible(rng):
    reference = draw(rng, 30_000)
    finding = identify(reference, draw(rng, 30_000, women=0.525))
    assert (finding.verdict, finding.negligible) == ("covariate", True)
    assert not identify(reference, draw(rng, 2000, women=0.7)).negligible


def test_fewer_than_25_patients_is_insufficient_however_many_images(rng):
    assert identify(draw(rng, 300), draw(rng, 24, images=10)).verdict is Verdict.INSUFFICIENT_DATA


def many_classes(rng, n, shares):
    labels = rng.choice(len(shares), n, p=shares)
    features = 3 * np.eye(20)[labels] + rng.standard_normal((n, 20))
    return Cohort(features, softmax(2 * features[:, : len(shares)], axis=1), labels)


def test_many_classes_one_of_them_absent_from_the_reference(rng):
    reference = many_classes(rng, 1500, [0.2, 0.2, 0.2, 0.2, 0.2, 0])
    finding = identify(reference, many_classes(rng, 600, [0.5, 0.2, 0.2, 0.1, 0, 0]))
    assert finding.verdict == "prevalence"
    assert finding.prevalence.estimate == pytest.approx([0.5, 0.2, 0.2, 0.1, 0, 0], abs=0.06)
    assert not finding.prevalence.reliable
    assert identify(reference, many_classes(rng, 600, [0.1] * 5 + [0.5])).verdict != "prevalence"


def test_images_without_a_score_are_left_out_with_a_notice(rng):
    target = draw(rng, 400, 0.6, scores=lambda s: np.where(np.arange(400) < 40, np.nan, s))
    finding = identify(draw(rng, 800), target)
    assert finding.verdict == "prevalence"
    assert "40 images have no score and were left out." in finding.notices


def test_one_patient_imaged_every_day_does_not_drown_out_the_rest(rng):
    reference, others, inpatient = draw(rng, 600), draw(rng, 200, 0.6), draw(rng, 1, 0, images=200)
    fields = (
        np.concatenate([getattr(c, name) for c in (others, inpatient)]) for name in ("features", "scores")
    )
    finding = identify(reference, Cohort(*fields, groups=np.minimum(np.arange(400), 200)))
    assert finding.verdict == "prevalence"
    assert finding.notices == ("At most 4 images of each patient were tested, which left out 196.",)


def test_the_order_of_rows_and_the_scale_of_features_do_not_matter(rng):
    reference, target = draw(rng, 300, images=2), draw(rng, 100, 0.4, images=2)
    shuffled = [c.take(rng.permutation(len(c))) for c in (reference, target)]
    again = identify(*(c.replace(features=1000 * c.features) for c in shuffled))
    assert again.p_values == pytest.approx(identify(reference, target).p_values, rel=0.02)


def test_a_multi_label_model_shares_alpha_among_its_findings(rng):
    references = {name: draw(rng, 600) for name in "ab"}
    findings = identify_each(references, {"a": draw(rng, 300), "b": draw(rng, 300, 0.6)})
    assert {name: f.verdict for name, f in findings.items()} == {"a": "none", "b": "prevalence"}
    assert findings["a"].thresholds["overall"] == 0.05


@pytest.mark.parametrize(
    ("options", "message"), [({"method": "best"}, "no method"), ({"alpha": 5}, "between 0 and 1")]
)
def test_a_wrong_option_is_named(rng, options, message):
    with pytest.raises(ShiftAuditError, match=message):
        identify(draw(rng, 50), draw(rng, 50), **options)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 1000),
    width=st.sampled_from([0, 1, 2, 5, 600]),
    levels=st.sampled_from([1, 2, 1000]),
    scores=st.sampled_from(["none", "constant", "flags", "perfect", "graded"]),
    prevalence=st.sampled_from([0, 0.03, 0.5]),
    offset=st.sampled_from([0, 50]),
)
@pytest.mark.filterwarnings("error")
def test_degenerate_data_get_a_finding_with_finite_numbers(seed, width, levels, scores, prevalence, offset):
    rng = np.random.default_rng(seed)

    def cohort(n, offset):
        y = rng.random(n) < prevalence
        s = {"constant": np.full(n, 0.5), "flags": rng.random(n) < 0.1, "perfect": y, "graded": rng.random(n)}
        z = rng.integers(levels, size=(n, width)) + offset if width else None
        headers = {"room": np.full(n, str(offset)), "kvp": rng.integers(levels, size=n), "sex": [None] * n}
        return Cohort(z, s.get(scores, None if width else y), y, attributes=headers)

    finding = identify(cohort(120, 0), cohort(30, offset))
    assert all(0 < p <= 1 for p in finding.p_values.values())
    assert np.isfinite([*finding.effect_sizes.values(), *finding.excess.values()]).all()
    if finding.prevalence:
        assert (finding.prevalence.low <= finding.prevalence.high).all()


def test_identify_does_not_import_torch():
    code = (
        "import sys, numpy as np; from shiftaudit import Cohort, identify; c = Cohort(np.eye(40));"
        "identify(c, c); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.usefixtures("public_data")
def test_real_vendors_are_never_mistaken_for_a_new_prevalence():
    vendor_a = datasets.mammography("A")
    half = np.unique(vendor_a.groups, return_inverse=True)[1] % 2 == 0
    assert identify(vendor_a.take(half), vendor_a.take(~half)).verdict == "none"
    for vendor in datasets.VENDORS[1:]:
        assert identify(vendor_a, datasets.mammography(vendor)).verdict == "outputs"
