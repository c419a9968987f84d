"""Which scanners and products are no longer monitored, by decision."""

import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from shiftaudit.store.journal import Act, ActKind, Journal


@dataclass(frozen=True)
class Retirements:
    acts: list[Act]

    @classmethod
    def of(cls, journal: Journal) -> Self:
        """A later baseline brings a retired scanner back."""
        frozen = {act.detail["scanner_id"]: act.number for act in journal.standing(ActKind.BASELINE)}
        retirements = journal.standing(ActKind.RETIREMENT)
        return cls(
            [
                act
                for act in retirements
                if frozen.get(act.detail["scanner_id"], 0) < act.number or act.detail["product"]
            ]
        )

    def cover(self, scanner: Collection[str], product: str | None, week: int) -> bool:
        """`scanner` is every id that one scanner has had. Without `product`, it is about the whole."""
        return any(
            act.detail["from_week"] <= week
            and act.detail["scanner_id"] in (None, *scanner)
            and act.detail["product_id"] in (None, product)
            for act in self.acts
        )

    def ever(self, scanner: Collection[str], product: str | None) -> bool:
        return self.cover(scanner, product, sys.maxsize)
