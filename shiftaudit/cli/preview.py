"""The command that shows what a mapping would read from a file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shiftaudit.cli.terminal import JsonOption, PlanOption, notice, print_json, print_table, say
from shiftaudit.errors import ShiftAuditError

if TYPE_CHECKING:
    from shiftaudit.plan import Plan
    from shiftaudit.results.result import About, Result

MOST_SHOWN = 20
_LONGEST_VALUE = 60
_FLAGS = {True: "abnormal", False: "normal"}
_LABELS = {1: "present", 0: "absent", -1: "uncertain"}


def preview(
    file: Annotated[Path, typer.Argument(help="A DICOM SR, JSON or HL7 file.")],
    product: Annotated[str | None, typer.Option(help="The product whose mapping to use.")] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", help='Try a setting of the mapping, as in "score=probability". Repeatable.'),
    ] = None,
    report: Annotated[bool, typer.Option("--report", help="Read it as a radiologist's report.")] = False,
    fields: Annotated[bool, typer.Option("--fields", help="Also list the file's fields, by path.")] = False,
    workspace: PlanOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what would be read from one result or report. Nothing is stored."""
    from shiftaudit.imaging import Rejection
    from shiftaudit.results.messages.reading import fields_of, load, read_reports, read_results
    from shiftaudit.results.reports.cells import report_labels
    from shiftaudit.store.journal import Journal
    from shiftaudit.store.products import choose, products

    plan, content = _plan(workspace), load(file)
    rows: Sequence[Any]
    if report:
        reports = plan.reports.with_changes(settings or ())
        rows = read_reports(content, reports, [one.results for one in plan.monitored.values()])
        read = [row for row in rows if not isinstance(row, Rejection)]
        labels = report_labels([row.text for row in read], reports.phrases)
        shown = [_about(row) | {"labels": own} for row, own in zip(read, labels, strict=True)]
    else:
        rows = read_results(
            content,
            choose(products(plan, Journal(())), product).settings.results.with_changes(settings or ()),
        )
        shown = [_about(row) | _result(row) for row in rows if not isinstance(row, Rejection)]
    unread: list[Rejection] = [row for row in rows if isinstance(row, Rejection)]
    listed = list(fields_of(content).items()) if fields or not shown else []

    if as_json:
        reasons = [{"outcome": one.outcome, "reason": one.reason} for one in unread]
        print_json({"read": shown, "unread": reasons, "fields": dict(listed)})
    else:
        for one in shown[:MOST_SHOWN]:
            _print(one)
        if len(shown) > MOST_SHOWN:
            notice(f"These are the first {MOST_SHOWN} of {len(shown):,}; --json gives all.")
        if listed:
            print_table(("Path", "Value"), [(path, value[:_LONGEST_VALUE]) for path, value in listed])
    reasons_once = list(dict.fromkeys(one.reason for one in unread))
    if not shown:
        raise ShiftAuditError(" ".join(("Nothing would be read from this file.", *reasons_once)))
    for reason in reasons_once:
        notice(f"Not read: {reason}")


def _plan(workspace: Path | None) -> "Plan":
    from shiftaudit.plan import Plan

    path = (workspace or Path()) / "shiftaudit.toml"
    return Plan.from_toml(path) if workspace or path.exists() else Plan()


def _about(row: "About") -> dict[str, Any]:
    return {
        "accession_number": row.accession_number,
        "study_instance_uid": row.study_instance_uid,
        "sop_instance_uids": list(row.images),
        "time": row.time and row.time.isoformat(timespec="seconds"),
    }


def _result(result: "Result") -> dict[str, Any]:
    return {
        "sender": result.sender or None,
        "model_version": result.model_version,
        "status": result.status.value,
        "other_findings": "negative" if result.rest_negative and result.scores else None,
        "scores": {finding or "score": score for finding, score in result.scores.items()},
        "thresholds": {finding or "score": value for finding, value in result.thresholds.items()},
        "flags": {finding or "score": flag for finding, flag in result.flags.items()},
    }


def _print(row: dict[str, Any]) -> None:
    for name, value in row.items():
        if value and not isinstance(value, dict):
            say(f"{name:20}{', '.join(value) if isinstance(value, list) else value}")
    if row.get("scores"):
        print_table(("Finding", "Score", "Threshold", "Said"), _score_rows(row))
    if "labels" in row:
        print_table(("Finding", "Label"), [(name, _LABELS[mark]) for name, mark in row["labels"].items()])


def _score_rows(row: dict[str, Any]) -> Iterator[tuple[object, ...]]:
    for finding, score in row["scores"].items():
        threshold, flag = row["thresholds"].get(finding), row["flags"].get(finding)
        yield finding, f"{score:g}", None if threshold is None else f"{threshold:g}", _FLAGS.get(flag)
