"""List every study of a period, from a server that may cut any answer short without saying so.

A server's cap is at least as large as its largest answer, so any smaller answer is whole. An answer that
ties with the largest is not trusted: its search is split into parts that cover it, by date, then by time,
then by the last characters of an id, until each part's answer is smaller. Offsets are not used, since
servers ignore them, or apply them after the cap.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from statistics import median_low
from string import ascii_letters, digits
from typing import NamedTuple

from shiftaudit.ingest.sources.server import Record, SearchReply

SMALLEST_CAP = 10
"""A smaller answer that cannot be split is taken as whole, unless the server was seen to cut one."""

_DAY_SECONDS = 86_400
_TIME = re.compile(r"([01]\d|2[0-3]):?([0-5]\d)?:?([0-5]\d)?")


class Study(NamedTuple):
    """All that is kept of a server's answer, which also holds names and dates of birth."""

    uid: str
    day: date | None
    second: int | None
    patient: str
    accession: str
    modalities: frozenset[str]
    instances: int | None


def values(record: Record, tag: str) -> list[str]:
    """An attribute's values, as text."""
    element = record.get(tag)
    found = element.get("Value") if isinstance(element, dict) else None
    return [str(one).strip() for one in found if one is not None] if isinstance(found, list) else []


def value(record: Record, tag: str) -> str:
    return next(iter(values(record, tag)), "")


def _study(record: Record) -> Study:
    clock, count = _TIME.match(value(record, "00080030")), value(record, "00201208")
    try:
        day = date.fromisoformat(value(record, "00080020"))
    except ValueError:
        day = None
    return Study(
        uid=value(record, "0020000D"),
        day=day,
        second=3600 * int(clock[1]) + 60 * int(clock[2] or 0) + int(clock[3] or 0) if clock else None,
        patient=value(record, "00100020"),
        accession=value(record, "00080050"),
        modalities=frozenset(re.findall(r"\w+", " ".join(values(record, "00080061")).upper())),
        instances=int(count) if count.isdecimal() else None,
    )


@dataclass(frozen=True)
class _Days:
    first: date = date.min
    last: date = date.max
    key = "StudyDate"

    def __str__(self) -> str:
        ends = ("" if day in (date.min, date.max) else f"{day:%Y%m%d}" for day in (self.first, self.last))
        return "-".join(ends)

    def holds(self, study: Study) -> bool | None:
        return None if study.day is None else self.first <= study.day <= self.last

    def split(self, studies: list[Study]) -> list["_Days"]:
        days = [study.day.toordinal() for study in studies if study.day and self.holds(study)]
        if not days or self.first == self.last:
            return []
        middle = median_low(days)
        parts = (self.first.toordinal(), middle - 1), (middle, middle), (middle + 1, self.last.toordinal())
        return [_Days(*map(date.fromordinal, part)) for part in parts if part[0] <= part[1]]


@dataclass(frozen=True)
class _Seconds:
    """Neighbours share an end, since servers compare times as text: `1200` lies between 115959 and 120000."""

    first: int = 0
    last: int = _DAY_SECONDS
    key = "StudyTime"

    def __str__(self) -> str:
        return "-".join(
            f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}" if second % _DAY_SECONDS else ""
            for second in (self.first, self.last)
        )

    def holds(self, study: Study) -> bool | None:
        return None if study.second is None else self.first <= study.second <= self.last

    def split(self, studies: list[Study]) -> list["_Seconds"]:
        seconds = [study.second for study in studies if study.second is not None and self.holds(study)]
        if not seconds:
            return []
        middle = median_low(seconds)
        ends = sorted({self.first, max(middle - 1, self.first), min(middle + 1, self.last), self.last})
        return [_Seconds(*part) for part in pairwise(ends)] if len(ends) > 2 else []


