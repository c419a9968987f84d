import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from shiftaudit import ShiftAuditError
from shiftaudit.stats import Cohort, Correction, Verdict, identify, recalibrate

SCALES = {
    "probability": lambda x: special.expit(x / 3 + 1),
    "percentage": lambda x: 100 * special.expit(x),
    "grade": lambda x: np.clip(np.round(x + 3), 1, 5),
    "logit": lambda x: x,
    "flag": lambda x: 1.0 * (x > 0),
}


def draw(rng, n, prevalence, scale="probability"):
    labels = rng.random(n) < prevalence
    features = rng.normal(size=(n, 16))
    features[:, 0] += 2 * labels - 1
    return Cohort(features=features, scores=SCALES[scale](features[:, 0]), labels=labels)


def shifted(scale="probability"):
    rng = np.random.default_rng(2)
    reference, target = draw(rng, 3000, 0.2, scale), draw(rng, 1500, 0.6, scale)
    return identify(reference, target), target


def apply_exported(text, scores):
    """The correction as someone would write it from the exported file alone."""
    exported = json.loads(text)
    x = (scores - exported["low"]) / (exported["high"] - exported["low"])
    x = np.column_stack([1 - x, x]) if x.ndim == 1 else x
    f = {"x": x, "log(clip(x, 1e-7, 1))": np.log(np.clip(x, 1e-7, 1))}[exported["f"]]
    centred = f - f.mean(axis=1, keepdims=True)
    return special.softmax(
        exported["slope"] * centred + exported["bias"] + np.log(exported["weights"]), axis=1
    )


def test_corrected_scores_are_the_targets_true_risks():
    finding, target = shifted()
    risk = special.expit(2 * target.features[:, 0] + special.logit(0.6))
    assert recalibrate(finding, target.scores[:, 1]) == pytest.approx(risk, abs=0.06)


@pytest.mark.parametrize("scale", SCALES)
def test_any_scale_is_corrected_to_the_new_prevalence_and_can_be_exported(scale):
    finding, target = shifted(scale)
    scores = target.scores[:, 1]
    corrected = recalibrate(finding, scores)
    assert corrected.mean() == pytest.approx(0.6, abs=0.05)
    exported = json.dumps(Correction.from_finding(finding).to_dict())
    assert apply_exported(exported, scores)[:, 1] == pytest.approx(corrected)


def test_three_classes_are_corrected_and_can_be_exported():
    rng = np.random.default_rng(0)

    def cohort(n, mix):
        labels = rng.choice(3, n, p=mix)
        features = rng.normal(size=(n, 16)) + 2 * np.eye(16)[labels]
        return Cohort(features=features, scores=special.softmax(features[:, :3], axis=1), labels=labels)

    target = cohort(1500, [0.1, 0.3, 0.6])
    correction = Correction.from_finding(identify(cohort(3000, [0.5, 0.3, 0.2]), target))
    corrected = correction(target.scores)
    assert corrected.mean(axis=0) == pytest.approx([0.1, 0.3, 0.6], abs=0.04)
    assert apply_exported(json.dumps(correction.to_dict()), target.scores) == pytest.approx(corrected)


def test_the_shape_and_missing_scores_are_kept():
    finding, _ = shifted()
    flat = recalibrate(finding, [0.7, np.nan])
    assert np.isnan(flat).tolist() == [False, True]
    assert recalibrate(finding, [[0.7]]).tolist() == [[flat[0]]]
    assert recalibrate(finding, [[0.3, 0.7]])[0] == pytest.approx([1 - flat[0], flat[0]])


@pytest.mark.parametrize(("scale", "threshold"), [("probability", 0.75), ("percentage", 60), ("logit", 0.4)])
def test_thresholds_keep_the_same_images_or_the_same_risk(scale, threshold):
    finding, target = shifted(scale)
    correction, scores = Correction.from_finding(finding), target.scores[:, 1]
    same_images, same_risk = correction.thresholds(threshold)
    assert ((correction(scores) >= same_images) == (scores >= threshold)).all()
    before = Correction(correction.calibration, np.ones(2))([threshold])
    assert same_risk < threshold
    assert correction([same_risk]) == pytest.approx(before, abs=1e-3)


@pytest.mark.parametrize("verdict", sorted(set(Verdict) - {Verdict.NONE, Verdict.PREVALENCE}))
def test_any_other_kind_of_shift_is_refused(verdict):
    with pytest.raises(ShiftAuditError, match="unsafe"):
        recalibrate(replace(shifted()[0], verdict=verdict), [0.5])


def test_scores_alone_never_license_a_correction():
    rng = np.random.default_rng(2)
    finding = identify(*(draw(rng, 1000, p).replace(features=None) for p in (0.2, 0.6)))
    with pytest.raises(ShiftAuditError, match="Without embeddings"):
        recalibrate(finding, [0.5])


def test_the_wrong_number_of_classes_is_named():
    with pytest.raises(ShiftAuditError, match="2 classes"):
        recalibrate(shifted()[0], [[0.2, 0.3, 0.5]])
