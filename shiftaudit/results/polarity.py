"""Which class is the positive one, as far as the names say. Tables and `Cohort` both ask here.

Every word is a slug.
"""

import re
from collections.abc import Collection, Sequence

from shiftaudit.results.words import NO, YES

UNNAMED = ("negative", "positive")
NO_FINDING = "no_finding"

_NEGATIVE = frozenset(
    {"normal", "benign", "healthy", "control", "none", "clear", "unflagged", "unremarkable", "nonreferable"}
)
_POSITIVE = frozenset({"abnormal", "malignant", "referable", "diseased", "flagged"})
_CLASS_DIGITS = 3
_DENIAL = re.compile(r"(?:no|non|not|without)_(.+)")

_LADDERS: tuple[dict[str, float], ...] = (
    {"very_low": 0.5, "low": 1, "medium": 2, "moderate": 2, "intermediate": 2, "high": 3, "very_high": 4},
    {"minimal": 0.5, "mild": 1, "moderate": 2, "severe": 3, "very_severe": 4},
    {"unlikely": 1, "possible": 2, "probable": 3, "likely": 3, "definite": 4},
    dict.fromkeys(("doubt", "doubtful", "equivocal", "borderline", "indeterminate"), 0.5)
    | dict.fromkeys(YES | _POSITIVE | {"detected"}, 1),
)


def sign(word: str) -> bool | None:
    """True if the word itself says positive, False if negative, and None if it only names a class."""
    if word in YES or word in _POSITIVE:
        return True
    if word in NO or word in _NEGATIVE:
        return False
    denied = _DENIAL.fullmatch(word)
    return sign(denied[1]) is False if denied else None


def is_code(word: str) -> bool:
    """Whether the word is a yes, a no or a number, which names nothing."""
    return word in YES or word in NO or word.isdecimal()


def is_finding(word: str) -> bool:
    """Whether the word names something that an image can show, as `non_solid_nodule` does."""
    return not is_code(word) and (sign(word) is not False or word.startswith("non_"))


def sides(words: Collection[str]) -> dict[str, int]:
    """1 for the positive words and 0 for the negative, or nothing if the words do not say."""
    signs = {word: sign(word) for word in words}
    silent = [word for word, its in signs.items() if its is None]
    if len(silent) == 1 and not silent[0].isdecimal() and set(signs.values()) == {None, False}:
        return {word: int(word in silent) for word in words}
    return {} if silent else {word: int(bool(its)) for word, its in signs.items()}


def positive_of(names: Sequence[str]) -> int | None:
    """The place of the positive class among two names, or None if they do not say."""
    signs = [sign(name) for name in names]
    if len(signs) != 2 or signs[0] == signs[1]:
        return None
    return int(signs[0] is False or signs[1] is True)


def normal_of(names: Sequence[str]) -> int:
    """The place of the healthy class among exclusive ones: the first, unless the names say otherwise."""
    if len(names) == 2:
        return int(positive_of(names) == 0)
    return next((place for place, name in enumerate(names) if not (is_finding(name) or is_code(name))), 0)


def two_classes(sided: dict[str, int]) -> tuple[str, ...]:
    """The names of the negative and the positive class: the labels' own, where each side has one."""
    named = [[word for word, its in sided.items() if its == side and not is_code(word)] for side in (0, 1)]
    return (named[0][0], named[1][0]) if list(map(len, named)) == [1, 1] else UNNAMED


def grade(word: str) -> float | None:
    """The number of a word grade, the same in every table: none is 0, low 1, medium 2 and high 3."""
    return 0 if sign(word) is False else next((ladder[word] for ladder in _LADDERS if word in ladder), None)


def is_plain(word: str) -> bool:
    """Whether the word is one of those listed here or a small number, and so can name nobody."""
    listed = word in YES | NO | _POSITIVE | _NEGATIVE | {NO_FINDING} or any(word in one for one in _LADDERS)
    return listed or (word.isdecimal() and len(word) <= _CLASS_DIGITS)


def are_grades(words: Collection[str]) -> bool:
    """Whether the words are all steps of one scale."""
    return any(all(word in ladder or sign(word) is False for word in words) for ladder in _LADDERS)


def in_order(words: Collection[str]) -> tuple[str, ...]:
    """Classes that no scores put in order: the negative before the positive, grades and numbers rising."""
    names = sorted(words, key=lambda word: word.zfill(9) if word.isdecimal() else word)
    if are_grades(names):
        return tuple(sorted(names, key=lambda word: grade(word) or 0))
    return tuple(names[::-1] if positive_of(names) == 0 else names)
