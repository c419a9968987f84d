"""A week's labels add a report to it. Any alarm that they raise is a weekly report's."""

from collections.abc import Mapping
from datetime import UTC, datetime

from shiftaudit.archive.standing import FleetStanding
from shiftaudit.audit.arrivals import pooled
from shiftaudit.monitor.coverage import Pair
from shiftaudit.monitor.reporting import Written
from shiftaudit.monitor.scanners import Audited
from shiftaudit.monitor.state import Marks, State
from shiftaudit.monitor.weekly import FleetWeek
from shiftaudit.report.model import Entry, Report


def addendum(fleet: FleetWeek, weekly: Report, results: Mapping[Pair, Audited]) -> Written:
    """`results` are of the week audited with the labels as they are now."""
    report = Report(
        kind="addendum",
        created=datetime.now(UTC),
        week=weekly.week,
        threshold=weekly.threshold,
        findings=[_added(entry) for result in results.values() for entry in result.entries if entry.observed],
        label_agreement=pooled(one for result in results.values() for one in result.agreement),
        provenance=fleet.provenance().model_copy(update={"addendum_to": weekly.id}),
    )
    state = State(sources=fleet.history.sources, marks=Marks(inputs=fleet.labels_mark))
    return Written(report, FleetStanding(), state)


def _added(entry: Entry) -> Entry:
    level = "ongoing" if entry.level == "alarm" else entry.level
    if level == "clear" and entry.observed and entry.observed.concept_shift:
        level = "watch"
    return entry.model_copy(update={"level": level, "trend": [], "map": None})
