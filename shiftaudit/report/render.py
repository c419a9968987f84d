"""A report in its three forms."""

import json
from pathlib import Path

import typst

from shiftaudit.report.model import Report
from shiftaudit.report.seal import require_vacant, write_sealed

__all__ = ["render_report", "require_vacant", "write_report"]


def render_report(report: Report) -> dict[str, bytes]:
    from markupsafe import escape

    text = json.dumps(report.model_dump(mode="json"))
    lines = "\n".join(f"{entry.name!a}: {entry.verdict}" for entry in report.findings)
    return {
        "report.html": f"<!doctype html><pre>{escape(lines)}</pre>".encode(),
        "report.json": text.encode(),
        "report.pdf": typst.compile(
            b"#sys.inputs.text", sys_inputs={"text": lines}, ignore_system_fonts=True
        ),
    }


def write_report(report: Report, folder: Path) -> None:
    """Write report.html, report.pdf, report.json and SHA256SUMS, never over an earlier report."""
    require_vacant(folder)
    write_sealed(render_report(report), folder)
