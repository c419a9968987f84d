"""Read what a request holds that the store does not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.messages import AMONG_IMAGES, read_messages
from shiftaudit.ingest.requests import NoMessageRead, TableRequest, table_content
from shiftaudit.results.messages.deliveries import Delivery
from shiftaudit.results.reports.cells import split_reports
from shiftaudit.results.tables import KeyedTable, Kind, read_table
from shiftaudit.results.words import tidy
from shiftaudit.store import Product, Workspace
from shiftaudit.store.imports import prepare
from shiftaudit.store.joins import Pending
from shiftaudit.store.journal import Act, ActKind, Journal, joined
from shiftaudit.store.products import choose


class Fresh(NamedTuple):
    request: TableRequest
    product: Product
    table: KeyedTable
    pending: Pending
    files: Sequence[int] = ()
    """The stamps of the files of messages that are settled once this table is stored."""


@dataclass(frozen=True, repr=False)
class News:
    workspace: Workspace
    journal: Journal
    products: Sequence[Product]
    columns: Mapping[str, str]

    def read(self, request: TableRequest) -> list[Fresh]:
        """The request's tables, or none if they are already stored."""
        request = request._replace(site=tidy(request.site or "") or None)
        return self._messages(request) if request.messages else self._table(request)

    def _table(self, request: TableRequest) -> list[Fresh]:
        key, plan, data = self.workspace.key, self.workspace.plan, table_content(request.path)
        settings = request.kind, request.site, sorted(self.columns.items())
        origin = key.hash("origin", request.path.resolve(), *settings)
        content = key.hash("content", sha256(data).hexdigest(), *settings, *plan.assume.given.items())
        # A file with labels and reports is two imports. The second tells that the whole of it was stored.
        contents = {
            Kind.LABELS: key.hash("content", content),
            Kind.REPORTS: key.hash("content", content, request.product, plan.reports.phrases),
        }
        reports_stored = self._is_stored(request, Kind.REPORTS, origin, contents[Kind.REPORTS])
        if (reports_stored and not request.by_name) or self._is_stored(
            request, request.kind, origin, content
        ):
            return []
        table = read_table(data, request.kind, self.columns, plan.assume, reports=True)
        if (tables := split_reports(table, plan.reports.phrases))[-1].kind is not Kind.REPORTS:
            return [self._fresh(request, table, origin, content)]
        new = [one for one in tables if not self._is_stored(request, one.kind, origin, contents[one.kind])]
        return [self._fresh(request, one, origin, contents[one.kind]) for one in new]

    def _messages(self, request: TableRequest) -> list[Fresh]:
        key, kind = self.workspace.key, Kind.SCORES if request.kind is Kind.SCORES else Kind.REPORTS
        product, one_file = self._product(request, kind), request.by_name and not request.in_folder
        if isinstance(delivery := request.messages, Delivery):
            origin = key.hash("origin", AMONG_IMAGES)
        else:
            origin = key.hash("origin", request.path.resolve(), kind, request.site)
            # A withdrawn message stays out until a person names its folder again, or it changes.
            acts = [
                act
                for act in self._imports
                if not request.by_name or act.number not in self.journal.withdrawn
            ]
            known = set() if one_file else set(joined(act.members for act in acts).tolist())
            delivery = read_messages(
                delivery, request.kind, self.workspace.plan, product, key, known, request.site
            )
        content = key.hash("content", *delivery.stamps, request.site)
        if one_file and self._is_stored(request, kind, origin, content):
            return []
        fresh = [
            self._fresh(request, table, origin, content) for table in delivered(delivery, product, request)
        ]
        fresh = [one._replace(pending=as_delivered(one.pending, delivery, self.workspace)) for one in fresh]
        return fresh[:-1] + [last._replace(files=delivery.stamps) for last in fresh[-1:]]

    def _fresh(self, request: TableRequest, table: KeyedTable, origin: int, content: int) -> Fresh:
        product = self._product(request, table.kind)
        pending = prepare(self.workspace.key, table, product, request.site, origin, content)
        return Fresh(request, product, table, pending)

    def _product(self, request: TableRequest, kind: Kind) -> Product:
        unnamed = kind.is_shared and not request.product
        return self.products[0] if unnamed else choose(self.products, request.product)

    @cached_property
    def _imports(self) -> list[Act]:
        return [act for act in self.journal.acts if act.kind is ActKind.IMPORT]

    def _is_stored(self, request: TableRequest, kind: Kind, origin: int, content: int) -> bool:
        """A withdrawn table stays out until a person names it again, or it changes."""
        if kind is Kind.LABELS and not request.product and len(self.products) > 1:
            return False  # It may hold reports alone, which are no one product's.
        withdrawn = self.journal.withdrawn
        product = None if kind.is_shared else self._product(request, kind).id
        acts = [
            act for act in self._imports if (act.detail["kind"], act.detail["product"]) == (kind, product)
        ]
        if request.by_name:
            standing = [act.detail for act in acts if act.number not in withdrawn]
            return bool(standing) and standing[-1]["content"] == content and standing[-1]["whole"]
        own = [act for act in acts if act.detail["origin"] == origin]
        if not own:  # A copy of an imported file is no news.
            return any(act.detail["content"] == content for act in acts)
        # A table is stored by its changes, so withdrawing an earlier version takes rows from this one.
        gutted = any(withdrawn.get(act.number, 0) > own[-1].number for act in own[:-1])
        return own[-1].detail["content"] == content and (own[-1].number in withdrawn or not gutted)


def delivered(delivery: Delivery, product: Product, request: TableRequest) -> list[KeyedTable]:
    """The tables of a delivery. Where it has messages but no row, the error says what became of them."""
    if delivery.unread and not delivery:
        asked_in_vain = request.by_name and not delivery.read_before
        error = NoMessageRead if request.in_folder and not asked_in_vain else ShiftAuditError
        raise error(" ".join(("No message could be used.", *delivery.notices)))
    return delivery.tables(product.settings.results)


def as_delivered(pending: Pending, delivery: Delivery, workspace: Workspace) -> Pending:
    """The table, with what its messages showed of the product that sent them."""
    sender = workspace.key.hash("sender", delivery.sender) if delivery.sender else None
    return pending._replace(
        about=replace(pending.about, sender=sender, independent=delivery.independent_findings)
    )
