"""A report, or a summary, in its three forms."""

import json
import re
from operator import methodcaller
from pathlib import Path

from shiftaudit.errors import ShiftAuditError
from shiftaudit.report.document import Document, html
from shiftaudit.report.model import Record, Report
from shiftaudit.report.pages import Surroundings, report_document
from shiftaudit.report.pdf import pdf

_NOT_FINITE = re.compile(r"( )(NaN|-?Infinity)(,?)$", re.MULTILINE)


def render(record: Record, document: Document) -> dict[str, bytes]:
    text = json.dumps(record.model_dump(), indent=1, ensure_ascii=False, default=methodcaller("isoformat"))
    # JSON has no NaN. Pydantic reads the quoted words back as numbers.
    text = _NOT_FINITE.sub(r'\1"\2"\3', text)
    return {
        "report.html": html(document),
        # A lone surrogate, from a name that was not valid text, becomes its JSON escape.
        "report.json": f"{text}\n".encode(errors="backslashreplace"),
        "report.pdf": pdf(document),
    }


def render_report(report: Report, surroundings: Surroundings | None = None) -> dict[str, bytes]:
    return render(report, report_document(report, surroundings))


def read_report(folder: Path) -> Report:
    try:
        # Python's parser, unlike pydantic's, accepts the lone surrogates of an undecodable name.
        return Report.model_validate(json.loads((folder / "report.json").read_bytes()))
    except (FileNotFoundError, ValueError):
        problem = "This folder has no report.json that this version can read; name a report's folder."
        raise ShiftAuditError(problem, str(folder)) from None
