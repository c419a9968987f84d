"""A snapshot as one product sees it: the images that it admits, with its own scores and labels."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shiftaudit.calendar import weeks_of
from shiftaudit.results.silence import silent_negatives
from shiftaudit.results.tables import Kind
from shiftaudit.results.tables.classes import Classes, line_up
from shiftaudit.store.arrays import Picked, to_cases
from shiftaudit.store.cases import Cases
from shiftaudit.store.eligibility import exclusion
from shiftaudit.store.products import Findings, Product
from shiftaudit.store.schema import Relation
from shiftaudit.store.snapshot import Snapshot


class Tally(NamedTuple):
    """What a set of images holds for a product."""

    images: int = 0
    admitted: int = 0
    embedded: int = 0
    scored: int = 0
    labelled: int = 0
    """The last three count admitted images only."""
    fingerprint: int = 0
    """Changes when the images, or their rows of scores or attributes, do, and not with eligibility."""
    label_fingerprint: int = 0


class ScannerWeek(NamedTuple):
    scanner: str
    """Its id."""
    week: int


class RowLinks(NamedTuple):
    """Pairs of an image and a table row that describes it, in order of slot."""

    slots: np.ndarray
    rows: np.ndarray

    def where(self, mask: np.ndarray) -> "RowLinks":
        return RowLinks(self.slots[mask], self.rows[mask])

    def within(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each link's place among these slots, and its row, oldest import first."""
        wanted = slots.astype(self.slots.dtype)  # Or each search would copy all the links to another type.
        starts, ends = (np.searchsorted(self.slots, wanted, side) for side in ("left", "right"))
        places = np.repeat(np.arange(len(slots)), ends - starts)
        rows = self.rows[starts[places] + np.arange(len(places)) - np.searchsorted(places, places)]
        order = np.argsort(rows, kind="stable")
        return places[order], rows[order]


