"""Prefect flows: order, fan-out and schedules."""

import shiftaudit  # noqa: F401  Turns telemetry off before Prefect is imported.
