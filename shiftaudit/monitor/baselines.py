"""Baselines: lists of a scanner's own images, each fixed by a recorded decision."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Self

import numpy as np

from shiftaudit.audit.provenance import sha256_of
from shiftaudit.calendar import monday, week_of, weeks_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Scanner, Selection, Snapshot
from shiftaudit.store.journal import Act


@dataclass(frozen=True, eq=False)
class Baseline:
    id: str
    """Its `sha256` when it was set."""
    scanner: Scanner
    first_day: date
    last_day: date
    slots: np.ndarray = field(repr=False)
    """Its members that still count. Images that arrive later never join, even if taken in the period."""
    number: int = 0
    """That of the decision."""

    @classmethod
    def from_act(cls, act: Act, snapshot: Snapshot) -> Self:
        """It follows its members to whichever scanner most of them belong to today."""
        decision = act.detail
        if members_hash(act.members) != decision["members"]:
            raise ShiftAuditError(
                f"The list of baseline {act.number} does not match its hash; restore the store from a backup."
            )
        slots = snapshot.holding(act.members)
        scanner = Scanner(decision["scanner_id"], decision["scanner"], decision["site"], {})
        if len(slots):
            place = np.bincount(snapshot.scanner[slots]).argmax()
            scanner, slots = list(snapshot.scanners.values())[place], slots[snapshot.scanner[slots] == place]
        first, last = (date.fromisoformat(decision[day]) for day in ("first_day", "last_day"))
        scanner = snapshot.scanners.get(scanner.id, scanner)
        return cls(decision["sha256"], scanner, first, last, slots, act.number)

    def sha256(self, selections: Iterable[Selection]) -> str:
        """A hash of the very images that the products are compared with."""
        lists = {tuple(one.snapshot.digests(one.admitted(self.slots))) for one in selections}
        return sha256_of([[digest for one in sorted(lists) for digest in one], self.first_day, self.last_day])

    def weekly_counts(self, days: np.ndarray) -> np.ndarray:
        """Images in each whole week, from the first that the scanner worked."""
        weeks = weeks_of(days[~np.isnat(days)])
        last = week_of(self.last_day)
        whole = [week for week in range(weeks.min(initial=last + 1), last + 1) if self._covers(week)]
        return np.array([(weeks == week).sum() for week in whole or np.unique(weeks)])

    def _covers(self, week: int) -> bool:
        return self.first_day <= monday(week) and (self.last_day - monday(week)).days >= 4


def members_hash(members: np.ndarray) -> str:
    return hashlib.sha256(np.sort(members).astype("<u8").tobytes()).hexdigest()


def in_force(baselines: Iterable[Baseline], week: int) -> dict[str, Baseline]:
    """By scanner id, the latest decision whose period was over when the week began."""
    return {baseline.scanner.id: baseline for baseline in baselines if baseline.last_day < monday(week)}
