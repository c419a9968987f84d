"""A period rolled up for a periodic safety report, in aggregate only."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal

from shiftaudit.archive.archive import Archive, episodes, read_archived
from shiftaudit.archive.decisions import describe
from shiftaudit.archive.ledger import LedgerEntry, head
from shiftaudit.archive.standing import Span, Standing, renamed
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report import formats, wording
from shiftaudit.report.model import Level, Record, Report
from shiftaudit.report.withholding import withhold


class WeekTotal(Record):
    week: str
    report: str
    hash: str
    images: int
    signed: bool


class ScannerTotal(Record):
    site: str
    scanner: str
    images: int
    patient_weeks: int
    """A patient counts once in each week of attendance."""
    weeks: dict[Level, int]


class Alarm(Record):
    where: str
    what: str
    first_week: str
    last_week: str
    onset: str | None = None
    earlier: bool = False
    """Whether it was raised before the period."""
    open: bool = False
    """Whether it was still open in the period's last week."""


class EventTotal(Record):
    kind: str
    where: str
    weeks: list[str]


class Decision(Record):
    entry: int
    day: date
    kind: str
    text: str


class Summary(Record):
    schema_version: Literal[1] = 1
    kind: Literal["summary"] = "summary"
    created: datetime
    first_day: date
    last_day: date
    weeks: list[WeekTotal]
    missing_weeks: list[str]
    scanners: list[ScannerTotal]
    population: dict[str, dict[str, int | None]]
    """Images by sex and by age band. Null where a count is withheld."""
    alarms: list[Alarm]
    events: list[EventTotal]
    decisions: list[Decision]
    ledger_head: str


def summarise(archive: Archive, first: date, last: date) -> Summary:
    """A week belongs to the period that holds its Thursday, so adjoining periods share none."""
    now = datetime.now(UTC).replace(microsecond=0)
    reports = archive.reports()
    within = [r for r in reports if first <= formats.monday(r.week) + timedelta(days=3) <= last]
    latest = dict(sorted({r.week: r for r in within if r.kind == "weekly"}.items()))
    if not latest:
        raise ShiftAuditError("The archive has no weekly report in that period; check --from and --to.")
    entries = archive.entries()
    signed = {entry.content["report"] for entry in entries if entry.kind == "sign-off"}
    totals, weeks = _Totals([r.standing for r in reports if r.kind == "weekly"]), []
    for week, archived in latest.items():
        report = read_archived(archived)
        totals.add(week, report, archived.standing)
        images = sum(volume.images for volume in report.volumes)
        weeks.append(
            WeekTotal(
                week=week, report=archived.id, hash=archived.hash, images=images, signed=archived.id in signed
            )
        )
    alarms = [s for s in episodes(reports) if s.first.raised <= max(latest) and s.last_week >= min(latest)]
    thursday = first + timedelta(days=(3 - first.weekday()) % 7)
    ended = formats.weeks_between(thursday, min(last, now.date() - timedelta(days=4)))
    return Summary(
        created=now,
        first_day=first,
        last_day=last,
        weeks=weeks,
        missing_weeks=[week for week in ended if week not in latest],
        scanners=totals.scanners(),
        population={
            name: withhold(cells, totals.attendance[name]) for name, cells in totals.population.items()
        },
        alarms=sorted(
            (_alarm(s, min(latest), max(latest)) for s in alarms), key=lambda alarm: alarm.first_week
        ),
        events=[
            EventTotal(kind=kind, where=where, weeks=seen) for (kind, where), seen in totals.events.items()
        ],
        decisions=_decisions(entries, {report.id for report in within}, first, last),
        ledger_head=head(entries),
    )


def _alarm(span: Span, first: str, last: str) -> Alarm:
    return Alarm(
        where=span.latest.where,
        what=span.latest.what,
        first_week=max(span.first.raised, first),
        last_week=min(span.last_week, last),
        onset=span.first.onset,
        earlier=span.first.raised < first,
        open=span.open_until >= last,
    )


class _Totals:
    """Takes one report at a time, so that memory stays small. A scanner goes by its newest name."""

    def __init__(self, standings: Sequence[Standing]) -> None:
        self._ids = renamed(standings)
        self._names = {
            key: (s.site, s.name) for standing in standings for key, s in standing.scanners.items()
        }
        self.images: Counter[tuple[str, str]] = Counter()
        self.patients: Counter[tuple[str, str]] = Counter()
        self.levels: defaultdict[tuple[str, str], Counter[Level]] = defaultdict(Counter)
        self.population: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.attendance: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.events: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, week: str, report: Report, standing: Standing) -> None:
        today = {
            scanner.name: self._names[self._ids.get(key, key)] for key, scanner in standing.scanners.items()
        }
        for volume in report.volumes:
            key = today.get(volume.scanner, (volume.site, volume.scanner))
            self.images[key] += volume.images
            self.patients[key] += volume.patients
            if not standing.population:  # A format 1 report holds the exact counts itself.
                for name, cells in volume.population.items():
                    self.population[name].update(cells)
                    self.attendance[name].update(cells)
        for name, bands in standing.population.items():
            self.population[name].update({band: images for band, (images, _) in bands.items()})
            self.attendance[name].update({band: patients for band, (_, patients) in bands.items()})
        for scanner in standing.scanners.values():
            self.levels[today[scanner.name]][
                min(scanner.levels.values(), key=wording.rank, default="waiting")
            ] += 1
        for event in report.events:
            named = event.model_copy(update={"name": today.get(event.name, ("", event.name))[1]})
            self.events[event.kind, wording.event_place(named)].append(week)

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


def _decisions(entries: Sequence[LedgerEntry], reports: set[str], first: date, last: date) -> list[Decision]:
    """Those made in the period, sign-offs on its reports, and the plans and baselines behind its reports."""
    chosen: dict[int, LedgerEntry] = {}
    in_force: dict[tuple[str, str | None], LedgerEntry] = {}
    for entry in entries:
        if entry.kind == "report":
            if entry.content["id"] in reports:
                chosen |= {standing.number: standing for standing in in_force.values()}
            continue
        if entry.kind in ("plan", "baseline"):
            in_force[entry.kind, entry.content.get("scanner")] = entry
        if first <= entry.time.date() <= last or entry.content.get("report") in reports:
            chosen[entry.number] = entry
    return [
        Decision(
            entry=number, day=entry.time.date(), kind=entry.kind, text=describe(entry.kind, entry.content)
        )
        for number, entry in sorted(chosen.items())
    ]
