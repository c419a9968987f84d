"""Reports and an archive for the tests of both, all made by the commands that users run."""

import shutil
from functools import cache
from itertools import count

import pytest

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.standing import FleetStanding
from shiftaudit.monitor.state import Marks
from tests.report.hospital import Hospital, days

ENTRIES = 9
"""Two baselines, a plan, three weekly reports, an addendum, a sign-off and a summary."""
_runs = count()


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    return _hospital(tmp_path_factory.getbasetemp() / "hospital")


@cache  # Each conftest that imports a fixture has a copy of its own.
def _hospital(root):
    """After its baseline, a quiet 2025-W06. Room 2 is upgraded in 2025-W07, whose images come in two lots."""
    hospital = Hospital(root)
    for room in ("Room 1", "Room 2"):
        hospital.send("baseline", range(4), room)
        hospital.send("later/quiet", [4], room)
        hospital.send("later/upgrade", [5], room, upgraded=room == "Room 2")
    hospital.send("late", [5], "Room 2", upgraded=True)
    hospital.deliver("baseline")
    hospital.freeze("baseline", 0, 3)
    hospital.deliver("later")
    hospital.run("audit")
    hospital.deliver("late")
    hospital.load("labels", "lung", "later/quiet")
    hospital.run("audit")
    hospital.run("sign", "2025-W06", "--by", "MARKER^NAME", "--decision", "Ask physics")
    hospital.run("summary", *days(0, 5))
    hospital.compare("baseline", "later/upgrade", hospital.root / "comparison")
    return hospital


@pytest.fixture(scope="session")
def sealed_root(hospital):
    return hospital.workspace


@pytest.fixture
def root(sealed_root, tmp_path):
    """What an inspector gets, and the states that further reports build on."""
    shutil.copytree(sealed_root / "reports", tmp_path / "copy" / "reports")
    shutil.copytree(sealed_root / "states", tmp_path / "copy" / "states")
    shutil.copy(sealed_root / "ledger.jsonl", tmp_path / "copy")
    return tmp_path / "copy"


@pytest.fixture(scope="session")
def written(hospital):
    """A folder of each kind of report."""
    names = {"quiet": "2025-W06", "alarm": "2025-W07-r2", "addendum": "2025-W06-a1"}
    names["summary"] = "summary-2025-01-06-to-2025-02-16"
    folders = {kind: hospital.workspace / "reports" / name for kind, name in names.items()}
    return folders | {"comparison": hospital.root / "comparison"}


def seal_again(root, report, week, standing=None):
    """Seal a report as that of another week. It differs from every earlier one."""
    again = report.model_copy(update={"week": week, "notices": [f"Run {next(_runs)}."]})
    return Archive(root).add(again, "f0-t0-r1", standing or FleetStanding(), Marks())
