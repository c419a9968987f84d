"""Take images into a store, doing only the work that is outstanding."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from shiftaudit.archive.losses import require_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import READER_VERSION
from shiftaudit.imaging.files import File
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.again import changing_site, count_lossy_copies
from shiftaudit.ingest.found import import_found
from shiftaudit.ingest.importing import Imported, import_tables
from shiftaudit.ingest.messages import Takers, among_images
from shiftaudit.ingest.pixelless import have_pixels, is_table, list_rows
from shiftaudit.ingest.products import planned_models
from shiftaudit.ingest.requests import Stray, planned_tables
from shiftaudit.ingest.row_keys import require_lasting_keys
from shiftaudit.ingest.runs import note_problems, note_run
from shiftaudit.ingest.shards import Job, Shard, Waiting, embed_shard, read_shard, score_shard, store_shard
from shiftaudit.ingest.sources import Listing, list_files
from shiftaudit.ingest.sources.bookmarks import Bookmark
from shiftaudit.ingest.stoppages import stoppages
from shiftaudit.models import TaskModel, describe_encoder
from shiftaudit.pacs import DicomWeb
from shiftaudit.plan import Feed
from shiftaudit.results.tables.cells import tidy
from shiftaudit.store import Store, Workspace
from shiftaudit.store.compaction import compact, tidy_up
from shiftaudit.store.journal import ActKind
from shiftaudit.store.schema import Outcome
from shiftaudit.store.seen import Attempt, last_attempts

Progress = Callable[[str, int, int], None]
"""Told the step, the files done and the files to do."""

Run = Callable[[Sequence[Shard]], Iterable[Accounting]]
"""Takes each shard through the four steps, in any order, and yields what `store_shard` returned."""

FEWEST_IN_SHARD, MOST_IN_SHARD = 32, 256
PIXELS_IN_SHARD, ROWS_IN_SHARD = 32_000_000, 20_000
_WHOLE_BATCHES = 32  # A part-filled batch costs as much as a full one.
_SHARDS_BETWEEN_COMPACTIONS = 64
WITHDRAWN = "Its ingest was withdrawn. Name the folder to `shiftaudit ingest` to take it in again."
_OWN_FOLDERS = (
    "store",
    "adhoc",
    "locks",
    "reports",
    "states",
    "prefect",
    "frozen",
    "runs",
    "back-tests",
    "nuisance",
    "notified",
)
"""Left out where the workspace lies inside a source, or each run would find the last one's files."""


@dataclass(frozen=True, repr=False)
class IngestPlan:
    job: Job
    shards: list[Shard]
    settled: Accounting
    """The files that need no work. A skipped file or a duplicate keeps that outcome, with its reason."""
    stamps: dict[str, int]
    """For each path, the hash that stands for the file as it is now."""
    files: dict[str, File]
    """For each path, what the reader opens."""


@dataclass(frozen=True)
class SourcesReport:
    accounting: Accounting
    tables: list[Imported]
    problems: list[ShiftAuditError]
    """A source or a table that cannot be read does not hold up the others. The run has still failed."""
    strays: Sequence[Stray] = ()
    """Files in the folders of tables that hold none."""


def quietly(step: str, done: int, total: int) -> None:
    """The progress of a run that nobody watches."""


