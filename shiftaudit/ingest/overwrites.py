"""Which images had a label or a score that a later import changed."""

from typing import NamedTuple

import numpy as np

from shiftaudit.calendar import weeks_of
from shiftaudit.report import formats
from shiftaudit.results.tables import Kind
from shiftaudit.store import Cases
from shiftaudit.store.schema import first_id
from shiftaudit.store.selection import RowLinks, Selection

_FEWEST_SWEEPING, _SWEEPING_SHARE = 20, 0.1
_ROUNDING = 0.01
"""Scores that differ by less are one score, written with fewer digits."""


class Overwritten(NamedTuple):
    """The slots of the images whose label changed, and of those whose score did."""

    labels: np.ndarray
    scores: np.ndarray

    @property
    def slots(self) -> np.ndarray:
        return np.union1d(self.labels, self.scores)

    def __str__(self) -> str:
        counts = {"labels": len(self.labels), "scores": len(self.scores)}
        return " and ".join(f"the {what} of {formats.count(n, 'image')}" for what, n in counts.items() if n)


NOTHING = Overwritten(np.empty(0, int), np.empty(0, int))


def overwritten_by(selection: Selection, batch: int, kept: np.ndarray) -> Overwritten:
    """What one pending table changes, of whose rows only those under the mask `kept` will be stored."""
    own = first_id(batch) + np.flatnonzero(kept)
    links = {
        kind: one.where((one.rows < first_id(batch)) | np.isin(one.rows, own))
        for kind, one in selection.links.items()
    }
    return overwritten(selection.with_links(links), batch - 1)


def overwritten(selection: Selection, since: int) -> Overwritten:
    """Compare each image's values with those that it had after `since` imports and decisions.

    An image that had none then is compared with the first that it got. Withdrawn imports count on neither
    side, and what is compared is the value as it was read: "positive" does not overwrite 1.
    """
    slots = _restated(selection, since)
    if not len(slots):
        return NOTHING
    earlier = selection.with_links({kind: _until(links, since) for kind, links in selection.links.items()})
    before, after = (one.cases(slots, features=False) for one in (earlier, selection))
    return Overwritten(
        slots[_differing(_labels(before), _labels(after))], slots[_differing(before.scores, after.scores)]
    )


def is_sweeping(selection: Selection, changed: Overwritten) -> bool:
    """Whether it is more than corrections: over a tenth of some scanner-weeks' values, and 20 in those."""
    snapshot = selection.snapshot
    for kind, slots in ((Kind.LABELS, changed.labels), (Kind.SCORES, changed.scores)):
        if len(slots) >= _FEWEST_SWEEPING:
            weeks = np.unique(weeks_of(snapshot.day), return_inverse=True)[1]
            groups = weeks * len(snapshot.scanners) + snapshot.scanner
            counts = np.bincount(groups[slots], minlength=groups.max() + 1)
            held = np.bincount(groups, selection.covered(kind))
            if counts[counts > _SWEEPING_SHARE * held].sum() >= _FEWEST_SWEEPING:
                return True
    return False


def last_restatement(selection: Selection) -> int:
    """The id of the last row of labels or scores about an image that had one already, or 0."""
    return max(int(_repeats(links).rows.max(initial=0)) for links in _rivals(selection))


def _restated(selection: Selection, since: int) -> np.ndarray:
    """The admitted images with a later row that is not the same, letter for letter, as all before it."""
    repeats = map(_repeats, _rivals(selection))
    slots = np.unique(np.concatenate([links.slots[links.rows >> 32 > since] for links in repeats]))
    if len(slots):
        query = """
            SELECT DISTINCT slot FROM applied a JOIN table_rows r ON r.id = row
            WHERE a.kind <> 'attributes' AND coalesce(a.product = ?, true)
            GROUP BY slot, a.kind = 'scores' HAVING min(mark) <> max(mark)"""
        slots = np.intersect1d(
            slots, selection.snapshot.table(query, selection.product.id)["slot"].to_numpy()
        )
    return selection.admitted(slots)


def _rivals(selection: Selection) -> tuple[RowLinks, RowLinks]:
    """The rows that give scores, and those that give labels."""
    given, read = selection.links[Kind.LABELS], selection.links[Kind.REPORTS]
    slots, rows = np.concatenate([given.slots, read.slots]), np.concatenate([given.rows, read.rows])
    order = np.lexsort((rows, slots)) if len(given.slots) and len(read.slots) else slice(None)
    return selection.links[Kind.SCORES], RowLinks(slots[order], rows[order])


def _repeats(links: RowLinks) -> RowLinks:
    return links.where(np.diff(links.slots, prepend=-1) == 0)


def _until(links: RowLinks, since: int) -> RowLinks:
    batches = links.rows >> 32
    first = batches[np.searchsorted(links.slots, links.slots)]
    return links.where(batches <= np.maximum(first, since))


def _labels(cases: Cases) -> np.ndarray | None:
    return None if cases.labels is None else np.where(cases.labels < 0, np.nan, cases.labels)


def _differing(before: np.ndarray | None, after: np.ndarray | None) -> np.ndarray:
    """The places of the images. Filling in a missing value changes nothing, and blanking one does."""
    if before is None:
        return np.empty(0, int)
    same = np.isclose(before, np.nan if after is None else after, rtol=0, atol=_ROUNDING)
    return np.unique(np.nonzero(~same & ~np.isnan(before))[0])
