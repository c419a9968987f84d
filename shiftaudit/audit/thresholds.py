"""A product's operating thresholds and floors, checked against its scores."""

from shiftaudit.audit.arrivals import sent_threshold
from shiftaudit.audit.cohorts import scale_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.scale import DEFAULT_THRESHOLD
from shiftaudit.results.tables.cells import slug
from shiftaudit.results.tables.classes import Classes
from shiftaudit.stats import Cohort
from shiftaudit.stats.standards import Goal
from shiftaudit.store import Cases, Product


def given_threshold(product: Product, cases: Cases, label: int | None) -> float | None:
    """The plan's, or else the one that the product sent with these cases' results.

    It is for one finding of a multi-label product, or else for the product as a whole.
    """
    given = product.threshold(_name_of(cases, label))
    return sent_threshold(cases, label) if given is None else given


def threshold_for(product: Product, cases: Cases, label: int | None) -> float:
    given = given_threshold(product, cases, label)
    return DEFAULT_THRESHOLD if given is None else given


def goal_for(product: Product, cases: Cases, label: int | None, *cohorts: Cohort) -> Goal:
    """What a finding is held to, on the scale of the first of `cohorts` that has scores."""
    settings, scale = product.settings, scale_of(*[cohort for cohort in cohorts if cohort.scored.any()][:1])
    floor = {slug(name): own for name, own in settings.floors.items()}.get(slug(_name_of(cases, label)))
    floors = (floor or settings.floor).model_dump(exclude_none=True)
    return Goal(scale.threshold(threshold_for(product, cases, label)), floors, settings.tolerance)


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
