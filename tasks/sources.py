"""From the plan's sources and tables to a compacted store."""

from collections.abc import Sequence

from prefect import get_run_logger

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest import ingest
from shiftaudit.ingest.ingest import SourcesReport
from shiftaudit.ingest.requests import about_strays
from shiftaudit.models import TaskModel
from shiftaudit.store import Workspace
from tasks.step import step


@step("check-plan")
def check_plan(workspace: Workspace) -> Sequence[TaskModel]:
    return ingest.check_plan(workspace)


@step("import-tables")
def import_tables(workspace: Workspace) -> SourcesReport:
    return ingest.import_planned_tables(workspace)


@step("compact")
def compact(
    workspace: Workspace, sources: Sequence[SourcesReport], tables: SourcesReport
) -> list[ShiftAuditError]:
    """Also records how the run went. Gives what could not be read."""
    done = ingest.close_ingest(workspace, sources, tables)
    get_run_logger().info("Files: %s. Tables imported: %d.", done.accounting.counts, len(done.tables))
    for notice in (*done.accounting.notices, *about_strays(done.strays)):
        get_run_logger().warning("%s", notice)
    return done.problems
