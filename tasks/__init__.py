"""Prefect tasks, one library step each."""

import shiftaudit  # noqa: F401  Turns telemetry off before Prefect is imported.
