"""One store: what happened to each file, and the rows of imported tables."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from shiftaudit.plan import Plan
from shiftaudit.store.cases import Cases
from shiftaudit.store.database import connect, define_view, reading
from shiftaudit.store.durable import Series
from shiftaudit.store.hashing import Key
from shiftaudit.store.schema import FILES, TABLES
from shiftaudit.store.snapshot import Snapshot


@dataclass(frozen=True, repr=False)
class Store:
    root: Path
    key: Key
    plan: Plan

    @property
    def files(self) -> Series:
        return Series(self.root / "files", FILES)

    @property
    def tables(self) -> Series:
        return Series(self.root / "tables", TABLES)

    def count_images(self) -> int:
        with connect(self.root) as database, reading():
            define_view(database, "stored_files", self.files, 1, self.files.last())
            return database.execute("SELECT count(DISTINCT image) FROM stored_files").fetchall()[0][0]

    def snapshot(self, encoder_id: str | None, model_id: str | None, as_of: str | None = None) -> Snapshot:
        """Join images and tables once, to be asked many times. Without a model, scores come from tables."""
        return Snapshot(self, encoder_id, model_id, as_of)

    def catalogue(self, encoder_id: str | None, model_id: str | None, as_of: str | None = None) -> pa.Table:
        with self.snapshot(encoder_id, model_id, as_of) as snapshot:
            return snapshot.catalogue()

    def cases(
        self,
        encoder_id: str | None,
        model_id: str | None,
        *,
        scanner: str | None = None,
        first_day: date | None = None,
        last_day: date | None = None,
        as_of: str | None = None,
    ) -> Cases:
        with self.snapshot(encoder_id, model_id, as_of) as snapshot:
            return snapshot.cases(scanner=scanner, first_day=first_day, last_day=last_day)
