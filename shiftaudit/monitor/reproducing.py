"""Recompute a report from the store alone, and say where the result differs."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from shiftaudit.archive.archive import Archive
from shiftaudit.audit.compare import Options, findings
from shiftaudit.calendar import parse_week
from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor.addenda import addendum
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.monitor.history import History, Sources
from shiftaudit.monitor.weekly import FleetWeek
from shiftaudit.report.model import Report
from shiftaudit.report.render import read_report
from shiftaudit.stats.identification import Method
from shiftaudit.store import Workspace
from shiftaudit.store.frozen import thaw

_NUMBERS = {"findings", "events", "volumes", "files"}


def find_report(workspace: Workspace, name: str) -> Report:
    """A report by its folder, or by its id in the workspace's archive."""
    path = Path(name)
    folder = path.parent if path.is_file() else path
    return read_report(folder) if folder.is_dir() else Archive(workspace.root).read(name)


def reproduce(workspace: Workspace, report: Report) -> list[str]:
    """The places where a fresh computation differs from the report. Empty if it matches."""
    again = _comparison(workspace, report) if report.kind == "comparison" else _archived(workspace, report)
    return list(_differences("", report.model_dump(include=_NUMBERS), again.model_dump(include=_NUMBERS)))


def _comparison(workspace: Workspace, report: Report) -> Report:
    made = report.provenance
    reference, target = (
        thaw(workspace.root, sha256) for sha256 in (made.baselines["Reference"], made.manifest)
    )
    options = Options(cast(Method, made.method), made.alpha, made.seed, made.threshold)
    return report.model_copy(update={"findings": findings(reference, target, options)})


def _archived(workspace: Workspace, report: Report) -> Report:
    """Only what the ledger held before the report can have gone into it."""
    archive = Archive(workspace.root)
    entries = archive.entries()
    own = next((e for e in entries if e.kind == "report" and e.content["id"] == report.id), None)
    if own is None:
        raise ShiftAuditError("That report is not in this workspace's ledger; name its workspace with -w.")
    earlier, state = entries[: own.number - 1], own.content["state"]
    weekly = [e.content for e in earlier if e.kind == "report" and e.content["kind"] == "weekly"]
    with History(workspace, Sources(**state["sources"])) as history:
        decisions = [Baseline.from_ledger(entry, history) for entry in earlier if entry.kind == "baseline"]
        states = {parse_week(content["week"]): content["state"] for content in weekly}
        fleet = FleetWeek(history, parse_week(own.content["week"]), decisions, states)
        if report.kind == "addendum":
            return addendum(fleet, archive.read(str(report.provenance.addendum_to)))[0]
        return fleet.audit(state["files"])[0]


def _differences(place: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        for key in old:
            yield from _differences(f"{place}.{key}".lstrip("."), old[key], new[key])
    elif isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(f"{place}[{index}]", *pair)
    elif not _same(place, old, new):
        yield f"{place}: the report has {str(old)[:60]}, and the store gives {str(new)[:60]}"


def _same(place: str, old: Any, new: Any) -> bool:
    """Another processor may round differently. A map is a drawing, whose axes may even flip."""
    if isinstance(old, float) and isinstance(new, float):
        if place.endswith("p_value"):
            return math.isclose(math.log(old), math.log(new), rel_tol=1e-2, abs_tol=1e-2)
        return ".map." in place or math.isclose(old, new, rel_tol=1e-3, abs_tol=1e-3)
    return bool(old == new)
