"""Commands that put data into a workspace, and get it out again."""

import math
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from shiftaudit.cli.parity import note_parity
from shiftaudit.cli.terminal import (
    AssumeOption,
    ColumnOption,
    JsonOption,
    ProductOption,
    WorkspaceOption,
    complain,
    notice,
    print_json,
    print_table,
    progress_bars,
    say,
    write_csv,
)
from shiftaudit.errors import ShiftAuditError

if TYPE_CHECKING:
    from shiftaudit.ingest.importing import Imported
    from shiftaudit.ingest.requests import Stray

Listable = Literal["ingested", "already_seen", "duplicate", "skipped", "broken"]
MOST_ROWS_SHOWN = 1000


def init(folder: Annotated[Path, typer.Argument(help="Where to make the workspace.")] = Path()) -> None:
    """Make a workspace: a monitoring plan, a hashing key and an empty store."""
    from shiftaudit.store import Workspace

    root = Workspace.create(folder).root
    say(f"Made a workspace in {root}.")
    say("Its plan is shiftaudit.toml. Back up hashing.key with the store: nothing can replace it.")
    say(f"Next: shiftaudit ingest FOLDER --site NAME -w {shlex.quote(str(folder))}")


def ingest(
    folder: Annotated[
        str | None,
        typer.Argument(
            help="A folder, ZIP file, PACS address or table of images. Default: the plan's sources."
        ),
    ] = None,
    site: Annotated[str | None, typer.Option(help="The site that the folder comes from.")] = None,
    listed: Annotated[
        Listable | None, typer.Option("--list", help="Also list the files with this outcome.")
    ] = None,
    column: ColumnOption = None,
    assume: AssumeOption = None,
    product: ProductOption = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Read, embed and score the images that are new, and account for every file."""
    from shiftaudit.ingest.importing import import_tables
    from shiftaudit.ingest.ingest import SourcesReport, ingest_folder, ingest_sources
    from shiftaudit.ingest.pixelless import own_tables
    from shiftaudit.ingest.requests import listed_tables
    from shiftaudit.plan import parse_place
    from shiftaudit.results.tables import Assumptions, parse_mapping
    from shiftaudit.store import Workspace

    if site and not folder:
        raise typer.BadParameter("--site goes with a folder; the plan names the site of each source.")
    opened = Workspace.open(workspace).assuming(Assumptions.parse(assume or ()))
    with progress_bars() as progress:
        if folder:
            place, columns = parse_place(folder), {**opened.plan.columns, **parse_mapping(column or ())}
            found = ingest_folder(opened, place, site=site, columns=columns, progress=progress)
            tables = listed_tables(own_tables(place, columns), site, product)
            imported, refused = import_tables(opened, tables, columns=columns) if tables else ([], [])
            report = SourcesReport(found, found.imported + imported, found.doubts + found.refused + refused)
        else:
            report = ingest_sources(opened, progress=progress)

    accounting = report.accounting
    files = accounting.files(listed) if listed else []
    if as_json:
        reasons = [{"outcome": o, "reason": r, "files": n} for (o, r), n in accounting.reasons.items() if r]
        content = {**accounting.counts, "reasons": reasons, "tables": list(map(_summary, report.tables))}
        print_json(content | ({"files": [path for path, _ in files]} if listed else {}))
    else:
        for path, reason in files:
            say(f"{path}  {reason}".rstrip())
        rows = [
            (outcome.replace("_", " "), f"{n:,}", why) for (outcome, why), n in accounting.reasons.items()
        ]
        print_table(("Outcome", "Files", "Reason"), rows, f"{len(accounting):,} files found")
    for message in accounting.notices:
        notice(message)
    if report.tables or accounting.counts["ingested"]:
        note_parity(opened)
    _finish(report.tables, report.problems, report.strays, as_json)


def import_table(
    kind: Annotated[Literal["scores", "labels", "attributes"], typer.Argument(help="What the table holds.")],
    file: Annotated[Path, typer.Argument(help="A table, an SR, JSON or HL7 file, or a folder of them.")],
    column: ColumnOption = None,
    assume: AssumeOption = None,
    site: Annotated[str | None, typer.Option(help="Match only images ingested under this site.")] = None,
    product: ProductOption = None,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Take in scores, labels, reports or attributes, before or after its images."""
    from shiftaudit.ingest.importing import import_tables
    from shiftaudit.ingest.requests import Stray, requests_at
    from shiftaudit.results.tables import Assumptions, Kind, parse_mapping
    from shiftaudit.store import Workspace
    from shiftaudit.store.compaction import tidy_up

    opened, strays = Workspace.open(workspace).assuming(Assumptions.parse(assume or ())), list[Stray]()
    requests = requests_at(file, Kind(kind), site, product, by_name=True)
    if not requests:
        raise ShiftAuditError(
            "The folder holds no CSV, TSV, xlsx or Parquet file, and no message; name a table.", str(file)
        )
    imported, problems = import_tables(opened, requests, columns=parse_mapping(column or ()), strays=strays)
    tidy_up(opened.store)
    repeated = len(requests) - len({table.path for table in imported}) - len(problems) - len(strays)
    if as_json:
        print_json(
            {
                "tables": list(map(_summary, imported)),
                "already_imported": repeated,
                "passed_over": len(strays),
            }
        )
    elif repeated:
        say(
            "Already imported; nothing changed."
            if len(requests) == 1
            else f"{repeated} tables were already imported."
        )
    if imported and kind == "scores":
        note_parity(opened)
    _finish(imported, problems, strays, as_json)


def query(
    sql: Annotated[
        str, typer.Argument(help="A SELECT over images, attributes, scores, labels, embeddings or files.")
    ],
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV on standard output.")] = False,
    workspace: WorkspaceOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Ask the store a question in SQL. It cannot change anything."""
    from shiftaudit.store import Workspace
    from shiftaudit.store.query import run_query

    if as_csv and as_json:
        raise typer.BadParameter("Choose --csv or --json.")
    columns, rows = run_query(Workspace.open(workspace).store, sql)
    if as_json:
        print_json({"columns": columns, "rows": _finite(rows)})
    elif as_csv:
        write_csv(sys.stdout, [columns, *rows])
    else:
        print_table(columns, rows[:MOST_ROWS_SHOWN])
        if len(rows) > MOST_ROWS_SHOWN:
            notice(
                f"These are the first {MOST_ROWS_SHOWN:,} of {len(rows):,} rows; --csv and --json give all."
            )


def locate(
    cases: Annotated[
        list[str],
        typer.Argument(
            metavar="CASES... [SOURCE]",
            help="Case ids, then a folder, ZIP file or PACS address. Default: the plan's sources.",
        ),
    ],
    workspace: WorkspaceOption = Path(),
) -> None:
    """Find reported cases, and print what is needed to open them in PACS."""
    from shiftaudit.ingest import locating
    from shiftaudit.plan import parse_place
    from shiftaudit.store.workspace import MARK, Workspace

    *first, last = cases
    named = first and (Path(last).exists() or not locating.is_case_id(last))
    cases, place = (first, parse_place(last)) if named else (cases, None)
    after_compare = workspace == Path() and not Path(MARK).exists()
    found = locating.locate(
        Workspace.personal() if after_compare else Workspace.open(workspace), cases, place
    )
    for one in found:
        say(f"{one.case}  {one.path}")
        say(f"  Accession number    {one.header.accession_number or 'none'}")
        say(f"  Study Instance UID  {one.header.study_instance_uid or 'none'}")
        say(f"  SOP Instance UID    {one.header.sop_instance_uid or 'none'}")
    if lost := sorted({case.strip(" ,").lower() for case in cases} - {one.case for one in found}):
        raise ShiftAuditError(
            "Some cases are not in this folder; try the one they came from.", ", ".join(lost)
        )


def _summary(table: "Imported") -> dict[str, Any]:
    met = table.matching
    return {
        "number": table.number,
        "kind": met.kind,
        "matched": met.matched,
        "unmatched": len(met.unmatched),
        "ambiguous": len(met.ambiguous),
        "conflicting": len(met.conflicting),
        "images": met.images,
        "images_without": table.without.images,
        "notices": table.notices,
    }


def _finish(
    tables: Sequence["Imported"],
    problems: Sequence[ShiftAuditError],
    strays: Sequence["Stray"],
    as_json: bool,
) -> None:
    from shiftaudit.ingest.requests import about_strays

    for message in about_strays(strays):
        notice(f"{message} ({', '.join(stray.path.name for stray in strays[:5])})")
    for table in tables:
        met, without = table.matching, table.without
        if not as_json:
            say(f"{table.path.name}: {met.matched:,} rows of {met.kind} matched {met.images:,} images.")
        for message in table.notices:
            notice(message)
        if table.withheld:
            notice(f"Columns not stored: {', '.join(table.withheld)}.")
        if without.images:
            examples = ", ".join(without.examples)
            notice(f"{without.images:,} images have no {met.kind} row (such as case {examples}).")
    for problem in problems:
        complain(f"{problem} ({problem.private})" if problem.private else problem)
    if problems:
        raise typer.Exit(1)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
