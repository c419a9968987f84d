"""Take tables of labels, scores and attributes into the history."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shiftaudit import plan
from shiftaudit.archive.losses import require_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.class_folders import read_class_folders
from shiftaudit.ingest.pixelless import own_tables
from shiftaudit.ingest.products import planned_products
from shiftaudit.results.tables import Kind, NotATable, Table, read_table
from shiftaudit.results.tables.cells import tidy
from shiftaudit.results.tables.grids import SUFFIXES, load
from shiftaudit.store import Product, Selection, Snapshot, Workspace
from shiftaudit.store.erasure import Tombstones
from shiftaudit.store.imports import Matching, append_import, matching, misfits, prepare, unchanged
from shiftaudit.store.joins import Pending
from shiftaudit.store.journal import ActKind, Journal
from shiftaudit.store.products import Findings, Import, choose, imports
from shiftaudit.store.schema import CASE_LENGTH

_EXAMPLES = 3


class Request(NamedTuple):
    kind: Kind
    path: Path
    site: str | None = None
    """Limits the table to the images that were ingested under this site."""
    product: str | None = None
    by_name: bool = False
    """A person named this very file, so all its rows count anew. Otherwise only those that changed do."""
    in_folder: bool = False

    def is_stray(self, error: ShiftAuditError) -> bool:
        """Whether this failure only shows that a folder of tables holds a note or an empty export too."""
        return self.in_folder and (isinstance(error, NotATable) or self.path.stem.casefold() == "readme")


class Gap(NamedTuple):
    """The images that no table of some kind describes."""

    images: int
    examples: list[str]

    @classmethod
    def of(cls, selection: Selection, kind: Kind, slots: np.ndarray | None = None) -> "Gap":
        without = selection.without(kind, slots)
        return cls(
            len(without), [digest[:CASE_LENGTH] for digest in selection.snapshot.digests(without[:_EXAMPLES])]
        )


class _Fresh(NamedTuple):
    request: Request
    product: Product
    table: Table
    pending: Pending


@dataclass(frozen=True, repr=False)
class Imported:
    """A table that was new to the store."""

    path: Path
    matching: Matching
    number: int
    """Its number in the history."""
    without: Gap
    withheld: tuple[str, ...]
    notices: tuple[str, ...]
    """Counts and row numbers only, so fit for a log."""


def listed_tables(tables: plan.Tables, site: str | None = None, product: str | None = None) -> list[Request]:
    return [
        Request(kind, path, site, product, in_folder=path != place)
        for kind in (Kind.ATTRIBUTES, Kind.SCORES, Kind.LABELS)
        for place in getattr(tables, kind)
        for path in table_files(place)
    ]


def planned_tables(settings: plan.Plan) -> list[Request]:
    """Those of each source, and then those of each product."""
    unnamed = plan.SOLE_PRODUCT if plan.SOLE_PRODUCT in settings.monitored else None
    requests = [
        request
        for feed in settings.sources
        for tables in (own_tables(feed.folder, settings.columns), feed)
        for request in listed_tables(tables, feed.site, feed.product or unnamed)
    ]
    for name, product in settings.monitored.items():
        requests += listed_tables(plan.Tables(scores=product.scores, labels=product.labels), product=name)
    return requests


def table_files(place: Path) -> list[Path]:
    """The file itself, or a folder's tables in order of name, without hidden files and Excel's locks."""
    if not place.is_dir():
        return [place]
    found = (path for path in place.rglob("[!.~]*") if path.suffix.lower() in SUFFIXES and path.is_file())
    return sorted(found) or ([place] if read_class_folders(place) else [])


def table_content(path: Path) -> bytes:
    """A table's file, or the table that a folder for each class stands for."""
    return read_class_folders(path) or load(path)


def about_strays(strays: Sequence[Path]) -> list[str]:
    """A notice that is fit for a log, if there are any."""
    return (
        [f"Files among the tables that hold no rows, and were passed over: {len(strays):,}."]
        if strays
        else []
    )


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Tell the operator's terminal which table a problem is in."""
    try:
        yield
    except ShiftAuditError as error:
        raise type(error)(str(error), f"{path}; {error.private}".removesuffix("; ")) from None


def check_labels(selection: Selection, table: Table) -> None:
    if words := misfits(selection, table):
        classes = selection.classes
        raise ShiftAuditError(
            classes.problem, f"labels: {', '.join(words[:8])}; classes: {', '.join(classes.names)}"
        )


