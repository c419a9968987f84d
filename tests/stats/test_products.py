"""Products as they are sold: many findings, few labels, and sometimes no pixels."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit, logit

from benchmarks import products
from shiftaudit import Cohort, ShiftAuditError, identify, identify_each
from shiftaudit.stats import learn_nuisance
from tests.stats.synthetic import draw

NAMES = ("effusion", "nodule", "mass", "edema", "hernia")
USUAL = (0.15, 0.1, 0.1, 0.05, 0.01)
OUTBREAK = (0.5, *USUAL[1:])


def product(rng, n, shares=USUAL, *, processed=0.0, unlabelled=()):
    """Each finding moves one feature. The score for a mass also answers to an effusion."""
    labels = rng.random((n, len(NAMES))) < shares
    features = rng.standard_normal((n, 24))
    features[:, : len(NAMES)] += 3 * labels
    features[:, -1] += 3 * (rng.random(n) < processed)
    readings = features[:, : len(NAMES)] + 0.3 * rng.standard_normal(labels.shape)
    readings[:, 2] += 0.5 * features[:, 0]
    return {
        name: Cohort(features, expit(2 * readings[:, i] - 4), None if name in unlabelled else labels[:, i])
        for i, name in enumerate(NAMES)
    }


def verdicts(*sides, **options):
    return {name: f.verdict for name, f in identify_each(*sides, **options).items() if f.verdict != "none"}


def test_an_outbreak_is_prevalence_for_its_finding_and_nothing_for_the_others(rng):
    findings = identify_each(product(rng, 1500), product(rng, 500, OUTBREAK), alpha=0.01)
    assert [f.verdict for f in findings.values()] == ["prevalence", "none", "none", "none", "none"]
    assert [f.prevalence.estimate[1] for f in findings.values()] == pytest.approx(OUTBREAK, abs=0.06)
    assert findings["effusion"].image_prevalence.estimate[1] == pytest.approx(0.5, abs=0.06)


def test_two_findings_may_move_in_opposite_ways(rng):
    found = verdicts(product(rng, 1500), product(rng, 500, (0.03, 0.1, 0.35, 0.05, 0.01)), alpha=0.01)
    assert found == {"effusion": "prevalence", "mass": "prevalence"}


@pytest.mark.parametrize("unlabelled", [NAMES[:1], NAMES])
def test_an_outbreak_of_a_finding_without_labels_is_no_image_change(rng, unlabelled):
    reference = product(rng, 1500, unlabelled=unlabelled)
    findings = identify_each(reference, product(rng, 500, OUTBREAK), alpha=0.01)
    assert findings["effusion"].verdict == "undetermined"
    assert findings["nodule"].verdict == "none"
    assert findings["effusion"].explanation.origin is None


def test_changed_images_are_changed_for_every_finding(rng):
    found = verdicts(product(rng, 1500), product(rng, 500, OUTBREAK, processed=0.3))
    assert found == dict.fromkeys(NAMES, "covariate") | {"effusion": "mixed"}


def test_one_changed_output_concerns_that_finding_alone(rng):
    target = product(rng, 500)
    target["nodule"] = Cohort(target["nodule"].features, expit(logit(target["nodule"].scores[:, 1]) + 2))
    assert verdicts(product(rng, 1500), target, alpha=0.01) == {"nodule": "outputs"}


def test_labels_are_borrowed_for_the_findings_that_have_them(rng):
    validation = product(rng, 1000)
    del validation["hernia"]
    sides = product(rng, 1000, unlabelled=NAMES), product(rng, 500, OUTBREAK)
    assert verdicts(*sides, labelled=validation, alpha=0.01) == {"effusion": "prevalence"}


def test_a_finding_that_is_not_always_scored_does_not_take_images_from_the_others(rng):
    sides = product(rng, 1500), product(rng, 500, OUTBREAK)
    for side in sides:
        side["edema"].scores[::3] = np.nan
        side["hernia"].scores[5:] = np.nan
    findings = identify_each(*sides, alpha=0.01)
    assert [f.verdict for f in findings.values()] == ["prevalence", "none", "none", "none", "none"]
    assert [len(f.notices) for f in findings.values()] == [0, 0, 0, 0, 1]


def test_with_no_shift_about_alpha_of_audits_get_any_verdict(rng):
    alarms = [bool(verdicts(product(rng, 300), product(rng, 60), alpha=0.1)) for _ in range(80)]
    assert 1 <= sum(alarms) <= 14


def test_an_outbreak_of_one_disease_behind_a_label_is_no_image_change(rng):
    def one_label(cohorts):
        diseases = {name: cohort.labels for name, cohort in cohorts.items()}
        scores = np.max([cohort.scores[:, 1] for cohort in cohorts.values()], axis=0)
        labels = np.max(list(diseases.values()), axis=0)
        return Cohort(cohorts["mass"].features, scores, labels, diseases=diseases)

    reference, target = one_label(product(rng, 1500)), one_label(product(rng, 500, OUTBREAK))
    finding = identify(reference, target)
    assert finding.verdict == "prevalence"
    assert "The images suggest more effusion than in the reference." in finding.notices
    assert not finding.prevalence.reliable
    assert identify(reference.replace(diseases={}), target).verdict == "mixed"


@pytest.mark.parametrize(("prevalence", "verdict"), [(0.3, "covariate"), (0.55, "mixed")])
def test_nuisance_shows_the_class_mix_through_processing_that_mimics_disease(rng, prevalence, verdict):
    update = np.r_[-1, 0, [0.8] * 22]
    nuisance = update * rng.uniform(0.5, 1, (40, 1))
    target = draw(rng, 500, prevalence, features=lambda z: z + update, scores=lambda s: expit(logit(s) - 1.5))
    sides, labelled = (draw(rng, 1000, labels=None), target), draw(rng, 800, 0.5)
    finding = identify(*sides, labelled=labelled, nuisance=nuisance)
    assert finding.verdict == verdict
    assert finding.prevalence.estimate[1] == pytest.approx(prevalence, abs=0.1)
    assert abs(identify(*sides, labelled=labelled).image_prevalence.estimate[1] - prevalence) > 0.2


def test_nuisance_does_not_blind_the_audit_to_prevalence_beside_a_change_of_patients(rng):
    like_disease = np.eye(24)[0] * rng.uniform(0.5, 1, (40, 1))
    sides = draw(rng, 1000, separation=1), draw(rng, 400, 0.7, women=0.65, separation=1)
    finding = identify(*sides, nuisance=like_disease)
    assert finding.verdict == "mixed"
    assert finding.prevalence.high[1] - finding.prevalence.low[1] < 0.4


def test_under_a_large_image_shift_prevalence_is_left_open(rng):
    target = draw(rng, 300, separation=1, features=lambda z: z + np.r_[0, 0, [1] * 22])
    reference = draw(rng, 800, separation=1)
    finding = identify(reference, target.replace(labels=None))
    assert (finding.verdict, finding.prevalence.resolved) == ("covariate", False)
    assert any("prevalence may have changed" in line for line in finding.missing)
    assert not identify(reference, target).missing, "The target has the labels that would be asked for."


def test_nuisance_of_another_width_is_refused(rng):
    with pytest.raises(ShiftAuditError, match="24 columns"):
        identify(draw(rng, 50), draw(rng, 50), nuisance=np.ones((5, 3)))


def test_nuisance_is_how_processing_moves_an_embedding(rng):
    def embed(images):
        return np.array([[x.mean(), np.abs(ndimage.laplace(x)).mean(), x.shape[0]] for x in images])

    differences = learn_nuisance(0.2 + 0.6 * rng.random((4, 16, 16)), embed)
    assert differences.shape == (20, 3)
    assert (differences[:, :2].min(axis=0) < -0.02).all()
    assert (differences[:, :2].max(axis=0) > 0.02).all()
    assert not differences[:, 2].any()


@pytest.mark.parametrize("scores", [lambda s: s, np.round])
def test_without_pixels_a_new_case_mix_is_a_finding(rng, scores):
    bare = {"features": None, "scores": scores}
    finding = identify(draw(rng, 800, **bare), draw(rng, 400, women=0.8, **bare))
    assert (finding.verdict, finding.explanation.origin) == ("covariate", "population")
    assert finding.explanation.causes[0].name == "sex"
    assert any("pixels" in line for line in finding.missing)


def test_without_pixels_scores_that_follow_the_case_mix_are_no_new_prevalence(rng):
    def leaning(n, women):
        cohort = draw(rng, n, women=women, features=None, separation=1)
        female = cohort.attributes["sex"] == "F"
        return Cohort(None, logit(cohort.scores[:, 1]) + female, cohort.labels, attributes={"sex": female})

    found = [identify(leaning(1000, 0.2), leaning(400, 0.8)).verdict for _ in range(5)]
    assert found.count("covariate") >= 4


def test_one_findings_changed_scores_are_not_blamed_on_a_chance_difference_in_the_headers(rng):
    def bare(n, women):
        sex = {"sex": np.where(np.arange(n) < women, "F", "M")}
        return {name: Cohort(None, c.scores, c.labels, attributes=sex) for name, c in product(rng, n).items()}

    references, targets = bare(1000, 500), bare(100, 62)
    targets["nodule"] = targets["nodule"].replace(scores=Cohort(scores=rng.uniform(0.4, 0.5, 100)).scores)
    findings = identify_each(references, targets, alpha=0.001)
    assert 0.005 < findings["nodule"].p_values["covariate"] < 0.06
    assert (findings["nodule"].verdict, findings["effusion"].verdict) == ("outputs", "none")


def test_sharpening_on_some_images_is_not_fitted_away_by_an_impossible_mix_of_findings(public_data):
    rng = np.random.default_rng(1)
    for _ in range(10):
        reference, target = products.split(rng)
        sides = products.product(8, reference), products.product(8, target, rng.random(len(target)) < 0.2)
        assert {finding.verdict for finding in identify_each(*sides).values()} <= {"covariate", "mixed"}
