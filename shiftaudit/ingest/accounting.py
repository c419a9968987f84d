"""What became of each file that an ingest found."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.importing import Imported
from shiftaudit.results.messages.deliveries import Delivery
from shiftaudit.results.result import Result
from shiftaudit.store.schema import Outcome


class Accounting:
    """Every file has one outcome, so the five counts add up to the files found.

    The paths are for the operator's terminal. This is no dataclass, so that nothing walks or prints them.
    """

    def __init__(self, entries: Iterable[tuple[str, Outcome, str]] = (), unreadable: int = 0) -> None:
        self.entries = list(entries)
        """Each file's path, outcome and reason."""
        self.doubts: list[ShiftAuditError] = []
        """Why a PACS may hold files that were not found."""
        self.imported: list[Imported] = []
        self.refused: list[ShiftAuditError] = []
        """What became of the results that were among the images."""
        self.remarks: list[str] = []
        self.results: dict[str, list[Result]] = {}
        """By product, the results that were found among the images and are not yet imported."""
        self.receipts: list[dict[str, Any]] = []
        """The records of their files, which are stored once they are."""
        self.unreadable = unreadable
        """Folders and links that could not be looked into, whose files are in no count."""

    def __iadd__(self, other: "Accounting") -> "Accounting":
        self.entries += other.entries
        self.doubts += other.doubts
        self.imported += other.imported
        self.refused += other.refused
        self.remarks += other.remarks
        self.receipts += other.receipts
        for product, results in other.results.items():
            self.results.setdefault(product, []).extend(results)
        self.unreadable += other.unreadable
        return self

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"Accounting({self.counts})"

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(outcome for _, outcome, _ in self.entries)
        return {outcome.value: counts[outcome] for outcome in Outcome}

    @property
    def reasons(self) -> dict[tuple[str, str], int]:
        """Files by outcome and reason. The reason is empty where the outcome says it all."""
        counts = Counter((outcome, reason) for _, outcome, reason in self.entries)
        order = sorted(counts, key=lambda pair: (list(Outcome).index(pair[0]), pair[1]))
        return {(outcome.value, reason): counts[outcome, reason] for outcome, reason in order}

    @property
    def notices(self) -> tuple[str, ...]:
        closed = f"{self.unreadable:,} folders or links could not be opened; check their permissions."
        return (*[closed] * bool(self.unreadable), *dict.fromkeys(self.remarks))

    def take_results(self) -> tuple[dict[str, Delivery], list[dict[str, Any]]]:
        """Hand over the results, by product, and their files' records."""
        taken = {product: Delivery(results) for product, results in self.results.items()}, self.receipts
        self.results, self.receipts = {}, []
        return taken

    def files(self, outcome: str) -> list[tuple[str, str]]:
        """The path and reason of each file behind a count."""
        return sorted((path, reason) for path, its_outcome, reason in self.entries if its_outcome == outcome)