class Selection:
    def __init__(self, snapshot: Snapshot, product: Product, encoder: str | None = None) -> None:
        self.snapshot, self.product, self._encoder = snapshot, product, encoder

    def admitted(self, slots: np.ndarray | None = None) -> np.ndarray:
        """Those of these slots, or of all, whose images are eligible."""
        return np.flatnonzero(self._eligible) if slots is None else slots[self._eligible[slots]]

    def cases(self, slots: np.ndarray | None = None, *, features: bool = True) -> Cases:
        """The admitted images among these slots, or all.

        Without `features` it is much quicker: it has no embeddings or properties, and of the header only
        age, sex and view.
        """
        slots = self.admitted(slots)
        picked = Picked(
            slots,
            self._embeddings[slots],
            self._model_scores[slots],
            {kind: self.links[kind].within(slots) for kind in Kind},
            doubtful=int(np.isin(slots, self._doubtful).sum()),
            silent=self._silent[slots],
        )
        return to_cases(self.snapshot, picked, self.classes, self.product, features=features)

    def without(self, kind: Kind, slots: np.ndarray | None = None) -> np.ndarray:
        """The admitted images that no table of this kind describes."""
        slots = self.admitted(slots)
        return slots[~self.covered(kind)[slots]]

    def newest(self, kind: Kind, slots: np.ndarray) -> int:
        """The id of the last row of this kind that describes any of these images."""
        return int(self.links[kind].within(slots)[1].max(initial=0))

    def tally(self, slots: np.ndarray) -> Tally:
        return Tally(*(int(column[slots].sum(dtype=np.uint64)) for column in self._counted))

    def with_links(self, links: Mapping[Kind, RowLinks]) -> "Selection":
        """As if the tables had held only these rows. The images and the findings stay as they are."""
        narrowed = Selection(self.snapshot, self.product, self._encoder)
        narrowed.links, narrowed.classes, narrowed._eligible = dict(links), self.classes, self._eligible
        return narrowed

    def with_model(self, model: str) -> "Selection":
        """The same product with the scores of another model, which has the same classes."""
        other = Selection(self.snapshot, self.product.model_copy(update={"model": model}), self._encoder)
        other.links, other.classes, other._eligible = self.links, self.classes, self._eligible
        return other

    @cached_property
    def from_tables(self) -> "Selection":
        """The same product with its imported scores, which a model's own otherwise hide."""
        return Selection(self.snapshot, self.product.model_copy(update={"model": None}), self._encoder)

    @cached_property
    def weeks(self) -> dict[ScannerWeek, Tally]:
        """Each week in which a scanner took images."""
        tallies = {}
        for scanner in self.snapshot.scanners.values():
            slots = self.snapshot.taken(scanner)
            slots = slots[~np.isnat(self.snapshot.day[slots])]
            slots = slots[np.argsort(self.snapshot.day[slots])]
            weeks, starts = np.unique(weeks_of(self.snapshot.day[slots]), return_index=True)
            sums = (np.add.reduceat(one[slots], starts, dtype=np.uint64).tolist() for one in self._counted)
            for week, *counts in zip(weeks.tolist(), *sums, strict=True):
                tallies[ScannerWeek(scanner.id, week)] = Tally(*counts)
        return tallies

    @cached_property
    def classes(self) -> Classes:
        """Settled over the whole snapshot, so that every scanner's columns mean the same."""
        return self.snapshot.disclosure.classes(self._line_up(), self.product)

    def _line_up(self) -> Classes:
        product = self.product
        kinds = self.snapshot.rows(
            """SELECT DISTINCT cells ->> 'label', json_keys(cells) FROM (
                SELECT DISTINCT cells FROM table_rows WHERE kind = 'labels' AND product = ?
                AND id IN (SELECT row FROM applied WHERE kind = 'labels'))""",
            product.id,
        )
        words = sorted({word for word, _ in kinds if word})
        columns = sorted({name for _, names in kinds for name in names})
        if product.model:
            return line_up(
                words, columns, model_classes=product.model_classes, multi_label=product.model_multi_label
            )
        findings = Findings.of(product, self.snapshot.imports)
        return line_up(
            words,
            columns,
            score_columns=findings.columns,
            multi_label=product.independent_findings or findings.independent,
            unit_scale=findings.unit_scale,
        )

    @cached_property
    def _eligible(self) -> np.ndarray:
        query = f"SELECT slot FROM catalogue WHERE {exclusion([self.product.settings.eligibility])} IS NULL"
        return self._mask(self.snapshot.table(query)["slot"].to_numpy())

    @cached_property
    def links(self) -> dict[Kind, RowLinks]:
        query = "SELECT slot, row FROM applied WHERE kind = ? AND coalesce(product = ?, true) ORDER BY ALL"
        found = {kind: self.snapshot.table(query, kind.value, self.product.id) for kind in Kind}
        return {
            kind: RowLinks(links["slot"].to_numpy(), links["row"].to_numpy()) for kind, links in found.items()
        }

    @cached_property
    def _doubtful(self) -> np.ndarray:
        query = """
            SELECT DISTINCT slot FROM matches
            WHERE status IN ('ambiguous', 'conflicting') AND coalesce(product = ?, true)"""
        return self.snapshot.table(query, self.product.id)["slot"].to_numpy()

    @cached_property
    def _silent(self) -> np.ndarray:
        """By slot, whether the image is negative because a product that sends no negatives said nothing."""
        silent, catalogue = np.zeros_like(self._eligible), self.snapshot.catalogue
        if self.product.settings.results.missing_result == "negative" and not self.product.model:
            scanner = self.snapshot.scanner + len(self.snapshot.scanners) * catalogue["part"].to_numpy()
            columns = (
                self._described(Kind.SCORES),
                scanner,
                catalogue["patient"].to_numpy(),
                self.snapshot.day,
            )
            silent[self._eligible] = silent_negatives(*(column[self._eligible] for column in columns))
            silent[self._doubtful] = False
        return silent

    @cached_property
    def _embeddings(self) -> np.ndarray:
        return self.snapshot.made_by(Relation.EMBEDDINGS, self._encoder)

    @cached_property
    def _model_scores(self) -> np.ndarray:
        return self.snapshot.made_by(Relation.SCORES, self.product.model)

    @cached_property
    def _counted(self) -> tuple[np.ndarray, ...]:
        """By slot, what each field of a Tally adds up. Image ids are random, so sums serve as hashes."""
        images, eligible = self.snapshot.catalogue["image"].to_numpy(), self._eligible
        told = images ^ self.snapshot.catalogue["id"].to_numpy().astype(np.uint64)
        taught = np.zeros_like(images)
        for kind, (slots, rows) in self.links.items():
            marks = taught if kind in (Kind.LABELS, Kind.REPORTS) else told
            np.add.at(marks, slots, images[slots] ^ rows.astype(np.uint64))
        told += images * self._silent
        scored = self._model_scores > 0 if self.product.model else self.covered(Kind.SCORES)
        present = (self._embeddings > 0, scored, self.covered(Kind.LABELS))
        return np.ones_like(eligible), eligible, *(eligible & one for one in present), told, taught

    def covered(self, kind: Kind) -> np.ndarray:
        """Silence may stand in for a row of scores, and a report for a row of labels."""
        if kind is Kind.LABELS:
            return self._described(kind) | self._described(Kind.REPORTS)
        return self._described(kind) | (self._silent if kind is Kind.SCORES else False)

    def _described(self, kind: Kind) -> np.ndarray:
        return self._mask(self.links[kind].slots)

    def _mask(self, slots: np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self.snapshot.catalogue), bool)
        mask[slots] = True
        return mask
