"""Labels from reports as they are stored, and as a product's findings read them back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shiftaudit.results.reports.labelling import UNCERTAIN, stated_labels
from shiftaudit.results.reports.phrases import BUILT_IN, built_in_name
from shiftaudit.results.tables import KeyedTable, Kind
from shiftaudit.results.words import slug


def stored_name(finding: str) -> str:
    """The one name for all the spellings of a finding."""
    return built_in_name(finding) or slug(finding)


def report_labels(texts: Sequence[str], phrases: Mapping[str, Sequence[str]]) -> list[dict[str, int]]:
    """Label every finding that has phrases, since the text is not kept for products that come later."""
    findings = list(dict.fromkeys([*BUILT_IN, *map(stored_name, phrases)]))
    rows = (zip(findings, row, strict=True) for row in stated_labels(texts, findings, phrases))
    return [{finding: label for finding, label in row if label is not None} for row in rows]


def unreadable_notices(rows: Iterable[Mapping[str, int]]) -> Iterator[str]:
    """How many reports gave no label at all, if any did."""
    if count := sum(set(row.values()) == {UNCERTAIN} for row in rows):
        yield f"{count:,} reports are not English or describe nothing, and gave no label."


def split_reports(table: KeyedTable, phrases: Mapping[str, Sequence[str]]) -> list[KeyedTable]:
    """A table that may have `report` cells, as the labels that people gave and those read from the text."""
    texts = {place: cells["report"] for place, cells in enumerate(table.cells) if "report" in cells}
    if not texts:
        return [table]
    given = ({name: value for name, value in cells.items() if name != "report"} for cells in table.cells)
    parts: dict[Kind, dict[int, dict[str, Any]]] = {
        Kind.LABELS: {place: cells for place, cells in enumerate(given) if cells.keys() - {"weight"}},
        Kind.REPORTS: dict(zip(texts, report_labels(list(texts.values()), phrases), strict=True)),
    }
    notices = (*table.notices, *unreadable_notices(parts[Kind.REPORTS].values()))
    return [
        replace(
            table,
            kind=kind,
            keys=[table.keys[place] for place in rows],
            lines=[table.lines[place] for place in rows],
            cells=list(rows.values()),
            notices=notices if kind == Kind.REPORTS else (),
        )
        for kind, rows in parts.items()
        if rows
    ]


def marks(rows: Sequence[Mapping[str, int]], findings: Sequence[str]) -> np.ndarray:
    """For each stored row, 1 if it has any of the findings, 0 if it has none, and otherwise -1."""
    names = [stored_name(finding) for finding in findings]
    each = np.array([[row.get(name, UNCERTAIN) for name in names] for row in rows], int)
    each = each.reshape(len(rows), len(names))
    return np.where((each == 1).any(axis=1), 1, each.min(axis=1, initial=0 if names else UNCERTAIN))
