"""Notice on the night itself that images go on arriving while a product's results do not."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from shiftaudit.calendar import week_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.messages import AMONG_IMAGES
from shiftaudit.results.silence import in_outages
from shiftaudit.results.tables import Kind
from shiftaudit.store import Product, Snapshot, Workspace
from shiftaudit.store.eligibility import exclusion
from shiftaudit.store.journal import ActKind
from shiftaudit.store.products import imports, products
from shiftaudit.store.retirements import Retirements

FEWEST_IMAGES = 5
_DAYS_COMPARED, _DAYS_THAT_SHOW_THE_WAIT = 56, 7
_USUAL_WAIT = 0.95
_NIGHT, _SLACK = 86_400, 7200
"""Seconds between two runs, and by which a run may start late or last."""

# Each recent image, the act that brought it, and the act that brought its first result.
_RECENT = """
    WITH first AS (
        SELECT slot, min(r.act) AS act FROM matches m JOIN stored_rows r ON r.id = m.row
        WHERE m.kind = 'scores' AND m.product = ? GROUP BY slot
    ), past AS (FROM catalogue WHERE day < ? AND {excluded} IS NULL)
    SELECT slot, i.act AS ingest, coalesce(first.act, 0) AS result
    FROM past JOIN stored_images i USING (id) LEFT JOIN first USING (slot)
    WHERE past.day > (SELECT max(day) FROM past) - {days}"""


def stoppages(workspace: Workspace) -> list[ShiftAuditError]:
    """A problem for each product whose results the plan reads, and have stopped on some scanner.

    Its wording has no count, so that it stays the same from night to night and is sent once.
    """
    journal, plan = workspace.store.journal(), workspace.plan
    among_images = workspace.key.hash("origin", AMONG_IMAGES)
    origins = {table.product: table.origin for table in imports(journal) if table.kind == Kind.SCORES}
    nightly = [
        product
        for product in products(plan, journal)
        if product.id in origins and not product.settings.path
        if plan.lists_scores_of(product.name) or origins[product.id] == among_images
    ]
    if not nightly:
        return []
    with Snapshot(workspace.store) as snapshot:
        return [
            ShiftAuditError(
                f"The results of {product.name} have stopped or are late on {', '.join(stopped)}, though "
                "images still come; check the product, and the folder or PACS that it sends to."
            )
            for product in nightly
            if (stopped := sorted(_stopped_scanners(snapshot, product)))
        ]


def _stopped_scanners(snapshot: Snapshot, product: Product) -> Iterator[str]:
    """Those whose newest overdue images lie in an outage."""
    now = datetime.now(UTC)
    today = now.astimezone(snapshot.store.plan.time_zone).date()
    query = _RECENT.format(excluded=exclusion([product.settings.eligibility]), days=_DAYS_COMPARED)
    recent = snapshot.table(query, product.id, today)
    slots, ingests, results = (column.to_numpy() for column in recent.columns)
    heard, day = results > 0, snapshot.day[slots]
    if not heard.any():
        return
    times = np.zeros(snapshot.journal.acts[-1].number + 1)
    for act in snapshot.journal.standing(ActKind.INGEST, ActKind.IMPORT):
        times[act.number] = act.time.timestamp()

    # Results may always come a night or a week after their images. The latest that did come show it.
    latest = heard & (day > day[heard].max() - _DAYS_THAT_SHOW_THE_WAIT)
    waits = np.ceil((times[results[latest]] - times[ingests[latest]] - _SLACK) / _NIGHT)
    waited = (now.timestamp() - times[ingests] + _SLACK) // _NIGHT
    # The first ingest ends with images whose results may be on their way, before any wait is known.
    overdue = (waited >= np.quantile(waits, _USUAL_WAIT, method="higher")) & (ingests > results[heard].min())
    counted = heard | overdue
    slots, heard, day = slots[counted], heard[counted], day[counted]
    scanner = snapshot.scanner[slots]
    out = in_outages(heard, scanner, snapshot.catalogue["patient"].to_numpy()[slots], day)

    retirements = Retirements.of(snapshot.journal)
    for place, one in enumerate(snapshot.scanners.values()):
        own = scanner == place
        if not (own & heard).any():
            continue
        since = own & out & (day > day[own & heard].max())
        ids = [one.id, *one.origins.values()]
        if since.sum() >= FEWEST_IMAGES and not retirements.cover(ids, product.id, week_of(today)):
            yield one.name
