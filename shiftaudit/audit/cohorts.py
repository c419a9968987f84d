"""From stored cases to what the statistics take."""

from collections.abc import Mapping

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats import Cohort
from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.stats.standards import inversion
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


def new_versions(reference: Cases, target: Cases) -> set[str]:
    """The model versions behind the target's scores that are behind none of the reference's."""
    before, after = (
        {str(source) for source in set(c.score_source.tolist()) if source} for c in (reference, target)
    )
    return after - before if scored_images(reference).any() else set()


def to_cohort(cases: Cases, label: int | None = None) -> Cohort:
    """`label` picks a multi-label model's finding, by default the first."""
    return to_cohorts(cases, {"": label})[""]


def to_cohorts(cases: Cases, findings: Mapping[str, int | None]) -> dict[str, Cohort]:
    """One for each finding. They share the embeddings and the headers.

    Features count only if every image has them, so that two encoders' rows are never mixed.
    """
    features = cases.features if cases.embedded.all() else None
    each = {name: _outcomes(cases, label, scored=features is None) for name, label in findings.items()}
    shared = Cohort(
        features,
        None if features is not None else np.zeros(len(cases)),
        groups=cases.patient,
        attributes=cases.attributes | {"scanner_model": cases.scanner_model},
        properties=cases.properties,
        diseases=cases.diseases,
    )
    return {name: shared.replace(**own) for name, own in each.items()}


def _outcomes(cases: Cases, label: int | None, *, scored: bool) -> dict[str, object]:
    """One finding's fields of a cohort. It has scores, if only missing ones, where it must be `scored`."""
    scores, labels, classes = cases.scores, cases.labels, cases.classes
    if cases.multi_label:
        label = label or 0
        scores = None if scores is None else scores[:, label]
        labels = None if labels is None else labels[:, label]
        classes = (f"no {classes[label]}", classes[label])
    if scored and scores is None:
        scores = np.full((len(cases), len(classes) or 2), np.nan)
    own = Cohort(np.zeros(len(cases)), scores, labels, classes=classes)
    weights = None if cases.label_weights is None else np.where(own.labelled, cases.label_weights, 0)
    return {
        "scores": own.scores,
        "labels": own.labels,
        "classes": own.classes,
        "weights": weights,
        "thresholds": thresholds_of(cases, label),
    }


def thresholds_of(cases: Cases, label: int | None) -> np.ndarray | None:
    """What the product sent with each result, for one finding or for its one score."""
    return None if cases.thresholds_sent is None else cases.thresholds_sent[:, -1 if label is None else label]


def require_upright(cohorts: Mapping[str, Cohort]) -> None:
    """Refuse labelled reference images on which a finding's scores run the wrong way."""
    for name, cohort in cohorts.items():
        if reason := inversion(cohort):
            raise ShiftAuditError(reason, name)


def scale_of(*cohorts: Cohort) -> ScoreScale:
    scores = [c.scores[c.scored] for c in cohorts if c.scores is not None and c.scored.any()]
    return ScoreScale.of(np.concatenate(scores)) if scores else ScoreScale()
