"""A sheet's labels, as words and marks, and what its blanks mean."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import groupby
from typing import Any

from shiftaudit.assumptions import Assumptions, question
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results import polarity
from shiftaudit.results.reports.phrases import built_in_name
from shiftaudit.results.tables.cells import BadCell, flag, number
from shiftaudit.results.tables.columns import MAX_CLASSES, Kind, Sheet, finding_columns, value_columns
from shiftaudit.results.tables.grids import MAX_CELLS, refuse_past
from shiftaudit.results.tables.rows import Cells, Gathered, could_change_mix, finding_column
from shiftaudit.results.tables.weights import is_review_sample, sampling_weights
from shiftaudit.results.words import NO, YES, is_missing, slug

MAX_NAME_LENGTH = 120
LARGE_TABLE = 200
"""So many rows with none of the labels that the user calls positive point to a slip in spelling."""

_ALIKE = 0.8
_TICKS = frozenset({"x", "+", "\N{CHECK MARK}", "\N{HEAVY CHECK MARK}"})
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_UNCERTAIN_AS = {"negative": 0, "positive": 1}


class LabelRows:
    """Reads the rows of a labels table, and completes them once there is one for each key."""

    def __init__(self, sheet: Sheet, keys: Sequence[str | None], assume: Assumptions) -> None:
        self._sheet, self._assume = sheet, assume
        self._names = value_columns(sheet.columns, Kind.LABELS)
        self._texts = {text for name in self._names for text in set(sheet.columns[name])}
        marked = self._names == ["label"] and all(map(_is_mark, self._texts))
        self._long = finding_column(sheet, finding_columns(sheet.columns), keys) if marked else None
        self.notices: list[str] = []

    def rows(self) -> list[Cells]:
        sheet, read = self._sheet, partial(self._sheet.read, Kind.LABELS, missing_too=True)
        rows: list[Cells] = [{} for _ in sheet.lines]
        for name in self._names:
            values = read(name, self._words if name == "label" and not self._long else self._marks)
            names = [name] * len(rows)
            if self._long:
                findings = findings_of_rows(sheet, Kind.LABELS, self._long, values)
                names = [f"label_{finding}" for finding in findings]
                self._names = [f"label_{finding}" for finding in dict.fromkeys(findings) if finding]
            for cells, text, its_name, value in zip(rows, sheet.columns[name], names, values, strict=True):
                if text:
                    cells[its_name] = value
        weights = sampling_weights(sheet, self._assume, self.notices)
        reports = [text if not is_missing(text.strip()) else None for text in sheet.columns.get("report", ())]
        extras: dict[str, Sequence[object]] = {"weight": weights, "report": reports}
        for name, column in extras.items():
            for cells, value in zip(rows, column, strict=False):
                if value is not None:
                    cells[name] = value
        return rows

    def complete(self, gathered: Gathered) -> None:
        """Fill the blanks or drop them, and empty each row that then has no label."""
        refuse_past(MAX_CELLS, len(gathered.cells) * len(self._names))
        if not self._assume.blank:
            self._ask_about_blanks(gathered)
        self._ask_about_minus_one()
        filling = self._negatives(gathered) if self._assume.blank == "negative" else {}
        for key, cells in gathered.cells.items():
            # Report text is there to be labelled, so its row is not blank.
            filled = cells if cells.keys() - {"weight"} == {"report"} else filling | cells
            if None in filled.values():
                filled = {name: value for name, value in filled.items() if value is not None}
            gathered.cells[key] = filled if filled.keys() - {"weight"} else {}
        if self._assume.positive:
            self._make_two_sided([cells for cells in gathered.cells.values() if "label" in cells])
        labelled = [key for key, cells in gathered.cells.items() if cells]
        unweighted = [key for key in labelled if "weight" not in gathered.cells[key]]
        if 0 < len(unweighted) < len(labelled):
            raise ShiftAuditError(
                f"Row {gathered.lines[unweighted[0]]} of the labels table has no weight; "
                "give every label one, or use --assume weight=ignore."
            )

    def rarer_class(self, gathered: Gathered) -> float:
        rows = [cells for cells in gathered.cells.values() if cells]
        positive = sum(any(_is_positive(cells.get(name)) for name in self._names) for cells in rows)
        return min(positive, len(rows) - positive) or len(rows) / 2

    def _ask_about_blanks(self, gathered: Gathered) -> None:
        rows = {key: cells for key, cells in gathered.cells.items() if "report" not in cells}
        filled = Counter(name for cells in rows.values() for name in cells)
        for name in self._names:
            blanks = len(rows) - filled[name]
            if filled[name] and could_change_mix(blanks, filled[name]) and not self._left_for_later(rows):
                line = next(gathered.lines[key] for key, cells in rows.items() if name not in cells)
                raise question(
                    f"{blanks:,} of the {len(rows):,} images of the labels table (see row {line}) "
                    "have a blank, which could mean that the finding is absent or that nobody looked",
                    "blank",
                    ("negative", "unlabelled"),
                    private=name,
                )

    def _left_for_later(self, rows: dict[str, Cells]) -> bool:
        """Whether the blanks are plainly images that nobody has read, and not a way of writing no."""
        read = [cells for cells in rows.values() if cells.keys() - {"weight"}]
        signs = [
            [_is_positive(cells[name]) for cells in read if cells.get(name) is not None]
            for name in self._names
        ]
        if any(not cells.keys() >= set(self._names) for cells in read):
            return False
        if is_review_sample(self._sheet):
            return not all(map(all, signs))
        # Whoever leaves negatives blank writes few of them out, and may write -1 beside them.
        if any(map(_is_uncertain, self._texts)) or any(2 * its.count(False) < sum(its) for its in signs):
            return False
        blocks = sum(1 for _ in groupby(bool(cells.keys() - {"weight"}) for cells in rows.values()))
        unsorted = sum(1 for _ in groupby(signs[0])) > 2
        return self._sheet.has_scores or (blocks == 2 and unsorted)

    def _ask_about_minus_one(self) -> None:
        written = {number(text) for text in self._texts if not is_missing(text)}
        if written == {-1, 1} and not self._assume.uncertain and self._assume.blank != "negative":
            raise question(
                "The labels are 1 and -1, and -1 could mean negative or uncertain",
                "uncertain",
                ("negative", "unlabelled"),
            )

    def _negatives(self, gathered: Gathered) -> Cells:
        if self._names != ["label"]:
            return dict.fromkeys(self._names, 0)
        words = {word for cells in gathered.cells.values() if (word := cells.get("label"))}
        negative = sorted(word for word in words if polarity.sign(word) is False and "|" not in word)
        return {"label": [*negative, "0" if all(map(polarity.is_code, words)) else polarity.NO_FINDING][0]}

    def _marks(self, texts: Collection[str]) -> dict[str, int | None]:
        marks = {}
        for text in texts:
            if not _is_mark(text):
                raise BadCell(text, "is not 0, 1, yes or no; correct it or leave the cell empty")
            marks[text] = (
                _UNCERTAIN_AS.get(self._assume.uncertain or "") if _is_uncertain(text) else _mark(text)
            )
        return marks

    def _words(self, texts: Collection[str]) -> dict[str, str]:
        words, seen = {}, set()
        for text in texts:
            if _is_uncertain(text):
                if (mark := _UNCERTAIN_AS.get(self._assume.uncertain or "")) is not None:
                    words[text] = str(mark)
            elif not is_missing(text):
                seen.update(parts := _parts(text))
                if not parts or len(seen) > MAX_CLASSES or max(map(len, parts)) > MAX_NAME_LENGTH:
                    raise BadCell(
                        text, f"is not a label; write 0, 1 or the names of up to {MAX_CLASSES:,} classes"
                    )
                words[text] = "|".join(parts)
        return words

    def _make_two_sided(self, rows: list[Cells]) -> None:
        seen = {word for cells in rows for word in cells["label"].split("|")}
        named = set(map(slug, self._assume.positive))
        positive = named if any(map(polarity.is_code, named)) else named | YES
        if "any" in named:
            positive = positive | set(filter(_is_positive, seen))
        elif not seen <= YES | NO or not (seen <= NO or positive & seen):
            self._check_spelling(named, seen, large=len(rows) >= LARGE_TABLE)
        for cells in rows:
            if any(map(polarity.is_finding, cells["label"].split("|"))):
                cells["diseases"] = cells["label"]
            cells["label"] = str(int(not positive.isdisjoint(cells["label"].split("|"))))

    def _check_spelling(self, named: set[str], seen: set[str], *, large: bool) -> None:
        """A rare finding may be absent from a table. But no label should look like it and count as 0."""
        unseen, others = sorted(named - seen), sorted(filter(polarity.is_finding, seen - named))
        if slips := [f"{name} or {word}?" for name in unseen for word in others if _are_alike(name, word)]:
            raise ShiftAuditError(
                "A name in `positive` is in no label, and a label much like it would count as negative; "
                "spell the name as the table does.",
                " ".join(slips),
            )
        if large and named.isdisjoint(seen):
            raise ShiftAuditError(
                "No label is one of those that `positive` names; check its spelling.",
                f"labels: {', '.join(sorted(seen))}",
            )
        if unseen:
            self.notices.append(f"No label has {len(unseen)} of the names in `positive`; check the spelling.")


def _are_alike(name: str, word: str) -> bool:
    """As `atelectsis` and `atelectasis` are, or `effusion` and `pleural_effusion`, but not two grades."""
    if re.findall(r"\d+", name) != re.findall(r"\d+", word) or polarity.are_grades([name, word]):
        return False
    return (
        set(name.split("_")) <= set(word.split("_"))
        or (built_in_name(name) or name) == built_in_name(word)
        or SequenceMatcher(None, name, word).ratio() >= _ALIKE
    )


def findings_of_rows(sheet: Sheet, kind: Kind, column: str, values: Sequence[Any]) -> list[str | None]:
    """The finding that each row of a long table is about. Only a row with no number may name none."""
    findings = sheet.read(kind, column, lambda texts: {text: slug(text)[:MAX_NAME_LENGTH] for text in texts})
    for line, finding, value in zip(sheet.lines, findings, values, strict=True):
        if not finding and isinstance(value, int | float):
            raise ShiftAuditError(f"Row {line} of the {kind} table names no finding; fill it in.", column)
    return [finding or None for finding in findings]


def _parts(text: str) -> list[str]:
    """The names in a cell, sorted: one, several with separators, or a list as Python or JSON prints it."""
    if (value := number(text)) is not None:
        return [str(int(value))] if value.is_integer() and 0 <= value <= MAX_CLASSES else []
    if text.casefold() in _TICKS:
        return ["1"]
    bracketed = text[0] + text[-1] in ("[]", "{}", "()")
    quoted = [single or double for single, double in _QUOTED.findall(text)] if bracketed else []
    parts = sorted({slug(part) for part in quoted or re.split(r"[|;,]", text)} - {""})
    return parts or [polarity.NO_FINDING] * bracketed


def _is_uncertain(text: str) -> bool:
    """Public chest X-ray sets write -1 for uncertain."""
    return number(text) == -1 or text.casefold() == "uncertain"


def _mark(text: str) -> int | None:
    return 1 if text.casefold() in _TICKS else flag(text)


def _is_mark(text: str) -> bool:
    return is_missing(text) or _is_uncertain(text) or _mark(text) is not None


def _is_positive(value: str | int | None) -> bool:
    if isinstance(value, str):
        return any(polarity.sign(word) is not False for word in value.split("|"))
    return bool(value)
