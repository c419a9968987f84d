"""From one week's audits to its report, its standing and the state that the next week builds on."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from shiftaudit.archive.standing import FleetStanding, ScannerStanding, Topic
from shiftaudit.audit.arrivals import pooled
from shiftaudit.audit.performance import unassessed
from shiftaudit.audit.population import Population, added, population, volume
from shiftaudit.audit.thresholds import DEFAULT_THRESHOLD
from shiftaudit.calendar import monday, sunday, week_name
from shiftaudit.monitor.coverage import FLEET, Pair
from shiftaudit.monitor.episodes import Episodes, Sign
from shiftaudit.monitor.notices import unaudited_images
from shiftaudit.monitor.overwriting import overwrite_events
from shiftaudit.monitor.parity import parity_events
from shiftaudit.monitor.pooling import Pools
from shiftaudit.monitor.scanners import Audited
from shiftaudit.monitor.sites import site_entries
from shiftaudit.monitor.state import Carried, Period, State
from shiftaudit.monitor.weekly import FleetWeek
from shiftaudit.report import formats, wording
from shiftaudit.report.accounts import FileCount, Volume
from shiftaudit.report.model import Entry, Event, Level, Report, Week
from shiftaudit.stats.monitor import Track
from shiftaudit.stats.volumes import share_rose
from shiftaudit.stats.weeks import LONGEST_POOL
from shiftaudit.store import Product, Selection
from shiftaudit.store.eligibility import EVERYTHING, unknown_terms


class Written(NamedTuple):
    report: Report
    standing: FleetStanding
    state: State


def report_week(fleet: FleetWeek, results: Mapping[Pair, Audited], files: Period) -> Written:
    return _Week(fleet, results, files).written()


class _Week:
    def __init__(self, fleet: FleetWeek, results: Mapping[Pair, Audited], files: Period) -> None:
        self.fleet, self.results, self.files = fleet, results, files
        self.history, self.coverage, self.name = fleet.history, fleet.coverage, week_name(fleet.week)
        baselines = {scanner: baseline.id for scanner, baseline in self.coverage.baselines.items()}
        self.episodes = Episodes(self.name, fleet.before.episodes, baselines)
        self.products = fleet.before.products | {
            key: product.name for key, product in self.history.products.items()
        }
        self.places = {
            key: (s.name, s.site) for key, s in (fleet.before.scanners | self.history.scanners).items()
        }
        self.pools = Pools(fleet, self.episodes, {pair: result.labels for pair, result in results.items()})

    def written(self) -> Written:
        entries = {
            pair: [self._judged(pair, e, r.carried) for e in r.entries] for pair, r in self.results.items()
        }
        entries |= dict(self._unassessed())
        sites, events = list(self._sites(entries)), self._events(self._sightings())
        fleet = list(self.pools.of_fleet(sites))
        for scanner in self.places.keys() - self.history.weeks.get(self.fleet.week, {}).keys():
            if not self.coverage.retired(scanner):
                self.episodes.hold(
                    scanner, (p for p in self.history.products if not self.coverage.retired(scanner, p))
                )
        events += self._events(overwrite_events(self.fleet, self.episodes.open))
        scanners = [self._with_trend(pair, entry) for pair, own in entries.items() for entry in own]
        days = monday(self.fleet.week), sunday(self.fleet.week)
        counts = self.history.snapshot.file_counts(self.files.start, self.files.end, days)
        volumes, people = self._volumes()
        report = Report(
            kind="weekly",
            created=datetime.now(UTC),
            week=self.name,
            threshold=next((e.threshold for e in scanners if e.threshold is not None), DEFAULT_THRESHOLD),
            findings=[*fleet, *sites, *scanners],
            events=events,
            volumes=volumes,
            arrivals=[result.arrivals for result in self.results.values() if result.arrivals.images],
            label_agreement=pooled(one for result in self.results.values() for one in result.agreement),
            files=[
                FileCount.model_validate(dict(zip(FileCount.model_fields, c, strict=True))) for c in counts
            ],
            notices=self._notices(),
            provenance=self.fleet.provenance(),
        )
        return Written(report, self._standing(entries, people), self._state(entries))

    def _judged(self, pair: Pair, entry: Entry, carried: Carried) -> Entry:
        sign = Sign(
            Topic("shift", *pair, entry.label),
            entry.level,
            wording.where(entry),
            entry.onset,
            entry.verdict,
            entry.performance.ground if entry.performance else None,
            news=entry.level == "alarm",
            lingers=carried.tracks.get(entry.label or "", Track()).onset is not None,
        )
        level = self.episodes.judge(sign)
        return entry.model_copy(
            update={"level": level, "trend": [entry.trend[0].model_copy(update={"level": level})]}
        )

    def _unassessed(self) -> Iterator[tuple[Pair, list[Entry]]]:
        for scanner in self.coverage.strangers:
            rule = "A scanner is compared with its own baseline, and this one has none for this week."
            for pair in (Pair(scanner, product) for product in self.coverage.admitting(scanner)):
                missing = ["A baseline, from `shiftaudit baseline set`."]
                yield (
                    pair,
                    [self._waiting(pair, rule).model_copy(update={"new_scanner": True, "missing": missing})],
                )
        for scanner, product, detail in self.coverage.gaps():
            if scanner != FLEET and product:
                yield Pair(scanner, product), [self._waiting(Pair(scanner, product), detail)]

    def _waiting(self, pair: Pair, rule: str) -> Entry:
        name, site = self.places[pair.scanner]
        images = self.coverage.tally(pair).admitted
        performance = unassessed(self.coverage.ground(pair))
        return Entry(
            scope="scanner",
            name=name,
            site=site,
            product=self.products[pair.product],
            verdict="insufficient_data",
            level="waiting",
            rule=rule,
            performance=performance.model_copy(update={"reason": rule}),
            trend=[Week(week=self.name, images=images, verdict="insufficient_data", level="waiting")],
        )

    def _sites(self, entries: Mapping[Pair, list[Entry]]) -> Iterator[Entry]:
        grouped: dict[tuple[str, str], list[Pair]] = defaultdict(list)
        for pair in entries:
            grouped[self.places[pair.scanner][1], pair.product].append(pair)
        for (site, product), pairs in sorted(grouped.items()):
            own = [entry for pair in pairs for entry in entries[pair]]
            counts = {self.places[pair.scanner][0]: self.coverage.tally(pair).admitted for pair in pairs}
            usual = {
                self.places[pair.scanner][0]: self._usual_counts(pair)
                for pair in pairs
                if pair in self.results
            }
            for entry in site_entries(site, own, counts, usual, self.fleet.budget.other):
                level = entry.level
                if entry.explanation:  # The mix of scanners changed, which is an alarm of the site's own.
                    mix = self.episodes.judge(
                        Sign(Topic("scanner_mix", site), "alarm", f"{site} (whole site)")
                    )
                    level = min([mix, *(e.level for e in own if e.label == entry.label)], key=wording.rank)
                entry = entry.model_copy(update={"product": self.products[product], "level": level})
                yield self.pools.of_site(entry, pairs, [e for e in own if e.label in (entry.label, None)])

    def _usual_counts(self, pair: Pair) -> np.ndarray:
        baseline = self.coverage.baselines[pair.scanner]
        slots = self.history.selections[pair.product].admitted(baseline.slots)
        return baseline.weekly_counts(self.history.snapshot.day[slots])

    def _events(self, sightings: Iterator[tuple[Topic, Event]]) -> list[Event]:
        """Several products may see the same event on a scanner. The most urgent sighting counts."""
        events: dict[Topic, Event] = {}
        for topic, event in sightings:
            if topic not in events or wording.rank(event.level) < wording.rank(events[topic].level):
                events[topic] = event
        levels = (
            self.episodes.judge(Sign(topic, e.level, wording.event_place(e))) for topic, e in events.items()
        )
        return [
            e.model_copy(update={"level": level}) for e, level in zip(events.values(), levels, strict=True)
        ]

    def _sightings(self) -> Iterator[tuple[Topic, Event]]:
        for pair, result in self.results.items():
            yield from ((Topic(e.kind, pair.scanner, e.product and pair.product), e) for e in result.events)
            yield from ((Topic(e.kind, *pair), e) for e in parity_events(self.history, pair, self.fleet.week))
        for scanner, product, detail in self.coverage.gaps():
            name = "All scanners" if scanner == FLEET else self.places[scanner][0]
            event = Event(
                kind="not_assessed",
                name=name,
                product=product and self.products[product],
                level="alarm",
                detail=detail,
            )
            yield Topic(event.kind, scanner, product), event
        yield from ((Topic("new_scanner", s), self._new_scanner(s)) for s in self.coverage.strangers)
        yield from ((Topic(event.kind, event.name), event) for event in self._broken_files())

    def _new_scanner(self, scanner: str) -> Event:
        level: Level = "alarm"
        detail = "It has no baseline, so it is not monitored."
        if self.coverage.retired(scanner):
            detail = "It was retired, so it is not monitored."
        elif any(baseline.scanner.id == scanner for baseline in self.history.baselines):
            level, detail = "watch", "Its baseline period is not over."
        detail = f"{self.history.weeks[self.fleet.week][scanner]:,} images this week. {detail}"
        return Event(kind="new_scanner", name=self.places[scanner][0], level=level, detail=detail)

    def _broken_files(self) -> Iterator[Event]:
        def tally(start: datetime | None, end: datetime | None) -> tuple[Counter[str], Counter[str]]:
            broken, total = Counter[str](), Counter[str]()
            for count in self.history.snapshot.file_counts(start, end):
                total[count.site] += count.files
                broken[count.site] += count.files * (count.outcome == "broken")
            return broken, total

        broken, total = tally(self.files.start, self.files.end)
        was_broken, was_total = tally(None, self.files.start) if self.files.start else (Counter(), Counter())
        for site in sorted(total):
            usual = was_broken[site] / max(was_total[site], 1)
            if share_rose(broken[site], total[site], usual) < self.fleet.budget.other:
                detail = (
                    f"{broken[site]:,} of {total[site]:,} new files were broken, against {usual:.1%} before."
                )
                yield Event(kind="broken_files", name=site, level="alarm", detail=detail)

    def _volumes(self) -> tuple[list[Volume], Population]:
        """Of the images that any product admits: each scanner's, and the whole fleet's exact population."""
        anyone = Product(id="", name="")
        anyone = anyone.model_copy(
            update={"settings": anyone.settings.model_copy(update={"eligibility": EVERYTHING})}
        )
        selection, volumes, people = Selection(self.history.snapshot, anyone), [], []
        for key in self.history.weeks.get(self.fleet.week, ()):
            slots = self.history.admitted(self.history.taken(self.history.scanners[key], self.fleet.week))
            if len(slots):
                volumes.append(volume(cases := selection.cases(slots, features=False)))
                people.append(population(cases))
        return volumes, added(people)

    def _notices(self) -> list[str]:
        rules = [product.settings.eligibility for product in self.history.products.values()]
        first = min((baseline.first_day for baseline in self.history.baselines), default=None)
        today = datetime.now(self.history.workspace.plan.time_zone).date()
        typos = dict.fromkeys(notice for one in rules for notice in unknown_terms(one))
        return [
            *unaudited_images(self.history.snapshot.days(rules), first, today),
            *typos,
            *self._unmonitored(),
        ]

    def _unmonitored(self) -> Iterator[str]:
        """A product that never scored a scanner may not be meant for it, or its feed was never routed."""
        coverage = self.coverage
        known = {
            *coverage.pairs,
            *(Pair(scanner, product) for scanner, product, _ in coverage.gaps() if product),
        }
        for product in self.history.products:
            pairs = (Pair(scanner, product) for scanner in coverage.baselines)
            names = [
                self.places[pair.scanner][0]
                for pair in pairs
                if pair not in known and coverage.tally(pair).admitted and not coverage.retired(*pair)
            ]
            if names:
                yield (
                    f"{formats.capital(wording.subject(self.products[product]))} is not monitored on "
                    f"{formats.series(names)}, which sent eligible images but no scores."
                )

    def _with_trend(self, pair: Pair, entry: Entry) -> Entry:
        ids = [pair.scanner, *(old for old, new in self.fleet.before.formerly.items() if new == pair.scanner)]
        trend: list[Week] = []
        for week in range(self.fleet.week - LONGEST_POOL + 1, self.fleet.week):
            by_scanner = self.fleet.earlier[week].state.trend if week in self.fleet.earlier else {}
            points = next((by_scanner[key] for key in ids if key in by_scanner), {}).get(pair.product, {})
            trend += filter(None, [points.get(entry.label or "")])
        return entry.model_copy(update={"trend": [*trend, *entry.trend]})

    def _standing(self, entries: Mapping[Pair, list[Entry]], people: Population) -> FleetStanding:
        expected = {*self.results, *(Pair(s, p) for s, p, _ in self.coverage.gaps() if p)}
        levels: dict[str, dict[str, Level]] = {pair.scanner: {} for pair in entries}
        for pair in (pair for pair in entries if pair in expected):
            own = (e.level for e in self.episodes.open if e.topic[1:3] in (pair, (pair.scanner, None)))
            levels[pair.scanner][pair.product] = min(
                [*own, *(e.level for e in entries[pair])], key=wording.rank
            )
        for episode in self.episodes.open:
            if episode.topic.subject in self.places:
                levels.setdefault(episode.topic.subject, {})
        baselines = {key: baseline.id for key, baseline in self.coverage.baselines.items()}
        return FleetStanding(
            scanners={
                key: ScannerStanding(
                    name=self.places[key][0],
                    site=self.places[key][1],
                    baseline=baselines.get(key),
                    levels=own,
                )
                for key, own in levels.items()
            },
            products={
                key: name for key, name in self.products.items() if not self.coverage.retired(FLEET, key)
            },
            episodes=self.episodes.open,
            formerly=self.fleet.before.formerly,
            population=people,
        )

    def _state(self, entries: Mapping[Pair, list[Entry]]) -> State:
        carried: dict[str, dict[str, Carried]] = defaultdict(dict)
        trend: dict[str, dict[str, dict[str, Week]]] = defaultdict(dict)
        for pair, result in self.results.items():
            carried[self.coverage.baselines[pair.scanner].id][pair.product] = result.carried
        for pair, own in entries.items():
            trend[pair.scanner][pair.product] = {entry.label or "": entry.trend[-1] for entry in own}
        overwritten = any(episode.topic.kind == "overwritten" for episode in self.episodes.open)
        return State(
            sources=self.history.sources,
            marks=self.fleet.marks,
            files=self.files,
            carried=carried,
            pooled=self.pools.memories,
            trend=trend,
            accepted=self.fleet.accepted if overwritten or self.fleet.overwrites_ahead else None,
        )
