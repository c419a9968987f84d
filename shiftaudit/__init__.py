"""Find and name dataset shift in medical imaging AI."""

import os
from importlib import import_module
from typing import Any

# Dependencies read these once, on import, and child processes inherit them.
os.environ.update(
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    ORT_TELEMETRY_DISABLED="1",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)

# Loaded on first use, so that the command line starts without SciPy or pydicom.
_HOMES = {
    "BrokenImage": "errors",
    "NotAnImage": "errors",
    "ShiftAuditError": "errors",
    "UnsupportedImage": "errors",
    "read_image": "imaging",
    "labels_from_reports": "results.reports",
    "Cohort": "stats",
    "Finding": "stats",
    "Verdict": "stats",
    "identify": "stats",
    "identify_each": "stats",
    "recalibrate": "stats",
    "expected_impact": "stats",
    "observed_performance": "stats",
    "review_sample": "stats",
    "cases_to_read": "stats",
    "realign": "stats",
    "watch": "stats",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shiftaudit' has no attribute {name!r}")
    return getattr(import_module(f"shiftaudit.{_HOMES[name]}"), name)
