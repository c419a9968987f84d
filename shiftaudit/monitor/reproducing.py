"""Recompute a report from the store alone, and say where the result differs."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from shiftaudit import plan
from shiftaudit.archive.archive import in_force
from shiftaudit.audit.provenance import package_versions
from shiftaudit.audit.scopes import Options, findings
from shiftaudit.calendar import parse_week
from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor.addenda import addendum
from shiftaudit.monitor.history import History
from shiftaudit.monitor.record import open_record
from shiftaudit.monitor.reporting import report_week
from shiftaudit.monitor.state import State
from shiftaudit.monitor.weekly import Earlier, FleetWeek
from shiftaudit.report.model import Report
from shiftaudit.report.render import read_report
from shiftaudit.stats.identification import Method
from shiftaudit.store import Product, Workspace
from shiftaudit.store.frozen import thaw
from shiftaudit.store.journal import ActKind

_NUMBERS = {"findings", "events", "volumes", "files"}
_SENTENCES = {
    "rule",
    "reason",
    "recommendation_reason",
    "missing",
    "notices",
    "detail",
    "refusal",
    "assumption",
    "compared_with",
    "question",
}
"""They say in words what other fields hold, and a later release may word them otherwise."""


def find_report(workspace: Workspace, name: str) -> Report:
    """A report by its folder, or by its id in the workspace's archive."""
    path = Path(name)
    folder = path.parent if path.is_file() else path
    return read_report(folder) if folder.is_dir() else open_record(workspace).read(name)


def reproduce(workspace: Workspace, report: Report) -> list[str]:
    """The places where a fresh computation differs from the report. Empty if it matches."""
    again = _comparison(workspace, report) if report.kind == "comparison" else _archived(workspace, report)
    # A weekly report of the first release counted files by when they were stored, and not by their week.
    parts = _NUMBERS - {"files"} if report.week and report.schema_version == 1 else _NUMBERS
    stated = report.model_dump(include=parts, exclude_unset=True)  # An earlier release had fewer fields.
    if report.schema_version == 1:
        for scanner in stated.get("volumes", ()):
            scanner.pop("population", None)  # It has small counts, which are withheld today.
    return list(_differences("", stated, again.model_dump(include=_NUMBERS)))


def excuses(workspace: Workspace, report: Report) -> list[str]:
    """What has happened since a report was made that may keep it from being reproduced."""
    acts = workspace.store.journal().standing(ActKind.ERASURE, ActKind.LOSS)
    found = [
        f"The {act.kind} of {act.time:%Y-%m-%d} (number {act.number} in the history) has removed data since. "
        "A report that was made from those data cannot be recomputed, even if they were taken in again."
        for act in acts
        if act.time > report.created
    ]
    if (release := report.provenance.packages.get("shiftaudit")) != package_versions()["shiftaudit"]:
        found.append(
            f"The report was made by release {release}, whose statistics differ from this one's. So the "
            "differences do not show that the report or the store was changed: `shiftaudit verify` checks "
            f"that. To recompute it exactly, run release {release} on a backup from before the upgrade."
        )
    return found


def _comparison(workspace: Workspace, report: Report) -> Report:
    made = report.provenance
    reference, target = (
        thaw(workspace.root, sha256) for sha256 in (made.baselines["Reference"], made.manifest)
    )
    name = report.findings[0].product
    product = Product(
        id=name,
        name=name,
        settings=plan.Product(
            **made.settings if report.schema_version > 1 else {"threshold": made.threshold}
        ),
    )
    options = Options(cast(Method, made.method), made.alpha, made.seed, product)
    return report.model_copy(update={"findings": findings(reference, target, options)})


def _archived(workspace: Workspace, report: Report) -> Report:
    """Only what the ledger held before the report can have gone into it."""
    archive = open_record(workspace)
    reports = archive.reports()
    place = next((place for place, one in enumerate(reports) if one.id == report.id), None)
    if place is None:
        raise ShiftAuditError("That report is not in this workspace's ledger; name its workspace with -w.")
    state, earlier = (
        State.of(reports[place]),
        {w: Earlier.of(r) for w, r in in_force(reports[:place]).items()},
    )
    with History(workspace, state.sources) as history:
        fleet = FleetWeek(history, parse_week(reports[place].week), earlier)
        if state.files is None:
            return addendum(
                fleet, archive.read(str(report.provenance.addendum_to)), fleet.audit(labelled_only=True)
            ).report
        return report_week(fleet, fleet.audit(), state.files).report


def _differences(place: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys():
        for key in (key for key in old if key not in _SENTENCES):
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
            logs = (math.log(max(p, sys.float_info.min)) for p in (old, new))
            return math.isclose(*logs, rel_tol=1e-2, abs_tol=1e-2)
        return ".map." in place or math.isclose(old, new, rel_tol=1e-3, abs_tol=1e-3)
    return bool(old == new)
