"""Images that are known without their pixels: from DICOM headers alone, or from the rows of a table."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

from shiftaudit.assumptions import Assumptions
from shiftaudit.errors import NotAnImage, ShiftAuditError
from shiftaudit.imaging import Header, Reading, Rejection, read_files, reasons
from shiftaudit.imaging.files import File
from shiftaudit.imaging.results import View
from shiftaudit.ingest.sources import Listing, SourceFile
from shiftaudit.plan import Plan, Tables
from shiftaudit.results.tables import Kind, NotATable
from shiftaudit.results.tables.attributes import AttributeRows
from shiftaudit.results.tables.columns import KEYS, NoSuchColumns, Sheet, find_sheet, value_columns
from shiftaudit.results.tables.grids import SUFFIXES, grids, load
from shiftaudit.results.tables.table import from_sheet
from shiftaudit.store.hashing import Key

NO_PIXELS = "no pixels"
"""The flag of such an image."""

_SAMPLE = 32
_FEWEST_HEADERS = 5
"""So many files with no pixels, and none with, are an export of headers and not a transfer that broke."""


@dataclass(frozen=True, repr=False)
class Row:
    """A table's row, in the place of a file."""

    header: Header
    typed: Mapping[str, Any]
    """Its key as the table spells it, which is how a PACS must be asked for it."""

    def open(self) -> BinaryIO:
        raise NotAnImage(reasons.OTHER_FILE)


def is_table(place: object) -> bool:
    """Whether a source of images is a table that lists them. A ZIP file is taken to hold images."""
    return isinstance(place, Path) and place.suffix.lower() in set(SUFFIXES) - {".zip"} and place.is_file()


def own_tables(place: object, columns: Mapping[str, str]) -> Tables:
    """A table that stands for images also gives their attributes, scores and labels, where it has them."""
    if not isinstance(place, Path) or not is_table(place):
        return Tables()
    sheets = _sheets(load(place), tuple(columns.items()))
    return Tables(**{kind.value: (place,) for kind, sheet in sheets.items() if not _is_unread(kind, sheet)})


def _is_unread(kind: Kind, sheet: Sheet) -> bool:
    """An export has its column of labels before anyone has filled it in."""
    cells = (cell for name in value_columns(sheet.columns, kind) for cell in sheet.columns[name])
    return kind == Kind.LABELS and not any(cells)


@lru_cache(maxsize=1)
def _sheets(content: bytes, columns: tuple[tuple[str, str], ...]) -> dict[Kind, Sheet]:
    """Of each kind that the table has columns for. Listing and importing ask in turn."""
    sheets = {}
    for kind in (Kind.ATTRIBUTES, Kind.SCORES, Kind.LABELS):
        with suppress(NoSuchColumns, NotATable):
            sheet = find_sheet(grids(content), kind, dict(columns))
            if kind != Kind.ATTRIBUTES or len(AttributeRows(sheet).withheld) < len(
                value_columns(sheet.columns, kind)
            ):
                sheets[kind] = sheet
    return sheets


def list_rows(table: Path, columns: Mapping[str, str], assume: Assumptions) -> Listing:
    """An entry for each key of a table, under a path that ends in the key."""
    rows: dict[str, Row] = {}
    for kind, sheet in _sheets(load(table), tuple(columns.items())).items():
        if len(rows) < len(sheet.lines):  # A row may have a score and nothing else.
            with suppress(NotATable):
                read = from_sheet(sheet, kind, assume)
                column = read.key_column
                spellings = {text.casefold(): text for text in sheet.columns[column]}
                for key, cells in zip(read.keys, read.cells, strict=True):
                    typed = {} if column == "file" else {column: spellings.get(key, key)}
                    rows[key] = rows.get(key) or Row(_header(column, key, cells), typed)
    if not rows:
        raise ShiftAuditError(
            f"A table that stands for images needs a key column ({', '.join(KEYS)}) and a row for each "
            "image; name your headings with --column, or under [columns] in the plan.",
            str(table),
        )
    return Listing([SourceFile(f"{table}{os.sep}{key}", (), row) for key, row in rows.items()])


def _header(key_column: str, key: str, cells: Mapping[str, Any]) -> Header:
    """What ingest itself needs, for eligibility and erasure. The rest comes with the attributes."""
    named: dict[str, Any] = {} if key_column == "file" else {key_column: key}
    return Header(
        patient_id=cells.get("patient"),
        institution=cells.get("site"),
        day=date.fromisoformat(cells["date"]) if "date" in cells else None,
        attributes={name: cells.get(name) for name in ("modality", "view", "body_part", "age")},
        **named,
    )


def read_listed(
    files: Sequence[File], views: Iterable[View], plan: Plan, most: int | None = None
) -> list[Reading | Rejection]:
    """As `read_files`. A table's row reads like a file that has a header and no pixels."""
    if rows := [Rejection("broken", reasons.NO_PIXELS, f.header) for f in files if isinstance(f, Row)]:
        return list(rows)
    return read_files(files, views, plan.time_zone, workers=plan.compute.workers, most=most)


def have_pixels(entries: Sequence[SourceFile], plan: Plan) -> bool:
    """False for a table's rows, and for files of which a sample shows them to be an export of headers."""
    files, headers = [entry.file for entry in entries[:: len(entries) // _SAMPLE + 1]], 0
    if any(isinstance(file, Row) for file in files):
        return False
    # Most folders are settled by their first file.
    for some in (files[:1], files[1:]) if len(files) >= _FEWEST_HEADERS else ():
        for result in read_listed(some, (), plan):
            if isinstance(result, Reading):
                return True
            headers += result.header is not None
    return headers < _FEWEST_HEADERS


def counting_headers(
    result: Reading | Rejection, key: Key, site: str | None, name: str
) -> Reading | Rejection:
    """Count a header that came without pixels as an image. `name` is its path within its source."""
    if isinstance(result, Reading) or not (header := result.header):
        return result
    digest = header_digest(header, key, site, name)
    return Reading(replace(header, flags=(*header.flags, NO_PIXELS)), digest, {}, {})


def header_digest(header: Header, key: Key, site: str | None, name: str) -> str:
    """What stands for the digest of the pixels."""
    # Unlike a UID, an accession number or a file's name is unique only within its site.
    local = f"{site} {header.accession_number or name}"
    identity = header.sop_instance_uid or header.study_instance_uid or local
    # Keyed, since a case id is the digest's start, and an identifier's plain hash could be guessed.
    return "".join(f"{key.hash('header', part, identity):016x}" for part in range(4))
