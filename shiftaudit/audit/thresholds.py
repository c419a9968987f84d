"""A product's operating thresholds and floors, checked against its scores."""

import numpy as np

from shiftaudit.audit.cohorts import findings_of, scale_of, thresholds_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.scale import DEFAULT_THRESHOLD
from shiftaudit.results.tables.cells import slug
from shiftaudit.results.tables.classes import Classes
from shiftaudit.stats import Cohort
from shiftaudit.stats.decisions import new_thresholds
from shiftaudit.stats.standards import Goal
from shiftaudit.store import Cases, Product

_MOST_NAMED = 3


def given_threshold(product: Product, cases: Cases, label: int | None) -> float | None:
    """The one that the product sent most often with these cases' results, or else the plan's.

    It is for one finding of a multi-label product, or else for the product as a whole.
    """
    sent = thresholds_of(cases, label)
    if sent is None or np.isnan(sent).all():
        return product.threshold(_name_of(cases, label))
    values, counts = np.unique(sent[~np.isnan(sent)], return_counts=True)
    return float(values[counts.argmax()])


def threshold_for(product: Product, cases: Cases, label: int | None) -> float:
    given = given_threshold(product, cases, label)
    return DEFAULT_THRESHOLD if given is None else given


def goal_for(product: Product, cases: Cases, label: int | None, *cohorts: Cohort) -> Goal:
    """What a finding is held to, on the scale of the first of `cohorts` that has scores."""
    settings, scale = product.settings, scale_of(*[cohort for cohort in cohorts if cohort.scored.any()][:1])
    floor = {slug(name): own for name, own in settings.floors.items()}.get(slug(_name_of(cases, label)))
    floors = (floor or settings.floor).model_dump(exclude_none=True)
    return Goal(scale.threshold(threshold_for(product, cases, label)), floors, settings.tolerance)


def threshold_changes(product: Product, reference: Cases, latest: Cases) -> str | None:
    """A sentence, if the product sends other thresholds than the reference was judged at."""
    changes = []
    for label in findings_of(reference).values():
        usual, sides = threshold_for(product, reference, label), (reference, latest)
        before, now = (thresholds_of(cases.with_findings(reference.classes), label) for cases in sides)
        if new := new_thresholds(before, now, usual):
            changes.append(f"{new[0]:g} in place of {usual:g}{_for(reference, label)}")
    return f"The product sends the threshold {_listed(changes)}." if changes else None


def overruled(product: Product, reference: Cases) -> list[str]:
    """A notice, if the threshold that was given is not the one that the product applied."""
    pairs = {
        label: (threshold_for(product, reference, label), product.threshold(_name_of(reference, label)))
        for label in findings_of(reference).values()
    }
    differing = [
        f"{sent:g} and not {given:g}{_for(reference, label)}"
        for label, (sent, given) in pairs.items()
        if given is not None and not np.isclose(sent, given)
    ]
    notice = "Flags are counted at the threshold that the product sent with its results"
    return [f"{notice}: {_listed(differing)}."] if differing else []


def _for(cases: Cases, label: int | None) -> str:
    return "" if label is None else f" for {cases.classes[label]}"


def _listed(parts: list[str]) -> str:
    return ", ".join(parts[:_MOST_NAMED]) + f", and {len(parts) - _MOST_NAMED} more" * (
        len(parts) > _MOST_NAMED
    )


def _name_of(cases: Cases, label: int | None) -> str:
    return cases.classes[-1 if label is None else label] if cases.classes else ""


def require_usable_threshold(product: Product, classes: Classes) -> None:
    given = product.settings.threshold
    if not (product.model or classes.score_columns):
        return
    findings = {slug(name) for name in (classes.names if classes.multi_label else classes.names[-1:])}
    for setting, names in (
        ("threshold", given if isinstance(given, dict) else {}),
        ("floor", product.settings.floors),
    ):
        if strangers := [name for name in names if slug(name) not in findings]:
            raise ShiftAuditError(
                f"A {setting} of {product.name} is for a finding that it does not score; correct its name.",
                f"{', '.join(strangers)}; the findings are {', '.join(sorted(findings))}",
            )
    if given is None:
        return
    for value in given.values() if isinstance(given, dict) else [given]:
        if classes.unit_scale and not 0 < value <= 1:
            raise ShiftAuditError(
                f"The threshold {value:g} of {product.name} cannot divide scores that run from 0 to 1; "
                "write it on their scale, such as 0.35 for 35%."
            )
