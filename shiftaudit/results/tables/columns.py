"""Find a table's header row, and tell which of its columns are ours."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables.cells import slug, tidy
from shiftaudit.results.tables.grids import BadQuotes, Grid


class Kind(StrEnum):
    LABELS = "labels"
    SCORES = "scores"
    ATTRIBUTES = "attributes"


KEYS = ("sop_instance_uid", "file", "study_instance_uid", "accession_number")
"""Most exact first."""

_SPELLINGS = {
    "sop_instance_uid": "sopuid",
    "file": "filename filepath path",
    "study_instance_uid": "studyuid",
    "accession_number": "accession accessionno accessionnr",
    "label": "labels",
    "score": "scores",
    "weight": "",
    "model_version": "",
    "patient": "patientid",
    "date": "day acquisitiondate studydate examdate",
    "sex": "patientsex gender patientgender",
    "age": "patientage ageyears",
    "view": "viewposition",
    "site": "sitename",
    "scanner": "scannername",
    "scanner_model": "",
}
_OURS = {
    spelling: name
    for name, others in _SPELLINGS.items()
    for spelling in (name.replace("_", ""), *others.split())
}
_HEADER_WITHIN = 50
_TOTAL = re.compile(r"\s*((grand |sub ?)?totals?|sum(me)?|gesamt|mean|average|count):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """The cells below a header row, by our name for each column."""

    lines: list[int]
    columns: dict[str, list[str]]
    in_percent: frozenset[str]
    """Columns whose heading has a % sign."""
    totals: list[int]
    """Rows that sum the others up."""


def parse_mapping(pairs: Iterable[str]) -> dict[str, str]:
    """Read each "Theirs=ours" of the command line."""
    mapping = {}
    for pair in pairs:
        theirs, _, ours = pair.rpartition("=")
        if not (slug(theirs) and slug(ours)):
            raise ShiftAuditError('Write each column as "Your name=ours", such as "AI result=score".', pair)
        mapping[theirs] = ours
    return mapping


def value_columns(names: Iterable[str], kind: Kind) -> list[str]:
    names = [name for name in names if name and name not in KEYS]
    if kind == Kind.ATTRIBUTES:
        return [name for name in names if not re.fullmatch(r"(label|score)(_.*)?|weight|model_version", name)]
    word = kind.removesuffix("s")
    return [word] if word in names else [name for name in names if name.startswith(f"{word}_")]


def find_sheet(grids: Iterable[Grid], kind: Kind, mapping: Mapping[str, str]) -> Sheet:
    mapped = {_squash(theirs): _our_name(ours) for theirs, ours in mapping.items()}
    found, widest = [], list[str]()
    for grid in grids:
        with suppress(BadQuotes):  # The mark of a wrong delimiter, until a header is found.
            for _, row in islice(grid, _HEADER_WITHIN):
                names = _name_columns(row, mapped)
                if set(names) & set(KEYS) and value_columns(names, kind):
                    found.append((grid, row, names))
                    break
                widest = max(widest, [cell for cell in row if cell], key=len)
    if len(found) > 1:
        raise ShiftAuditError(f"Several sheets of the workbook hold {kind}; save each as a file of its own.")
    if not found:
        word = kind.removesuffix("s")
        wanted = "another column" if kind == Kind.ATTRIBUTES else f"`{word}` or `{word}_<class>`"
        raise ShiftAuditError(
            f"The {kind} table needs a header row with a key ({', '.join(KEYS)}) and {wanted}; "
            'rename the columns, or map them with --column "Your name=ours".',
            f"columns found: {', '.join(widest)[:300] or 'none'}",
        )
    try:
        return _read_below(*found[0], kind)
    except BadQuotes as error:
        raise ShiftAuditError(
            f"Row {error} of the {kind} table has a stray quotation mark; correct it."
        ) from None


def _squash(heading: str) -> str:
    return slug(heading).replace("_", "")


def _our_name(heading: str) -> str:
    return _OURS.get(_squash(heading), slug(heading))


def _name_columns(row: list[str], mapped: Mapping[str, str]) -> list[str]:
    """Where headings compete for a name, a mapped one wins, then our own spelling."""
    claims = [
        (mapped[squashed], 0) if squashed in mapped else (name, 1 if squashed == _squash(name) else 2)
        for squashed, name in ((_squash(heading), _our_name(heading)) for heading in row)
    ]
    best = dict(sorted(claims, reverse=True))
    return [name if rank == best[name] else "" for name, rank in claims]


def _read_below(grid: Grid, header: list[str], names: list[str], kind: Kind) -> Sheet:
    valued = value_columns(names, kind)
    wanted = [*KEYS, *valued, "weight", "model_version"]
    places = {name: place for place, name in enumerate(names) if name in wanted}
    if twice := next((name for name in places if names.count(name) > 1), None):
        raise ShiftAuditError(f"Two columns of the {kind} table have the same name; remove one.", twice)
    lines, totals, columns = [], [], {name: list[str]() for name in places}
    for line, row in grid:
        if row == header or not any(map(str.strip, row)):
            continue
        if _TOTAL.fullmatch(row[0]) and names[0] not in valued:
            totals.append(line)
            continue
        if any(map(str.strip, row[len(header) :])):
            raise ShiftAuditError(
                f"Row {line} of the {kind} table has more cells than the header; "
                "put quotes round values that hold the delimiter, such as decimal commas."
            )
        lines.append(line)
        row += [""] * (len(header) - len(row))
        for name, place in places.items():
            columns[name].append(tidy(row[place]))
    return Sheet(
        lines, columns, frozenset(name for name, place in places.items() if "%" in header[place]), totals
    )
