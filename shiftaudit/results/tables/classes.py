"""Line labels up with the classes that were scored."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shiftaudit.results import polarity
from shiftaudit.results.polarity import UNNAMED, is_code, is_finding, positive_of, sign
from shiftaudit.results.words import slug

MOST_EXCLUSIVE_CLASSES = 4
"""So few classes, with a healthy one among them, are taken to exclude each other."""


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
    listed: frozenset[int] = frozenset()
    """The findings that some `label` names. Leaving one of these out says that it is absent."""
    moved: int = 0
    """The place that the first class has among a model's own outputs."""

    @property
    def problem(self) -> str:
        if len(self.score_columns) == 1:
            return (
                "The labels do not say which class the single score is for; name the positive labels with "
                "--assume positive=NAME,NAME (or positive=any), write them as 0 and 1, "
                "or give one score_<class> column for each class."
            )
        if not self.multi_label and any("|" in word for word in self.strangers):
            return (
                "Some images have several labels, but the scored classes exclude each other; give each image "
                "one, or set `multi_label` for a model whose findings are independent."
            )
        return (
            "Some labels fit none of the scored classes, or could fit two; "
            "write each label as the name of a class."
        )

    @property
    def model_columns(self) -> list[int]:
        """The place of each class among a model's own outputs."""
        return [self.moved, *(place for place in range(len(self.names)) if place != self.moved)]

    def starting_at(self, place: int) -> "Classes":
        """With the class at `place` first, where audits expect the healthy one. Labels keep their meaning."""
        order = replace(self, moved=place).model_columns
        return replace(
            self,
            names=tuple(self.names[each] for each in order),
            score_columns=self.score_columns and tuple(self.score_columns[each] for each in order),
            meanings={word: order.index(number) for word, number in self.meanings.items()},
            moved=place,
        )

    def explain(self, misfits: Collection[str]) -> str:
        """For the operator's terminal: the labels behind `problem`."""
        if len(self.score_columns) != 1:
            return f"labels: {', '.join(sorted(misfits)[:8])}; classes: {', '.join(self.names)}"
        words = sorted({part for word in (*self.strangers, *self.meanings) for part in word.split("|")})
        negative = [word for word in words if sign(word) is False]
        positive = [word for word in words if word not in negative]
        return (
            f"positive=any would count as positive: {', '.join(positive)}; "
            f"and as negative: {', '.join(negative) or 'none'}"
        )

    def class_in(self, cells: Mapping[str, Any]) -> int:
        """The class that a row of a labels table gives, or -1."""
        if "label" in cells:
            return self.meanings.get(cells["label"], -1)
        marks = {self.meanings[column]: mark for column, mark in cells.items() if column in self.meanings}
        marked = [number for number, mark in marks.items() if mark]
        marked = marked or [number for number in range(len(self.names)) if marks and number not in marks]
        return marked[0] if len(marked) == 1 else -1

    def findings_in(self, cells: Mapping[str, Any]) -> dict[int, int]:
        """1 or 0 for each finding that a row of a labels table speaks of."""
        if "label" not in cells:
            return {self.meanings[column]: mark for column, mark in cells.items() if column in self.meanings}
        if cells["label"] in self.strangers:
            return {}
        present = {self.meanings.get(word) for word in cells["label"].split("|")}
        return {number: int(number in present) for number in sorted(self.listed)}


