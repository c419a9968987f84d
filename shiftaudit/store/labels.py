"""Stored labels as arrays: those that people gave and, where they gave none, those read from reports."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shiftaudit.results.polarity import positive_of
from shiftaudit.results.reports.cells import marks
from shiftaudit.results.tables.classes import Classes
from shiftaudit.results.words import slug
from shiftaudit.store.outputs import Cells
from shiftaudit.store.products import Product


@dataclass(frozen=True, repr=False)
class Labels:
    """See the fields of Cases."""

    labels: np.ndarray | None
    weights: np.ndarray | None
    from_report: np.ndarray | None
    report_labels: np.ndarray | None


def stored_labels(given: Cells, reports: Cells, classes: Classes, product: Product, count: int) -> Labels:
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


def _given(cells: Cells, classes: Classes, count: int) -> tuple[np.ndarray, np.ndarray | None]:
    labels = np.full((count, len(classes.names)) if classes.multi_label else count, -1)
    weights = np.ones(count)
    for row, values in cells:
        weights[row] = values.get("weight", 1)
        if classes.multi_label:
            for finding, present in classes.findings_in(values).items():
                labels[row, finding] = present
        else:
            labels[row] = classes.class_in(values)
    return labels, weights if any("weight" in values for _, values in cells) else None


def findings_in_reports(classes: Classes, product: Product) -> dict[int, Sequence[str]]:
    """For each positive class, by its number, the findings of which a report must name one."""
    if classes.multi_label:
        return {place: product.in_reports(finding) for place, finding in enumerate(classes.names)}
    if len(classes.names) != 2:
        return {}
    positive = 0 if positive_of([slug(name) for name in classes.names]) == 0 else 1
    return {positive: product.in_reports(classes.names[positive], sole=True)}


def _read(cells: Cells, classes: Classes, product: Product, count: int) -> np.ndarray:
    read = np.full((count, len(classes.names)) if classes.multi_label else count, -1)
    newest = dict(cells)
    for place, findings in findings_in_reports(classes, product).items() if newest else ():
        present = marks(list(newest.values()), findings)
        if classes.multi_label:
            read[list(newest), place] = present
        else:
            read[list(newest)] = np.where(present < 0, -1, present == place)
    return read
