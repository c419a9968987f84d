"""Take folders of images into a store, doing only the work that is outstanding."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.importing import Imported, import_tables, listed_tables
from shiftaudit.ingest.runs import note_run
from shiftaudit.ingest.shards import Job, Shard, Waiting, embed_shard, read_shard, score_shard, store_shard
from shiftaudit.ingest.sources.folder import find_files
from shiftaudit.models import TaskModel, describe_encoder, describe_model
from shiftaudit.results.tables.cells import tidy
from shiftaudit.store import Store, Workspace
from shiftaudit.store.schema import Outcome
from shiftaudit.store.seen import last_attempts

__all__ = [
    "Accounting",
    "Progress",
    "Run",
    "Shard",
    "embed_shard",
    "ingest_folder",
    "ingest_sources",
    "plan_ingest",
    "planned_model",
    "read_shard",
    "run_locally",
    "score_shard",
    "store_shard",
]

Progress = Callable[[str, int, int], None]
"""Told the step, the files done and the files to do."""

Run = Callable[[Sequence[Shard]], Iterable[Accounting]]
"""Takes each shard through the four steps, in any order, and yields what `store_shard` returned."""

FEWEST_IN_SHARD, MOST_IN_SHARD = 32, 256
PIXELS_IN_SHARD = 32_000_000
_WHOLE_BATCHES = 32  # A part-filled batch costs as much as a full one.
_OWN_FOLDERS = ("store", "adhoc", "locks", "reports", "prefect", "frozen", "runs", "back-tests", "notified")
"""Left out where the workspace lies inside a source, or each run would find the last one's files."""


@dataclass(frozen=True, repr=False)
class IngestPlan:
    shards: list[Shard]
    settled: Accounting
    """The files that need no work. A skipped file or a duplicate keeps that outcome, with its reason."""
    stamps: dict[str, int]
    """For each path, the hash that stands for the file as it is now."""


@dataclass(frozen=True)
class SourcesReport:
    accounting: Accounting
    tables: list[Imported]
    problems: list[ShiftAuditError]
    """A source or a table that cannot be read does not hold up the others. The run has still failed."""


def quietly(step: str, done: int, total: int) -> None:
    """The progress of a run that nobody watches."""


def planned_model(workspace: Workspace) -> TaskModel | None:
    return describe_model(workspace.plan.model.path) if workspace.plan.model.path else None


def plan_ingest(
    workspace: Workspace, store: Store, folder: Path, site: str | None = None, model: TaskModel | None = None
) -> IngestPlan:
    """Sort a folder's files into those that are settled and shards of those that are not."""
    folder = Path(folder).expanduser().resolve()
    listing = find_files(folder)
    job = Job(store, folder, tidy(site or "") or None, describe_encoder(workspace.plan.encoder, model), model)
    own_folders = tuple(f"{workspace.root / name}{os.sep}" for name in _OWN_FOLDERS)
    stamps = {
        file.path: store.key.hash("stamp", *file, folder, job.site)
        for file in listing.files
        if not file.path.startswith(own_folders)
    }
    attempts, rules = last_attempts(store, list(stamps.values()), *job.makers), job.rules
    # The history keeps an image that was eligible when it came. A comparison follows today's rules.
    lasting = store.root == workspace.store.root

    settled, waiting = Accounting(unreadable=listing.unreadable), []
    for path, stamp in stamps.items():
        last = attempts.get(stamp)
        if last is None or last.outcome == Outcome.BROKEN:
            waiting.append(Waiting(path, stamp, last.reason if last else None))
        elif last.outcome == Outcome.SKIPPED and last.rules == rules:
            settled.entries.append((path, last.outcome, last.reason))
        elif last.complete and (lasting or last.rules == rules):
            copy = last.outcome == Outcome.DUPLICATE
            settled.entries.append(
                (path, last.outcome, last.reason) if copy else (path, Outcome.ALREADY_SEEN, "")
            )
        else:
            waiting.append(Waiting(path, stamp, None))

    # Several shards even of a small folder, so that reading overlaps inference.
    size = min(max(len(waiting) // 8, FEWEST_IN_SHARD), MOST_IN_SHARD)
    size = max(1, min(size, PIXELS_IN_SHARD // sum(rows * columns for rows, columns in job.sizes)))
    size = size // _WHOLE_BATCHES * _WHOLE_BATCHES or size
    shards = [Shard(job, waiting[start : start + size]) for start in range(0, len(waiting), size)]
    return IngestPlan(shards, settled, stamps)


def run_locally(shards: Sequence[Shard]) -> Iterator[Accounting]:
    """Read the next shard while the networks work on this one, so two are in memory at most."""
    with ThreadPoolExecutor(1) as reader:
        ahead = [reader.submit(read_shard, shard) for shard in shards[:1]]
        for place in range(len(shards)):
            decoded = ahead.pop().result()
            ahead = [reader.submit(read_shard, shard) for shard in shards[place + 1 : place + 2]]
            yield store_shard(decoded, embed_shard(decoded), score_shard(decoded))


def carry_out(plan: IngestPlan, progress: Progress, run: Run, step: str = "Reading images") -> Accounting:
    accounting = Accounting(plan.settled.entries, plan.settled.unreadable)
    if plan.shards:
        progress(step, len(accounting), len(plan.stamps))
        for stored in run(plan.shards):
            accounting += stored
            progress(step, len(accounting), len(plan.stamps))
    return accounting


def ingest_folder(
    workspace: Workspace,
    store: Store,
    folder: Path,
    *,
    site: str | None = None,
    model: TaskModel | None = None,
    progress: Progress = quietly,
    run: Run = run_locally,
) -> Accounting:
    accounting = carry_out(plan_ingest(workspace, store, folder, site, model), progress, run)
    note_run(workspace, "ingest")
    return accounting


def ingest_sources(
    workspace: Workspace, *, progress: Progress = quietly, run: Run = run_locally
) -> SourcesReport:
    """Take every source of the plan, and then their tables, into the history."""
    if not workspace.plan.sources:
        raise ShiftAuditError(
            "The plan has no sources; name a folder, or add [[sources]] to shiftaudit.toml."
        )
    model, accounting, problems, requests = planned_model(workspace), Accounting(), [], []
    for number, source in enumerate(workspace.plan.sources, 1):
        try:
            work = plan_ingest(workspace, workspace.store, source.folder, source.site, model)
            accounting += carry_out(work, progress, run)
        except ShiftAuditError as error:
            problems.append(ShiftAuditError(f"Source {number}: {error}", error.private))
        requests += listed_tables(source, source.site)
    imported, refused = import_tables(workspace, requests, model=model)
    if not problems:
        note_run(workspace, "ingest")
    return SourcesReport(accounting, imported, problems + refused)
