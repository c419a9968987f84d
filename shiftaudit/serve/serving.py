"""Run a Prefect server and worker as child processes, until told to stop."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import Timeout

from shiftaudit.errors import ShiftAuditError
from shiftaudit.serve.prefect_home import LOOPBACK, POOL, PrefectHome
from shiftaudit.store import Workspace

_START_SECONDS, _STOP_SECONDS = 600, 30
_CLIENT = "tasks.server"
# The worker makes the pool, because `prefect work-pool create` has the server call GitHub.
_WORKER = ("worker", "start", "--pool", POOL, "--type", "process", "--install-policy", "never")


def serve(workspace: Workspace, *, port: int, api_url: str | None, ready: Callable[[], None]) -> None:
    """Return on SIGINT, SIGTERM or SIGHUP, and raise if a child dies. No child is left either way."""
    home = PrefectHome(workspace)
    with _only_one(workspace), _stop_signals() as stopping, ExitStack() as stack, suppress(_Stopped):
        if api_url is None:
            _require_free(port)
        home.furnish(port, api_url)
        children = _Children(home, stack, stopping)
        if api_url is None:
            children.start("server", "prefect", "server", "start", "--host", LOOPBACK, "--port", str(port))
        children.run(
            "client", _CLIENT, "require_usable" if api_url else "await_server", "close_abandoned_runs"
        )
        children.start("worker", "prefect", *_WORKER)
        children.run("client", _CLIENT, "await_pool")
        children.run("deploy", "prefect", "--no-prompt", "deploy", "--all")
        ready()
        children.wait_for(lambda: False, seconds=float("inf"))


class _Stopped(Exception):
    """A signal asked for the end."""


class _Children:
    """They stop in the reverse of the order they started, so the worker can still report to the server."""

    def __init__(self, home: PrefectHome, stack: ExitStack, stopping: list[int]) -> None:
        self.environment = home.environment()
        self._home, self._stack, self._stopping = home, stack, stopping
        self._lasting: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *arguments: str) -> None:
        self._lasting[name] = self._spawn(name, arguments)

    def run(self, name: str, *arguments: str) -> None:
        """Until it ends. Its log holds this run alone, and ends in a line of JSON if it has a refusal."""
        self._home.log(name).unlink(missing_ok=True)
        with ExitStack() as stack:
            child = self._spawn(name, arguments, stack)
            self.wait_for(lambda: child.poll() is not None)
        if child.returncode:
            last = self._home.log(name).read_text(errors="replace").strip().rpartition("\n")[2]
            if last.startswith('["'):
                raise ShiftAuditError(*json.loads(last))
            raise self._failure(f"Prefect's {name} step failed", name)

    def wait_for(self, condition: Callable[[], bool], seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            time.sleep(0.25)
            if self._stopping:
                raise _Stopped
            for name, child in self._lasting.items():
                self._home.trim_log(name)
                if child.poll() is not None:
                    raise self._failure(f"The Prefect {name} ended with code {child.returncode}", name)
            if time.monotonic() > deadline:
                raise ShiftAuditError(
                    f"Prefect was not ready in {seconds} seconds; see the logs in prefect/."
                )

    def _spawn(
        self, name: str, arguments: tuple[str, ...], stack: ExitStack | None = None
    ) -> subprocess.Popen[bytes]:
        with self._home.log(name).open("ab") as log:
            child = subprocess.Popen(
                [sys.executable, "-m", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._home.code,
                env=self.environment,
                start_new_session=True,  # Or Ctrl-C would reach the server before the worker is done.
            )
        (stack or self._stack).callback(_stop, child)
        return child

    def _failure(self, what: str, name: str) -> ShiftAuditError:
        return ShiftAuditError(f"{what}; see prefect/{name}.log in the workspace.")


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_STOP_SECONDS)
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)  # Whatever it left running.
    child.kill()
    child.wait()


@contextmanager
def _only_one(workspace: Workspace) -> Iterator[None]:
    try:
        held = workspace.lock("serve").acquire(blocking=False)
    except Timeout:
        raise ShiftAuditError("This workspace is already being served; stop that first.") from None
    with held:
        yield


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        numbers.append(signal.SIGHUP)
    with ExitStack() as stack:
        for number in numbers:
            stack.callback(signal.signal, number, signal.signal(number, lambda n, _: received.append(n)))
        yield received


def _require_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        raise ShiftAuditError(
            f"Port {port} is taken or closed to this user; choose another with --port, "
            "or use a Prefect server that is already there with --api-url."
        ) from None
