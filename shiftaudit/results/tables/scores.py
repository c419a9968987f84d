"""A sheet's scores, as numbers, with what the product said where it gave none."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any

from shiftaudit.assumptions import Assumptions, question
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results import polarity
from shiftaudit.results.status import ResultStatus, flag_of, status_of
from shiftaudit.results.tables.cells import (
    BadCell,
    flag,
    moments,
    number,
    numbers,
    percent,
    threshold_of_percentages,
)
from shiftaudit.results.tables.columns import MAX_CLASSES, Kind, Sheet, finding_columns, value_columns
from shiftaudit.results.tables.grids import MAX_CELLS, refuse_past
from shiftaudit.results.tables.labels import findings_of_rows
from shiftaudit.results.tables.rows import FEW_ROWS, Cells, Gathered, could_change_mix, finding_column
from shiftaudit.results.words import is_missing, slug

USUAL_FLAG_RATE = 0.2
"""Stands for the share of the rarer class, which scores alone do not give."""

_UNSCORED = (ResultStatus.FAILED, ResultStatus.OUT_OF_SCOPE, ResultStatus.NEGATIVE)
"""In the order in which they speak for an image whose findings differ."""


class ScoreRows:
    """Reads the rows of a scores table, and completes them once there is one for each key."""

    def __init__(self, sheet: Sheet, keys: Sequence[str | None], assume: Assumptions) -> None:
        self._sheet, self._assume = sheet, assume
        self._names = value_columns(sheet.columns, Kind.SCORES)
        candidates = [*finding_columns(sheet.columns), *{"label"} & sheet.columns.keys()]
        self._long = finding_column(sheet, candidates, keys) if self._names == ["score"] else None
        self.notices: list[str] = []

    def rows(self) -> list[Cells]:
        sheet, read = self._sheet, partial(self._sheet.read, Kind.SCORES)
        columns = {name: self._scores(name) for name in self._names}
        for name in sheet.columns:
            if name.startswith("threshold"):
                columns[name] = self._thresholds(name)
        for name, reader in {"model_version": _versions, "result_time": moments}.items():
            if name in sheet.columns:
                columns[name] = read(name, reader)
        if "status" in sheet.columns:
            columns["status"] = read("status", _statuses, missing_too=True)
            columns["flag"] = read("status", lambda texts: {text: flag_of(text) for text in texts})
        rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
        if self._long:
            findings = findings_of_rows(sheet, Kind.SCORES, self._long, columns["score"])
            self._names = [f"score_{finding}" for finding in dict.fromkeys(findings) if finding]
            rows = list(map(_widened, rows, findings))
        return rows

    def complete(self, gathered: Gathered) -> None:
        """Give every row all the table's classes, or else empty it."""
        if len(self._names) > MAX_CLASSES:
            raise ShiftAuditError(f"The scores table has over {MAX_CLASSES:,} classes; keep those audited.")
        refuse_past(MAX_CELLS, len(gathered.cells) * len(self._names))
        self._ask_about_absent(gathered)
        unlisted_negative = bool(self._long) and self._assume.absent == "negative"
        for key, cells in gathered.cells.items():
            given = [cells.get(name) for name in self._names]
            rest = {
                name: value
                for name, value in cells.items()
                if value is not None and name != "status" and not name.startswith("score")
            }
            said = [*given, cells.get("status")]
            gaps = any(_as_number(cells[name]) is None for name in self._names if name in cells)
            # Not written out as zeros, by which every patient would seem to share a finding's name.
            if unlisted_negative and not gaps:
                said.append(ResultStatus.NEGATIVE)
                rest["rest"] = ResultStatus.NEGATIVE.value
            if cells.get("status") not in _UNSCORED[:2] and any(isinstance(one, float) for one in given):
                gathered.cells[key] = dict(zip(self._names, map(_as_number, given), strict=True)) | rest
            elif status := next((status for status in _UNSCORED if status in said), None):
                rest = {name: value for name, value in rest.items() if not name.startswith(("flag", "rest"))}
                gathered.cells[key] = dict.fromkeys(self._names) | rest | {"status": status.value}
            else:
                gathered.cells[key] = {}

    def rarer_class(self, gathered: Gathered) -> float:
        return USUAL_FLAG_RATE * len(gathered.cells)

    def _ask_about_absent(self, gathered: Gathered) -> None:
        if not self._long or self._assume.absent:
            return
        names = set(self._names)
        lacking = [
            gathered.lines[key]
            for key, cells in gathered.cells.items()
            if not names <= cells.keys() and not any(status in cells.values() for status in _UNSCORED)
        ]
        if could_change_mix(len(lacking), self.rarer_class(gathered)):
            raise question(
                f"{len(lacking):,} images of the scores table, such as that of row {lacking[0]}, have no row "
                "for some finding, which could mean that the product found none or that it gave no score",
                "absent",
                ("negative", "unscored"),
            )

    def _scores(self, name: str) -> list[Any]:
        return self._sheet.read(Kind.SCORES, name, partial(self._values, name), missing_too=True)

    def _thresholds(self, name: str) -> list[float | None]:
        """A threshold is only ever extra, so one that cannot be read refuses nothing."""
        try:
            sent = list(map(_as_number, self._scores(name)))
        except ShiftAuditError:
            return [None] * len(self._sheet.lines)
        its_scores = self._names if name == "threshold" else [name.replace("threshold", "score", 1)]
        if all(map(self._is_in_percent, its_scores)):
            return [value and threshold_of_percentages(value) for value in sent]
        return sent

    def _values(self, name: str, texts: Collection[str]) -> dict[str, float | ResultStatus]:
        own = {slug(word): float(place) for place, word in enumerate(self._assume.grades, 1)}
        figures = {text for text in texts if number(text) is not None and slug(text) not in own}
        words = {text: slug(text) for text in texts if text not in figures}
        values: dict[str, float | ResultStatus] = {
            text: own[word] for text, word in words.items() if word in own
        }
        flags = all(flag(text) is not None for text in figures)
        for text in words.keys() - values.keys():
            status = status_of(text)
            if status in _UNSCORED[:2] or (status == ResultStatus.NEGATIVE and not flags):
                values[text] = status
        rest = [text for text in words if text not in values and not _is_awaited(text)]
        if figures:
            yes_or_no = [text for text in rest if not (flags and polarity.sign(words[text]) is not None)]
            values |= {text: float(bool(polarity.sign(words[text]))) for text in rest}
            return values | self._scaled(name, numbers([*sorted(figures), *yes_or_no]))
        return values | dict(self._grades({text: words[text] for text in rest}, others=bool(own)))

    def _grades(self, words: dict[str, str], *, others: bool) -> Iterator[tuple[str, float]]:
        named = [text for text, word in words.items() if polarity.sign(word) is not False]
        if named and (others or not polarity.are_grades(words.values())):
            odd = next((text for text in named if polarity.grade(words[text]) is None), named[0])
            raise BadCell(
                odd,
                "is not a number or a known grade; correct it, "
                "or list the grades with --assume grades=LOWEST,NEXT,HIGHEST",
            )
        return ((text, float(polarity.grade(word) or 0)) for text, word in words.items())

    def _is_headed_percent(self, name: str) -> bool:
        return name in self._sheet.in_percent and self._assume.percent != "no"

    def _is_in_percent(self, name: str) -> bool:
        cells = self._sheet.columns.get(name, ())
        return self._is_headed_percent(name) or any(text.endswith("%") for text in cells)

    def _scaled(self, name: str, values: dict[str, float]) -> dict[str, float]:
        if not self._is_headed_percent(name):
            return values
        bare = {text: value for text, value in values.items() if not text.endswith("%")}
        if not self._assume.percent and len(bare) > FEW_ROWS and max(bare.values()) <= 1:
            raise question(
                "A heading of the scores table has a % sign, but no number under it is above 1, "
                "so that 0.45 could mean 0.45% or 45%",
                "percent",
                ("yes", "no"),
                private=name,
            )
        return values | {text: percent(value) for text, value in bare.items()}


def _is_awaited(text: str) -> bool:
    return is_missing(text) or status_of(text) == ResultStatus.NOT_ARRIVED


def _as_number(value: float | ResultStatus | None) -> float | None:
    return 0.0 if value == ResultStatus.NEGATIVE else value if isinstance(value, float) else None


def _widened(cells: Cells, finding: str | None) -> Cells:
    """A row of a long table, with its finding in the name of each cell that is about it."""
    score, threshold, status, flagged = (cells.pop(n, None) for n in ("score", "threshold", "status", "flag"))
    said = status if score is None or status in _UNSCORED[:2] else score
    if finding is None:
        return cells | {"status": said}
    return cells | {f"score_{finding}": said, f"threshold_{finding}": threshold, f"flag_{finding}": flagged}


def _statuses(texts: Collection[str]) -> dict[str, ResultStatus | None]:
    return {text: status for text in texts if (status := status_of(text)) in _UNSCORED}


def _versions(texts: Collection[str]) -> dict[str, str]:
    """A spreadsheet with decimal commas saves version 3.1 as 3,1."""
    return {text: re.sub(r"^(\d+),(\d+)$", r"\1.\2", text)[:60] for text in texts}
