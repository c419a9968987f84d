"""Line labels up with the classes that were scored."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from shiftaudit.results.tables.cells import NO, YES, slug

_NEGATIVE = re.compile(
    r"normal|benign|healthy|control|none|clear|unflagged|(no|non|not|without)_.+|nonreferable"
)
_POSITIVE = frozenset({"abnormal", "malignant", "referable", "diseased", "flagged"})
_UNNAMED = ("negative", "positive")


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    multi_label: bool
    score_columns: tuple[str, ...]
    """The columns of a scores table, in the order of `names`. A single one scores the second class."""
    unit_scale: bool
    """Whether a single column of scores stays within 0 and 1."""
    meanings: Mapping[str, int] = field(repr=False)
    """The class of each word in a `label` column, and of each `label_<finding>` column."""
    strangers: tuple[str, ...] = field(repr=False)
    """The words and columns that fit no class. They are cell values, so not for a report."""
    notices: tuple[str, ...]

    @property
    def problem(self) -> str:
        if len(self.score_columns) == 1:
            return (
                "The labels do not say which class the single score is for; write them as 0 and 1, "
                "or give one score_<class> column for each class."
            )
        return (
            "Some labels fit none of the scored classes, or could fit two; "
            "write each label as the name of a class."
        )

    def class_in(self, cells: Mapping[str, Any]) -> int:
        if "label" in cells:
            return self.meanings.get(cells["label"], -1)
        marks = {self.meanings[column]: mark for column, mark in cells.items() if column in self.meanings}
        if len(marks) == 1 and len(self.names) == 2:
            [(number, mark)] = marks.items()
            return number if mark else 1 - number
        marked = [number for number, mark in marks.items() if mark]
        return marked[0] if len(marked) == 1 else -1

    def findings_in(self, cells: Mapping[str, Any]) -> dict[int, int]:
        if "label" not in cells:
            return {self.meanings[column]: mark for column, mark in cells.items() if column in self.meanings}
        if cells["label"] in self.strangers:
            return {}
        listed = {self.meanings.get(word) for word in cells["label"].split("|")}
        return {number: int(number in listed) for number in range(len(self.names))}


def line_up(
    words: Collection[str],
    label_columns: Collection[str],
    *,
    model_classes: Sequence[str] = (),
    score_columns: Sequence[str] = (),
    multi_label: bool = False,
    unit_scale: bool = True,
) -> Classes:
    """`words` are the values of `label` columns, and `label_columns` the columns of all labels tables."""
    findings = sorted(
        column.removeprefix("label_") for column in label_columns if column.startswith("label_")
    )
    if not model_classes:
        multi_label = len(score_columns) != 1 and (multi_label or len(findings) > 1)
    if len(score_columns) == 2 and not multi_label and _positive_of([c[6:] for c in score_columns]) == 0:
        score_columns = score_columns[::-1]
    names = tuple(model_classes) or _name_classes(score_columns, words, findings, multi_label)
    numbers = {slug(name): number for number, name in enumerate(names)}

    meanings = {f"label_{finding}": numbers[finding] for finding in findings if finding in numbers}
    if len(findings) == 1 and len(names) == 2 and not meanings and _sign(slug(names[1])):
        meanings[f"label_{findings[0]}"] = 1
    strangers = [] if meanings else [f"label_{finding}" for finding in findings]
    notices = []
    if multi_label:
        listed = {part for word in words for part in word.split("|")}
        meanings |= {part: numbers[part] for part in listed if part in numbers}
        known = listed & numbers.keys()
        strangers += [word for word in words if _sign(word) is not False and (not known or _is_code(word))]
        if unscored := {part for part in listed - known if _sign(part) is not False}:
            notices.append(f"{len(unscored)} labelled findings have no scores, and are not audited.")
    else:
        meanings |= _meanings(words, numbers)
        strangers += [word for word in words if word not in meanings]
        by_place = any(word.isdecimal() and word not in numbers for word in words)
        if by_place and len(score_columns) > 1 and _positive_of(list(numbers)) is None:
            notices.append("Numbered labels were taken to count the score columns from the left, from 0.")
    if strangers:
        notices.append(
            f"{len(strangers)} label values fit no scored class; their images count as unlabelled."
        )
    return Classes(
        names,
        multi_label,
        tuple(score_columns),
        unit_scale,
        meanings,
        tuple(sorted(strangers)),
        tuple(notices),
    )


def _name_classes(
    score_columns: Sequence[str], words: Collection[str], findings: Sequence[str], multi_label: bool
) -> tuple[str, ...]:
    scored = [column.removeprefix("score_") for column in score_columns if column != "score"]
    if len(scored) > 1:
        return tuple(scored)
    if multi_label:
        listed = {part for word in words for part in word.split("|") if _sign(part) is not False}
        return tuple(sorted({*findings, *listed}))
    if scored:
        return f"not_{scored[0]}", scored[0]
    if sides := _sides(words):
        named = [[word for word in words if sides[word] == side and not _is_code(word)] for side in (0, 1)]
        return (named[0][0], named[1][0]) if list(map(len, named)) == [1, 1] else _UNNAMED
    if score_columns or findings:
        return _UNNAMED
    return tuple(sorted(words, key=lambda word: word.zfill(9) if word.isdecimal() else word))


def _meanings(words: Collection[str], numbers: Mapping[str, int]) -> dict[str, int]:
    meanings = {word: numbers[slug(word)] for word in words if slug(word) in numbers}
    names, rest = list(numbers), [word for word in words if word not in meanings]
    if len(names) != 2:
        places = {} if any(map(str.isdecimal, names)) else {str(n): n for n in numbers.values()}
        return meanings | {word: places[word] for word in rest if word in places}
    positive = _positive_of(names)
    guessed = _sides(words) if tuple(names) == _UNNAMED else {}
    for word in rest:
        sign = guessed.get(word, _sign(word))
        if sign is None or (positive == 0 and word.isdecimal()):  # Is 1 the second class, or the positive?
            continue
        if positive is not None:
            meanings[word] = positive if sign else 1 - positive
        elif word.isdecimal() and not any(map(str.isdecimal, names)):
            meanings[word] = int(word)
    return meanings


def _is_code(word: str) -> bool:
    return word in YES or word in NO or word.isdecimal()


def _sign(word: str) -> bool | None:
    """Whether the word itself says positive or negative."""
    if word in YES or word in _POSITIVE:
        return True
    return False if word in NO or _NEGATIVE.fullmatch(word) else None


def _sides(words: Collection[str]) -> dict[str, int]:
    """1 for the positive words and 0 for the negative, or nothing if the words do not say."""
    signs = {word: _sign(word) for word in words}
    silent = [word for word, sign in signs.items() if sign is None]
    if len(silent) == 1 and not silent[0].isdecimal() and set(signs.values()) == {None, False}:
        return {word: int(word in silent) for word in words}
    return {} if silent else {word: int(bool(sign)) for word, sign in signs.items()}


def _positive_of(names: Sequence[str]) -> int | None:
    signs = [_sign(name) for name in names]
    if len(signs) != 2 or signs[0] == signs[1]:
        return None
    return int(signs[0] is False or signs[1] is True)
