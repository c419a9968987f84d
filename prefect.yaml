# `shiftaudit serve` deploys this file. To do it by hand, see docs/deployment.md.
# There is no `pull` section, so runs use the code in the folder from which it was deployed.
name: shiftaudit

definitions:
  work_pool: &work_pool
    name: shiftaudit
    job_variables:
      env:  # A run imports Prefect before shiftaudit can turn these off.
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  # A second run waits. Cancelling it would lose a week's audit to a slot that a dead run still holds.
  no_overlap: &no_overlap
    limit: 1
    collision_strategy: ENQUEUE

deployments:
  - name: nightly-ingest
    entrypoint: flows/nightly_ingest.py:nightly_ingest
    parameters:
      workspace: "{{ $SHIFTAUDIT_WORKSPACE }}"
    schedules:
      - slug: nightly
        cron: "30 3 * * *"  # After the hours that a change of the clocks skips or repeats.
        timezone: "{{ $SHIFTAUDIT_TIME_ZONE }}"
    concurrency_limit: *no_overlap
    work_pool: *work_pool

  - name: weekly-audit
    entrypoint: flows/weekly_audit.py:weekly_audit
    parameters:
      workspace: "{{ $SHIFTAUDIT_WORKSPACE }}"
    schedules:
      - slug: weekly
        cron: "0 6 * * MON"
        timezone: "{{ $SHIFTAUDIT_TIME_ZONE }}"
    concurrency_limit: *no_overlap
    work_pool: *work_pool

  - name: compare
    entrypoint: flows/compare.py:compare
    schedules: []
    concurrency_limit: *no_overlap
    work_pool: *work_pool