@dataclass(frozen=True)
class _Ending:
    key: str
    field: str
    ending: str = ""
    exact: bool = False

    def __str__(self) -> str:
        return self.ending if self.exact or not self.ending else f"*{self.ending}"

    def holds(self, study: Study) -> bool | None:
        stated: str = getattr(study, self.field)
        return stated.upper().endswith(self.ending.upper()) if stated else None

    def split(self, studies: list[Study]) -> list["_Ending"]:
        stated = {getattr(study, self.field) for study in studies if self.holds(study)}
        if self.exact or not stated:
            return []
        alphabet = sorted(set(digits + ascii_letters).union(*stated) - set("*?\\,"))
        longer = [replace(self, ending=character + self.ending) for character in alphabet]
        return [*longer, replace(self, exact=True)] if self.ending else longer


_Range = _Days | _Seconds | _Ending
_Query = tuple[_Range, ...]
_EVERY_STUDY = (_Days(), _Seconds(), _Ending("PatientID", "patient"), _Ending("AccessionNumber", "accession"))


def list_studies(
    search: Callable[[dict[str, str]], SearchReply], first: date | None = None, last: date | None = None
) -> tuple[list[Study], bool]:
    """Find the studies of a period.

    Args:
        search: Sends one search to the server.
        first, last: The period's ends, both included. With neither, studies that lack a date are found too.

    Returns:
        The studies, oldest first, and whether they are shown to be all.
    """
    period, census = _Days(first or date.min, last or date.max), _Census(search)
    while True:
        # A key may prove unreliable after it was relied on. Answers are kept, so no search is sent twice.
        doubted = set(census.partial), set(census.ignored)
        _, complete = census.cover((period, *_EVERY_STUDY[1:]))
        if doubted == (census.partial, census.ignored):
            break
    found = [study for study in census.found.values() if period.holds(study) is not False]
    return sorted(found, key=lambda study: (study.day or date.min, study.second or 0, study.uid)), complete


class _Census:
    def __init__(self, search: Callable[[dict[str, str]], SearchReply]) -> None:
        self._search = search
        self._answers: dict[_Query, tuple[list[Study], bool]] = {}
        self._largest = 0
        self.found: dict[str, Study] = {}
        self.partial: set[str] = set()
        """Keys that some study lacks, so that parts by that key may not cover the whole."""
        self.ignored: set[str] = set()
        """Keys by which the server does not filter."""

    def cover(self, query: _Query) -> tuple[set[str], bool]:
        """The UIDs that a query matches, and whether they are shown to be all."""
        studies, cut = self._ask(query)
        uids = {study.uid for study in studies}
        if not cut and len(studies) < max(self._largest, 2):
            return uids, True
        for at in sorted(range(len(query)), key=lambda at: query[at].key in self.partial):
            key = query[at].key
            parts = [(*query[:at], part, *query[at + 1 :]) for part in query[at].split(studies)]
            covered = [self.cover(part) for part in parts if self._is_honoured(key, part)]
            if not parts or key in self.ignored:
                continue
            inside, whole = set().union(*(found for found, _ in covered)), all(whole for _, whole in covered)
            if whole and not uids <= inside:
                self.partial.add(key)
            uids |= inside
            if key not in self.partial:
                return uids, whole
            break
        return uids, not cut and len(self.found) == len(studies) < SMALLEST_CAP

    def _is_honoured(self, key: str, query: _Query) -> bool:
        if key not in self.ignored:
            self._ask(query)
        return key not in self.ignored

    def _ask(self, query: _Query) -> tuple[list[Study], bool]:
        if query not in self._answers:
            answer = self._search({part.key: str(part) for part in query if str(part).strip("-")})
            studies = [self.found.setdefault(study.uid, study) for study in map(_study, answer.records)]
            self._answers[query] = studies, answer.cut
            self._largest = max(self._largest, len(studies))
            for part in query:
                held = {part.holds(study) for study in studies}
                self.partial |= {part.key} if None in held else set()
                self.ignored |= {part.key} if False in held else set()
        return self._answers[query]
