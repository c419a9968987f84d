"""One week's audit of the whole fleet, from the history and what earlier weeks handed on."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shiftaudit.archive.archive import Archived
from shiftaudit.archive.standing import Episode, FleetStanding
from shiftaudit.audit.entries import FEWEST_LABELS
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import package_versions, sha256_of
from shiftaudit.audit.thresholds import DEFAULT_THRESHOLD
from shiftaudit.calendar import monday, sunday, week_name, week_of, weeks_of
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.overwrites import Overwritten, overwritten
from shiftaudit.monitor.back_testing import back_tests
from shiftaudit.monitor.coverage import Coverage, Pair
from shiftaudit.monitor.history import History
from shiftaudit.monitor.scanners import Audited, ScannerAudit
from shiftaudit.monitor.state import Carried, Marks, State
from shiftaudit.plan import SOLE_PRODUCT
from shiftaudit.report.model import Provenance
from shiftaudit.stats.monitor import first_needed
from shiftaudit.stats.weeks import LONGEST_POOL, BackTest, Budget, shared_wobble
from shiftaudit.store.joins import Moment
from shiftaudit.store.journal import ActKind
from shiftaudit.store.selection import Tally


class Earlier(NamedTuple):
    """What a sealed report hands on."""

    standing: FleetStanding
    state: State

    @classmethod
    def of(cls, report: Archived) -> "Earlier":
        return cls(report.standing, State.of(report))


@dataclass(frozen=True)
class FleetWeek:
    history: History
    week: int
    earlier: Mapping[int, Earlier]
    """From the report in force for each week that has one."""

    @cached_property
    def previous(self) -> Earlier | None:
        return self.earlier.get(max((week for week in self.earlier if week < self.week), default=0))

    @cached_property
    def before(self) -> FleetStanding:
        """The previous week's standing, under today's ids. It has the products of this week's report too."""
        last = self._today(self.previous.standing if self.previous else FleetStanding())
        own = self.earlier[self.week].standing.products if self.week in self.earlier else {}
        return last.model_copy(update={"products": last.products | own})

    @cached_property
    def accepted(self) -> int | None:
        """The count of imports and decisions up to which no overwrite is news. Only the newest week asks."""
        signed, newest = self.history.sources.signed, max(self.earlier, default=self.week)
        if signed is None or self.week < newest:
            return None
        if not self.earlier:
            return signed
        state = self.earlier[newest].state
        seen = Moment.parse(str(state.sources.as_of)).tables
        return max(signed, seen if state.accepted is None else state.accepted)

    @cached_property
    def overwrites(self) -> dict[str, Overwritten]:
        """By product id, what has changed since `accepted`, in any week."""
        since, selections = self.accepted, self.history.selections
        return {} if since is None else {key: overwritten(one, since) for key, one in selections.items()}

    @cached_property
    def overwrites_ahead(self) -> bool:
        """Whether some are for a later week's report."""
        return any(self.is_ahead(changed.slots).any() for changed in self.overwrites.values())

    def is_ahead(self, slots: np.ndarray) -> np.ndarray:
        return self.history.snapshot.day[slots] > np.datetime64(sunday(self.week))

    @cached_property
    def newest_episodes(self) -> list[Episode]:
        """What a reader last saw, without the episodes that a new baseline or a retirement has ended."""
        standing = self.earlier[max(self.earlier)].standing if self.earlier else FleetStanding()
        baselines = {scanner: baseline.id for scanner, baseline in self.coverage.baselines.items()}
        return [e for e in self._today(standing).episodes if e.baseline == baselines.get(e.topic.subject)]

    def _today(self, last: FleetStanding) -> FleetStanding:
        ids = {key: self.history.current_id(key, scanner.baseline) for key, scanner in last.scanners.items()}
        topics = (e.topic._replace(subject=ids.get(e.topic.subject, e.topic.subject)) for e in last.episodes)
        return FleetStanding(
            scanners={ids[key]: scanner for key, scanner in last.scanners.items()},
            products=last.products,
            episodes=[e.model_copy(update={"topic": t}) for e, t in zip(last.episodes, topics, strict=True)],
            formerly={old: ids.get(new, new) for old, new in last.formerly.items()}
            | {old: new for old, new in ids.items() if old != new},
        )

    @cached_property
    def coverage(self) -> Coverage:
        return Coverage(self.history, self.week, self.before)

    @cached_property
    def budget(self) -> Budget:
        """Each product on each scanner has an equal share."""
        sites = {self.history.scanners[pair.scanner].site for pair in self.coverage.pairs}
        return Budget(self.history.workspace.plan.alarms.false_per_year, len(self.coverage.pairs), len(sites))

    @cached_property
    def marks(self) -> Marks:
        """Renaming a scanner, or changing the products or their rules, leaves `inputs` as it is."""
        history, coverage = self.history, self.coverage
        sent = [
            Pair(scanner, product)
            for scanner in history.weeks.get(self.week, ())
            for product in history.products
        ]
        ids = {scanner: baseline.id for scanner, baseline in coverage.baselines.items()}
        rows: dict[str, set[tuple[str, int]]] = {product: set() for product in history.products}
        for pair in sent:
            rows[pair.product].add((ids.get(pair.scanner, ""), coverage.tally(pair).fingerprint))
        taught = []
        for scanner, baseline in coverage.baselines.items():
            for product, selection in history.selections.items():
                pair, held = Pair(scanner, product), selection.tally(baseline.slots)
                pooled = range(self.carried(pair).earliest(self.week), self.week)
                tallies = [held, *(coverage.tally(pair, week) for week in pooled)]
                rows[product] |= {(baseline.id, tally.fingerprint) for tally in tallies}
                taught.append(held)
        carried = {
            key: {p: c.model_dump(exclude_defaults=True) for p, c in by.items()}
            for key, by in self._carried.items()
        }
        episodes = sorted(
            (e.topic.kind, e.topic.product or "", e.topic.label or "", e.raised) for e in self.before.episodes
        )
        retired = [
            act.number
            for act in history.snapshot.journal.standing(ActKind.RETIREMENT)
            if act.detail["from_week"] <= self.week
        ]
        pools = (
            [self.previous.state.model_dump()["pooled"]]
            if self.previous and self.previous.state.pooled
            else []
        )
        tallies = [coverage.tally(pair, week) for pair in coverage.pairs for week in self._past_weeks(pair)]
        withdrawals = history.snapshot.journal.standing(ActKind.WITHDRAWAL, ActKind.ERASURE)
        return Marks(
            recent_labels=_labels_mark([tally for tally in tallies if tally.labelled]),
            labels=self.labels_mark,
            restated=history.last_restatement,
            corrections=len(list(withdrawals)),
            inputs=sha256_of([carried, episodes, retired, *pools]),
            data={product: sha256_of(sorted(own)) for product, own in rows.items()},
            context=sha256_of(
                [history.sources.sha256, sorted(taught), sorted(coverage.tally(p)[:4] for p in sent)]
                + [one.id for one in coverage.baselines.values() if history.has_new_model(one.number)]
            ),
            admitted={
                p: sum(coverage.tally(pair).admitted for pair in sent if pair.product == p)
                for p in history.products
            },
        )

    @cached_property
    def labels_mark(self) -> str:
        """Changes when the week's labels or scores do. Empty until some scanner has enough of both."""
        return _labels_mark([self.coverage.tally(pair) for pair in self._labelled])

    def carried(self, pair: Pair) -> Carried:
        return self._carried.get(self.coverage.baselines[pair.scanner].id, {}).get(pair.product, Carried())

    def audit(
        self, progress: Progress = quietly, map_jobs: Map = in_turn, *, labelled_only: bool = False
    ) -> dict[Pair, Audited]:
        pairs, results = self._labelled if labelled_only else self.coverage.pairs, {}
        jobs = self._jobs(pairs, progress, map_jobs)
        for pair, result in zip(pairs, map_jobs(jobs), strict=True):
            results[pair] = result
            progress(f"Auditing {week_name(self.week)}", len(results), len(pairs))
        return results

    @cached_property
    def _labelled(self) -> list[Pair]:
        """The pairs with enough labels of their own this week for an addendum."""
        tallies = {pair: self.coverage.tally(pair) for pair in self.coverage.pairs}
        return [pair for pair, tally in tallies.items() if min(tally.labelled, tally.scored) >= FEWEST_LABELS]

    def _past_weeks(self, pair: Pair) -> range:
        first = week_of(self.coverage.baselines[pair.scanner].last_day) + 1
        return range(max(first, self.week - LONGEST_POOL + 1), self.week + 1)

    def provenance(self) -> Provenance:
        history, sources = self.history, self.history.sources
        hashes = {
            b.scanner.name: b.sha256(history.selections.values()) for b in self.coverage.baselines.values()
        }
        for key, sha256 in sources.validation.items():
            name = history.products[key].name
            hashes["Validation set" + ("" if name == SOLE_PRODUCT else f" of {name}")] = sha256
        images = history.admitted(history.snapshot.taken(None, monday(self.week), sunday(self.week)))
        given = sources.products[0].settings.threshold
        return Provenance(
            plan=sources.sha256,
            baselines=hashes,
            manifest=sha256_of(history.snapshot.digests(images)),
            models=[product.model for product in sources.products if product.model],
            encoder=sources.encoder,
            encoder_name=sources.encoder_name,
            packages=package_versions(),
            method="auto",
            alpha=self.budget.scanner,
            seed=0,
            threshold=given if isinstance(given, float) else DEFAULT_THRESHOLD,
        )

    @cached_property
    def _carried(self) -> dict[str, dict[str, Carried]]:
        return self.previous.state.carried if self.previous else {}

    @cached_property
    def _scoring(self) -> set[str]:
        """The products that have ever had a model or a table of scores, even one that was withdrawn."""
        tables = (act.detail for act in self.history.snapshot.journal.acts if act.kind is ActKind.IMPORT)
        plans = [self.history.sources, *(one.state.sources for one in self.earlier.values())]
        modelled = {product.id for sources in plans for product in sources.products if product.model}
        return modelled | {table["product"] for table in tables if table["kind"] == "scores"}

    def _jobs(self, wanted: Sequence[Pair], progress: Progress, map_jobs: Map) -> Iterator[ScannerAudit]:
        """Load the next scanner while this one is audited, so that only a few are in memory."""
        history, pairs, baselines = self.history, self.coverage.pairs, self.coverage.baselines
        tested = back_tests(
            [(baselines[scanner], product) for scanner, product in pairs], history, progress, map_jobs
        )
        wobbles = _wobbles(dict(zip(pairs, tested, strict=True)))
        with ThreadPoolExecutor(1) as loader:
            ahead: list[Future[ScannerAudit]] = []
            for pair in wanted:
                ahead.append(loader.submit(self._job, pair, wobbles[pair]))
                if len(ahead) > 1:
                    yield ahead.pop(0).result()
            if ahead:
                yield ahead.pop().result()

    def _job(self, pair: Pair, wobbles: dict[str, dict[str, float]]) -> ScannerAudit:
        history = self.history
        baseline, selection, carried = (
            self.coverage.baselines[pair.scanner],
            history.selections[pair.product],
            self.carried(pair),
        )
        slots = history.taken(baseline.scanner, self.week, since=self._past_weeks(pair).start)
        past = selection.cases(slots, features=False)
        first = first_needed(carried.tracks.values(), self.week, weeks_of(past.day), past.patient)
        return ScannerAudit(
            past=past,
            observe=pair in self._labelled,
            baseline=baseline,
            product=selection.product,
            week=self.week,
            reference=history.reference(baseline, pair.product),
            recent=selection.cases(history.taken(baseline.scanner, self.week, since=first)),
            sent=self.coverage.tally(pair).images,
            validation=history.validation(pair.product),
            carried=carried,
            wobbles=wobbles,
            budget=self.budget,
            expects_scores=pair.product in self._scoring,
        )


def _labels_mark(tallies: Sequence[Tally]) -> str:
    return sha256_of(sorted((t.fingerprint, t.label_fingerprint) for t in tallies)) if tallies else ""


def _wobbles(tested: Mapping[Pair, Mapping[str, BackTest]]) -> dict[Pair, dict[str, dict[str, float]]]:
    """Each finding's wobble on each scanner, steadied by the same finding's on the others."""
    wobbles: dict[Pair, dict[str, dict[str, float]]] = {pair: {} for pair in tested}
    for product, name in {(pair.product, name) for pair, tests in tested.items() for name in tests}:
        alike = [pair for pair, tests in tested.items() if pair.product == product and name in tests]
        for pair, wobble in zip(alike, shared_wobble([tested[pair][name] for pair in alike]), strict=True):
            wobbles[pair][name] = wobble
    return wobbles
