"""One week's report on the whole fleet, from the history and what earlier weeks handed on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from shiftaudit.audit.entries import volume
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import package_versions, sha256_of
from shiftaudit.calendar import monday, sunday, week_name
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.monitor.baselines import Baseline, back_tests, in_force
from shiftaudit.monitor.history import History
from shiftaudit.monitor.scanners import Audited, Carried, ScannerAudit
from shiftaudit.monitor.sites import MIX, site_entries
from shiftaudit.report.model import Entry, Event, FileCount, Provenance, Report, Week
from shiftaudit.stats.volumes import share_rose
from shiftaudit.stats.weeks import LONGEST_POOL, Budget, shared_wobble

State = dict[str, Any]
"""What the ledger keeps beside a report. docs/archive.md lists its keys."""

Period = tuple[str | None, str]
"""When the files that a report accounts for were stored, as ISO times."""


@dataclass(frozen=True)
class FleetWeek:
    history: History
    week: int
    decisions: Sequence[Baseline]
    earlier: Mapping[int, State] = field(default_factory=dict)
    """The latest state of each week that has been audited."""

    @cached_property
    def baselines(self) -> dict[str, Baseline]:
        return dict(sorted(in_force(self.decisions, self.week).items()))

    @cached_property
    def budget(self) -> Budget:
        sites = {self._site(scanner) for scanner in self.baselines}
        return Budget(self.history.workspace.plan.alarms.false_per_year, len(self.baselines), len(sites))

    @cached_property
    def inputs(self) -> str:
        """Changes when this week must be audited again. Renaming a scanner does not change it."""
        carried = {baseline.id: self._carried(baseline) for baseline in self.baselines.values()}
        pooled = [
            row.fingerprint
            for scanner, baseline in self.baselines.items()
            for week in range(carried[baseline.id].earliest(self.week), self.week)
            if (row := self.history.scanner_weeks.get((scanner, week)))
        ]
        own = [row.fingerprint for row in self.history.weeks.get(self.week, ())]
        return sha256_of([sorted(own + pooled), {key: asdict(value) for key, value in carried.items()}])

    @cached_property
    def context(self) -> str:
        """Changes with the plan, the networks or a baseline's tables, which leave past weeks as they are."""
        rows = self.history.weeks.get(self.week, ())
        made = sorted((row.embedded, row.scored) for row in rows)
        return sha256_of(
            [made, sorted(baseline.contents(self.history) for baseline in self.baselines.values())]
        )

    def audit(
        self, files: Period, progress: Progress = quietly, map_jobs: Map = in_turn
    ) -> tuple[Report, State]:
        results: dict[str, Audited] = {}
        for scanner, result in zip(self.baselines, map_jobs(self._jobs(progress, map_jobs)), strict=True):
            results[scanner] = result
            progress(f"Auditing {week_name(self.week)}", len(results), len(self.baselines))
        strangers = sorted(self._counts.keys() - results.keys())
        scanners = [entry for result in results.values() for entry in result.entries]
        scanners += map(self._unmonitored, strangers)
        sites = list(self._sites(scanners, results))
        events = [event for result in results.values() for event in result.events]
        events += [*map(self._new_scanner, strangers), *self._broken_files(files)]
        volumes = [result.volume for result in results.values() if result.volume]
        volumes += [volume(self.history.cases(scanner, self.week)) for scanner in strangers]
        report = Report(
            kind="weekly",
            created=datetime.now(UTC),
            week=week_name(self.week),
            threshold=next((result.threshold for result in results.values()), 0.5),
            findings=[*sites, *map(self._with_trend, scanners)],
            events=[
                _ongoing(e) if e.level == "alarm" and self._was_open(e.kind, e.name) else e for e in events
            ],
            volumes=volumes,
            files=[
                FileCount.model_validate(
                    {"source": site, "outcome": outcome, "reason": reason, "files": count}
                )
                for site, outcome, reason, count in self.history.snapshot.file_counts(*_times(files))
            ],
            notices=self._notices(),
            provenance=self.provenance(),
        )
        still_open = {(event.kind, event.name) for event in events if event.level == "alarm"}
        # A scanner that skips a week without a baseline is not new when it comes back.
        still_open |= {(kind, name) for kind, name in self._previous.get("open", ()) if kind == "new_scanner"}
        state = {
            "sources": asdict(self.history.sources),
            "files": files,
            "inputs": self.inputs,
            "context": self.context,
            "carried": {self.baselines[name].id: asdict(result.carried) for name, result in results.items()},
            "open": sorted(still_open | {(MIX, site.name) for site in sites if site.explanation}),
            "trend": {_trend_key(e): e.trend[-1].model_dump(exclude_defaults=True) for e in scanners},
        }
        return report, state

    def provenance(self) -> Provenance:
        sources = self.history.sources
        baselines = {scanner: baseline.id for scanner, baseline in self.baselines.items()}
        images = self.history.snapshot.case_ids(monday(self.week), sunday(self.week))
        return Provenance(
            plan=sha256_of(sources.plan),
            baselines=baselines | ({"Validation set": sources.validation} if sources.validation else {}),
            manifest=sha256_of(images),
            models=[sources.model] if sources.model else [],
            encoder=sources.encoder,
            encoder_name=sources.encoder_name,
            packages=package_versions(),
            method="auto",
            alpha=self.budget.scanner,
            seed=0,
            threshold=self.history.workspace.plan.model.threshold,
        )

    @cached_property
    def _previous(self) -> State:
        return self.earlier.get(max((week for week in self.earlier if week < self.week), default=0), {})

    @cached_property
    def _counts(self) -> dict[str, int]:
        return {row.scanner: row.images for row in self.history.weeks.get(self.week, ())}

    def _was_open(self, kind: str, name: str) -> bool:
        return [kind, name] in self._previous.get("open", ())

    def _sites(self, scanners: Sequence[Entry], results: Mapping[str, Audited]) -> Iterator[Entry]:
        usual = {scanner: result.usual_counts for scanner, result in results.items()}
        for site in sorted({entry.site or "" for entry in scanners}):
            own = [entry for entry in scanners if entry.site == site]
            for entry in site_entries(site, own, self._counts, usual, self.budget.other):
                news = any(scanner.level == "alarm" and scanner.label == entry.label for scanner in own)
                yield (
                    _ongoing(entry) if entry.explanation and self._was_open(MIX, site) and not news else entry
                )

    def _carried(self, baseline: Baseline) -> Carried:
        return Carried.from_json(self._previous.get("carried", {}).get(baseline.id, {}))

    def _site(self, scanner: str) -> str:
        return self.history.sites.get(scanner, "Unknown site")

    def _jobs(self, progress: Progress, map_jobs: Map) -> Iterator[ScannerAudit]:
        """One at a time, so that only the scanners being audited are in memory."""
        history, baselines = self.history, list(self.baselines.values())
        tested = back_tests(baselines, history, progress, map_jobs)
        by_label = [shared_wobble(tests) for tests in zip(*(tested[b.id] for b in baselines), strict=True)]
        for place, baseline in enumerate(baselines):
            carried = self._carried(baseline)
            yield ScannerAudit(
                baseline,
                self._site(baseline.scanner),
                self.week,
                baseline.cases(history),
                history.cases(baseline.scanner, self.week, since=carried.earliest(self.week)),
                history.validation,
                carried,
                [wobbles[place] for wobbles in by_label],
                self.budget.scanner,
                self.budget.other,
                history.workspace.plan.model.threshold,
            )

    def _unmonitored(self, scanner: str) -> Entry:
        return Entry(
            scope="scanner",
            name=scanner,
            site=self._site(scanner),
            verdict="insufficient_data",
            level="waiting",
            rule="A scanner is compared with its own baseline, and this one has none for this week.",
            new_scanner=True,
            missing=["A baseline, from `shiftaudit baseline set`."],
            trend=[
                Week(
                    week=week_name(self.week),
                    images=self._counts[scanner],
                    verdict="insufficient_data",
                    level="waiting",
                )
            ],
        )

    def _new_scanner(self, scanner: str) -> Event:
        decided = any(baseline.scanner == scanner for baseline in self.decisions)
        detail = (
            "Its baseline period is not over." if decided else "It has no baseline, so it is not monitored."
        )
        return Event(
            kind="new_scanner",
            name=scanner,
            level="watch" if decided else "alarm",
            detail=f"{self._counts[scanner]:,} images this week. {detail}",
        )

    def _broken_files(self, files: Period) -> Iterator[Event]:
        def tally(start: datetime | None, end: datetime | None) -> tuple[Counter[str], Counter[str]]:
            broken, total = Counter[str](), Counter[str]()
            for count in self.history.snapshot.file_counts(start, end):
                total[count.site] += count.files
                broken[count.site] += count.files * (count.outcome == "broken")
            return broken, total

        start, end = _times(files)
        broken, total = tally(start, end)
        was_broken, was_total = tally(None, start) if start else (Counter(), Counter())
        for site in sorted(total):
            usual = was_broken[site] / max(was_total[site], 1)
            if share_rose(broken[site], total[site], usual) < self.budget.other:
                detail = (
                    f"{broken[site]:,} of {total[site]:,} new files were broken, against {usual:.1%} before."
                )
                yield Event(kind="broken_files", name=site, level="alarm", detail=detail)

    def _with_trend(self, entry: Entry) -> Entry:
        weeks = range(self.week - LONGEST_POOL + 1, self.week)
        points = (self.earlier.get(week, {}).get("trend", {}).get(_trend_key(entry)) for week in weeks)
        return entry.model_copy(
            update={"trend": [*(Week(**point) for point in points if point), *entry.trend]}
        )

    def _notices(self) -> list[str]:
        undated = self.history.snapshot.count_undated()
        return [f"{undated:,} images have no acquisition date, and are in no week."] if undated else []


def _ongoing(record: Any) -> Any:
    return record.model_copy(update={"level": "ongoing"})


def _times(files: Period) -> tuple[datetime | None, datetime]:
    return datetime.fromisoformat(files[0]) if files[0] else None, datetime.fromisoformat(files[1])


def _trend_key(entry: Entry) -> str:
    return f"{entry.name}\n{entry.label}" if entry.label else entry.name
