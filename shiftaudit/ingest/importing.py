"""Take tables of labels, scores and attributes into the history."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables import Kind, Table, read_table
from shiftaudit.results.tables.cells import tidy
from shiftaudit.results.tables.grids import SUFFIXES, load
from shiftaudit.store import Snapshot, Workspace
from shiftaudit.store.imports import (
    ImportLog,
    Matching,
    append_import,
    attribute_readers,
    hashed_rows,
    images_without,
    matching,
    misfits,
)
from shiftaudit.store.joins import Pending

if TYPE_CHECKING:
    from shiftaudit.models import TaskModel


class Request(NamedTuple):
    kind: Kind
    path: Path
    site: str | None = None
    """Limits the table to the images that were ingested under this site."""


@dataclass(frozen=True, repr=False)
class Imported:
    """A table that was new to the store."""

    path: Path
    matching: Matching
    images_without: list[str]
    """The case ids of stored images that no table of this kind describes."""
    withheld: tuple[str, ...]
    notices: tuple[str, ...]
    """Counts and row numbers only, so fit for a log."""


def listed_tables(tables: plan.Tables, site: str | None = None) -> list[Request]:
    return [
        Request(kind, path, site)
        for kind in (Kind.ATTRIBUTES, Kind.SCORES, Kind.LABELS)
        for place in getattr(tables, kind)
        for path in table_files(place)
    ]


def table_files(place: Path) -> list[Path]:
    """The file itself, or a folder's tables in order of name, without hidden files and Excel's locks."""
    if not place.is_dir():
        return [place]
    found = (path for path in place.rglob("[!.~]*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(found)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Tell the operator's terminal which table a problem is in."""
    try:
        yield
    except ShiftAuditError as error:
        raise ShiftAuditError(str(error), f"{path}; {error.private}".removesuffix("; ")) from None


def parse(kind: Kind, content: bytes, columns: Mapping[str, str]) -> Table:
    return read_table(content, kind, columns, attribute_readers() if kind == Kind.ATTRIBUTES else None)


def check_labels(snapshot: Snapshot, table: Table) -> None:
    if words := misfits(snapshot, table):
        classes = snapshot.classes
        raise ShiftAuditError(
            classes.problem, f"labels: {', '.join(words[:8])}; classes: {', '.join(classes.names)}"
        )


def import_tables(
    workspace: Workspace,
    requests: Sequence[Request],
    *,
    columns: Mapping[str, str] | None = None,
    model: "TaskModel | None" = None,
) -> tuple[list[Imported], list[ShiftAuditError]]:
    """Store each table that is new, in order. Return those, and the problems of those that were refused."""
    store, columns = workspace.store, {**workspace.plan.columns, **(columns or {})}
    imported, problems, fresh = [], [], []
    with workspace.lock("tables"):
        log = ImportLog(store)
        for kind, path, site in requests:
            site = tidy(site or "") or None
            try:
                with naming(path):
                    content = load(path)
                    if not log.has(
                        *(identity := log.identify(path, content, kind, site, sorted(columns.items())))
                    ):
                        table = parse(kind, content, columns)
                        fresh.append((path, table, hashed_rows(store.key, table, site, *identity)))
            except ShiftAuditError as error:
                problems.append(error)
        if not fresh:
            return [], problems

        pending = [Pending(rows) for *_, rows in fresh]
        classes = (model.classes, model.multi_label) if model else None
        with Snapshot(
            store, None, model.id if model else None, pending=pending, model_classes=classes
        ) as snapshot:
            without = {kind: images_without(snapshot, kind) for kind in {table.kind for _, table, _ in fresh}}
            for number, (path, table, rows) in enumerate(fresh):
                try:
                    with naming(path):
                        check_labels(snapshot, table)
                except ShiftAuditError as error:
                    problems.append(error)
                    continue
                met = matching(snapshot, table, number)
                notices = (*table.notices, *met.notices, *_advice(snapshot, met, model))
                append_import(store, rows)
                imported.append(Imported(path, met, without[table.kind], table.withheld, notices))
    return imported, problems


def _advice(snapshot: Snapshot, met: Matching, model: "TaskModel | None") -> Iterator[str]:
    if met.unmatched:
        yield "Unmatched rows are kept, and count once their images are ingested."
    if met.kind == Kind.SCORES and model:
        yield "The plan names a model, so audits use its scores and not this table's."
    if met.kind != Kind.ATTRIBUTES:
        yield from snapshot.classes.notices
