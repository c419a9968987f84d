"""Folders as Cases, for comparing, evaluating and training, without touching the monitoring history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import pyarrow as pa

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.importing import check_labels, listed_tables, naming, parse
from shiftaudit.ingest.ingest import Progress, Run, carry_out, plan_ingest, quietly, run_locally
from shiftaudit.ingest.shards import COPY
from shiftaudit.models import TaskModel, describe_encoder
from shiftaudit.results.tables import Kind, Table
from shiftaudit.results.tables.grids import load
from shiftaudit.store import Cases, Snapshot, Workspace
from shiftaudit.store.database import hashes
from shiftaudit.store.imports import hashed_rows, images_without, matching
from shiftaudit.store.joins import Pending
from shiftaudit.store.schema import Outcome

INELIGIBLE = "Not eligible by the values in an attributes table."
_NO_TABLES = plan.Tables()


@dataclass(frozen=True, repr=False)
class Loaded:
    cases: Cases
    accounting: Accounting
    paths: list[Path]
    """The file of each case."""


@dataclass(frozen=True, repr=False)
class _Given:
    path: Path
    table: Table
    part: int | None


def load_folder(
    workspace: Workspace,
    folder: Path,
    *,
    site: str | None = None,
    tables: plan.Tables = _NO_TABLES,
    model: TaskModel | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quietly,
    run: Run = run_locally,
) -> tuple[Cases, Accounting]:
    source = plan.Source(folder=folder, site=site)
    [loaded] = load_folders(
        workspace, [source], tables=tables, model=model, columns=columns, progress=progress, run=run
    )
    return loaded.cases, loaded.accounting


def load_folders(
    workspace: Workspace,
    sources: Sequence[plan.Source],
    *,
    tables: plan.Tables = _NO_TABLES,
    model: TaskModel | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quietly,
    run: Run = run_locally,
) -> list[Loaded]:
    """The images that are in each folder now, with the same classes, patient codes and notices.

    `tables` may describe any of the folders; a source's own tables describe that folder alone.
    """
    store, columns = workspace.adhoc, {**workspace.plan.columns, **(columns or {})}
    given = []
    for part, listed in [
        (None, tables),
        *enumerate(sources),
    ]:  # Before the images: a bad table fails at once.
        for kind, path, _ in listed_tables(listed):
            with naming(path):
                given.append(_Given(path, parse(kind, load(path), columns), part))

    accounts, stamps = [], []
    for part, source in enumerate(sources):
        work = plan_ingest(workspace, store, source.folder, source.site, model)
        accounts.append(carry_out(work, progress, run, f"Reading folder {part + 1} of {len(sources)}"))
        rejected = {
            path for path, outcome, _ in accounts[-1].entries if outcome in (Outcome.SKIPPED, Outcome.BROKEN)
        }
        stamps.append({stamp: path for path, stamp in work.stamps.items() if path not in rejected})
    parts = pa.array([part for part, files in enumerate(stamps) for _ in files], pa.int32())
    only = pa.table({"stamp": hashes([stamp for files in stamps for stamp in files]), "part": parts})
    makers = describe_encoder(workspace.plan.encoder, model).id, model.id if model else None

    def snapshot_with(tables: Sequence[_Given]) -> Snapshot:
        pending = [Pending(hashed_rows(store.key, one.table), one.part) for one in tables]
        return Snapshot(store, *makers, pending=pending, only=only)

    if any(one.table.key_column == "file" for one in given):
        with snapshot_with(given) as trial:
            given = [_by_name_if_lost(trial, one, number) for number, one in enumerate(given)]
    with snapshot_with(given) as snapshot:
        notices = tuple(_check_tables(snapshot, given, sources, model)) if all(stamps) else ()
        cases, origins = snapshot.cases(), snapshot.origins()
        held = snapshot.rows("SELECT DISTINCT part, stamp, image FROM readable WHERE part NOT NULL")
    cases = replace(cases, notices=(*notices, *cases.notices))

    loaded = []
    for part, accounting in enumerate(accounts):
        mine = origins["part"].to_numpy() == part
        images = origins["image"].filter(mine).to_pylist()
        image_in = {stamps[part][stamp]: image for its_part, stamp, image in held if its_part == part}
        recounted, files = _recount(accounting, image_in, set(images))
        loaded.append(Loaded(cases.take(mine), recounted, [Path(files[image]) for image in images]))
    return loaded


def _by_name_if_lost(snapshot: Snapshot, given: _Given, number: int) -> _Given:
    """If no path in a table fits, the files were moved since it was written, and go by their names."""
    table = given.table
    if table.key_column != "file" or len(matching(snapshot, table, number).unmatched) < len(table.keys):
        return given
    notice = f"No path in the {table.kind} table fits the folders, so its rows were matched by file name."
    names = [PurePosixPath(key).name for key in table.keys]
    return replace(given, table=replace(table, keys=names, notices=(*table.notices, notice)))


def _check_tables(
    snapshot: Snapshot, given: Sequence[_Given], sources: Sequence[plan.Source], model: TaskModel | None
) -> Iterator[str]:
    meetings = [matching(snapshot, one.table, number) for number, one in enumerate(given)]
    for one, met in zip(given, meetings, strict=True):
        with naming(one.path):
            if met.ambiguous and one.table.key_column == "file":
                raise ShiftAuditError(
                    f"{len(met.ambiguous):,} rows of the {met.kind} table, such as row {met.ambiguous[0]}, "
                    "fit several images; put the folder before each file name, as in reference/1.dcm."
                )
            if not any(other.matched for other in meetings if other.kind == met.kind):
                raise ShiftAuditError(
                    f"No row of the {met.kind} table matches an image by {one.table.key_column}; "
                    "check that it describes these folders, and that no leading zeros were lost.",
                    f"first key: {one.table.keys[0]}",
                )
            check_labels(snapshot, one.table)
        yield from (*one.table.notices, *met.notices)
    for kind in dict.fromkeys(met.kind for met in meetings):
        if kind == Kind.SCORES and model:
            yield "A model was given, so its scores were used and not the table's."
            continue
        for part in range(len(sources)):
            [(total,)] = snapshot.rows("SELECT count(*) FROM described WHERE part = ?", part)
            cases = images_without(snapshot, kind, part)
            if cases and not (kind == Kind.LABELS and len(cases) == total):  # A target is seldom labelled.
                yield (
                    f"{len(cases):,} of the {total:,} images in folder {part + 1} have no {kind} row "
                    f"(such as case {', '.join(cases[:3])})."
                )


def _recount(
    accounting: Accounting, image_in: Mapping[str, int], eligible: set[int]
) -> tuple[Accounting, dict[int, str]]:
    """Count duplicates within this folder alone, whatever else was once compared. Name each image's file."""
    new = {image_in[path] for path, _ in accounting.files(Outcome.INGESTED)}
    entries, files = [], dict[int, str]()
    for path, outcome, reason in sorted(accounting.entries):
        if (image := image_in.get(path)) is None:
            entries.append((path, outcome, reason))
        elif image not in eligible:
            entries.append((path, Outcome.SKIPPED, INELIGIBLE))
        elif files.setdefault(image, path) != path:
            entries.append((path, Outcome.DUPLICATE, COPY))
        else:
            entries.append((path, Outcome.INGESTED if image in new else Outcome.ALREADY_SEEN, ""))
    return Accounting(entries, accounting.unreadable), files
