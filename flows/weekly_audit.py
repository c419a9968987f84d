from prefect import get_run_logger

from flows.fan_out import fan_out
from flows.nightly_ingest import ingest
from flows.procedure import procedure
from flows.scheduled import fail_on, notifying, turn_in
from shiftaudit.archive.archive import read_archived
from shiftaudit.monitor.monitoring import NoBaseline, audit
from tasks.findings import audit_scanner, publish_verdicts


@procedure("weekly-audit")
def weekly_audit(workspace: str) -> None:
    """Audit every outstanding week, seal the reports and send their alarms."""
    with turn_in(workspace) as opened, notifying(opened), fan_out(opened.plan.compute) as workers:
        # After downtime this run may start before the nightly one, and would find every scanner silent.
        problems = ingest(opened, workers) if opened.plan.sources else []
        try:
            done = audit(opened, map_jobs=workers.each(audit_scanner))
        except NoBaseline as nothing_to_audit:
            get_run_logger().warning("%s", str(nothing_to_audit))
        else:
            get_run_logger().info("New reports: %s.", ", ".join(done.written) or "none")
            if done.latest:
                publish_verdicts(read_archived(done.latest))
        fail_on(problems)
