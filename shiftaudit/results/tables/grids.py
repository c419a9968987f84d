"""A file as rows of text: one grid for each way of reading it."""

import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from shiftaudit.errors import ShiftAuditError

MAX_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 30
MAX_ROWS = 2_000_000
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet")

Grid = Iterator[tuple[int, list[str]]]
"""Each row, after the number that an editor or a spreadsheet shows beside it."""


def load(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            _refuse_past(MAX_BYTES, path.stat().st_size)
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ShiftAuditError(f"A table cannot be read ({error.strerror}); check its path.") from None
    _refuse_past(MAX_BYTES, len(content))
    return content


def grids(content: bytes) -> list[Grid]:
    """A grid for each visible sheet of a workbook, or for each delimiter that a text might use."""
    try:
        if content.startswith(b"PAR1"):
            return [_parquet(content)]
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return _sheets(content)
    except (CalamineError, zipfile.BadZipFile, pa.ArrowException, OSError):
        raise ShiftAuditError("A table is damaged or password-protected; save it again, as CSV.") from None
    text = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if text is None:
        raise ShiftAuditError("A table is not CSV, TSV, xlsx or Parquet; save it as CSV in UTF-8.")
    _refuse_past(MAX_ROWS + 100, str(text).count("\n"))
    lines = io.StringIO(str(text).rstrip("\x1a"), newline=None).readlines()
    return [_delimited(lines, delimiter) for delimiter in ",;\t|"]


class BadQuotes(Exception):
    """The number of a row that cannot be split into cells."""


def _delimited(lines: list[str], delimiter: str) -> Grid:
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            if reader.line_num > done + 1:  # A cell of several lines, or a quote that swallows rows?
                next(csv.reader(lines[done : reader.line_num], reader.dialect, strict=True))
            yield done + 1, row
            done = reader.line_num
    except csv.Error:
        raise BadQuotes(done + 1) from None


def _sheets(content: bytes) -> list[Grid]:
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _refuse_past(MAX_UNPACKED_BYTES, sum(member.file_size for member in archive.infolist()))
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    pages = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    sheets = [page.to_python(skip_empty_area=False) for page in pages]
    return [enumerate((list(map(_text, row)) for row in rows), 1) for rows in sheets]


def _parquet(content: bytes) -> Grid:
    file = pq.ParquetFile(pa.BufferReader(content))
    _refuse_past(MAX_ROWS, file.metadata.num_rows)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    _refuse_past(MAX_UNPACKED_BYTES, sum(group.total_byte_size for group in groups))
    names = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    # Arrow prints a float32 as it was typed: 0.1, not 0.10000000149.
    columns = [column.cast(pa.string()).fill_null("").to_pylist() for column in file.read(names).columns]
    return enumerate([names, *map(list, zip(*columns, strict=True))], 1)


def _text(cell: object) -> str:
    """A spreadsheet holds whole numbers, accession numbers among them, as floats of 15 digits."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14e}"
    return str(cell)


def _refuse_past(limit: int, size: int) -> None:
    if size > limit:
        raise ShiftAuditError(
            f"A table is past the limit of {MAX_ROWS:,} rows or {MAX_BYTES >> 20} MB "
            f"({MAX_UNPACKED_BYTES >> 30} GB unpacked); split it into several."
        )
