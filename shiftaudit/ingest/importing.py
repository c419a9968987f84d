"""Take tables of labels, scores and attributes into the history."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shiftaudit.archive.losses import require_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.news import Fresh, News
from shiftaudit.ingest.overwrites import NOTHING, is_sweeping, overwritten_by
from shiftaudit.ingest.products import planned_products
from shiftaudit.ingest.requests import Stray, TableRequest
from shiftaudit.results.reports.cells import stored_name
from shiftaudit.results.reports.phrases import BUILT_IN
from shiftaudit.results.tables import KeyedTable, Kind
from shiftaudit.store import Selection, Snapshot, Workspace
from shiftaudit.store.erasure import Tombstones
from shiftaudit.store.imports import RowMatches, append_import, matching, misfits, unchanged
from shiftaudit.store.labels import findings_in_reports
from shiftaudit.store.products import Findings, Import, imports
from shiftaudit.store.schema import CASE_LENGTH

_EXAMPLES = 3
_ROWS_THAT_SHOW_A_SCALE = 25


class Undescribed(NamedTuple):
    """The images that no table of some kind describes."""

    images: int
    examples: list[str]

    @classmethod
    def of(cls, selection: Selection, kind: Kind, slots: np.ndarray | None = None) -> "Undescribed":
        without = selection.without(kind, slots)
        return cls(
            len(without), [digest[:CASE_LENGTH] for digest in selection.snapshot.digests(without[:_EXAMPLES])]
        )


@dataclass(frozen=True, repr=False)
class Imported:
    """A table that was new to the store."""

    path: Path
    matching: RowMatches
    number: int
    """Its number in the history."""
    without: Undescribed
    withheld: tuple[str, ...]
    notices: tuple[str, ...]
    """Counts and row numbers only, so fit for a log."""


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Tell the operator's terminal which table a problem is in."""
    try:
        yield
    except ShiftAuditError as error:
        raise type(error)(str(error), f"{path}; {error.private}".removesuffix("; ")) from None


def check_labels(selection: Selection, table: KeyedTable) -> None:
    if words := misfits(selection, table):
        raise ShiftAuditError(selection.classes.problem, selection.classes.explain(words))


def import_tables(
    workspace: Workspace,
    requests: Sequence[TableRequest],
    *,
    columns: Mapping[str, str] | None = None,
    strays: list[Stray] | None = None,
) -> tuple[list[Imported], list[ShiftAuditError]]:
    """Store each table that is new, in order. Return those, and the problems of those that were refused.

    A folder's files that hold no table are passed over, and added to `strays`.
    """
    require_whole(workspace)
    columns = {**workspace.plan.columns, **(columns or {})}
    imported, problems, fresh = [], [], list[Fresh]()
    with workspace.lock("tables"):
        journal, products = workspace.store.journal(), planned_products(workspace) if requests else []
        news = News(workspace, journal, products, columns)
        for request in requests:
            try:
                with naming(request.path):
                    tables = news.read(request)
                    for one in tables:
                        _require_fit(workspace, one, [*imports(journal), *(f.pending.about for f in fresh)])
                    fresh += tables
            except ShiftAuditError as error:
                if not request.is_stray(error):
                    problems.append(error)
                elif strays is not None:
                    strays.append(Stray.of(request, error))
        if not fresh:
            return [], problems

        with Snapshot(workspace.store, pending=[one.pending for one in fresh]) as snapshot:
            selections = {product.id: Selection(snapshot, product) for product in products}
            refused = None
            for place, one in enumerate(fresh):
                try:
                    if one.request is not refused:  # Its last table would mark the whole request as stored.
                        with naming(one.request.path):
                            imported.append(_store(workspace, selections, one, place))
                except ShiftAuditError as error:
                    refused = one.request
                    problems.append(error)
    return imported, problems


def _require_fit(workspace: Workspace, one: Fresh, earlier: Sequence[Import]) -> None:
    findings, table = Findings.of(one.product, earlier), one.pending.about
    senders = {other.sender for other in earlier if other.product == table.product} - {None}
    if table.sender and senders - {table.sender} and not one.product.settings.results.sender:
        raise ShiftAuditError(
            "The results come from another algorithm than this product's earlier ones, and were not stored. "
            "Set `sender` under the product's results in the plan, to a name that its messages carry."
        )
    multi_label = one.product.independent_findings or findings.independent
    if (
        not multi_label
        and len(findings.columns) > 1
        and table.columns
        and set(table.columns) != set(findings.columns)
    ):
        with Snapshot(workspace.store) as snapshot:  # The labels may show it.
            multi_label = Selection(snapshot, one.product).classes.multi_label
    # The first few messages of a graded product may all say 1, which shows no scale.
    rows = sum(other.rows for other in earlier if other.product == table.product and other.columns)
    settled = not one.request.messages or rows >= _ROWS_THAT_SHOW_A_SCALE
    findings.require_fit(table, multi_label=multi_label, scale=settled)


def _store(workspace: Workspace, selections: Mapping[str, Selection], one: Fresh, place: int) -> Imported:
    selection, table = selections[one.product.id], one.table
    snapshot = selection.snapshot
    check_labels(selection, table)
    met = matching(snapshot, table, place)
    left_out = Tombstones.of(workspace).rows(snapshot, one.pending, place)
    notices = [*table.notices, *met.notices, *_advice(selection, met)]
    if table.kind is Kind.REPORTS:
        notices += chain.from_iterable(map(unread_findings, selections.values()))
    if left_out.any():
        notices.append(f"{left_out.sum():,} rows are about erased patients, and were not stored.")
    if not one.request.by_name:
        left_out |= unchanged(snapshot, one.pending)
    batch = snapshot.moment.tables + 1 + place
    changed = NOTHING if table.kind is Kind.ATTRIBUTES else overwritten_by(selection, batch, ~left_out)
    pending = one.pending._replace(about=replace(one.pending.about, changed=len(changed.slots)))
    number = append_import(workspace.store, pending, ~left_out, whole=one.request.by_name, files=one.files)
    if len(changed.slots):
        notices.append(f"It changes {changed}. If it is the wrong table, run `shiftaudit withdraw {number}`.")
        if is_sweeping(selection, changed):
            notices.append("So many changes are an alarm, until you withdraw an import or sign the report.")
    return Imported(
        one.request.path, met, number, Undescribed.of(selection, table.kind), table.withheld, tuple(notices)
    )


def unread_findings(selection: Selection) -> Iterator[str]:
    """A notice if reports cannot label some of a product's findings."""
    product, own = selection.product, selection.snapshot.store.plan.reports.phrases
    known = {*BUILT_IN, *map(stored_name, own)}
    wanted = findings_in_reports(selection.classes, product).values()
    if unknown := sum(not known.issuperset(map(stored_name, names)) for names in wanted):
        yield (
            f"Reports give no label for {unknown} of the findings of {product.name}. Give their "
            "names with `in_reports` under the product, or with `phrases` under [reports]."
        )


def _advice(selection: Selection, met: RowMatches) -> Iterator[str]:
    if met.unmatched:
        yield (
            "Unmatched rows are kept, and count once their images are ingested. "
            "If no images will come, give the table to `shiftaudit ingest`."
        )
    if met.kind == Kind.SCORES and selection.product.model:
        yield "The plan names a model, so audits use its scores and not this table's."
    if not met.kind.is_shared:
        yield from selection.classes.notices
