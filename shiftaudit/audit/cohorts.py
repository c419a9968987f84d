"""From stored cases to what the statistics take."""

import numpy as np

from shiftaudit.stats import Cohort
from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.store import Cases


def labels_of(cases: Cases) -> list[int | None]:
    """What is audited separately: each finding of a multi-label model, or else the model as a whole."""
    return list(range(len(cases.classes))) if cases.multi_label else [None]


def findings_of(cases: Cases) -> dict[str, int | None]:
    """The same by name, without a finding that these cases have no scores for while they have for others."""
    if not cases.multi_label:
        return {"": None}
    scored = (
        np.zeros(len(cases.classes), bool) if cases.scores is None else ~np.isnan(cases.scores).all(axis=0)
    )
    return {name: label for label, name in enumerate(cases.classes) if scored[label] or not scored.any()}


def scored_images(cases: Cases) -> np.ndarray:
    """Which images have any score."""
    return np.zeros(len(cases), bool) if cases.scores is None else ~np.isnan(cases.scores).all(axis=1)


def to_cohort(cases: Cases, label: int | None = None) -> Cohort:
    """`label` picks a multi-label model's finding, by default the first.

    Features count only if every image has them, so that two encoders' rows are never mixed.
    """
    scores, labels, classes = cases.scores, cases.labels, cases.classes
    if cases.multi_label:
        label = label or 0
        scores = None if scores is None else scores[:, label]
        labels = None if labels is None else labels[:, label]
        classes = (f"no {classes[label]}", classes[label])
    features = cases.features if cases.embedded.all() else None
    if features is None and scores is None:
        scores = np.full((len(cases), len(classes) or 2), np.nan)
    return Cohort(
        features,
        scores,
        labels,
        groups=cases.patient,
        attributes=cases.attributes | {"scanner_model": cases.scanner_model},
        properties=cases.properties,
        classes=classes,
    )


def scale_of(*cohorts: Cohort) -> ScoreScale:
    scores = [c.scores[c.scored] for c in cohorts if c.scores is not None and c.scored.any()]
    return ScoreScale.of(np.concatenate(scores)) if scores else ScoreScale()
