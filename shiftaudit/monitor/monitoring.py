"""The weekly audit: work out which reports are outstanding, make them, and seal them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from shiftaudit.archive.archive import Archive, Archived, in_force
from shiftaudit.archive.losses import CHECKED
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.calendar import parse_week, this_week, week_name, week_of
from shiftaudit.durable import lock_file, write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.runs import note_problems, note_run
from shiftaudit.monitor import baselines
from shiftaudit.monitor.addenda import addendum
from shiftaudit.monitor.history import History
from shiftaudit.monitor.notices import plan_mistakes
from shiftaudit.monitor.record import deciding
from shiftaudit.monitor.reporting import Written, report_week
from shiftaudit.monitor.state import Marks, Period, State
from shiftaudit.monitor.weekly import Earlier, FleetWeek
from shiftaudit.report.model import Report
from shiftaudit.store import Workspace
from shiftaudit.store.eligibility import unknown_terms
from shiftaudit.store.journal import ActKind
from shiftaudit.store.retirements import Retirements

# A fleet-wide silence is reported for this long. After that the feed has ended, or the data are historical.
_SILENT_WEEKS, _RECENT_WEEKS = 4, 8
_NEVER = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class AuditRun:
    written: list[str]
    """The ids of the reports that this run added."""
    latest: Archived | None
    """The report in force for the week asked for, or else for the last week."""
    mistakes: list[str]
    """In the plan. They are for the operator's terminal only."""


class NoBaseline(ShiftAuditError):
    """Nothing can be audited yet, which is no failure for a scheduled run."""


def audit(
    workspace: Workspace, week: str | None = None, *, progress: Progress = quietly, map_jobs: Map = in_turn
) -> AuditRun:
    """Audit every outstanding week up to `week`, by default up to the last that is over.

    A week is outstanding if it has no report, or its data or its baselines' changed since. A change of plan
    or network applies from the last report on, and to earlier weeks only where it admits more images.
    """
    asked = None if week is None else parse_week(week)
    with deciding(workspace) as archive:
        before = len(archive.reports())
        if not before and not any(workspace.store.journal().standing(ActKind.BASELINE)):
            raise NoBaseline("No scanner has a baseline yet; set one with `shiftaudit baseline set`.")
        try:
            history = History.now(workspace, progress, signed=_signed(archive))
        except ShiftAuditError as error:
            note_problems(workspace, "audit", [error])
            raise
        with history:
            due = _weeks_due(history, list(in_force(archive.reports())), asked)
            record_plan(archive, history)
            _record_amendments(archive, history)
            _catch_up(history, archive, due, progress, map_jobs)
            typos = (typo for rules in workspace.plan.rules for typo in unknown_terms(rules))
            mistakes = [*dict.fromkeys(typos), *plan_mistakes(history.snapshot)]
        reports = archive.reports()
        note_run(workspace, "audit")
        note_problems(workspace, "audit", [])
    return AuditRun(
        [report.id for report in reports[before:]], in_force(reports).get(max(due, default=0)), mistakes
    )


def record_plan(archive: Archive, history: History) -> None:
    """The ledger gains an entry only if something changed. What an alias stands for may name a person."""
    settings = history.sources.settings
    public = settings | {"aliases": sorted(set(settings["aliases"].values()))}
    archive.record("plan", {"sha256": history.sources.sha256, "settings": public})


def _signed(archive: Archive) -> int:
    """To sign a report with an alarm for an overwrite is to accept the values as that report had them."""
    signed = {entry.content["report"] for entry in archive.entries("sign-off")}
    moments = (
        report.moment
        for report in archive.reports()
        if report.id in signed and any(e.topic.kind == "overwritten" for e in report.standing.episodes)
    )
    return max((moment.tables for moment in moments), default=0)


def _record_amendments(archive: Archive, history: History) -> None:
    """Only a correction or the rules of eligibility change a baseline's images, and then on the record."""
    recorded = {entry.content["baseline"]: entry.content["sha256"] for entry in archive.entries("amendment")}
    for baseline in {baseline.scanner.id: baseline for baseline in history.baselines}.values():
        sha256 = baseline.sha256(history.selections.values())
        if sha256 != recorded.get(baseline.id, baseline.id):
            images = len(history.admitted(baseline.slots))
            about = {"scanner": baseline.scanner.name, "baseline": baseline.id}
            archive.record("amendment", about | {"sha256": sha256, "images": images})


def _weeks_due(history: History, reported: Sequence[int], asked: int | None) -> list[int]:
    first = min([*reported, *(week_of(baseline.last_day) + 1 for baseline in history.baselines)])
    if asked is not None and asked < first:
        raise ShiftAuditError(
            f"That week is not after any baseline; the first that is, is {week_name(first)}."
        )
    now = this_week(history.workspace.plan.time_zone)
    if asked is not None and asked > now and asked not in history.weeks:
        raise ShiftAuditError(f"That week has not begun; this one is {week_name(now)}.")
    last = max([now - 1, *reported]) if asked is None else asked
    active = {week for week in history.weeks if week <= last}
    due = active | {week + later for week in active for later in range(1, _SILENT_WEEKS + 1)}
    if asked is None and max(active, default=0) < last - _RECENT_WEEKS:
        last = max([*active, *reported], default=0)
    return sorted(week for week in due | {asked or 0, *reported} if first <= week <= last)


