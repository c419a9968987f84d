"""Which product is audited on which scanner in a week, and the alarms for whatever no longer is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from shiftaudit.archive.standing import FleetStanding
from shiftaudit.monitor.baselines import Baseline, in_force
from shiftaudit.monitor.history import History
from shiftaudit.results.tables import Kind
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.standing import Ground
from shiftaudit.store import ScannerWeek
from shiftaudit.store.eligibility import unknown_terms
from shiftaudit.store.retirements import Retirements
from shiftaudit.store.selection import Tally

FLEET = ""
"""The subject of what bears on all scanners."""
_STILL_IN_USE = (
    "The product was retired here, but its results still come, and nothing checks them. "
    "Switch it off, or withdraw the retirement."
)
_UNSCORED = "The product has no scores for the scanner's baseline, or for this week."


class Pair(NamedTuple):
    scanner: str
    product: str


class Gap(NamedTuple):
    """Something that should have been assessed, and was not."""

    scanner: str
    product: str | None
    detail: str


@dataclass(frozen=True)
class Coverage:
    history: History
    week: int
    before: FleetStanding
    """What was monitored up to this week, under today's ids."""

    @cached_property
    def baselines(self) -> Mapping[str, Baseline]:
        """By scanner id, in order of name."""
        standing = in_force(self.history.baselines, self.week)
        return {
            key: standing[key] for key in self.history.scanners if key in standing and not self.retired(key)
        }

    @cached_property
    def pairs(self) -> list[Pair]:
        every = (Pair(scanner, product) for scanner in self.baselines for product in self.history.products)
        return [pair for pair in every if not self.retired(*pair) and not self._obstacle(pair)]

    @cached_property
    def strangers(self) -> list[str]:
        """The scanners that sent eligible images, and have no baseline."""
        return [key for key in self.history.scanners if key not in self.baselines and self.admitting(key)]

    def admitting(self, scanner: str) -> list[str]:
        """The products that admit any of a scanner's images this week."""
        return [
            product
            for product in self.history.products
            if self.tally(Pair(scanner, product)).admitted
            and (self.retired(scanner) or not self.retired(scanner, product))
        ]

    def tally(self, pair: Pair, week: int | None = None) -> Tally:
        return self.history.selections[pair.product].weeks.get(
            ScannerWeek(pair.scanner, week or self.week), Tally()
        )

    def retired(self, scanner: str, product: str | None = None) -> bool:
        known = self.history.scanners.get(scanner)
        return self._retirements.cover(
            [scanner, *(known.origins.values() if known else ())], product, self.week
        )

    def gaps(self) -> Iterator[Gap]:
        products = self.history.products
        for product in self.before.products.keys() - products.keys():
            if not self.retired(FLEET, product):
                detail = f'It is no longer in the plan. If it was renamed, give it formerly = "{product}".'
                yield Gap(FLEET, product, detail)
        idle = [p for p in products if p not in {pair.product for pair in self.pairs}]
        for scanner in dict.fromkeys([*self.baselines, *self.before.scanners]):
            earlier = self.before.scanners[scanner].levels if scanner in self.before.scanners else {}
            unused = scanner in self.baselines and scanner not in {pair.scanner for pair in self.pairs}
            for pair in (Pair(scanner, product) for product in products):
                if self.retired(*pair) and not self.retired(scanner) and self._has_results(pair):
                    yield Gap(*pair, _STILL_IN_USE)
                if pair in self.pairs or self.retired(*pair):
                    continue
                tally = self.tally(pair)
                runs = tally.scored if len(products) > 1 else tally.admitted
                if pair.product in earlier or (
                    scanner in self.baselines and (runs or unused or pair.product in idle)
                ):
                    yield Gap(*pair, self._obstacle(pair))

    def ground(self, pair: Pair) -> Ground:
        """Why the performance is unknown of a pair that is not audited."""
        if pair.scanner not in self.baselines:
            return Ground.NO_REFERENCE
        return Ground.NO_SCORES if self._obstacle(pair) == _UNSCORED else Ground.TOO_FEW

    def _has_results(self, pair: Pair) -> bool:
        """Whether the product itself sent any for this week. The monitor's copy of a model shows no use."""
        if not self.tally(pair).admitted:
            return False
        slots = self.history.taken(self.history.scanners[pair.scanner], self.week)
        return bool(self.history.selections[pair.product].newest(Kind.SCORES, slots))

    @cached_property
    def _retirements(self) -> Retirements:
        return Retirements.of(self.history.snapshot.journal)

    def _obstacle(self, pair: Pair) -> str:
        """Why a product cannot be audited on a scanner, if it cannot."""
        if pair.scanner not in self.baselines:
            return "The scanner has no baseline any more."
        selection = self.history.selections[pair.product]
        held = selection.tally(self.baselines[pair.scanner].slots)
        if held.images < MIN_PATIENTS:
            return f"Only {held.images} images of its baseline are left, after a correction."
        if held.admitted < MIN_PATIENTS:
            typos = " ".join(unknown_terms(selection.product.settings.eligibility))
            return (
                f"The rules of eligibility admit {held.admitted} of the baseline's {held.images:,} images. "
                f"No image is lost: correcting the rules brings them back. {typos}"
            ).strip()
        # Of several products, one that has never scored a scanner's images does not run there.
        if len(self.history.products) > 1 and not held.scored and not self.tally(pair).scored:
            return _UNSCORED
        return ""
