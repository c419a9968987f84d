"""Run as a script: write once per disk operation, each time in a child that is killed just before it."""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.seal import write_report
from shiftaudit.archive.standing import FleetStanding


def small_report(root):
    """The first week's, as that of a later one. With no finding, it is quick to draw."""
    return Archive(root).read("2025-W06").model_copy(update={"week": "2025-W08", "findings": []})


WRITES = {
    "add": lambda root: Archive(root).add(small_report(root), "f0-t0-r1", FleetStanding(), FleetStanding()),
    "sign": lambda root: Archive(root).sign("2025-W07", "Safety lead", "reviewed", "No action"),
    "report": lambda root: write_report(small_report(root), root / "out"),
}


def die_at(step):
    steps = itertools.count()

    def hook(event, arguments):
        creates = event == "open" and arguments[1] is None and arguments[2] & os.O_CREAT
        if (creates or event in ("os.mkdir", "os.rename", "os.rmdir", "os.remove")) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    write, start, out = sys.argv[1:]
    for step in itertools.count():
        root = Path(shutil.copytree(start, f"{out}/{step}"))
        if not (child := os.fork()):
            die_at(step)
            WRITES[write](root)
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            sys.exit(code)
