from flows.fan_out import fan_out
from flows.nightly_ingest import ingest
from flows.procedure import procedure
from flows.scheduled import fail_on, notifying, turn_in
from tasks.findings import audit_scanner, audit_weeks, publish_verdicts


@procedure("weekly-audit")
def weekly_audit(workspace: str) -> None:
    """Audit every outstanding week, seal the reports and send their alarms."""
    with turn_in(workspace) as opened, notifying(opened), fan_out(opened.plan.compute) as workers:
        # After downtime this run may start before the nightly one, and would find every scanner silent.
        problems = ingest(opened, workers) if opened.plan.sources else []
        if report := audit_weeks(opened, workers.each(audit_scanner)):
            publish_verdicts(report)
        fail_on(problems)
