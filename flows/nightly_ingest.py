from flows.fan_out import FanOut, fan_out
from flows.procedure import procedure
from flows.scheduled import fail_on, notifying, turn_in
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import ingest_source
from shiftaudit.store import Workspace
from tasks.sources import check_plan, compact, import_tables


@procedure("nightly-ingest")
def nightly_ingest(workspace: str) -> None:
    """Read, embed, score and store whatever is new in the plan's sources."""
    with turn_in(workspace) as opened, notifying(opened), fan_out(opened.plan.compute) as workers:
        fail_on(ingest(opened, workers))


def ingest(workspace: Workspace, workers: FanOut) -> list[ShiftAuditError]:
    """A source or a table that cannot be read holds up no other, and is returned."""
    models = check_plan(workspace)
    places = range(len(workspace.plan.sources))
    sources = [ingest_source(workspace, place, models, run=workers.run) for place in places]
    tables = import_tables(workspace)
    return compact(workspace, sources, tables)
