"""The folder in which a workspace keeps Prefect, and the settings that confine Prefect to it."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import shiftaudit
from shiftaudit.durable import write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Workspace

LOOPBACK, POOL = "127.0.0.1", "shiftaudit"
AUTH, URL = "PREFECT_API_AUTH_STRING", "PREFECT_API_URL"
DAYS_OF_RUNS_KEPT = 90
LONGEST_LOG_BYTES = 10_000_000


@dataclass(frozen=True)
class PrefectHome:
    workspace: Workspace

    @property
    def folder(self) -> Path:
        return self.workspace.root / "prefect"

    @property
    def code(self) -> Path:
        """Where every child runs. Prefect obeys a .env, prefect.toml or pyproject.toml in that folder."""
        return self.folder / "code"

    @property
    def settings(self) -> Path:
        """For a shell to source, too."""
        return self.folder / "settings.sh"

    @property
    def password(self) -> Path:
        return self.folder / "password"

    def furnish(self, port: int, api_url: str | None) -> None:
        """Copy the flows in, and write the settings for a server on `port`, or for the one at `api_url`."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        package = Path(shiftaudit.__file__).parent
        source = package / "deployment" if (package / "deployment").is_dir() else package.parent
        shutil.rmtree(self.code, ignore_errors=True)
        for name in ("flows", "tasks"):
            shutil.copytree(source / name, self.code / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(source / "prefect.yaml", self.code)

        settings = {
            "DO_NOT_TRACK": "1",
            "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_HOME": str(self.folder),
            "PREFECT_PROFILES_PATH": str(self.folder / "profiles.toml"),
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
            "SHIFTAUDIT_WORKSPACE": str(self.workspace.root),
            "SHIFTAUDIT_TIME_ZONE": self.workspace.plan.time_zone.key,
        } | ({URL: _checked_url(api_url)} if api_url else self._own_server(port))
        lines = (f"export {name}={shlex.quote(value)}\n" for name, value in settings.items())
        write_whole(self.settings, os.fsencode("".join(lines)))

    def environment(self) -> dict[str, str]:
        """This process's, less the user's own Prefect settings. Those for an existing server's API stay."""
        words = shlex.split(os.fsdecode(self.settings.read_bytes()))
        settings = dict(word.split("=", 1) for word in words[1::2])
        kept = () if AUTH in settings else ("PREFECT_API_", "PREFECT_CLIENT_")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(kept) or not name.upper().startswith("PREFECT_")
        }
        direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK]))
        return inherited | settings | {"no_proxy": direct, "NO_PROXY": direct, "PYTHONUNBUFFERED": "1"}

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def trim_log(self, name: str) -> None:
        """Move a full log's text to NAME.log.1. Its writer appends, so it carries on at the new end."""
        log = self.log(name)
        with suppress(FileNotFoundError):
            if log.stat().st_size > LONGEST_LOG_BYTES:
                shutil.copy(log, f"{log}.1")
                os.truncate(log, 0)

    def save_block(self, name: str, url: str) -> None:
        """Send a test message to `url`, and then save it as a notification block on the running server."""
        if not self.settings.exists():
            raise ShiftAuditError("This workspace has no server yet; start `shiftaudit serve` first.")
        done = subprocess.run(
            [sys.executable, "-m", "tasks.blocks", name],
            input=f"{url}\n",
            capture_output=True,
            text=True,
            cwd=self.code,
            env=self.environment(),
        )
        if done.returncode:
            raise ShiftAuditError(
                "No block was saved; check the URL, and that `shiftaudit serve` is running.",
                done.stderr.strip().rpartition("\n")[2],
            )

    def _own_server(self, port: int) -> dict[str, str]:
        if not self.password.exists():
            write_whole(self.password, f"shiftaudit:{secrets.token_urlsafe(24)}\n".encode())
        password, origin = self.password.read_text().strip(), f"http://{LOOPBACK}:{port}"
        return {
            URL: f"{origin}/api",
            AUTH: password,
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"{origin},http://localhost:{port}",
            # In memory, the slot of a run that a power cut ended would be held for ever.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": "prefect.server.concurrency.lease_storage.filesystem",
            "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
            "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",  # With their logs and tables.
            "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": str(DAYS_OF_RUNS_KEPT * 24 * 60 * 60),
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self.folder / "ui"),
        }


def _checked_url(url: str) -> str:
    """A server's own address is taken to mean its API."""
    with suppress(ValueError):
        parts = urlsplit(url := url.strip().rstrip("/"))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and len(url.split()) == 1:
            return url if parts.path else f"{url}/api"
    raise ShiftAuditError("That is no URL of a Prefect API; write it as http://127.0.0.1:4200/api.", url)
