"""From stored cases to findings, and to where people read them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_table_artifact

from shiftaudit.archive import seal
from shiftaudit.archive.archive import read_archived
from shiftaudit.audit import compare
from shiftaudit.audit.compare import Request
from shiftaudit.audit.jobs import Map, run_job
from shiftaudit.ingest.ingest import Run
from shiftaudit.monitor.alarms import inert
from shiftaudit.monitor.monitoring import NoBaseline, audit
from shiftaudit.report.model import Report
from shiftaudit.store import Workspace
from tasks.step import step


@step("assess", retries=0)
def assess(request: Request, run: Run, map_jobs: Map) -> Report:
    """Ingest the reference and the target, and test the whole target, each site and each scanner."""
    return compare.assess(request, run=run, map_jobs=map_jobs)


@step("identify")
def identify(job: Callable[[], Any]) -> Any:
    """One site or scanner of a comparison."""
    return run_job(job)


@step("audit-weeks", retries=0)
def audit_weeks(workspace: Workspace, map_jobs: Map) -> Report | None:
    """Audit and seal each outstanding week. Gives the newest report."""
    try:
        done = audit(workspace, map_jobs=map_jobs)
    except NoBaseline as nothing_to_audit:
        get_run_logger().warning("%s", str(nothing_to_audit))
        return None
    get_run_logger().info("New reports: %s.", ", ".join(done.written) or "none")
    return read_archived(done.latest) if done.latest else None


@step("audit-scanner")
def audit_scanner(job: Callable[[], Any]) -> Any:
    """One product on one scanner: its week, or the back-test of its baseline."""
    return run_job(job)


@step("report")
def write_report(report: Report, folder: Path) -> None:
    seal.write_report(report, folder)


@step("verdict-table")
def publish_verdicts(report: Report) -> None:
    rows: list[tuple[str, ...]] = [
        (e.scope, e.name, e.label or "", e.verdict, e.level) for e in report.findings
    ]
    rows += [("event", e.name, "", e.kind, e.level) for e in report.events]
    create_table_artifact(
        [
            dict(zip(("Scope", "Name", "Label", "Verdict", "Status"), map(inert, row), strict=True))
            for row in rows
        ],
        key=f"{report.kind}-verdicts",
        description=f"Report {report.id}" if report.id else "The target against the reference",
    )