def _catch_up(history: History, archive: Archive, due: list[int], progress: Progress, map_jobs: Map) -> None:
    reports, checked = archive.reports(), _Checked(history.workspace)
    weekly, addenda = in_force(reports), in_force(reports, "addendum")
    earlier = {week: Earlier.of(report) for week, report in weekly.items()}
    now = datetime.now(UTC)

    def seal(written: Written) -> Archived:
        report, standing, state = written
        name = archive.add(report, str(state.sources.as_of), standing, state)
        checked.note(sealed := next(one for one in archive.reports() if one.id == name), state.marks)
        return sealed

    for week in due:
        fleet, is_last = (
            FleetWeek(_as_planned(history, earlier, week, due[-1]), week, earlier),
            week == due[-1],
        )
        last = checked.marks(weekly[week], earlier[week].state) if week in weekly else Marks()
        stale = _outstanding(last, fleet.marks, is_last=is_last)
        results = None
        if stale or _relabelled(last, fleet.marks, earlier[week].state, is_last=is_last):
            files = _files(earlier, week, now if is_last and week >= max(earlier, default=week) else None)
            results = fleet.audit(progress, map_jobs)
            written = report_week(fleet, results, files)
            if stale or _answers(written.report) != _answers(archive.read(weekly[week].id)):
                weekly[week] = seal(written)
                earlier[week] = Earlier.of(weekly[week])
            else:
                checked.note(weekly[week], fleet.marks)
        known = earlier[week].state.marks.labels
        if week in addenda:
            known = checked.marks(addenda[week], State.of(addenda[week])).inputs
        # An addendum whose labels were withdrawn is replaced by one that has no findings.
        if fleet.labels_mark != known and (fleet.labels_mark or week in addenda):
            results = results or fleet.audit(progress, map_jobs, labelled_only=True)
            lacking = weekly[week].id
            if fleet.labels_mark == earlier[week].state.marks.labels:  # It only replaces an older addendum.
                lacking = str(archive.read(addenda[week].id).provenance.addendum_to)
            written = addendum(fleet, archive.read(lacking), results)
            if written.report.findings or week in addenda:
                addenda[week] = seal(written)


def _as_planned(history: History, earlier: Mapping[int, Earlier], week: int, last: int) -> History:
    """A past week keeps the products that it was audited with, though they have left the plan since.

    It keeps their models too, unless it has been given a new baseline. The newest weeks keep only a
    product whose retirement begins after them.
    """
    reported = [one for one in earlier if one <= week]
    if not reported:
        return history
    sources, standing = earlier[max(reported)].state.sources, baselines.in_force(history.baselines, week)
    if week >= max([last, *earlier]) or week > max(earlier):
        retired = Retirements.of(history.snapshot.journal)
        in_use = [p for p in sources.products if retired.ever([], p.id) and not retired.cover([], p.id, week)]
        return history.including(sources.model_copy(update={"products": in_use}), models=False)
    return history.including(sources, models=all(b.number in sources.baselines for b in standing.values()))


def _relabelled(last: Marks, now: Marks, state: State, *, is_last: bool) -> bool:
    """Late labels bear on the last week. Withdrawn ones bear on any whose alarm came from labels."""
    mistaken = state.rests_on_labels and last.corrections != now.corrections
    restated = is_last and last.restated != now.restated
    return restated or ((is_last or mistaken) and last.recent_labels != now.recent_labels)


def _answers(report: Report) -> list[tuple[object, ...]]:
    """Labels supersede a report only if they change one of these."""
    findings: list[tuple[object, ...]] = [
        (
            e.level,
            e.verdict,
            e.performance and (e.performance.status, e.performance.basis),
            e.correction and not e.correction.refusal,
        )
        for e in report.findings
    ]
    return findings + [(e.product, e.detail) for e in report.events if e.kind == "overwritten"]


def _outstanding(last: Marks, now: Marks, *, is_last: bool) -> bool:
    returned = any(now.admitted.get(product, 0) > images for product, images in last.admitted.items())
    changed = any(now.data.get(product, mark) != mark for product, mark in last.data.items())
    return returned or changed or last.inputs != now.inputs or (is_last and last.context != now.context)


def _files(earlier: dict[int, Earlier], week: int, until: datetime | None) -> Period:
    """Each file without a date is accounted for once: in the newest report at the time."""
    accounted = max((one.state.files.end for one in earlier.values() if one.state.files), default=None)
    files = (week in earlier and earlier[week].state.files) or Period(
        start=accounted, end=accounted or _NEVER
    )
    return Period(start=files.start, end=until or files.end)


class _Checked:
    """A cache: the marks under which each report was last computed again, and came out the same."""

    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.root / CHECKED
        self._marks = json.loads(self._path.read_bytes()) if self._path.exists() else {}

    def marks(self, report: Archived, state: State) -> Marks:
        return Marks(**self._marks[report.hash]) if report.hash in self._marks else state.marks

    def note(self, report: Archived, marks: Marks) -> None:
        self._marks[report.hash] = marks.model_dump()
        with lock_file(self._path.with_name("writer.lock")):
            write_whole(self._path, json.dumps(self._marks).encode())
