from flows.fan_out import fan_out
from flows.procedure import procedure
from flows.scheduled import fail_on, ingest, turn_in


@procedure("nightly-ingest")
def nightly_ingest(workspace: str) -> None:
    """Read, embed, score and store whatever is new in the plan's sources."""
    with turn_in(workspace) as opened, fan_out(opened.plan.compute) as tasks:
        fail_on(ingest(opened, tasks))
