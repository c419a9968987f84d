"""The weekly check of a product that has both a model and imported scores."""

from collections.abc import Iterator

from shiftaudit.audit.parity import Incomparable, stored_parity
from shiftaudit.monitor.coverage import Pair
from shiftaudit.monitor.history import History
from shiftaudit.report.model import Event, Level


def parity_events(history: History, pair: Pair, week: int) -> Iterator[Event]:
    """One event if the two disagree on this scanner's images of the week."""
    selection, scanner = history.selections[pair.product], history.scanners[pair.scanner]
    level: Level
    try:
        parity = stored_parity(selection, history.taken(scanner, week))
    except Incomparable as error:
        level, detail = "watch", f"The two cannot be compared. {error}"
    else:
        if not parity or parity.agrees:
            return
        level, detail = "alarm" if parity.grave else "watch", str(parity)
    yield Event(kind="parity", name=scanner.name, product=selection.product.name, level=level, detail=detail)
