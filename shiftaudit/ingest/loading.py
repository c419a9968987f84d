"""Folders as Cases, for comparing, evaluating and training, without touching the monitoring history."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.files import File
from shiftaudit.ingest import class_folders
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.importing import Undescribed, check_labels, naming, unread_findings
from shiftaudit.ingest.ingest import Progress, Run, carry_out, plan_ingest, quietly, run_locally
from shiftaudit.ingest.messages import AMONG_IMAGES, among_images, read_messages
from shiftaudit.ingest.news import as_delivered, delivered
from shiftaudit.ingest.pixelless import own_tables
from shiftaudit.ingest.products import scored_by
from shiftaudit.ingest.requests import Stray, TableRequest, about_strays, listed_tables, table_content
from shiftaudit.ingest.shards import COPY
from shiftaudit.mappings import Results
from shiftaudit.models import Encoder, TaskModel
from shiftaudit.results.messages.deliveries import Delivery
from shiftaudit.results.reports.cells import split_reports
from shiftaudit.results.tables import KeyedTable, Kind, read_table
from shiftaudit.results.tables.classes import Classes
from shiftaudit.store import Cases, Product, Selection, Snapshot, Workspace
from shiftaudit.store.database import hashes
from shiftaudit.store.eligibility import exclusion
from shiftaudit.store.imports import matching, prepare
from shiftaudit.store.products import Findings
from shiftaudit.store.schema import Outcome
from shiftaudit.store.unnamed import keep_labels

_NO_TABLES = plan.Tables()


@dataclass(frozen=True, repr=False)
class Loaded:
    cases: Cases
    accounting: Accounting
    paths: list[Path]
    """The file of each case."""
    classes: Classes
    files: list[File]
    """What the reader opens for each case, which in a ZIP file or a PACS is no path."""
    encoder: Encoder | None
    """None where no image was embedded."""


@dataclass(frozen=True, repr=False)
class _Given:
    path: Path
    table: KeyedTable
    part: int | None
    delivery: Delivery | None = None


def load_folders(
    workspace: Workspace,
    sources: Sequence[plan.Source],
    product: Product,
    *,
    tables: plan.Tables = _NO_TABLES,
    model: TaskModel | None = None,
    columns: Mapping[str, str] | None = None,
    embed: bool = True,
    progress: Progress = quietly,
    run: Run = run_locally,
) -> list[Loaded]:
    """The images that are in each folder now, with the same classes, patient codes and notices.

    `sources` is one folder, or a reference and a target. `tables` may describe either, and a source's own
    tables describe that folder alone.
    """
    store, columns = workspace.adhoc, {**workspace.plan.columns, **(columns or {})}
    names = ("the reference", "the target") if len(sources) > 1 else ("the folder",)  # A path is private.
    # Before the images, so that a bad table fails at once.
    own = [own_tables(source.folder, columns) for source in sources]
    given, passed_over = _read_tables(
        [*enumerate(own), (None, tables), *enumerate(sources)], columns, workspace, product
    )

    product, accounts, stamps, opened = scored_by(product, model), [], [], dict[str, File]()
    encoder: Encoder | None = None
    mapping = among_images(workspace).get(product.name, product.settings.results)
    scored = {one.part for one in given if one.table.kind is Kind.SCORES}
    for part, source in enumerate(sources):
        work = plan_ingest(
            workspace,
            store,
            source.place,
            source.site,
            [model] if model else [],
            embed=embed,
            columns=columns,
            takers={product.name: mapping}
            if mapping.among_images and not model and not scored & {None, part}
            else None,
        )
        if model and not work.job.pixels:
            raise ShiftAuditError(
                "A model needs pixels, and these images have none; give its results with --scores.",
                str(source.folder),
            )
        encoder = encoder or work.job.encoder
        if work.settled.doubts:  # Findings from part of a period could mislead, and nothing would say so.
            raise work.settled.doubts[0]
        accounts.append(carry_out(work, progress, run, f"Reading {names[part]}"))
        opened |= work.files
        rejected = {
            path for path, outcome, _ in accounts[-1].entries if outcome in (Outcome.SKIPPED, Outcome.BROKEN)
        }
        stamps.append({stamp: path for path, stamp in work.stamps.items() if path not in rejected})
    try:
        given += _found_among_images(accounts, product)
    except ShiftAuditError as error:
        if mapping != Results():
            raise
        passed_over.append(f"Structured reports were not taken as results. {error}")
    parts = pa.array([part for part, files in enumerate(stamps) for _ in files], pa.int32())
    only = pa.table({"stamp": hashes([stamp for files in stamps for stamp in files]), "part": parts})

    def snapshot_with(tables: Sequence[_Given]) -> Snapshot:
        pending = [prepare(store.key, one.table, product)._replace(part=one.part) for one in tables]
        pending = [
            as_delivered(p, one.delivery, workspace) if one.delivery else p
            for p, one in zip(pending, tables, strict=True)
        ]
        return Snapshot(store, pending=pending, only=only)

    def fit(tables: Sequence[_Given]) -> None:
        with snapshot_with(tables) as trial:
            list(_check_tables(Selection(trial, product, None), tables, names))

    if any(one.table.key_column == "file" for one in given):
        with snapshot_with(given) as trial:
            given = [_by_name_if_lost(trial, one, number) for number, one in enumerate(given)]
    if not any(_as_asked(one.table.kind) is Kind.LABELS for one in given):
        for part, source in enumerate(sources):
            passed_over += _label_by_folder(given, part, names[part], source, stamps[part].values(), fit)
    with snapshot_with(given) as snapshot:
        selection = Selection(snapshot, product, encoder.id if encoder else None)
        notices = tuple(_check_tables(selection, given, names)) if all(stamps) else ()
        cases, places = selection.cases(), snapshot.catalogue.take(selection.admitted())
        classes = selection.classes
        keep_labels(workspace, snapshot.disclosure)
        held = snapshot.rows(f"""
            SELECT DISTINCT part, stamp, image, {exclusion([product.settings.eligibility])}
            FROM (SELECT part, stamp, image FROM received) JOIN catalogue USING (part, image)""")
    cases = replace(cases, notices=(*passed_over, *notices, *cases.notices))

    loaded = []
    for part, accounting in enumerate(accounts):
        mine = places["part"].to_numpy() == part
        image_in = {stamps[part][stamp]: rest for its_part, stamp, *rest in held if its_part == part}
        recounted, files = _recount(accounting, image_in)
        ids = [files[image] for image in places["image"].filter(mine).to_pylist()]
        loaded.append(
            Loaded(
                cases.take(mine), recounted, list(map(Path, ids)), classes, [opened[i] for i in ids], encoder
            )
        )
    return loaded


def _read_tables(
    parts: Sequence[tuple[int | None, plan.Tables]],
    columns: Mapping[str, str],
    workspace: Workspace,
    product: Product,
) -> tuple[list[_Given], list[str]]:
    """The tables of each part, and a notice of the files that hold none."""
    given, strays = [], []
    for part, listed in parts:
        for request in listed_tables(listed):
            try:
                with naming(request.path):
                    given += _read(request, part, columns, workspace, product)
            except ShiftAuditError as error:
                if not request.is_stray(error):
                    raise
                strays.append(Stray.of(request, error))
        for kind in (Kind.ATTRIBUTES, Kind.SCORES, Kind.LABELS):
            if (places := getattr(listed, kind)) and not any(
                g.part == part and _as_asked(g.table.kind) == kind for g in given
            ):
                problem = f"The folder holds no table of {kind}; check its path."
                why = (stray.about_messages for stray in strays if stray.about_messages)
                raise ShiftAuditError(" ".join((problem, *why)), str(places[0]))
    return given, about_strays(strays)


def _label_by_folder(
    given: list[_Given],
    part: int,
    name: str,
    source: plan.Source,
    paths: Iterable[str],
    fit: Callable[[Sequence[_Given]], None],
) -> list[str]:
    """Add a source's folders to `given` if they are plainly classes and `fit` the scores; give a notice."""
    if not source.folder or not (classes := class_folders.classes_by_folder(source.folder.resolve(), paths)):
        return []
    if class_folders.are_plainly_classes(classes):
        with suppress(ShiftAuditError):
            labels = _Given(source.folder, read_table(class_folders.as_table(classes), Kind.LABELS, {}), part)
            fit([*given, labels])
            given.append(labels)
            return [f"The labels of {name} were taken from the names of its folders."]
    hint = f"There are no labels for {name}. If each folder in it is one class, give it as --labels too."
    return [hint] if part == 0 else []


