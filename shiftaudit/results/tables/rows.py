"""From a table's rows to one for each key, and the count of what is left out on the way."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median_high
from typing import Any

from shiftaudit.assumptions import Assumptions
from shiftaudit.results import polarity
from shiftaudit.results.tables.columns import Kind, Sheet
from shiftaudit.results.words import is_missing, slug

Cells = dict[str, Any]
"""A row's values by our column name. An empty cell is absent, and one that says it is missing is None."""

FEW_ROWS = 2
"""So many doubtful rows are slips, whatever the size of the table."""
TOLERATED_SHARE = 0.05
"""Of the rarer class: more doubtful rows than that could change the class mix."""

_CONFLICT = object()


@dataclass(repr=False)
class Gathered:
    """The cells and the first row number of each key, and the rows that are not used."""

    cells: dict[str, Cells] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    keyless: list[int] = field(default_factory=list)
    conflicting: list[int] = field(default_factory=list)
    conflicting_keys: int = 0


def could_change_mix(doubtful: int, rarer_class: float) -> bool:
    return doubtful > max(FEW_ROWS, TOLERATED_SHARE * rarer_class)


def about_rows(kind: str, lines: Sequence[int], fault: str) -> Iterator[str]:
    if lines:
        yield f"Rows of the {kind} table that {fault}: {len(lines):,}, not used ({listed(lines)})."


def listed(lines: Sequence[int]) -> str:
    return f"row {', '.join(map(str, lines[:8]))}{', ...' if len(lines) > 8 else ''}"


def finding_column(sheet: Sheet, candidates: Sequence[str], keys: Sequence[str | None]) -> str | None:
    """The column that makes this a long table: it names several findings for one key, or the user says so."""
    if "finding" in sheet.mapped:
        return "finding"
    for name in candidates:
        words = {text: slug(text) for text in set(sheet.columns[name]) if not is_missing(text)}
        pairs = {
            (key, words[text]) for key, text in zip(keys, sheet.columns[name], strict=True) if text in words
        }
        several = len({key for key, _ in pairs if key}) < sum(key is not None for key, _ in pairs)
        if several and not any(map(polarity.is_code, words.values())):
            return name
    return None


def gather(
    kind: Kind, lines: Sequence[int], keys: Sequence[str | None], rows: Sequence[Cells], assume: Assumptions
) -> Gathered:
    """Merge the rows of each key, cell by cell."""
    gathered, repeated = Gathered(), dict[str, list[tuple[int, Cells]]]()
    for line, key, cells in zip(lines, keys, rows, strict=True):
        if key is None:
            gathered.keyless.append(line)
        elif key not in gathered.cells:
            gathered.cells[key], gathered.lines[key] = cells, line
        else:
            repeated.setdefault(key, [(gathered.lines[key], gathered.cells[key])]).append((line, cells))
    for key, its in repeated.items():
        given: dict[str, list[Any]] = {}
        for _, cells in its:
            for name, value in cells.items():
                given.setdefault(name, []).append(value)
        merged = {name: _settle(kind, name, values, assume) for name, values in given.items()}
        agreed = {name: value for name, value in merged.items() if value is not _CONFLICT}
        # A box's coordinates differ from row to row; the patient's sex beside them still holds.
        if len(agreed) == len(merged) or (kind == Kind.ATTRIBUTES and agreed):
            gathered.cells[key] = agreed
        else:
            del gathered.cells[key]
            gathered.conflicting += [line for line, _ in its]
            gathered.conflicting_keys += 1
    gathered.conflicting.sort()
    return gathered


def _settle(kind: Kind, name: str, given: list[Any], assume: Assumptions) -> object:
    """One value for a cell that several rows fill, or else `_CONFLICT`."""
    values = [value for value in given if value is not None]
    if len(set(values)) <= 1:
        return values[0] if values else None
    if name == "report":
        return "\n\n".join(dict.fromkeys(values))
    if name == "result_time":
        return max(values)
    if name == "label" and (together := _together(values)):
        return together
    if kind == Kind.ATTRIBUTES or assume.repeats in (None, "skip"):
        return _CONFLICT
    if assume.repeats == "last":
        return values[-1]
    if name == "label":
        return _highest_label(values) if assume.repeats == "highest" else _commonest(values)
    numbers = [value for value in values if isinstance(value, int | float)]
    if not numbers or not name.startswith(("label", "score", "flag")):
        return _CONFLICT
    if assume.repeats == "highest":
        return max(numbers)
    return median_high(numbers) if kind == Kind.SCORES else _commonest(numbers)


def _together(labels: Sequence[str]) -> str | None:
    """Findings, each on a row of its own, as one list. Grades and opposites exclude each other."""
    words = {word for label in labels for word in label.split("|")}
    opposed = any(f"non_{word}" in words for word in words) or polarity.are_grades(words)
    return None if opposed or not all(map(polarity.is_finding, words)) else "|".join(sorted(words))


def _highest_label(labels: Sequence[str]) -> object:
    positive = {label for label in labels if polarity.sign(label) is not False} or set(labels)
    if all(map(str.isdecimal, positive)) or polarity.are_grades(positive):
        return polarity.in_order(positive)[-1]
    return _together(list(positive)) or _CONFLICT


def _commonest(values: Sequence[Any]) -> object:
    [(value, count)] = Counter(values).most_common(1)
    return value if 2 * count > len(values) else _CONFLICT
