"""Results and reports that come as messages: in folders of their own, or as SRs among the images."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from shiftaudit.imaging import Rejection, reasons
from shiftaudit.mappings import Results
from shiftaudit.plan import Plan
from shiftaudit.results.messages.deliveries import Delivery, labelled_reports
from shiftaudit.results.messages.reading import load, read_results
from shiftaudit.results.result import Labelled, Result
from shiftaudit.results.tables import Kind
from shiftaudit.store import Product, Workspace
from shiftaudit.store.hashing import Key
from shiftaudit.store.products import imports, products

AMONG_IMAGES = Path("Structured reports among the images")
"""Stands where an import has the path of its table."""

READ_AS_RESULT = "A structured report, read as an AI result."
NO_PRODUCTS = "A structured report that is none of the products' results. `shiftaudit preview` shows why."

Takers = Mapping[str, Results]
"""The mapping of each product, by name, whose results may be among the images."""


def read_messages(
    paths: Iterable[Path],
    kind: Kind,
    plan: Plan,
    product: Product,
    key: Key,
    known: Collection[int] = (),
    site: str | None = None,
) -> Delivery:
    """Read each file whose stamp is not `known`: as a product's results, or for labels as reports."""
    mapping = product.settings.results if kind is Kind.SCORES else plan.reports
    settings = (
        kind,
        product.id if kind is Kind.SCORES else None,
        mapping.model_dump_json(exclude_defaults=True),
    )
    delivery = Delivery()
    for path in paths:
        try:
            status = path.stat()
            stamp = key.hash("message", path.resolve(), status.st_size, status.st_mtime_ns, site, *settings)
            if stamp in known:
                delivery.read_before += 1
            else:
                delivery.add(_rows(load(path), kind, plan, product), stamp)
        except OSError:
            delivery.add([Rejection("broken", reasons.UNREADABLE)])
    return delivery


def _rows(
    content: bytes, kind: Kind, plan: Plan, product: Product
) -> Sequence[Result | Labelled | Rejection]:
    if kind is Kind.SCORES:
        return read_results(content, product.settings.results)
    return list(labelled_reports(content, plan.reports, (one.results for one in plan.monitored.values())))


def among_images(workspace: Workspace) -> Takers:
    """The products that take results from among the images.

    A PACS holds many products' reports. So a product that gets its scores elsewhere takes none unless its
    mapping names a `sender`, and where several might, each goes by its `sender` or else by its name.
    """
    plan, journal = workspace.plan, workspace.store.journal()
    origin = workspace.key.hash("origin", AMONG_IMAGES)
    scores = [table for table in imports(journal) if table.kind == Kind.SCORES]
    takers = {}
    for product in products(plan, journal):
        settings, origins = (
            product.settings,
            {table.origin for table in scores if table.product == product.id},
        )
        elsewhere = origin not in origins and (origins or plan.lists_scores_of(product.name))
        if settings.results.among_images and not settings.path and (settings.results.sender or not elsewhere):
            takers[product.name] = settings.results
    if len(takers) == 1:
        return takers
    return {name: own.model_copy(update={"sender": own.sender or name}) for name, own in takers.items()}


def read_report(content: bytes, takers: Takers) -> tuple[Rejection, dict[str, list[Result]]]:
    """What to record of a structured report that was found among the images, and each product's results."""
    rows = {name: read_results(content, mapping) for name, mapping in takers.items()}
    results = {name: [row for row in own if isinstance(row, Result)] for name, own in rows.items()}
    if found := {name: own for name, own in results.items() if own}:
        return Rejection("skipped", READ_AS_RESULT), found
    rejections = {row for own in rows.values() for row in own if isinstance(row, Rejection)}
    broken = [one for one in rejections if one.outcome == "broken"]
    if len(rejections) == 1 or broken:
        return min(broken or rejections, key=lambda one: one.reason), {}
    return Rejection("skipped", NO_PRODUCTS), {}
