"""Write an evaluation as HTML, JSON and CSV."""

import csv
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.report.document import html
from shiftaudit.study.evaluation import Evaluation, answer
from shiftaudit.study.evaluation_pages import document

FILES = ("evaluation.html", "evaluation.json", "evaluation.csv")


def records(evaluation: Evaluation) -> list[dict[str, Any]]:
    rows = []
    for encoder, cells in evaluation.cells.items():
        for cell in cells:
            row: dict[str, Any] = {
                "encoder": encoder,
                "scenario": evaluation.name(cell.scenario),
                "truth": cell.scenario.truth,
            }
            row |= {"size": cell.size, "method": cell.method, "draws": len(cell.alarms)}
            for measure in ("detection", "identification"):
                rate = getattr(cell, measure)
                for suffix, field in (("", "value"), ("_low", "low"), ("_high", "high")):
                    row[measure + suffix] = rate and round(getattr(rate, field), 4)
            rows.append(row | {"shortage": cell.shortage})
    return rows


def content(evaluation: Evaluation) -> dict[str, Any]:
    """What evaluation.json holds."""
    return {
        "answer": answer(evaluation).text,
        **{name: value for name, value in vars(evaluation).items() if name != "cells"},
        "scenarios": [{"name": evaluation.name(one), **asdict(one)} for one in evaluation.scenarios],
        "rates": records(evaluation),
    }


def prepare_folder(folder: Path) -> None:
    """Refuse before the draws, not after."""
    folder.mkdir(parents=True, exist_ok=True)
    if any((folder / name).exists() for name in FILES):
        raise ShiftAuditError("The folder already holds an evaluation; choose another.", str(folder))


def write_evaluation(evaluation: Evaluation, folder: Path) -> None:
    rows, sheet = records(evaluation), io.StringIO()
    csv.writer(sheet).writerows([rows[0].keys(), *(row.values() for row in rows)])
    forms = (
        html(document(evaluation)),
        json.dumps(content(evaluation), indent=1).encode() + b"\n",
        sheet.getvalue().encode("utf-8-sig", "replace"),  # Excel needs the mark.
    )
    prepare_folder(folder)
    for name, form in zip(FILES, forms, strict=True):
        (folder / name).write_bytes(form)
