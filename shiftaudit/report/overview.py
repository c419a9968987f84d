"""Page one."""

from shiftaudit.report.model import Report


def outcome(report: Report) -> dict[str, str]:
    return {"level": report.findings[0].level if report.findings else "waiting"}
