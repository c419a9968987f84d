"""A period rolled up for a periodic safety report, in aggregate only."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta

from shiftaudit.archive import fleet
from shiftaudit.archive.archive import Archive, episodes, in_force, read_archived, reports_in
from shiftaudit.archive.decisions import describe
from shiftaudit.archive.ledger import FOLDER_NAMES, LedgerEntry, head
from shiftaudit.archive.standing import EpisodeSpan, FleetStanding, product_names, renamed
from shiftaudit.archive.summary_model import (
    AlarmTotal,
    Decision,
    EventTotal,
    LatestMeasured,
    ScannerTotal,
    Summary,
    WeekTotal,
)
from shiftaudit.calendar import week_name, week_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report import formats, wording
from shiftaudit.report.accounts import Arrivals
from shiftaudit.report.model import Level, Report
from shiftaudit.report.places import agreement_of, measured_together, scanners_behind
from shiftaudit.report.withholding import withhold

_ARRIVAL_COUNTS = {"scored", "negative", "failed", "out_of_scope", "not_arrived"}


def summarise(archive: Archive, first: date, last: date) -> Summary:
    """Roll up the reports in force from the day `first` to the day `last`.

    A week belongs to the period that holds its Thursday, so adjoining periods share none.
    """
    now, entries = datetime.now(UTC).replace(microsecond=0), archive.entries()
    reports = reports_in(archive.root, entries)
    within = [r for r in reports if first <= formats.monday(r.week) + timedelta(days=3) <= last]
    latest = {report.week: report for report in in_force(within).values()}
    if not latest:
        raise ShiftAuditError("The archive has no weekly report in that period; check --from and --to.")
    signed = {entry.content["report"] for entry in entries if entry.kind == "sign-off"}
    counted = {report.id for report in (*latest.values(), *in_force(within, "addendum").values())}
    totals, weeks = _Totals([r.standing for r in reports if r.kind == "weekly"]), []
    for archived in sorted((r for r in within if r.id in counted), key=lambda r: r.week):
        report = read_archived(archived)
        totals.add_measured(report, latest.get(archived.week, archived).standing)
        if archived.kind == "weekly":
            totals.add(report, archived.standing)
            about = {"week": archived.week, "report": archived.id, "hash": archived.hash}
            images = sum(volume.images for volume in report.volumes)
            weeks.append(WeekTotal(**about, images=images, signed=archived.id in signed))
    begin, end, newest = min(latest), max(latest), max(report.week for report in reports)
    alarms = [s for s in episodes(reports, entries) if s.first.raised <= end and s.open_until >= begin]
    thursday = first + timedelta(days=(3 - first.weekday()) % 7)
    ended = formats.weeks_between(thursday, min(last, now.date() - timedelta(days=4)))
    monitored_from = _first_due(entries)
    return Summary(
        created=now,
        first_day=first,
        last_day=last,
        answers=latest[end].standing.answers,
        monitored_from=monitored_from,
        weeks=weeks,
        missing_weeks=[week for week in ended if week not in latest and week >= monitored_from],
        scanners=totals.scanners(),
        performance=list(totals.measured.values()),
        trends=fleet.trends([r.standing for r in within if r.id in counted]),
        coverage=[Arrivals(scanner=s, product=p, **counts) for (s, p), counts in totals.arrivals.items()],
        population=totals.population(),
        alarms=sorted((_alarm(s, begin, end, newest) for s in alarms), key=lambda alarm: alarm.first_week),
        events=[
            EventTotal(kind=kind, where=where, weeks=seen) for (kind, where), seen in totals.events.items()
        ],
        decisions=_decisions(entries, {report.id for report in within}, first, last),
        ledger_head=head(entries),
    )


def _first_due(entries: Sequence[LedgerEntry]) -> str:
    """The weeks of the first baseline are not monitored, and so are no gap."""
    ends = (date.fromisoformat(e.content["last_day"]) for e in entries if e.kind == "baseline")
    reported = (entry.content["week"] for entry in entries if entry.kind == "report")
    return min([*reported, *(week_name(week_of(end) + 1) for end in ends)])


def _alarm(span: EpisodeSpan, first: str, last: str, newest: str) -> AlarmTotal:
    still_open = span.open if last == newest else span.open_until >= last
    return AlarmTotal(
        where=span.where,
        what=span.latest.what,
        plain=span.latest.plain,
        first_week=max(span.first.raised, first),
        last_week=max(min(span.last_week, last), first),
        onset=span.first.onset,
        earlier=span.first.raised < first,
        open=still_open,
        ended_by=None if still_open else span.ended_by,
        continues=span.continues,
        continued_as=None if still_open else span.continued_as,
        action=span.now.action if still_open and span.open_until == last else "",
    )


class _Totals:
    """Takes one report at a time, so that memory stays small. Everything goes by its newest name."""

    def __init__(self, standings: Sequence[FleetStanding]) -> None:
        self._ids, self._products = renamed(standings), product_names(standings)
        self._names = {
            key: (s.site, s.name) for standing in standings for key, s in standing.scanners.items()
        }
        self.images: Counter[tuple[str, str]] = Counter()
        self.patients: Counter[tuple[str, str]] = Counter()
        self.levels: defaultdict[tuple[str, str], Counter[Level]] = defaultdict(Counter)
        self.groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.attendance: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.events: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self.arrivals: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self.measured: dict[tuple[str, str | None, str | None], LatestMeasured] = {}

    def add(self, report: Report, standing: FleetStanding) -> None:
        today = self._today(standing)
        for volume in report.volumes:
            key = today.get(volume.scanner, (volume.site, volume.scanner))
            self.images[key] += volume.images
            self.patients[key] += volume.patients
            if not standing.population:  # A format 1 report holds the exact counts itself.
                for name, cells in volume.population.items():
                    self.groups[name].update(cells)
                    self.attendance[name].update(cells)
        for name, bands in standing.population.items():
            self.groups[name].update({band: images for band, (images, _) in bands.items()})
            self.attendance[name].update({band: patients for band, (_, patients) in bands.items()})
        for scanner in standing.scanners.values():
            self.levels[today[scanner.name]][wording.worst(scanner.levels.values())] += 1
        for event in report.events:
            name = today.get(event.name, ("", event.name))[1]
            named = event.model_copy(
                update={"name": name, "product": event.product and self._product(event.product)}
            )
            self.events[event.kind, wording.event_place(named)].append(str(report.week))
        for one in report.arrivals:
            name = today.get(one.scanner, ("", one.scanner))[1]
            self.arrivals[name, self._product(one.product)].update(one.model_dump(include=_ARRIVAL_COUNTS))

    def add_measured(self, report: Report, standing: FleetStanding) -> None:
        today = self._today(standing)
        for entry in [*measured_together(report), *(e for e in report.findings if e.scope == "scanner")]:
            if entry.performance and (measured := entry.performance.measured):
                scanner = today.get(entry.name, ("", entry.name))[1] if entry.scope == "scanner" else None
                about = self._product(entry.product), entry.label, scanner
                scanners, known = scanners_behind(report, entry), self.measured.get(about)
                # A retirement or a new baseline drops a scanner from later pools of the same weeks.
                if (
                    known
                    and (known.scanners or 1) > scanners
                    and str(known.measured.last_week) >= str(measured.last_week)
                ):
                    continue
                self.measured[about] = LatestMeasured(
                    product=about[0],
                    scanners=scanners,
                    label=entry.label,
                    scanner=scanner,
                    status=entry.performance.status,
                    basis=entry.performance.basis,
                    from_reports=agreement_of(report, entry) is not None,
                    measured=measured.model_copy(
                        update={"disagreements": [], "subgroups": [m for m in measured.subgroups if m.worse]}
                    ),
                )

    def scanners(self) -> list[ScannerTotal]:
        return [
            ScannerTotal(
                site=key[0],
                scanner=key[1],
                images=self.images[key],
                patient_weeks=self.patients[key],
                weeks=self.levels[key],
            )
            for key in sorted({*self.images, *self.levels})
        ]

    def population(self) -> dict[str, dict[str, int | None]]:
        return {name: withhold(cells, self.attendance[name]) for name, cells in self.groups.items()}

    def _product(self, name: str) -> str:
        return self._products.get(name, name)

    def _today(self, standing: FleetStanding) -> dict[str, tuple[str, str]]:
        """Each scanner's newest site and name, by its name at the time."""
        return {s.name: self._names[self._ids.get(key, key)] for key, s in standing.scanners.items()}


def _decisions(entries: Sequence[LedgerEntry], reports: set[str], first: date, last: date) -> list[Decision]:
    """Those made in the period, sign-offs on its reports, those behind them, and later losses of data."""
    chosen: dict[int, LedgerEntry] = {}
    behind: dict[tuple[str, str | None], LedgerEntry] = {}
    for entry in entries:
        if entry.kind in FOLDER_NAMES:
            if entry.content["id"] in reports:
                chosen |= {standing.number: standing for standing in behind.values()}
            continue
        if entry.kind in ("plan", "baseline"):
            behind[entry.kind, entry.content.get("scanner")] = entry
        elif (
            entry.kind in ("withdrawal", "retirement") and chosen
        ):  # It may have led to a superseding report.
            behind[entry.kind, str(entry.number)] = entry
        removes_data = entry.kind in ("erasure", "loss") and bool(chosen)  # It may be the period's.
        if removes_data or first <= entry.time.date() <= last or entry.content.get("report") in reports:
            chosen[entry.number] = entry
    return [
        Decision(
            entry=number, day=entry.time.date(), kind=entry.kind, text=describe(entry.kind, entry.content)
        )
        for number, entry in sorted(chosen.items())
    ]
