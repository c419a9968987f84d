"""Late labels. They add a report to a week, and never change one."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial

from shiftaudit.audit.cohorts import labels_of
from shiftaudit.audit.entries import FEWEST_LABELS, Sides
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import sha256_of
from shiftaudit.monitor.weekly import FleetWeek, State
from shiftaudit.report.model import Observed, Report
from shiftaudit.store import Cases, ScannerWeek


def label_inputs(fleet: FleetWeek) -> str | None:
    """Changes when the week's labels or scores do. None until some scanner has enough of both."""
    marks = sorted((row.fingerprint, row.label_fingerprint) for row in _reviewed(fleet))
    return sha256_of(marks) if marks else None


def addendum(fleet: FleetWeek, weekly: Report, map_jobs: Map = in_turn) -> tuple[Report, State]:
    history, scanners = fleet.history, [row.scanner for row in _reviewed(fleet)]

    def jobs() -> Iterator[partial[dict[str | None, Observed | None]]]:
        for scanner in scanners:
            week = history.cases(scanner, fleet.week)
            threshold = history.workspace.plan.model.threshold
            reference = fleet.baselines[scanner].cases(history)
            yield partial(_observe, reference, week, history.validation, threshold, fleet.budget.other)

    observed = dict(zip(scanners, map_jobs(jobs()), strict=True))
    report = Report(
        kind="addendum",
        created=datetime.now(UTC),
        week=weekly.week,
        threshold=weekly.threshold,
        findings=[
            entry.model_copy(update={"observed": seen, "trend": [], "map": None})
            for entry in weekly.findings
            if entry.scope == "scanner" and (seen := observed.get(entry.name, {}).get(entry.label))
        ],
        provenance=fleet.provenance().model_copy(update={"addendum_to": weekly.id}),
    )
    return report, {"sources": asdict(history.sources), "inputs": label_inputs(fleet)}


def _reviewed(fleet: FleetWeek) -> list[ScannerWeek]:
    rows = fleet.history.weeks.get(fleet.week, ())
    return [r for r in rows if r.scanner in fleet.baselines and min(r.labelled, r.scored) >= FEWEST_LABELS]


def _observe(
    reference: Cases, week: Cases, validation: Cases | None, threshold: float, alpha: float
) -> dict[str | None, Observed | None]:
    every = [Sides(reference, week, label, threshold, validation) for label in labels_of(week)]
    return {sides.label_name: sides.observed(alpha / len(every)) for sides in every}
