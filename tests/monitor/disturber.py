"""Ingest and audit a workspace under kills, a full disk and a rival. Run as a program.

Each attempt is a fork of this process, so the imports are paid for once.
"""

import multiprocessing
import random
import resource
import sys
from datetime import timedelta

import pandas  # noqa: F401  Arrow imports it on first use.
import timm  # noqa: F401

from shiftaudit.archive import briefing, index, links  # noqa: F401
from shiftaudit.ingest.ingest import ingest_sources
from shiftaudit.models import embedding  # noqa: F401
from shiftaudit.monitor.freezing import set_baselines
from shiftaudit.monitor.monitoring import audit
from shiftaudit.monitor.status import status
from shiftaudit.report import render  # noqa: F401
from shiftaudit.store import Workspace
from tests.clinic import FIRST_MONDAY

fork = multiprocessing.get_context("fork")


def start(job, workspace, largest_file=resource.RLIM_INFINITY):
    """Return once the job reports progress, so that a kill lands among its writes and not in its start-up."""
    receiver, sender = fork.Pipe(duplex=False)

    def attempt():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        job(workspace, progress=lambda _, done, total: sender.send(done))

    process = fork.Process(target=attempt)
    process.start()
    sender.close()
    receiver.poll(120)
    process.receiver = receiver
    return process


def finish(*processes):
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def opens(workspace, **_):
    status(Workspace.open(workspace.root))


def disturb(job, workspace, longest):
    assert finish(start(job, workspace, largest_file=3000)) == [1]
    killed = 0
    for _ in range(10):
        process = start(job, workspace)
        process.join(random.uniform(0, longest))
        process.kill()
        killed += finish(process) == [-9]
        assert finish(start(opens, workspace)) == [0]
        if killed == 4:
            break
    assert finish(start(job, workspace), start(job, workspace)) == [0, 0]
    return killed


if __name__ == "__main__":
    random.seed(0)
    workspace = Workspace.open(sys.argv[1])
    killed = disturb(ingest_sources, workspace, longest=0.2)
    period = (FIRST_MONDAY, FIRST_MONDAY + timedelta(days=13))
    assert finish(start(lambda w, **_: set_baselines(w, *period, by="Lead", reason="Test"), workspace)) == [0]
    print(killed, disturb(audit, workspace, longest=0.2))
