"""From stored cases to findings, and to where people read them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect.artifacts import create_table_artifact

from shiftaudit.archive import seal
from shiftaudit.audit.jobs import run_job
from shiftaudit.monitor.alarms import inert
from shiftaudit.report.model import Report
from tasks.step import step


@step("identify")
def identify(job: Callable[[], Any]) -> Any:
    """One site or scanner of a comparison."""
    return run_job(job)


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