def plan_ingest(
    workspace: Workspace,
    store: Store,
    place: Path | DicomWeb,
    site: str | None = None,
    models: Sequence[TaskModel] = (),
    *,
    scheduled: bool = False,
    embed: bool = True,
    columns: Mapping[str, str] | None = None,
    takers: Takers | None = None,
) -> IngestPlan:
    """Sort a source's files into those that are settled and shards of those that are not.

    A `scheduled` run leaves out the files of an ingest that was withdrawn. Without `embed`, no encoder runs.
    A table may stand for the files, with a row for each image. `columns` name its headings.
    `takers` are the products whose results may be among the images; in the history, the plan says which.
    """
    place = place if isinstance(place, DicomWeb) else Path(place).expanduser().resolve()
    plan, job = workspace.plan, Job(workspace, store, place, tidy(site or "") or None, None, (), pixels=False)
    job = replace(job, takers=among_images(workspace) if store == workspace.store else takers or {})
    listing = None if isinstance(place, DicomWeb) else _list_local(workspace, place, columns or {})
    if listing is None or have_pixels(listing.entries, plan):
        encoder = describe_encoder(plan.encoder, next(iter(models), None)) if embed else None
        job = replace(job, encoder=encoder, models=models, pixels=True)
    listing = listing or list_files(place, _bookmark(job) if scheduled else None)
    entries = listing.entries
    stamps = {entry.id: job.stamp(entry) for entry in entries}
    attempts, rules = last_attempts(store, list(stamps.values()), job.makers), job.rules

    settled = Accounting([(str(job.folder), Outcome.ALREADY_SEEN, "")] * listing.settled, listing.unreadable)
    settled.doubts, waiting = [listing.doubt] if listing.doubt else [], []
    require_lasting_keys(job, entries)
    if moving := changing_site(job, entries):
        settled.remarks.append(
            f"{len(moving):,} files were last ingested under another site, and now count for this one."
        )
    for path, _, file in entries:
        stamp = stamps[path]
        last = None if path in moving else attempts.get(stamp)
        if last and not job.pixels:  # No network is due.
            last = last._replace(complete=True)
        if last and (outcome := _as_before(last, rules, scheduled=scheduled)):
            settled.entries.append((path, *outcome))
        else:
            broken = last and last.outcome == Outcome.BROKEN and not last.withdrawn
            waiting.append(Waiting(path, file, stamp, last.reason if last and broken else None))

    # Several shards even of a small folder, so that reading overlaps inference.
    size = min(max(len(waiting) // 8, FEWEST_IN_SHARD), MOST_IN_SHARD)
    size = max(1, min(size, PIXELS_IN_SHARD // max(sum(job.views.values()), 1)))
    size = ROWS_IN_SHARD if is_table(place) else size // _WHOLE_BATCHES * _WHOLE_BATCHES or size
    shards = [Shard(job, waiting[start : start + size]) for start in range(0, len(waiting), size)]
    return IngestPlan(job, shards, settled, stamps, {entry.id: entry.file for entry in entries})


def _list_local(workspace: Workspace, place: Path, columns: Mapping[str, str]) -> Listing:
    if is_table(place):
        return list_rows(place, {**workspace.plan.columns, **columns}, workspace.plan.assume)
    listing, own = list_files(place), tuple(f"{workspace.root / name}{os.sep}" for name in _OWN_FOLDERS)
    return replace(listing, entries=[entry for entry in listing.entries if not entry.id.startswith(own)])


def _bookmark(job: Job) -> Bookmark:
    """One for each source and set of networks, so that a new network is given the whole period."""

    def settled(stamps: list[int]) -> list[int]:
        attempts, rules = last_attempts(job.store, stamps, job.makers), job.rules
        return [stamp for stamp, last in attempts.items() if _as_before(last, rules, scheduled=True)]

    name = job.store.key.hash("bookmark", repr(job.place), job.site, *sorted(job.makers), READER_VERSION)
    return Bookmark(job.workspace.root / "runs" / f"bookmark-{name:016x}.json", job.stamp, settled)


def _as_before(last: Attempt, rules: int, *, scheduled: bool) -> tuple[Outcome, str] | None:
    """The outcome of a file that need not be read again."""
    if last.withdrawn:
        return (Outcome.SKIPPED, WITHDRAWN) if scheduled else None
    if last.outcome == Outcome.BROKEN or (last.image is not None and not last.complete):
        return None
    if last.outcome == Outcome.SKIPPED:
        return (last.outcome, last.reason) if last.rules == rules else None
    return (last.outcome, last.reason) if last.outcome == Outcome.DUPLICATE else (Outcome.ALREADY_SEEN, "")


def run_locally(shards: Sequence[Shard]) -> Iterator[Accounting]:
    """Read the next shard while the networks work on this one, so two are in memory at most."""
    with ThreadPoolExecutor(1) as reader:
        ahead = [reader.submit(read_shard, shard) for shard in shards[:1]]
        if len(shards) > 1 and (job := shards[0].job).encoder:
            job.encoder.embed([], job.store.plan.compute.device)  # Meanwhile, load torch and the encoder.
        for place in range(len(shards)):
            decoded = ahead.pop().result()
            ahead = [reader.submit(read_shard, shard) for shard in shards[place + 1 : place + 2]]
            yield store_shard(decoded, embed_shard(decoded), score_shard(decoded))


def carry_out(plan: IngestPlan, progress: Progress, run: Run, step: str = "Reading images") -> Accounting:
    accounting = Accounting()
    accounting += plan.settled
    total = len(plan.settled) + sum(map(len, plan.shards))
    if plan.shards:
        progress(step, len(accounting), total)
        for done, stored in enumerate(run(plan.shards), 1):
            accounting += stored
            progress(step, len(accounting), total)
            if done % _SHARDS_BETWEEN_COMPACTIONS == 0 or done == len(plan.shards):
                if plan.job.store == plan.job.workspace.store:  # A comparison keeps its results in memory.
                    import_found(plan.job, accounting)
                compact(plan.job.store)
        if plan.job.store == plan.job.workspace.store:
            count_lossy_copies(plan.job, plan.stamps, accounting)
    return accounting


def ingest_folder(
    workspace: Workspace,
    place: Path | DicomWeb,
    *,
    site: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quietly,
    run: Run = run_locally,
) -> Accounting:
    """Take one folder, ZIP file or PACS into the history."""
    require_whole(workspace)
    work = plan_ingest(workspace, workspace.store, place, site, planned_models(workspace), columns=columns)
    accounting = carry_out(work, progress, run)
    note_run(workspace, "ingest")
    tidy_up(workspace.store)
    return accounting


def ingest_sources(
    workspace: Workspace, *, progress: Progress = quietly, run: Run = run_locally
) -> SourcesReport:
    """Take every source of the plan, and then their tables, into the history, and compact it."""
    models = check_plan(workspace)
    sources = [
        ingest_source(workspace, place, models, progress=progress, run=run)
        for place in range(len(workspace.plan.sources))
    ]
    return close_ingest(workspace, sources, import_planned_tables(workspace))


def check_plan(workspace: Workspace) -> tuple[TaskModel, ...]:
    """Refuse a workspace that cannot be ingested into. Gives the models that will score."""
    if not workspace.plan.sources:
        raise ShiftAuditError(
            "The plan has no sources; name a folder, or add [[sources]] to shiftaudit.toml."
        )
    require_whole(workspace)
    return planned_models(workspace)


def ingest_source(
    workspace: Workspace,
    place: int,
    models: Sequence[TaskModel],
    *,
    progress: Progress = quietly,
    run: Run = run_locally,
) -> SourcesReport:
    """Take in what is new in the plan's source at `place`, counted from 0."""
    feed, accounting = workspace.plan.sources[place], Accounting()
    try:
        work = plan_ingest(workspace, workspace.store, feed.place, feed.site, models, scheduled=True)
        _require_files(feed, work)
        accounting = carry_out(work, progress, run)
        if work.settled.doubts:
            raise work.settled.doubts[0]
    except ShiftAuditError as error:
        return SourcesReport(accounting, [], [ShiftAuditError(f"Source {place + 1}: {error}", error.private)])
    return SourcesReport(accounting, [], accounting.refused)


def import_planned_tables(workspace: Workspace) -> SourcesReport:
    strays: list[Stray] = []
    imported, refused = import_tables(workspace, planned_tables(workspace.plan), strays=strays)
    return SourcesReport(Accounting(), imported, [*refused, *stoppages(workspace)], strays)


def close_ingest(
    workspace: Workspace, sources: Sequence[SourcesReport], tables: SourcesReport
) -> SourcesReport:
    """Record how the run went, compact the store, and add up the reports."""
    accounting, problems = Accounting(), []
    for source in sources:
        accounting += source.accounting
        problems += source.problems
    if not problems:
        note_run(workspace, "ingest")
    note_problems(workspace, "ingest", problems + tables.problems)
    tidy_up(workspace.store)
    return replace(
        tables,
        accounting=accounting,
        tables=accounting.imported + tables.tables,
        problems=problems + tables.problems,
    )


def _require_files(feed: Feed, work: IngestPlan) -> None:
    """A share that is not mounted, or a mistyped path, looks like an empty folder."""
    if work.shards or len(work.settled) or feed.may_be_empty:
        return
    store, folder = work.job.store, work.job.folder
    used = store.key.hash("folder", folder) in (
        act.detail["folder"] for act in store.journal().standing(ActKind.INGEST)
    )
    if feed.folder:
        cause = (
            "though it has held images; check that its share is mounted"
            if used
            else "and no image has ever come from it; check its path"
        )
        raise ShiftAuditError(
            f"The folder is empty, {cause}. If it may be empty, set may_be_empty = true.", str(folder)
        )
    if used:
        raise ShiftAuditError(
            "The PACS lists no study, though it has held images; check the account's rights.", str(folder)
        )
