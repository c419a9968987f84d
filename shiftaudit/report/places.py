"""A report's findings, events and alarms, gathered by the place and the product that they are about."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from shiftaudit.report import formats as f
from shiftaudit.report import harm, wording
from shiftaudit.report.accounts import LabelAgreement
from shiftaudit.report.document import Badge, Link
from shiftaudit.report.model import Alarm, Cause, Entry, Event, Level, Report
from shiftaudit.report.performance import Performance

_MOST_NAMED = 2


@dataclass
class Place:
    """One product on one scanner or site, or on all. Without a product, it is about the scanner itself."""

    scope: str
    name: str
    product: str | None
    entries: list[Entry] = field(default_factory=list)
    """One for each of the product's findings, worst first."""
    events: list[Event] = field(default_factory=list)
    alarms: list[Alarm] = field(default_factory=list)
    mix: Cause | None = None
    """For a site, how its mix of scanners changed."""

    @property
    def level(self) -> Level:
        urgent = (alarm.level for alarm in self.alarms if alarm.level in wording.URGENT)
        return wording.worst([*map(wording.level, self.entries), *(e.level for e in self.events), *urgent])

    @property
    def badge(self) -> Badge:
        if self.alarms:
            return wording.alarm_badge(self.level)
        return wording.badge(self.level, *wording.claim(self.weakest))

    @property
    def performances(self) -> list[Performance]:
        return [entry.performance for entry in self.entries if entry.performance]

    @property
    def weakest(self) -> Performance | None:
        """The most that can be claimed for all of its findings."""
        return min(self.performances, key=lambda performance: performance.doubt, default=None)

    @property
    def anchor(self) -> str:
        return wording.anchor(self.scope, self.name, self.product or "")

    @property
    def order(self) -> tuple[object, ...]:
        """The worst harm first. An event, which has no measure of harm, counts as an unknown one."""
        worst = self.entries[0].performance if self.entries else None
        return self.level not in wording.URGENT, worst.order if worst else (2, 0), wording.rank(self.level)

    def link(self, labels: list[str] | None = None) -> Link:
        """To its evidence, if it has any. `labels` are the findings that the link is about."""
        aside = wording.aside(self.scope, self.product, findings(labels or []))
        return Link(f.name(self.name), f"#{self.anchor}" if self.entries else "", aside)


def findings(labels: list[str]) -> str:
    """Names a few, and counts many."""
    return (
        f.series(labels)
        if len(labels) <= _MOST_NAMED
        else f"{labels[0]} and {len(labels) - 1:,} other findings"
    )


def speaks_for_itself(report: Report, entry: Entry) -> bool:
    """In a weekly report, a site or the fleet mostly sums up scanners, whose advice is the one to follow."""
    return report.kind != "weekly" or entry.scope == "scanner" or entry.own_alarm


def places_of(report: Report) -> list[Place]:
    """Worst first."""
    found: dict[tuple[str, str, str | None], Place] = {}

    def place(scope: str, name: str, product: str | None) -> Place:
        return found.setdefault((scope, name, product), Place(scope, name, product))

    asking = {
        e.name for e in report.findings if e.scope == "site" and e.performance and e.performance.cases_to_read
    }
    for entry in sorted(report.findings, key=harm.order):
        if speaks_for_itself(report, entry):
            place(entry.scope, entry.name, entry.product).entries.append(_asking_once(report, entry, asking))
    for site in (e for e in report.findings if report.kind == "weekly" and e.scope == "site"):
        if site.explanation:
            place("site", site.name, None).mix = site.explanation.causes[0]
    scopes = {(alarm.kind, alarm.name): alarm.scope for alarm in report.alarms}
    for event in sorted(report.events, key=lambda event: wording.rank(event.level)):
        place(scopes.get((event.kind, event.name), "scanner"), event.name, event.product).events.append(event)
    for alarm in report.alarms:
        place(alarm.scope, alarm.name, alarm.product).alarms.append(alarm)
    return sorted(found.values(), key=lambda one: one.order)


def _asking_once(report: Report, entry: Entry, asking: set[str]) -> Entry:
    """Cases to read are asked for in one place: by a comparison's site, and not by an addendum."""
    repeated = report.kind == "comparison" and (entry.site in asking or (entry.scope == "overall" and asking))
    return entry.asking_for(None) if repeated or report.kind == "addendum" else entry


def by_product(places: list[Place]) -> dict[str, list[Place]]:
    """In the order of each product's worst place."""
    grouped = defaultdict(list)
    for place in places:
        if place.product:
            grouped[place.product].append(place)
    return grouped


def measured_together(report: Report) -> list[Entry]:
    """For each finding, the entry that pools the labels of all scanners: the fleet's, or its one site's."""
    labelled = [entry for entry in report.findings if entry.performance and entry.performance.measured]
    scanners = Counter((entry.product, entry.label) for entry in labelled if entry.scope == "scanner")
    pooled = sorted(
        (entry for entry in labelled if entry.scope != "scanner"), key=lambda e: e.scope == "overall"
    )
    widest = {(entry.product, entry.label): entry for entry in pooled}
    return [entry for about, entry in widest.items() if entry.label or scanners[about] > 1]


def scanners_behind(report: Report, entry: Entry) -> int:
    """How many scanners' labels an entry's measurement rests on."""
    if entry.scope == "scanner":
        return 1
    return sum(
        (e.scope, e.product, e.label) == ("scanner", entry.product, entry.label)
        and (entry.scope == "overall" or e.site == entry.name)
        and bool(e.performance and e.performance.measured)
        for e in report.findings
    )


def agreement_of(report: Report, entry: Entry) -> LabelAgreement | None:
    """Where some of a finding's labels were taken from report text."""
    about = entry.product, entry.label
    return next((a for a in report.label_agreement if (a.product, a.label) == about and a.from_reports), None)


def how_sure(report: Report, entry: Entry) -> str:
    return harm.how_sure(entry, by_reports=agreement_of(report, entry) is not None)


def in_short(report: Report, entry: Entry) -> str:
    return harm.in_short(entry, by_reports=agreement_of(report, entry) is not None)
