from pathlib import Path

from flows.credentials import load_credentials
from flows.fan_out import fan_out
from flows.procedure import procedure
from shiftaudit.audit.compare import Request, assess
from tasks.findings import identify, publish_verdicts, write_report


@procedure("compare")
def compare(request: str) -> None:
    """Compare a target folder with a reference. `request` is the TOML file that names them."""
    asked = Request.from_toml(Path(request).expanduser())
    plan = asked.open_workspace().plan
    load_credentials([asked.reference, asked.target, *plan.places])
    with fan_out(plan.compute) as workers:
        report = assess(asked, run=workers.run, map_jobs=workers.each(identify))
    publish_verdicts(report)
    write_report(report, asked.out)  # Last, since a retry would refuse to write over it.
