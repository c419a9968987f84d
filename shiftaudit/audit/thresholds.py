"""A product's operating thresholds, checked against its scores."""

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables.cells import slug
from shiftaudit.results.tables.classes import Classes
from shiftaudit.store import Cases, Product

DEFAULT_THRESHOLD = 0.5


def threshold_for(product: Product, cases: Cases, label: int | None) -> float:
    """For one finding of a multi-label product, or else for the product as a whole."""
    given = product.threshold(cases.classes[-1 if label is None else label] if cases.classes else "")
    return DEFAULT_THRESHOLD if given is None else given


def require_usable_threshold(product: Product, classes: Classes) -> None:
    given = product.settings.threshold
    if given is None or not (product.model or classes.score_columns):
        return
    if isinstance(given, dict):
        findings = {slug(name) for name in (classes.names if classes.multi_label else classes.names[-1:])}
        if strangers := [name for name in given if slug(name) not in findings]:
            raise ShiftAuditError(
                f"A threshold of {product.name} is for a finding that it does not score; correct its name.",
                f"{', '.join(strangers)}; the findings are {', '.join(sorted(findings))}",
            )
    for value in given.values() if isinstance(given, dict) else [given]:
        if classes.unit_scale and not 0 < value <= 1:
            raise ShiftAuditError(
                f"The threshold {value:g} of {product.name} cannot divide scores that run from 0 to 1; "
                "write it on their scale, such as 0.35 for 35%."
            )
