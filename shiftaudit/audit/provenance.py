"""What a report was made from, without any path."""

import hashlib
import json
import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from shiftaudit.models import Encoder
from shiftaudit.plan import Plan
from shiftaudit.store import Workspace

_PACKAGES = ("shiftaudit", "numpy", "scipy", "pydicom", "imagecodecs", "torch", "timm", "monai", "duckdb")
_BEARS_ON_FINDINGS: dict[str, Any] = {
    "time_zone": True,
    "aliases": True,
    "alarms": {"false_per_year"},
}


def sha256_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()


def plan_settings(plan: Plan) -> dict[str, Any]:
    """The part of the plan that findings depend on. Each product adds its own settings."""
    return plan.model_dump(mode="json", include=_BEARS_ON_FINDINGS)


def aliases_mark(workspace: Workspace) -> str:
    """A secret to hash with the plan, so that nobody can test a guess of an alias's old name against it."""
    aliases = sorted(workspace.plan.aliases.items())
    return f"{workspace.key.hash('aliases', *aliases):016x}" if aliases else ""


@cache
def package_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def encoder_names(encoder: Encoder | None) -> tuple[str, str]:
    """Its id and its name."""
    return (encoder.id, encoder.name) if encoder else ("", "None: there are no pixels")