def line_up(
    words: Collection[str],
    label_columns: Collection[str],
    *,
    model_classes: Sequence[str] = (),
    score_columns: Sequence[str] = (),
    multi_label: bool = False,
    unit_scale: bool = True,
) -> Classes:
    """Decide the classes, and which of them each label means.

    Args:
        words: The values of `label` columns.
        label_columns: The columns of all labels tables.
        model_classes: The classes of a model that is run here.
        score_columns: The columns of the scores, where they come from tables.
        multi_label: Whether the model or the plan says that the findings are independent.
        unit_scale: Whether a single column of scores stays within 0 and 1.
    """
    findings = sorted(name.removeprefix("label_") for name in label_columns if name.startswith("label_"))
    scored = [column.removeprefix("score_") for column in score_columns if column != "score"]
    if not model_classes:
        multi_label = len(score_columns) != 1 and (
            multi_label or len(findings) > 1 or _are_independent(words, findings, scored)
        )
    if not multi_label and positive_of(scored) == 0:
        score_columns, scored = score_columns[::-1], scored[::-1]
    names = tuple(model_classes) or _name_classes(scored, bool(score_columns), words, findings, multi_label)
    numbers = {slug(name): number for number, name in enumerate(names)}

    meanings = _column_meanings(findings, numbers)
    if not multi_label and len(meanings) < len(names) - 1:
        meanings = {}  # Only the marked images would have a class, and so all would seem to be of it.
    strangers = [] if meanings else [f"label_{finding}" for finding in findings]
    notices, listed = [], dict[str, int]()
    if multi_label:
        parts = {part for word in words for part in word.split("|")}
        listed = {part: numbers[part] for part in parts if part in numbers}
        meanings |= listed
        strangers += [word for word in words if sign(word) is not False and (not listed or is_code(word))]
        if unscored := set(filter(is_finding, parts - listed.keys())):
            notices.append(f"{len(unscored)} labelled findings have no scores, and are not audited.")
        if meanings and (unlabelled := len(names) - len(set(meanings.values()))):
            notices.append(f"{unlabelled} scored findings are named by no label, and count as unlabelled.")
    else:
        meanings |= _word_meanings(words, numbers)
        strangers += [word for word in words if word not in meanings]
        by_place = any(word.isdecimal() and word not in numbers for word in words)
        if by_place and len(score_columns) > 1 and positive_of(list(numbers)) is None:
            notices.append("Numbered labels were taken to count the score columns from the left, from 0.")
    if strangers:
        notices.append(
            f"{len(strangers)} label values fit no scored class; their images count as unlabelled."
        )
    classes = Classes(
        names,
        multi_label,
        tuple(score_columns),
        unit_scale,
        meanings,
        tuple(sorted(strangers)),
        tuple(notices),
        frozenset(listed.values()),
    )
    scored_in_order = not multi_label and (model_classes or len(score_columns) > 2)
    return classes.starting_at(polarity.normal_of(list(map(slug, names)))) if scored_in_order else classes


def _are_independent(words: Collection[str], findings: Sequence[str], scored: Sequence[str]) -> bool:
    """Whether the labels show that an image can have several of the scored findings, or none."""
    healthy = [name for name in scored if not is_finding(name) and not is_code(name)]
    if any("|" in word for word in words):
        return set(healthy) <= {polarity.NO_FINDING} or len(scored) > MOST_EXCLUSIVE_CLASSES
    none_of_them = bool(findings) or any(sign(word) is False and not is_code(word) for word in words)
    return none_of_them and bool(scored) and all(map(is_finding, scored)) and positive_of(scored) is None


def _name_classes(
    scored: Sequence[str],
    has_scores: bool,
    words: Collection[str],
    findings: Sequence[str],
    multi_label: bool,
) -> tuple[str, ...]:
    if len(scored) > 1:
        return tuple(scored)
    if multi_label:
        return tuple(
            sorted({*findings, *(part for word in words for part in word.split("|") if is_finding(part))})
        )
    if scored:
        return f"not_{scored[0]}", scored[0]
    if sides := polarity.sides(words):
        return polarity.two_classes(sides)
    return UNNAMED if has_scores or findings else polarity.in_order(words)


def _column_meanings(findings: Sequence[str], numbers: Mapping[str, int]) -> dict[str, int]:
    meanings = {f"label_{finding}": numbers[finding] for finding in findings if finding in numbers}
    names = list(numbers)
    if len(findings) == 1 and len(names) == 2 and not meanings:
        # The mark of one finding cannot stand for a class that is named for another.
        positive = positive_of(names)
        if positive is not None and sign(names[positive]):
            return {f"label_{findings[0]}": 1 - positive if sign(findings[0]) is False else positive}
    return meanings


def _word_meanings(words: Collection[str], numbers: Mapping[str, int]) -> dict[str, int]:
    meanings = {word: numbers[slug(word)] for word in words if slug(word) in numbers}
    names, rest = list(numbers), [word for word in words if word not in meanings]
    if len(names) != 2:
        places = {} if any(map(str.isdecimal, names)) else {str(n): n for n in numbers.values()}
        return meanings | {word: places[word] for word in rest if word in places}
    positive = positive_of(names)
    guessed = polarity.sides(words) if tuple(names) == UNNAMED else _by_lists(words, names)
    for word in rest:
        side = guessed.get(word, sign(word))
        if side is None or (positive == 0 and word.isdecimal()):  # Is 1 the second class, or the positive?
            continue
        if positive is not None:
            meanings[word] = positive if side else 1 - positive
        elif word.isdecimal() and not any(map(str.isdecimal, names)):
            meanings[word] = int(word)
    return meanings


def _by_lists(words: Collection[str], names: Sequence[str]) -> dict[str, int]:
    """For a score of one finding, or of any: whether each image's list of findings holds it."""
    lists = {word: word.split("|") for word in words if not is_code(word)}
    if names[1] == "abnormal":
        return {word: 1 for word, parts in lists.items() if any(map(is_finding, parts))}
    one_finding = names[0] == f"not_{names[1]}" and is_finding(names[1])
    if (
        one_finding
        and any("|" in word for word in words)
        and any(names[1] in parts for parts in lists.values())
    ):
        return {word: int(names[1] in parts) for word, parts in lists.items()}
    return {}
