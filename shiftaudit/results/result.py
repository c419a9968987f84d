"""The one typed row that every form of result becomes, and those rows as tables to import."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import pairwise, takewhile
from typing import Any, TypeVar

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.status import ResultStatus
from shiftaudit.results.tables import KeyedTable, Kind

UNNAMED = ""
"""The finding of a product that gives one score."""


@dataclass(frozen=True, repr=False, kw_only=True)
class About:
    """The images that a message is about, and when it was made. The identifiers are raw."""

    accession_number: str | None = None
    study_instance_uid: str | None = None
    images: tuple[str, ...] = ()
    time: datetime | None = None

    @property
    def study(self) -> tuple[str, str] | None:
        """The key column and the key that stand for the whole study."""
        if self.study_instance_uid:
            return "study_instance_uid", self.study_instance_uid
        return ("accession_number", self.accession_number) if self.accession_number else None


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(About):
    """What a product said about one study or image."""

    status: ResultStatus
    scores: Mapping[str, float] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    flags: Mapping[str, bool] = field(default_factory=dict)
    """For the findings that a word such as `normal` or `abnormal` covers, whether it is a flag."""
    rest_negative: bool = False
    """Whether the findings that have no score here were looked for and not found."""
    model_version: str | None = None
    sender: str = ""

    @property
    def cells(self) -> dict[str, Any]:
        """The result as a row of a scores table."""
        shared = self.flags.keys() == self.scores.keys() and len(set(self.flags.values())) == 1
        flags = {UNNAMED: any(self.flags.values())} if shared else self.flags
        cells: dict[str, Any] = {
            f"{word}_{finding}".removesuffix("_"): value
            for word, values in (("score", self.scores), ("threshold", self.thresholds), ("flag", flags))
            for finding, value in values.items()
        }
        others = {
            "status": None if self.status == ResultStatus.SCORED else self.status.value,
            "rest": ResultStatus.NEGATIVE.value if self.rest_negative and self.scores else None,
            "model_version": self.model_version,
            "result_time": self.time and self.time.isoformat(timespec="seconds"),
        }
        return cells | {name: value for name, value in others.items() if value}


@dataclass(frozen=True, repr=False, kw_only=True)
class RadiologyReport(About):
    """A radiologist's report. Its text must reach no file or log."""

    text: str


@dataclass(frozen=True, repr=False, kw_only=True)
class Labelled(About):
    """What is kept of a report: 1, 0 or -1 for each finding."""

    labels: Mapping[str, int]


Row = TypeVar("Row", bound=About)


def joined(results: Iterable[Result]) -> list[Result]:
    """One file's results, with those that give further findings of the same images made into one."""
    whole: list[Result] = []
    places: dict[object, int] = {}
    for result in results:
        place = places.get((result.study, result.images))
        earlier = None if place is None else whole[place]
        if place is not None and earlier and earlier.scores and result.scores.keys() - earlier.scores.keys():
            whole[place] = replace(
                result,
                scores={**earlier.scores, **result.scores},
                thresholds={**earlier.thresholds, **result.thresholds},
                flags={**earlier.flags, **result.flags},
            )
        else:
            places[result.study, result.images] = len(whole)
            whole.append(result)
    return whole


def by_key(rows: Sequence[Row]) -> dict[str, dict[str, list[Row]]]:
    """For each key column, the rows of each key, with the newest last.

    A row goes by its study, since a product often names raw images that PACS does not keep. It goes by
    its images when it names just one, or when the study has rows for other images.
    """
    image_sets = defaultdict(set)
    for row in rows:
        image_sets[row.study].add(frozenset(row.images))
    columns: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for row in rows:
        by_image = len(row.images) == 1 or (row.images and len(image_sets[row.study] - {frozenset()}) > 1)
        keys = (
            [row.study] if row.study and not by_image else [("sop_instance_uid", one) for one in row.images]
        )
        for column, key in keys:
            held = columns[column].setdefault(key, [])
            newer = takewhile(partial(_is_older, row), reversed(held))
            held.insert(len(held) - sum(1 for _ in newer), row)
    return columns


def _is_older(row: About, other: About) -> bool:
    return bool(row.time and other.time and row.time.timestamp() < other.time.timestamp())


def score_tables(results: Sequence[Result]) -> list[KeyedTable]:
    """A scores table for each kind of key that the results use."""
    return [
        as_table(Kind.SCORES, column, {key: own[-1].cells for key, own in rows.items()})
        for column, rows in by_key(results).items()
    ]


def as_table(kind: Kind, key_column: str, cells: Mapping[str, dict[str, Any]]) -> KeyedTable:
    """The rows of `cells`, by their keys, as if they had been read from a file."""
    return KeyedTable(
        kind, key_column, list(cells), list(range(1, len(cells) + 1)), list(cells.values()), (), ()
    )


def check_one_product(results: Sequence[Result], *, sender_named: bool, missing_named: bool) -> None:
    """Refuse results that the mapping leaves ambiguous, where a guess would change the flag rate."""
    scored = [result for result in results if result.scores]
    if not sender_named and len(senders := {result.sender for result in scored} - {""}) > 1:
        raise ShiftAuditError(
            "The results come from several algorithms; set `sender` under the product's results in the plan.",
            ", ".join(sorted(senders)[:8]),
        )
    lists = sorted({frozenset(result.scores) for result in scored if not result.rest_negative}, key=len)
    if not missing_named and not all(fewer < more for fewer, more in pairwise(lists)):
        raise ShiftAuditError(
            "The results list different findings. If the product lists only those that it finds, set "
            'missing_finding = "negative" under its results in the plan; otherwise "not_arrived".'
        )
