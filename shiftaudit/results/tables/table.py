"""Read a table of labels, scores or attributes into keys and clean values."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables import attributes
from shiftaudit.results.tables.cells import (
    BadCell,
    Reader,
    flag,
    identifiers,
    is_missing,
    number,
    numbers,
    percent,
    slug,
)
from shiftaudit.results.tables.columns import KEYS, Kind, Sheet, find_sheet, value_columns
from shiftaudit.results.tables.grids import grids

MAX_CLASSES = 100


@dataclass(frozen=True, repr=False)
class Table:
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
    content: bytes, kind: Kind, columns: Mapping[str, str], known: Mapping[str, Reader] | None = None
) -> Table:
    """`columns` maps the user's headings to ours. `known` reads the allow-listed attributes."""
    sheet = find_sheet(grids(content), kind, columns)
    key_column = _choose_key(sheet)
    readers, withheld = _readers(sheet, kind, known or {})
    keys = _column(sheet, kind, key_column, _paths if key_column == "file" else identifiers)
    values = {name: _column(sheet, kind, name, reader) for name, reader in readers.items()}
    essential = set(value_columns(values, kind))

    keyless, blank, by_key = [], [], defaultdict(list)
    for line, key, *row in zip(sheet.lines, keys, *values.values(), strict=True):
        cells = dict(zip(values, row, strict=True))
        if key is None:
            keyless.append(line)
        elif all(cells[name] is None for name in essential):
            blank.append(line)
        else:  # A missing score stays, as null, so that every row names the table's classes.
            kept = {
                n: v for n, v in cells.items() if v is not None or (kind == Kind.SCORES and n in essential)
            }
            by_key[key].append((line, kept))
    agreed = {key: rows[0] for key, rows in by_key.items() if all(row[1] == rows[0][1] for row in rows)}
    conflicting = sorted(line for key, rows in by_key.items() if key not in agreed for line, _ in rows)

    notices = (
        *about_rows(kind, sheet.totals, "are totals"),
        *about_rows(kind, keyless, "have no key"),
        *about_rows(kind, blank, "have no value, or an uncertain one"),
        *about_rows(kind, conflicting, "give one key different values"),
    )
    if withheld:
        notices += (f"{len(withheld)} columns of the attributes table look identifying and were not stored.",)
    if not agreed:
        raise ShiftAuditError(" ".join((f"The {kind} table has no usable row; check it.", *notices)))
    unweighted = [line for line, cells in agreed.values() if "weight" not in cells]
    if 0 < len(unweighted) < len(agreed):
        raise ShiftAuditError(f"Row {unweighted[0]} of the labels table has no weight; give every label one.")
    lines, cells_by_key = map(list, zip(*agreed.values(), strict=True))
    return Table(kind, key_column, list(agreed), lines, cells_by_key, notices, withheld)


def about_rows(kind: str, lines: Sequence[int], fault: str) -> Iterator[str]:
    if lines:
        shown = ", ".join(map(str, lines[:8])) + (", ..." if len(lines) > 8 else "")
        yield f"Rows of the {kind} table that {fault}: {len(lines):,}, not used (row {shown})."


def _choose_key(sheet: Sheet) -> str:
    present = [name for name in KEYS if name in sheet.columns]
    filled = [name for name in present if not all(map(is_missing, sheet.columns[name]))]
    # A PNG or JPEG carries no UID, even if its table remembers one.
    pictures = any(name.lower().endswith((".png", ".jpg", ".jpeg")) for name in sheet.columns.get("file", ()))
    return "file" if pictures else (filled or present)[0]


def _readers(
    sheet: Sheet, kind: Kind, known: Mapping[str, Reader]
) -> tuple[dict[str, Reader], tuple[str, ...]]:
    names = value_columns(sheet.columns, kind)
    readers: dict[str, Reader]
    if kind == Kind.ATTRIBUTES:
        readers = attributes.choose_readers({name: sheet.columns[name] for name in names}, known)
        return readers, tuple(name for name in names if name not in readers)
    if len(names) > MAX_CLASSES:
        raise ShiftAuditError(
            f"The {kind} table has over {MAX_CLASSES} classes; keep those that are audited."
        )
    if kind == Kind.SCORES:
        readers = {name: _percentages if name in sheet.in_percent else numbers for name in names}
        readers["model_version"] = _versions
    else:
        readers = {name: _labels if name == "label" else _marks for name in names}
        readers["weight"] = _weights
    return {name: reader for name, reader in readers.items() if name in sheet.columns}, ()


def _column(sheet: Sheet, kind: Kind, name: str, reader: Reader) -> list[Any]:
    texts = sheet.columns[name]
    try:
        values = reader([text for text in dict.fromkeys(texts) if not is_missing(text)])
    except BadCell as error:
        text, fault = error.args
        line = sheet.lines[texts.index(text)]
        raise ShiftAuditError(
            f"A cell in row {line} of the {kind} table {fault}.", f"{name}: {text[:80]}"
        ) from None
    return [values.get(text) for text in texts]


def _paths(texts: Collection[str]) -> dict[str, str]:
    return {text: text.replace("\\", "/").casefold() for text in texts}


def _percentages(texts: Collection[str]) -> dict[str, float]:
    return {text: value if text.endswith("%") else percent(value) for text, value in numbers(texts).items()}


def _versions(texts: Collection[str]) -> dict[str, str]:
    return {text: text[:60] for text in texts}


def _weights(texts: Collection[str]) -> dict[str, float]:
    weights = numbers(texts)
    for text, weight in weights.items():
        if weight <= 0:
            raise BadCell(text, "is a sampling weight, which must be above 0; correct it")
    return weights


def _certain(texts: Collection[str]) -> list[str]:
    """Public chest X-ray sets write -1 for uncertain."""
    return [text for text in texts if number(text) != -1]


def _marks(texts: Collection[str]) -> dict[str, int | None]:
    marks = {text: flag(text) for text in _certain(texts)}
    for text, mark in marks.items():
        if mark is None:
            raise BadCell(text, "is not 0, 1, yes or no; correct it or leave the cell empty")
    return marks


def _labels(texts: Collection[str]) -> dict[str, str]:
    if {number(text) for text in texts} == {-1, 1}:
        raise BadCell(min(texts), "is -1, which could mean negative or uncertain; write negatives as 0")
    words, seen = {}, set()
    for text in _certain(texts):
        if (value := number(text)) is None:
            parts = [slug(part) for part in re.split(r"[|;,]", text) if slug(part)]
        else:
            parts = [str(int(value))] if value.is_integer() and 0 <= value <= MAX_CLASSES else []
        seen.update(parts)
        if not parts or len(seen) > MAX_CLASSES or max(map(len, parts)) > 60:
            raise BadCell(text, f"is not a label; write 0, 1 or the names of up to {MAX_CLASSES} classes")
        words[text] = "|".join(parts)
    return words