def import_tables(
    workspace: Workspace,
    requests: Sequence[Request],
    *,
    columns: Mapping[str, str] | None = None,
    strays: list[Path] | None = None,
) -> tuple[list[Imported], list[ShiftAuditError]]:
    """Store each table that is new, in order. Return those, and the problems of those that were refused.

    A folder's files that hold no table are passed over, and added to `strays`.
    """
    require_whole(workspace)
    columns = {**workspace.plan.columns, **(columns or {})}
    imported, problems, fresh = [], [], list[_Fresh]()
    with workspace.lock("tables"):
        journal, products = workspace.store.journal(), planned_products(workspace) if requests else []
        for request in requests:
            try:
                with naming(request.path):
                    product = (
                        products[0] if request.kind is Kind.ATTRIBUTES else choose(products, request.product)
                    )
                    if one := _read_if_new(workspace, journal, request, product, columns):
                        _require_fit(workspace, one, [*imports(journal), *(f.pending.about for f in fresh)])
                        fresh.append(one)
            except ShiftAuditError as error:
                if not request.is_stray(error):
                    problems.append(error)
                elif strays is not None:
                    strays.append(request.path)
        if not fresh:
            return [], problems

        with Snapshot(workspace.store, pending=[one.pending for one in fresh]) as snapshot:
            selections = {product.id: Selection(snapshot, product) for product in products}
            for place, one in enumerate(fresh):
                try:
                    with naming(one.request.path):
                        imported.append(_store(workspace, selections[one.product.id], one, place))
                except ShiftAuditError as error:
                    problems.append(error)
    return imported, problems


def _read_if_new(
    workspace: Workspace, journal: Journal, request: Request, product: Product, columns: Mapping[str, str]
) -> _Fresh | None:
    kind, site, data = request.kind, tidy(request.site or "") or None, table_content(request.path)
    settings = kind, site, sorted(columns.items())
    origin = workspace.key.hash("origin", request.path.resolve(), *settings)
    assume = workspace.plan.assume
    content = workspace.key.hash("content", sha256(data).hexdigest(), *settings, *assume.given.items())
    if _is_stored(journal, request, None if kind is Kind.ATTRIBUTES else product.id, origin, content):
        return None
    table = read_table(data, kind, columns, assume)
    return _Fresh(request, product, table, prepare(workspace.key, table, product, site, origin, content))


def _is_stored(journal: Journal, request: Request, product: str | None, origin: int, content: int) -> bool:
    """A withdrawn table stays out until a person names it again, or it changes."""
    loss = max(
        (act.number for act in journal.standing(ActKind.LOSS)), default=0
    )  # It may have taken any rows.
    acts = [
        act
        for act in journal.acts
        if act.kind is ActKind.IMPORT
        and (act.number > loss or act.number in journal.withdrawn)
        and (act.detail["kind"], act.detail["product"]) == (request.kind, product)
    ]
    if request.by_name:
        standing = [act.detail for act in acts if act.number not in journal.withdrawn]
        return bool(standing) and standing[-1]["content"] == content and standing[-1]["whole"]
    own = [act for act in acts if act.detail["origin"] == origin]
    if not own:  # A copy of an imported file is no news.
        return any(act.detail["content"] == content for act in acts)
    # A table is stored by its changes, so withdrawing an earlier version takes away rows that this one has.
    gutted = any(journal.withdrawn.get(act.number, 0) > own[-1].number for act in own[:-1])
    return own[-1].detail["content"] == content and (own[-1].number in journal.withdrawn or not gutted)


def _require_fit(workspace: Workspace, one: _Fresh, earlier: Sequence[Import]) -> None:
    findings, table = Findings.of(one.product, earlier), one.pending.about
    multi_label = one.product.independent_findings
    if (
        not multi_label
        and len(findings.columns) > 1
        and table.columns
        and set(table.columns) != set(findings.columns)
    ):
        with Snapshot(workspace.store) as snapshot:  # The labels may show it.
            multi_label = Selection(snapshot, one.product).classes.multi_label
    findings.require_fit(table, multi_label=multi_label)


def _store(workspace: Workspace, selection: Selection, one: _Fresh, place: int) -> Imported:
    snapshot, table = selection.snapshot, one.table
    check_labels(selection, table)
    met = matching(snapshot, table, place)
    left_out = Tombstones.of(workspace).rows(snapshot, one.pending, place)
    notices = [*table.notices, *met.notices, *_advice(selection, met)]
    if left_out.any():
        notices.append(f"{left_out.sum():,} rows are about erased patients, and were not stored.")
    if not one.request.by_name:
        left_out |= unchanged(snapshot, one.pending)
    number = append_import(workspace.store, one.pending, ~left_out, whole=one.request.by_name)
    return Imported(
        one.request.path, met, number, Gap.of(selection, table.kind), table.withheld, tuple(notices)
    )


def _advice(selection: Selection, met: Matching) -> Iterator[str]:
    if met.unmatched:
        yield (
            "Unmatched rows are kept, and count once their images are ingested. "
            "If no images will come, give the table to `shiftaudit ingest`."
        )
    if met.kind == Kind.SCORES and selection.product.model:
        yield "The plan names a model, so audits use its scores and not this table's."
    if met.kind != Kind.ATTRIBUTES:
        yield from selection.classes.notices
