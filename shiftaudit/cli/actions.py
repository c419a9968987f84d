"""Commands that start from a report: recompute it, export its correction, sample cases to review."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftaudit.cli.terminal import (
    JsonOption,
    ProductOption,
    WorkspaceOption,
    complain,
    print_json,
    say,
    write_csv,
)
from shiftaudit.errors import ShiftAuditError

if TYPE_CHECKING:
    from shiftaudit.store import Workspace

ReportArgument = Annotated[str, typer.Argument(help="A report's id, such as 2026-W14, or its folder.")]
_MOST_SHOWN = 20


def reproduce(
    report: ReportArgument, workspace: WorkspaceOption = Path(), as_json: JsonOption = False
) -> None:
    """Recompute a report's numbers from the store, without the images. Exit with 1 if they differ."""
    from shiftaudit.monitor import reproducing

    opened = _workspace_of(report, workspace)
    found = reproducing.find_report(opened, report)
    differences = reproducing.reproduce(opened, found)
    causes = reproducing.excuses(opened, found) if differences else []
    if as_json:
        print_json(
            {"matches": not differences, "differences": differences} | ({"causes": causes} if causes else {})
        )
    elif not differences:
        say("The report's findings match a fresh computation from the store.")
    for line in causes or differences[:_MOST_SHOWN]:
        complain(line)
    if differences:
        answers = sum(bool(re.search(r"\.(verdict|level|status):", one)) for one in differences)
        complain(
            f"Values that differ: {len(differences):,}, of which verdicts, levels or statuses: {answers:,}."
        )
    if differences:
        raise typer.Exit(1)


def recalibrate(
    report: ReportArgument,
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    name: Annotated[str, typer.Option(help="The site, scanner or label to correct for, or part of it.")] = "",
    product: ProductOption = None,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Export a report's prevalence correction or new threshold, or say why that is unsafe."""
    from shiftaudit.monitor.reproducing import find_report
    from shiftaudit.monitor.reviewing import require_still_safe
    from shiftaudit.store.products import Product, choose

    found = find_report(opened := _workspace_of(report, workspace), report)
    scopes = ("scanner", "site") if found.kind == "comparison" and name else ("overall",)
    listed = list(dict.fromkeys(entry.product for entry in found.findings))
    chosen = choose([Product(id=one, name=one) for one in listed], product).name
    names = {
        f"{entry.name} {entry.label or ''}".strip(): entry
        for entry in found.findings
        if entry.scope in (scopes if found.kind == "comparison" else ("scanner",)) and entry.product == chosen
    }
    fitting = [n for n in names if n == name] or [n for n in names if name.casefold() in n.casefold()]
    if len(fitting) != 1:
        raise ShiftAuditError("Choose one finding with --name.", "; ".join(fitting or names))
    entry = names[fitting[0]]
    if entry.correction is None or entry.correction.refusal:
        nothing = f"There is nothing to correct: the verdict is {entry.verdict}, or there are no scores."
        raise ShiftAuditError(entry.correction.refusal if entry.correction else nothing)
    require_still_safe(opened, found, entry)
    content = {"name": fitting[0], "classes": entry.prevalence.classes if entry.prevalence else []}
    content |= entry.correction.model_dump(exclude={"refusal"})
    with out.open("x", encoding="utf-8") as file:
        json.dump(content, file, indent=1)
    say(f"Wrote {out}. It is a recommendation: the monitored model is unchanged.")
    if entry.correction.kind == "realignment":
        say(f"The threshold {entry.correction.raw_threshold:.3g} is provisional until labels confirm it.")


def review(
    week: Annotated[str, typer.Option(help="Such as 2026-W14.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write. It holds identifiers.")],
    folder: Annotated[
        str | None,
        typer.Argument(help="A folder, ZIP file or PACS address. Default: the plan's sources."),
    ] = None,
    size: Annotated[
        int | None, typer.Option(min=1, help="For each scanner. Default: what its report asks for, or 50.")
    ] = None,
    stratified: Annotated[
        bool, typer.Option("--stratified/--random", help="By how much a label tells.")
    ] = True,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    disagreements: Annotated[
        bool, typer.Option("--disagreements", help="The cases whose label and flag differ.")
    ] = False,
    product: ProductOption = None,
    workspace: WorkspaceOption = Path(),
) -> None:
    """Draw cases to label. Fill in the file's label column, then import it."""
    from shiftaudit.monitor.reviewing import draw_for_review, to_read_again
    from shiftaudit.plan import parse_place
    from shiftaudit.store import Workspace

    opened, place = Workspace.open(workspace), parse_place(folder) if folder else None
    if disagreements:
        drawn, columns = to_read_again(opened, week, place, product=product)
    else:
        drawn, columns = draw_for_review(
            opened, week, place, size, product=product, stratified=stratified, seed=seed
        )
    by_uid = all(one.found.header.sop_instance_uid for one in drawn)
    rows = [
        (
            one.found.header.sop_instance_uid if by_uid else one.found.path,
            one.found.header.accession_number,
            round(one.weight, 4),
            *[""] * len(columns),
        )
        for one in drawn
    ]
    with open(out, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        write_csv(
            file, [("sop_instance_uid" if by_uid else "file", "find_in_pacs", "weight", *columns), *rows]
        )
    options = ["--product", product] if product else []
    options += ["-w", str(workspace)] if workspace != Path() else []
    say(f"Wrote {len(rows)} cases to {out}. Fill in {', '.join(columns)}.")
    say(f"Once labelled: {shlex.join(['shiftaudit', 'import', 'labels', str(out), *options])}")


def _workspace_of(report: str, given: Path) -> "Workspace":
    """The workspace given, else the one that the report lies in, else the one that `compare` used."""
    from shiftaudit.store.workspace import MARK, Workspace

    if given != Path():
        return Workspace.open(given)
    folder = Path(report).resolve()
    if not folder.exists():
        return Workspace.open(given)
    inside = [
        root
        for root in folder.parents[:3]
        if (root / MARK).exists() and folder.is_relative_to(root / "reports")
    ]
    return Workspace.open(inside[0]) if inside else Workspace.personal()