def _read(
    request: TableRequest,
    part: int | None,
    columns: Mapping[str, str],
    workspace: Workspace,
    product: Product,
) -> list[_Given]:
    settings = workspace.plan
    if paths := request.messages:
        assert not isinstance(paths, Delivery)
        delivery = read_messages(paths, request.kind, settings, product, workspace.key)
        return [_Given(request.path, one, part, delivery) for one in delivered(delivery, product, request)]
    table = read_table(table_content(request.path), request.kind, columns, settings.assume, reports=True)
    return [_Given(request.path, one, part) for one in split_reports(table, settings.reports.phrases)]


def _found_among_images(accounts: Sequence[Accounting], product: Product) -> list[_Given]:
    """The results of all the folders together, so that two algorithms are not taken for one."""
    delivery = Delivery([result for one in accounts for result in one.results.get(product.name, ())])
    return [_Given(AMONG_IMAGES, one, None, delivery) for one in delivery.tables(product.settings.results)]


def _as_asked(kind: Kind) -> Kind:
    return Kind.LABELS if kind is Kind.REPORTS else kind


def _by_name_if_lost(snapshot: Snapshot, given: _Given, number: int) -> _Given:
    """If no path in a table fits, the files were moved since it was written, and go by their names."""
    table = given.table
    if table.key_column != "file" or len(matching(snapshot, table, number).unmatched) < len(table.keys):
        return given
    notice = f"No path in the {table.kind} table fits the folders, so its rows were matched by file name."
    names = [PurePosixPath(key).name for key in table.keys]
    return replace(given, table=replace(table, keys=names, notices=(*table.notices, notice)))


