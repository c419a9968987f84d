"""The weekly audit: work out which reports are outstanding, make them, and seal them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shiftaudit.archive.archive import Archive, Archived
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.calendar import parse_week, this_week, week_name, week_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.runs import note_run
from shiftaudit.monitor.addenda import addendum, label_inputs
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.monitor.history import History
from shiftaudit.monitor.weekly import FleetWeek, State
from shiftaudit.store import Workspace

# A fleet-wide silence is reported for this long. After that the feed has ended, or the data are historical.
_SILENT_WEEKS, _RECENT_WEEKS = 4, 8
_NEVER = datetime.fromtimestamp(0, UTC).isoformat()


@dataclass(frozen=True)
class AuditRun:
    written: list[str]
    """The ids of the reports that this run added."""
    latest: Archived | None
    """The report in force for the week asked for, or else for the last week."""


def audit(
    workspace: Workspace, week: str | None = None, *, progress: Progress = quietly, map_jobs: Map = in_turn
) -> AuditRun:
    """Audit every outstanding week up to `week`, by default up to the last that is over.

    A week is outstanding if it has no report, or its images or scores changed since. A change of plan,
    network or baseline tables applies from the last report on, and leaves earlier ones as they were.
    """
    archive, asked = Archive(workspace.root), None if week is None else parse_week(week)
    with workspace.lock("audit"):
        if not archive.entries("baseline"):
            raise NoBaseline("No scanner has a baseline yet; set one with `shiftaudit baseline set`.")
        with History.now(workspace, progress) as history:
            history.record_plan(archive)
            before = len(archive.reports())
            decisions = [Baseline.from_ledger(entry, history) for entry in archive.entries("baseline")]
            due = _weeks_due(history, decisions, asked)
            _catch_up(history, archive, decisions, due, progress, map_jobs)
        reports = archive.reports()
    note_run(workspace, "audit")
    return AuditRun(
        [report.id for report in reports[before:]], latest_by_week(reports).get(max(due, default=0))
    )


class NoBaseline(ShiftAuditError):
    """Nothing can be audited yet, which is no failure for a scheduled run."""


def latest_by_week(reports: Sequence[Archived], kind: str = "weekly") -> dict[int, Archived]:
    return {parse_week(report.week): report for report in reports if report.kind == kind}


def _weeks_due(history: History, decisions: Sequence[Baseline], asked: int | None) -> list[int]:
    first = min(week_of(baseline.last_day) for baseline in decisions) + 1
    if asked is not None and asked < first:
        raise ShiftAuditError(
            f"That week is not after any baseline; the first that is, is {week_name(first)}."
        )
    now = this_week(history.workspace.plan.time_zone)
    if asked is not None and asked > now and asked not in history.weeks:
        raise ShiftAuditError(f"That week has not begun; this one is {week_name(now)}.")
    last = now - 1 if asked is None else asked
    active = {week for week in history.weeks if week <= last}
    due = active | {week + later for week in active for later in range(1, _SILENT_WEEKS + 1)}
    if asked is None and max(active, default=0) < last - _RECENT_WEEKS:
        last = max(active, default=0)
    return sorted(week for week in due | {asked or 0} if first <= week <= last)


def _catch_up(
    history: History,
    archive: Archive,
    decisions: list[Baseline],
    due: list[int],
    progress: Progress,
    map_jobs: Map,
) -> None:
    reports = archive.reports()
    weekly, addenda = latest_by_week(reports), latest_by_week(reports, "addendum")
    states: dict[int, State] = {week: report.state for week, report in weekly.items()}
    now = datetime.now(UTC).isoformat()
    for week in due:
        fleet, state = FleetWeek(history, week, decisions, states), states.get(week, {})
        is_last = week == due[-1]
        if state.get("inputs") != fleet.inputs or (is_last and state.get("context") != fleet.context):
            # Each stored file is accounted for once: in the newest report at the time.
            accounted = max((s["files"][1] for s in states.values()), default=None)
            start, end = state.get("files", (accounted, accounted or _NEVER))
            newest = is_last and week >= max(states, default=week)
            archive.add(*fleet.audit((start, now if newest else end), progress, map_jobs))
            weekly = latest_by_week(archive.reports())
            states[week] = weekly[week].state
        labels = label_inputs(fleet)
        if labels and (week not in addenda or addenda[week].state["inputs"] != labels):
            report, state = addendum(fleet, archive.read(weekly[week].id), map_jobs)
            if report.findings:
                archive.add(report, state)
