"""The numbered acts that made a store what it is: ingests, imports and decisions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa


class ActKind(StrEnum):
    INGEST = "ingest"
    IMPORT = "import"
    BASELINE = "baseline"
    WITHDRAWAL = "withdrawal"
    RETIREMENT = "retirement"
    ERASURE = "erasure"
    LOSS = "loss"

    @property
    def is_decision(self) -> bool:
        """A person took it, so the ledger has it too."""
        return self not in (ActKind.INGEST, ActKind.IMPORT)


@dataclass(frozen=True)
class Act:
    number: int
    batch: int
    """The store's count of imports and decisions, from which on this one holds."""
    time: datetime
    kind: ActKind
    detail: dict[str, Any]
    members: np.ndarray = field(repr=False, compare=False)
    """Hashes: a baseline's images, withdrawn images, or everything that an erasure keeps out."""


@dataclass(frozen=True)
class Journal:
    acts: Sequence[Act]
    """Oldest first."""

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        plain = rows.drop_columns("members").to_pylist()
        return cls(
            [
                Act(
                    row["id"],
                    row["batch"],
                    row["time"],
                    ActKind(row["kind"]),
                    json.loads(row["detail"]),
                    members.values.to_numpy(),
                )
                for row, members in zip(plain, rows["members"], strict=True)
            ]
        )

    def until(self, batch: int) -> "Journal":
        return Journal([act for act in self.acts if act.batch <= batch or act.kind is ActKind.INGEST])

    @cached_property
    def withdrawn(self) -> dict[int, int]:
        """The acts that no longer count, each with its withdrawal. A withdrawal can be withdrawn too."""
        withdrawn: dict[int, int] = {}
        for act in reversed(self.acts):
            if act.kind is ActKind.WITHDRAWAL and act.number not in withdrawn and "withdraws" in act.detail:
                withdrawn[act.detail["withdraws"]] = act.number
        return withdrawn

    def standing(self, *kinds: ActKind) -> Iterator[Act]:
        return (act for act in self.acts if act.kind in kinds and act.number not in self.withdrawn)

    def members(self, kind: ActKind) -> np.ndarray:
        return joined(act.members for act in self.standing(kind))


def joined(hashes: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.uint64), *hashes])
