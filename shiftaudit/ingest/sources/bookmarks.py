"""Where the last listing of a PACS left off, so that each night asks it only for what may be new.

A bookmark holds days and keyed hashes. It says what was listed, and the store says what was taken in, so a
run that dies at any point loses nothing. Without the file, the whole period is listed again.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import BaseModel, ValidationError

from shiftaudit.durable import lock_file, write_whole
from shiftaudit.ingest.sources.entries import SourceFile


class Listed(BaseModel):
    """A study, and the stamp of each of its files; None if they could not be listed."""

    day: date
    files: list[int] | None


class Position(BaseModel):
    """What one listing found. The next need not ask for days before `start`, unless a file is outstanding."""

    start: date = date.min
    studies: dict[int, Listed] = {}


@dataclass(frozen=True, repr=False)
class Bookmark:
    """`stamp` gives an entry's keyed hash, and `settled` picks those stamps that need no more work."""

    path: Path
    stamp: Callable[[SourceFile], int]
    settled: Callable[[list[int]], Collection[int]]

    def resume(self) -> Position:
        """The day from which to list, and the studies whose files are all settled."""
        try:
            page = Position.model_validate_json(self.path.read_bytes())
        except (OSError, ValidationError):
            return Position()
        settled = set(self.settled([file for study in page.studies.values() for file in study.files or ()]))
        done = {
            stamp: study
            for stamp, study in page.studies.items()
            if study.files is not None and settled.issuperset(study.files)
        }
        outstanding = [study.day for stamp, study in page.studies.items() if stamp not in done]
        return Position(start=min([page.start, *outstanding]), studies=done)

    def listed(self, day: date | None, entries: list[SourceFile] | None) -> Listed:
        return Listed(day=day or date.min, files=None if entries is None else list(map(self.stamp, entries)))

    def keep(self, page: Position) -> None:
        with lock_file(self.path.with_name("writer.lock")):
            write_whole(self.path, page.model_dump_json().encode())
