"""A file as rows of text: one grid for each way of reading it."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import ParseError

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.decoding import decoded
from shiftaudit.results.tables.workbooks import sheets

MAX_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 1 << 30
MAX_ROWS = 2_000_000
MAX_CELLS = 100_000_000
MAX_CELL_LENGTH = 4 << 20
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet", ".gz", ".zip")

_DAMAGE = (
    *(CalamineError, ParseError, LookupError, pa.ArrowException),
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError),
)

Grid = Iterator[tuple[int, list[str]]]
"""Each row, after the number that an editor or a spreadsheet shows beside it."""


class BadQuotes(Exception):
    """The number of a row that cannot be split into cells."""


def load(path: Path) -> bytes:
    """The bytes of a table's file, unless it is past the limit."""
    try:
        with path.open("rb") as file:
            refuse_past(MAX_BYTES, path.stat().st_size)
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ShiftAuditError(f"A table cannot be read ({error.strerror}); check its path.") from None
    refuse_past(MAX_BYTES, len(content))
    return content


def grids(content: bytes) -> list[Grid]:
    """A grid for each visible sheet of a workbook, or for each delimiter that a text might use."""
    try:
        content = _unpacked(content)
        if content.startswith(b"PAR1"):
            return [_parquet(content)]
        if content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                refuse_past(MAX_UNPACKED_BYTES, sum(member.file_size for member in archive.infolist()))
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            return sheets(content)
    except _DAMAGE:
        raise ShiftAuditError("A table is damaged or password-protected; save it again, as CSV.") from None
    if (text := decoded(content)) is None:
        raise ShiftAuditError("A table is not CSV, TSV, xlsx or Parquet; save it as CSV in UTF-8.")
    text = text.rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    refuse_past(MAX_ROWS + 100, text.count("\n"))
    lines = io.StringIO(text).readlines()
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    return [_delimited(lines, delimiter) for delimiter in ",;\t|"]


def refuse_past(limit: int, size: int) -> None:
    if size > limit:
        raise ShiftAuditError(
            f"A table is past the limit of {MAX_ROWS:,} rows, {MAX_CELLS:,} cells or {MAX_BYTES >> 20} MB "
            f"({MAX_UNPACKED_BYTES >> 30} GB for an unpacked workbook); split it into several."
        )


def _unpacked(content: bytes) -> bytes:
    """The table in a gzip or ZIP file. A workbook is a ZIP file too, but holds no table as a file."""
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    elif content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            paths = map(PurePosixPath, archive.namelist())
            tables = [path for path in paths if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
            if not tables or "[Content_Types].xml" in archive.namelist():
                return content
            if len(tables) > 1:
                raise ShiftAuditError("A ZIP file holds several tables; unpack it, and give the folder.")
            content = archive.open(str(tables[0])).read(MAX_BYTES + 1)
    refuse_past(MAX_BYTES, len(content))
    return content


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


def _parquet(content: bytes) -> Grid:
    file = pq.ParquetFile(pa.BufferReader(content))
    refuse_past(MAX_ROWS, file.metadata.num_rows)
    refuse_past(MAX_CELLS, file.metadata.num_rows * file.metadata.num_columns)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    refuse_past(MAX_UNPACKED_BYTES, sum(group.total_byte_size for group in groups))
    names = [
        field.name
        for field in file.schema_arrow
        if _is_words(field.type) or not pa.types.is_nested(field.type)
    ]
    columns = map(_texts, file.read(names).columns)
    return enumerate([names, *map(list, zip(*columns, strict=True))], 1)


def _is_words(kind: pa.DataType) -> bool:
    return getattr(kind, "value_type", None) in (pa.string(), pa.large_string()) and pa.types.is_nested(kind)


def _texts(column: pa.ChunkedArray) -> list[str]:
    if _is_words(column.type):
        return ["" if words is None else str(words) for words in column.to_pylist()]
    # Arrow prints a float32 as it was typed: 0.1, not 0.10000000149.
    return column.cast(pa.string()).fill_null("").to_pylist()
