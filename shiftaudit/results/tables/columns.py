"""Find a table's header row, and tell which of its columns are ours."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables.cells import BadCell, Reader
from shiftaudit.results.tables.grids import MAX_CELLS, BadQuotes, Grid, refuse_past
from shiftaudit.results.words import is_missing, slug, tidy


class Kind(StrEnum):
    LABELS = "labels"
    SCORES = "scores"
    ATTRIBUTES = "attributes"
    REPORTS = "reports"
    """Labels that were read from report text. They are kept apart from those that people gave."""

    @property
    def is_shared(self) -> bool:
        """Whether such rows serve every product."""
        return self in (Kind.ATTRIBUTES, Kind.REPORTS)


class NotATable(ShiftAuditError):
    """The file is a note, or has nothing below its header. In a folder of tables it is passed over."""


class NoSuchColumns(ShiftAuditError):
    """The file is a table, but has no key or no column of the kind that was asked for."""


KEYS = ("sop_instance_uid", "file", "study_instance_uid", "accession_number")
"""Most exact first."""

MAX_CLASSES = 1000

_SPELLINGS = {
    "sop_instance_uid": "sopuid",
    "file": "filename filepath path",
    "study_instance_uid": "studyuid",
    "accession_number": "accession accessionno accessionnr",
    "label": "labels findinglabels findinglabel",
    "score": "scores",
    "weight": "",
    "sampling_weight": "sampleweight",
    "model_version": "",
    "result_time": "",
    "report": "reporttext",
    "patient": "patientid",
    "date": "day acquisitiondate studydate examdate",
    "sex": "patientsex gender patientgender",
    "age": "patientage ageyears alter âge edad età leeftijd idade",
    "view": "viewposition projection appa",
    "site": "sitename",
    "scanner": "scannername",
    "scanner_model": "",
}
_OURS = {
    spelling: (name, rank)
    for name, others in _SPELLINGS.items()
    for rank, spelling in enumerate((name.replace("_", ""), *others.split()), 1)
}
_FINDING = ("finding", "findings", "finding_name", "class_name", "class", "pathology", "abnormality")
_BESIDE_VALUES = {
    Kind.LABELS: re.compile("|".join((*_FINDING, "weight", "sampling_weight", "find_in_pacs"))),
    Kind.SCORES: re.compile("|".join((*_FINDING, "label|model_version|status|result_time|threshold(_.+)?"))),
    Kind.ATTRIBUTES: re.compile("(?!)"),
}
_NO_ATTRIBUTE = re.compile(
    r"(label|score|threshold)(_.*)?|(sampling_)?weight|model_version|result_time|report"
)
_HEADER_WITHIN = 50
_TOTAL = re.compile(r"\s*((grand |sub ?)?totals?|sum(me)?|gesamt|mean|average|count):?\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    """The cells below a header row, by our name for each column."""

    lines: list[int]
    columns: dict[str, list[str]]
    in_percent: frozenset[str] = frozenset()
    """Columns whose heading has a % sign."""
    totals: tuple[int, ...] = ()
    """Rows that sum the others up."""
    mapped: frozenset[str] = frozenset()
    """Columns that the user named, and so vouched for."""
    has_scores: bool = False

    def read(self, kind: Kind, name: str, reader: Reader, *, missing_too: bool = False) -> list[Any]:
        """The value of each cell of a column, or None. `reader` sees each distinct cell once."""
        texts = self.columns[name]
        try:
            values = reader([text for text in dict.fromkeys(texts) if missing_too or not is_missing(text)])
        except BadCell as error:
            text, fault = error.args
            raise ShiftAuditError(
                f"A cell in row {self.lines[texts.index(text)]} of the {kind} table {fault}.",
                f"{name}: {text[:80]}",
            ) from None
        return list(map(values.get, texts))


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
    """The columns that a table of this kind is for."""
    names = [name for name in names if name and name not in KEYS]
    if kind == Kind.ATTRIBUTES:
        return [name for name in names if not _NO_ATTRIBUTE.fullmatch(name)]
    word = kind.removesuffix("s")
    return [word] if word in names else [name for name in names if name.startswith(f"{word}_")]


def finding_columns(names: Iterable[str]) -> list[str]:
    """The columns that could say which finding a row is about, likeliest first."""
    return sorted(set(names) & set(_FINDING), key=_FINDING.index)


def find_sheet(
    grids: Iterable[Grid], kind: Kind, mapping: Mapping[str, str], *, reports: bool = False
) -> Sheet:
    """The one grid that holds a table of this kind. With `reports`, report text can stand for labels."""
    mapped = {_squash(theirs): _our_name(ours)[0] for theirs, ours in mapping.items()}
    found, tops = [], []
    for grid in grids:
        tops.append(top := list[list[str]]())
        with suppress(BadQuotes):  # The mark of a wrong delimiter, until a header is found.
            for _, row in islice(grid, _HEADER_WITHIN):
                names = _name_columns(row, mapped, kind)
                valued = value_columns(names, kind) + ["report"] * (reports and "report" in names)
                if set(names) & set(KEYS) and valued:
                    found.append((grid, row, names, valued))
                    break
                top.append(row)
    if len(found) > 1:
        raise ShiftAuditError(f"Several sheets of the workbook hold {kind}; save each as a file of its own.")
    if not found:
        raise _no_header(tops, kind)
    try:
        return _read_below(*found[0], kind, frozenset(mapped))
    except BadQuotes as error:
        raise ShiftAuditError(
            f"Row {error} of the {kind} table has a stray quotation mark; correct it."
        ) from None


def _no_header(tops: list[list[list[str]]], kind: Kind) -> ShiftAuditError:
    word = kind.removesuffix("s")
    wanted = "another column" if kind == Kind.ATTRIBUTES else f"`{word}` or `{word}_<class>`"
    widest = max(([cell for cell in row if cell] for top in tops for row in top), key=len, default=[])
    return (NoSuchColumns if any(map(_is_tabular, tops)) else NotATable)(
        f"The {kind} table needs a header row with a key ({', '.join(KEYS)}) and {wanted}; "
        'rename the columns, or map them with --column "Your name=ours".',
        f"columns found: {', '.join(widest)[:300] or 'none'}",
    )


def _is_tabular(rows: list[list[str]]) -> bool:
    """Unlike prose, a table with the wrong headings has mostly rows of one width, which are no sentences."""
    filled = [row for row in rows if any(row)]
    widths = Counter(len(row) for row in filled if len(row) > 1)
    sentences = all(re.search(r"[^\W\d][.!?:]\s*$", row[-1]) for row in filled if len(row) > 1)
    return not sentences and max(widths.values()) >= max(2, len(filled) / 2)


def _squash(heading: str) -> str:
    return slug(heading).replace("_", "")


def _our_name(heading: str) -> tuple[str, int]:
    return _OURS.get(_squash(heading), (slug(heading), 1))


def _name_columns(row: list[str], mapped: Mapping[str, str], kind: Kind) -> list[str]:
    """Where headings compete for a name, a mapped one wins, then our own spelling."""
    claims = [(mapped[_squash(cell)], 0) if _squash(cell) in mapped else _our_name(cell) for cell in row]
    best = dict(sorted(claims, reverse=True))
    names = [name if rank == best[name] else "" for name, rank in claims]
    if kind == Kind.LABELS and "label" in names:
        # `Finding Labels` gives way to columns that are named as ours.
        if best["label"] > 2 and any(name.startswith("label_") for name in names):
            names[names.index("label")] = ""
    elif kind == Kind.LABELS and best.get("finding") == 0 and not value_columns(names, kind):
        names[names.index("finding")] = "label"
    return names


def _read_below(
    grid: Grid, header: list[str], names: list[str], valued: list[str], kind: Kind, mapped: frozenset[str]
) -> Sheet:
    if kind != Kind.ATTRIBUTES and len(valued) > MAX_CLASSES:
        raise ShiftAuditError(f"The {kind} table has over {MAX_CLASSES:,} classes; keep those audited.")
    wanted = {*KEYS, *valued, *filter(_BESIDE_VALUES[kind].fullmatch, names)}
    places = {name: place for place, name in enumerate(names) if name in wanted}
    counts = Counter(names)
    if twice := next((name for name in (*KEYS, *valued, "weight") if counts[name] > 1), None):
        raise ShiftAuditError(f"Two columns of the {kind} table have the same name; remove one.", twice)
    lines, totals, rows = [], [], list[list[str]]()
    for line, row in grid:
        if row == header or not "".join(row).strip():
            continue
        if _TOTAL.fullmatch(row[0]) and names[0] not in valued:
            totals.append(line)
            continue
        if "".join(row[len(header) :]).strip():
            raise ShiftAuditError(
                f"Row {line} of the {kind} table has more cells than the header; "
                "put quotes round values that hold the delimiter, such as decimal commas."
            )
        row += [""] * (len(header) - len(row))
        lines.append(line)
        rows.append([row[place] for place in places.values()])
        refuse_past(MAX_CELLS, len(rows) * len(places))
    if not rows:
        raise NotATable(f"The {kind} table has no usable row below its header; check it.")
    columns = {
        name: list(cells) if name == "report" else _tidied(cells)
        for name, cells in zip(places, zip(*rows, strict=True), strict=True)
    }
    return Sheet(
        lines,
        columns,
        in_percent=frozenset(name for name, place in places.items() if "%" in header[place]),
        totals=tuple(totals),
        mapped=frozenset(name for name, place in places.items() if _squash(header[place]) in mapped),
        has_scores=bool(value_columns(names, Kind.SCORES)),
    )


def _tidied(cells: tuple[str, ...]) -> list[str]:
    return list(map({cell: tidy(cell) for cell in set(cells)}.__getitem__, cells))
