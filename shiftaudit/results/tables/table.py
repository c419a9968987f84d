"""Read a table of labels, scores or attributes into keys and clean values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from shiftaudit.assumptions import Assumptions, question
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables.attributes import AttributeRows
from shiftaudit.results.tables.cells import identifiers
from shiftaudit.results.tables.columns import KEYS, Kind, NotATable, Sheet, find_sheet
from shiftaudit.results.tables.grids import grids
from shiftaudit.results.tables.labels import LabelRows
from shiftaudit.results.tables.rows import Gathered, could_change_mix, gather, listed
from shiftaudit.results.tables.rows import about_rows as about_rows
from shiftaudit.results.tables.scores import ScoreRows
from shiftaudit.results.words import is_missing

NEARLY_ALL = 0.99
"""A key column must be this full, beside the fullest, to be chosen for being more exact."""

_NOTHING_ASSUMED = Assumptions()


@dataclass(frozen=True, repr=False)
class KeyedTable:
    """One row for each key. Keys and `patient` cells are still identifiers."""

    kind: Kind
    key_column: str
    keys: list[str]
    lines: list[int]
    cells: list[dict[str, Any]]
    notices: tuple[str, ...]
    """Counts and row numbers only."""
    withheld: tuple[str, ...]
    """Columns left out because they look identifying."""


def read_table(
    content: bytes,
    kind: Kind,
    columns: Mapping[str, str],
    assume: Assumptions = _NOTHING_ASSUMED,
    *,
    reports: bool = False,
) -> KeyedTable:
    """Read a CSV, TSV, workbook or Parquet file, which may be packed by gzip or ZIP.

    Args:
        content: The file's bytes.
        kind: What to take from it.
        columns: Our name for each of the user's headings.
        assume: The user's answers to what the table leaves open.
        reports: Whether a labels table's `report` column is returned. Its text must never be stored.

    Raises:
        NotATable: The file is a note, or has no values.
        ShiftAuditError: It is damaged, past a limit, or ambiguous in a way that `assume` does not settle.
    """
    sheet = find_sheet(grids(content), kind, columns, reports=reports and kind == Kind.LABELS)
    return from_sheet(sheet, kind, assume)


def from_sheet(
    sheet: Sheet,
    kind: Kind,
    assume: Assumptions = _NOTHING_ASSUMED,
) -> KeyedTable:
    """As `read_table`, for cells that are already under our column names."""
    key_column = _choose_key(sheet)
    keys = sheet.read(kind, key_column, _paths if key_column == "file" else identifiers)
    if assume.keyless == "above":
        keys = list(accumulate(keys, lambda above, key: key or above))
    reading = (
        AttributeRows(sheet)
        if kind == Kind.ATTRIBUTES
        else (ScoreRows if kind == Kind.SCORES else LabelRows)(sheet, keys, assume)
    )
    rows = reading.rows()
    gathered = gather(kind, sheet.lines, keys, rows, assume)
    reading.complete(gathered)
    if not isinstance(reading, AttributeRows):
        lost = sum(
            key is None and any(v is not None for v in row.values())
            for key, row in zip(keys, rows, strict=True)
        )
        _ask_about_dropped_rows(kind, gathered, lost, reading.rarer_class(gathered), assume)

    used = {key: cells for key, cells in gathered.cells.items() if cells}
    blank = [gathered.lines[key] for key, cells in gathered.cells.items() if not cells]
    notices = (
        *about_rows(kind, sheet.totals, "are totals"),
        *about_rows(kind, gathered.keyless, "have no key"),
        *about_rows(kind, blank, "have no value, or an uncertain one"),
        *about_rows(kind, gathered.conflicting, "give one key different values"),
        *reading.notices,
    )
    withheld = reading.withheld if isinstance(reading, AttributeRows) else ()
    if not used:
        error = ShiftAuditError if gathered.keyless or gathered.conflicting or withheld else NotATable
        raise error(" ".join((f"The {kind} table has no usable row; check it.", *notices)))
    lines = [gathered.lines[key] for key in used]
    return KeyedTable(kind, key_column, list(used), lines, list(used.values()), notices, withheld)


def _ask_about_dropped_rows(
    kind: Kind, gathered: Gathered, keyless: int, rarer_class: float, assume: Assumptions
) -> None:
    """Positive images are the ones with several rows, so dropping such rows is seldom harmless."""
    if not assume.keyless and could_change_mix(keyless, rarer_class):
        raise question(
            f"{keyless:,} rows of the {kind} table have no key ({listed(gathered.keyless)}), "
            "and leaving them out could change the class mix",
            "keyless",
            ("above", "skip"),
        )
    if not assume.repeats and could_change_mix(gathered.conflicting_keys, rarer_class):
        raise question(
            f"{gathered.conflicting_keys:,} keys of the {kind} table have rows that conflict "
            f"({listed(gathered.conflicting)}), and leaving them out could change the class mix",
            "repeats",
            ("highest", "majority", "last", "skip"),
        )


def _choose_key(sheet: Sheet) -> str:
    # A PNG or JPEG carries no UID, even if its table remembers one.
    if any(name.lower().endswith((".png", ".jpg", ".jpeg")) for name in sheet.columns.get("file", ())):
        return "file"
    present = [name for name in KEYS if name in sheet.columns]
    filled = {name: sum(not is_missing(text) for text in sheet.columns[name]) for name in present}
    return next(name for name in present if filled[name] >= NEARLY_ALL * max(filled.values()))


def _paths(texts: Collection[str]) -> dict[str, str]:
    return {text: text.replace("\\", "/").casefold() for text in texts}