def _check_tables(selection: Selection, given: Sequence[_Given], names: Sequence[str]) -> Iterator[str]:
    snapshot = selection.snapshot
    meetings = [matching(snapshot, one.table, number) for number, one in enumerate(given)]
    for number, (one, met) in enumerate(zip(given, meetings, strict=True)):
        with naming(one.path):
            earlier = Findings.of(selection.product, snapshot.imports[:number])
            earlier.require_fit(
                snapshot.imports[number], multi_label=selection.classes.multi_label, scale=False
            )
            if met.ambiguous and one.table.key_column == "file":
                raise ShiftAuditError(
                    f"{len(met.ambiguous):,} rows of the {met.kind} table, such as row {met.ambiguous[0]}, "
                    "fit several images; put the folder before each file name, as in reference/1.dcm."
                )
            if one.path != AMONG_IMAGES and not any(o.matched for o in meetings if o.kind == met.kind):
                raise ShiftAuditError(
                    f"No row of the {met.kind} table matches an image by {one.table.key_column}; "
                    "check that it describes these folders, and that no leading zeros were lost.",
                    f"first key: {one.table.keys[0]}",
                )
            check_labels(selection, one.table)
        yield from (*one.table.notices, *met.notices)
    if any(met.kind is Kind.REPORTS for met in meetings):
        yield from unread_findings(selection)
    for kind in dict.fromkeys(_as_asked(met.kind) for met in meetings):
        if kind == Kind.SCORES and selection.product.model:
            yield "A model was given, so its scores were used and not the table's."
            continue
        for part, name in enumerate(names):
            slots = selection.admitted(np.flatnonzero(snapshot.catalogue["part"].to_numpy() == part))
            gap = Undescribed.of(selection, kind, slots)
            if gap.images and not (
                kind == Kind.LABELS and gap.images == len(slots)
            ):  # A target is seldom labelled.
                yield (
                    f"{gap.images:,} of the {len(slots):,} images in {name} have no {kind} row "
                    f"(such as case {', '.join(gap.examples)})."
                )


def _recount(accounting: Accounting, image_in: Mapping[str, Sequence]) -> tuple[Accounting, dict[int, str]]:
    """Count duplicates within this folder alone, whatever else was once compared. Name each image's file.

    `image_in` has each file's image, and the reason for which it is not eligible.
    """
    new = {image_in[path][0] for path, _ in accounting.files(Outcome.INGESTED) if path in image_in}
    entries, files = [], dict[int, str]()
    for path, outcome, reason in sorted(accounting.entries):
        image, ineligible = image_in.get(path, (None, None))
        if image is None:
            entries.append((path, outcome, reason))
        elif ineligible:
            entries.append((path, Outcome.SKIPPED, ineligible))
        elif files.setdefault(image, path) != path:
            entries.append((path, Outcome.DUPLICATE, COPY))
        else:
            entries.append((path, Outcome.INGESTED if image in new else Outcome.ALREADY_SEEN, ""))
    return Accounting(entries, accounting.unreadable), files
