"""The visible sheets of a workbook, as rows of the text that a person sees in them."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from shiftaudit.errors import ShiftAuditError

MAX_AREA = 50_000_000
"""Calamine holds every cell between a sheet's corners, filled or not, in 32 bytes."""

_FILLED_CELL = rb'<(?:\w+:)?c (?=[^>]*?\br="([A-Z]{1,3})(\d+)")%b[^>]*(?<!/)>'
_BUILT_IN_PERCENT = ("9", "10")  # ECMA-376 part 1, 18.8.30.


def sheets(content: bytes) -> list[Iterator[tuple[int, list[str]]]]:
    """The numbered rows of each visible sheet of an xlsx, xls or ods file."""
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    percentages = {}
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            styles = _percent_styles(archive)
            for name, member in _members(archive).items():
                if name in names:
                    xml = archive.read(member)
                    _refuse_far_cells(xml)
                    percentages[name] = _cells_in(styles, xml)
    return [
        _rows(book.get_sheet_by_name(name, load_merged_cells=False), percentages.get(name, []))
        for name in names
    ]


def _rows(sheet: CalamineSheet, percentages: list[tuple[int, int]]) -> Iterator[tuple[int, list[str]]]:
    top, left = sheet.start or (0, 0)
    rows = sheet.to_python()
    for row, column in percentages:
        inside = 0 <= row - top < len(rows) and 0 <= column - left < sheet.width
        if inside and isinstance(value := rows[row - top][column - left], int | float):
            rows[row - top][column - left] = f"{value * 100:.15g}%"
    return enumerate((list(map(_text, row)) for row in rows), top + 1)


def _text(cell: object) -> str:
    """A spreadsheet holds whole numbers, accession numbers among them, as floats of 15 digits."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.14e}"
    return str(cell)


def _elements(archive: zipfile.ZipFile, member: str, path: str) -> list[dict[str, str]]:
    """The attributes of some elements, without namespaces. None where the file is no xlsx."""
    if member not in archive.namelist():
        return []
    found = ElementTree.fromstring(archive.read(member)).iterfind(path)
    return [{name.rpartition("}")[2]: value for name, value in element.items()} for element in found]


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where each sheet of an xlsx file is kept."""
    targets = {link["Id"]: link["Target"] for link in _elements(archive, "xl/_rels/workbook.xml.rels", "*")}
    return {
        sheet["name"]: str(PurePosixPath("/xl", targets[sheet["id"]]))[1:]
        for sheet in _elements(archive, "xl/workbook.xml", "{*}sheets/*")
    }


def _percent_styles(archive: zipfile.ZipFile) -> list[int]:
    """The styles that show 0.45 as 45%. A quoted % sign is only a suffix."""
    formats = list(_BUILT_IN_PERCENT)
    for own in _elements(archive, "xl/styles.xml", "{*}numFmts/*"):
        if "%" in re.sub(r'"[^"]*"|\\.', "", own["formatCode"]):
            formats.append(own["numFmtId"])
    styles = _elements(archive, "xl/styles.xml", "{*}cellXfs/*")
    return [number for number, style in enumerate(styles) if style.get("numFmtId") in formats]


def _cells_in(styles: list[int], xml: bytes) -> list[tuple[int, int]]:
    """The row and column, from 0, of each cell that has one of these styles."""
    if not styles:
        return []
    styled = rb'(?=[^>]*?\bs="(?:%b)")' % "|".join(map(str, styles)).encode()
    return [(int(row) - 1, _column(letters)) for letters, row in re.findall(_FILLED_CELL % styled, xml)]


def _column(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1])) - 1


def _refuse_far_cells(xml: bytes) -> None:
    if cells := re.findall(_FILLED_CELL % b"", xml):
        columns = [_column(letters) for letters in {letters for letters, _ in cells}]
        rows = [int(row) for row in {row for _, row in cells}]
        if (max(rows) - min(rows) + 1) * (max(columns) - min(columns) + 1) > MAX_AREA:
            raise ShiftAuditError(
                f"A sheet has cells out to row {max(rows):,} and column {max(columns) + 1:,}, past the "
                f"limit of {MAX_AREA:,} cells; delete the stray ones, or save the table as CSV."
            )
