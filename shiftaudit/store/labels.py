"""Stored labels as arrays: those that people gave and, where they gave none, those read from reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from shiftaudit.results.polarity import positive_of
from shiftaudit.results.reports.cells import marks
from shiftaudit.results.tables.classes import Classes
from shiftaudit.results.words import slug
from shiftaudit.store.products import Product
from shiftaudit.store.table_rows import TableRows, Values

_UNSAID = -2
"""A row leaves a finding that it does not speak of as it was."""


@dataclass(frozen=True, repr=False)
class Labels:
    """See the fields of Cases."""

    labels: np.ndarray | None
    weights: np.ndarray | None
    from_report: np.ndarray | None
    report_labels: np.ndarray | None


def stored_labels(
    given: TableRows, reports: TableRows, classes: Classes, product: Product, count: int
) -> Labels:
    """A person's label outranks a report's, whichever came last."""
    labels, weights = _given(given, classes, count)
    read = _read(reports, classes, product, count)
    from_report = (labels < 0) & (read >= 0)
    labels = np.where(from_report, read, labels)
    if (labels < 0).all():
        return Labels(None, None, None, None)
    if (read < 0).all():
        return Labels(labels, weights, None, None)
    if weights is not None:  # Images with a report are all labelled, so none of them stands for others.
        weights[(read >= 0).reshape(count, -1).any(axis=1)] = 1
    return Labels(labels, weights, from_report, read)


def _given(cells: TableRows, classes: Classes, count: int) -> tuple[np.ndarray, np.ndarray | None]:
    labels = np.full((count, len(classes.names)) if classes.multi_label else count, -1)
    weights = np.ones(count)
    weights[cells.images] = cells.each(lambda values: values.get("weight", 1), float)
    if classes.multi_label:
        marked = cells.each(partial(_marks, classes), int).reshape(len(cells), len(classes.names))
        rows, findings = np.nonzero(marked != _UNSAID)
        labels[cells.images[rows], findings] = marked[rows, findings]
    else:
        labels[cells.images] = cells.each(classes.class_in, int)
    return labels, weights if any("weight" in values for values in cells.distinct) else None


def _marks(classes: Classes, values: Values) -> list[int]:
    found = classes.findings_in(values)
    return [found.get(finding, _UNSAID) for finding in range(len(classes.names))]


def findings_in_reports(classes: Classes, product: Product) -> dict[int, Sequence[str]]:
    """For each positive class, by its number, the findings of which a report must name one."""
    if classes.multi_label:
        return {place: product.in_reports(finding) for place, finding in enumerate(classes.names)}
    if len(classes.names) != 2:
        return {}
    positive = 0 if positive_of([slug(name) for name in classes.names]) == 0 else 1
    return {positive: product.in_reports(classes.names[positive], sole=True)}


def _read(cells: TableRows, classes: Classes, product: Product, count: int) -> np.ndarray:
    read = np.full((count, len(classes.names)) if classes.multi_label else count, -1)
    newest = cells.merged()  # An addendum has only the findings that it names.
    for place, findings in findings_in_reports(classes, product).items() if newest else ():
        present = np.asarray(marks(newest.distinct, findings))[newest.codes]
        if classes.multi_label:
            read[newest.images, place] = present
        else:
            read[newest.images] = np.where(present < 0, -1, present == place)
    return read
