"""Which columns of an attributes table may be stored, and how each is read."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from shiftaudit.results.tables.cells import Reader, days, identifiers, number, numbers
from shiftaudit.results.tables.columns import Kind, Sheet, value_columns
from shiftaudit.results.tables.rows import Cells, Gathered
from shiftaudit.results.words import is_missing

MAX_CATEGORIES = 30
FEWEST_IN_CATEGORY = 5

_IDENTIFYING = re.compile(
    r"name|birth|geburt|naissance|address|phone|mail|post_?code|postal|comment|descri|impression|histor"
    r"|physician|doctor|radiolog|radiograph|technic|technol|operator|referr(er|ing)|insurance|accession"
    r"|(^|_)(id|uid|no|nr|num|number|dob|yob|born|mrn|ssn|nhs|zip|city|town|street|nom|prenom|initials|pat|pt"
    r"|subject|person|reader|author|user|by|notes?|remarks?|reports?|text|date|time|path|url|lat|lon)(_|$)"
)
_FREE_TEXT = re.compile(r".{41}|[\^@\\]|\d{5}|\d+[-./]\d+[-./]\d{4}|\d{4}[-./]\d+[-./]\d+|[A-Z]\w+, ?[A-Z]")


class AttributeRows:
    """Reads the rows of an attributes table, without the columns that look identifying."""

    def __init__(self, sheet: Sheet, known: Mapping[str, Reader]) -> None:
        names = value_columns(sheet.columns, Kind.ATTRIBUTES)
        self._sheet = sheet
        self._readers = _choose_readers({name: sheet.columns[name] for name in names}, known)
        self.withheld = tuple(name for name in names if name not in self._readers)
        notice = f"{len(self.withheld)} columns of the attributes table look identifying and were not stored."
        self.notices = [notice] if self.withheld else []

    def rows(self) -> list[Cells]:
        rows: list[Cells] = [{} for _ in self._sheet.lines]
        for name, reader in self._readers.items():
            for cells, value in zip(rows, self._sheet.read(Kind.ATTRIBUTES, name, reader), strict=True):
                if value is not None:
                    cells[name] = value
        return rows

    def complete(self, gathered: Gathered) -> None:
        """An attribute that is not given stays as the header has it."""


def _choose_readers(columns: Mapping[str, Sequence[str]], known: Mapping[str, Reader]) -> dict[str, Reader]:
    """Columns that look identifying get no reader."""
    readers: dict[str, Reader] = {}
    for name, texts in columns.items():
        if name in _IDENTITY or name in known:
            readers[name] = _IDENTITY.get(name) or known[name]
        elif not _IDENTIFYING.search(name) and (reader := _by_values(texts, columns.get("patient"))):
            readers[name] = reader
    return readers


def _by_values(texts: Sequence[str], patients: Sequence[str] | None) -> Reader | None:
    """Admit measurements, and categories that several patients share."""
    owners = patients or range(len(texts))
    shares = Counter(text for text, _ in set(zip(texts, owners, strict=True)) if not is_missing(text))
    values = {text: number(text) for text in shares}
    if None not in values.values():
        whole = [value for value in values.values() if value is not None and value.is_integer()]
        serial = len(whole) == len(values) > max(2, shares.total() / 2)
        coded = any(abs(value) >= 10_000 for value in whole) or any(re.match(r"0\d", text) for text in values)
        return None if serial or coded else numbers
    common = {text for text, share in shares.items() if share >= FEWEST_IN_CATEGORY}
    mostly_common = sum(shares[text] for text in common) >= 0.8 * shares.total()
    if len(common) > MAX_CATEGORIES or not mostly_common or any(map(_FREE_TEXT.search, common)):
        return None
    return partial(_categories, common)


def _categories(common: Collection[str], texts: Collection[str]) -> dict[str, str]:
    return {text: text.casefold() if text in common else "other" for text in texts}


def names(texts: Collection[str]) -> dict[str, str]:
    return {text: " ".join(text.split())[:100] for text in texts}


def _dates(texts: Collection[str]) -> dict[str, str]:
    return {
        text: day.isoformat() for text, day in days([text for text in texts if text.strip("0-./")]).items()
    }


_IDENTITY: dict[str, Reader] = {
    "site": names,
    "scanner": names,
    "scanner_model": names,
    "patient": identifiers,
    "date": _dates,
}
