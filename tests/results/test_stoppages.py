"""Results that stop are said on the night itself."""

from datetime import UTC, datetime, timedelta

import pytest

from shiftaudit.monitor.alarms import untold
from shiftaudit.store import Workspace, store
from tests.clinic import FIRST_MONDAY, Clinic

PLAN = '[[sources]]\nfolder = "../images.csv"\nscores = ["../scores.csv"]'


class Nights:
    """A hospital without pixels. Each night its two tables have grown by a day."""

    def __init__(self, root, monkeypatch):
        self.clinic, self.day = Clinic(root, PLAN), 13
        nights = self

        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.combine(FIRST_MONDAY + timedelta(nights.day + 1), datetime.min.time(), UTC)

        for module in (store.__name__, "shiftaudit.ingest.stoppages"):
            monkeypatch.setattr(f"{module}.datetime", Clock)

    def ingest(self, answered, code=0):
        images = [(day, room, n) for day in range(self.day + 1) for room in "AB" for n in range(8)]
        listed = [f"{d}{r}{n},P{d}{r}{n},{FIRST_MONDAY + timedelta(d)},Room {r}" for d, r, n in images]
        scores = [f"{d}{r}{n},0.{n}" for d, r, n in images if answered(d, r)]
        (self.clinic.root / "images.csv").write_text("\n".join(["accession,patient,date,scanner", *listed]))
        (self.clinic.root / "scores.csv").write_text("\n".join(["accession,score", *scores]))
        output = self.clinic.run("ingest", code=code)
        self.day += 1
        return " ".join(output.split())

    def told(self):
        with untold(Workspace.open(self.clinic.workspace), "someone") as message:
            return message and message.body


@pytest.fixture
def nights(tmp_path, monkeypatch):
    return Nights(tmp_path, monkeypatch)


def test_results_that_stop_on_one_scanner_fail_that_nights_ingest_and_are_told_once(nights):
    nights.ingest(lambda day, room: True)
    output = nights.ingest(lambda day, room: day <= 13 or room == "A", code=1)
    assert "have stopped or are late on Unknown site / Room B, though" in output
    assert "Room B" in nights.told()
    nights.ingest(lambda day, room: day <= 13 or room == "A", code=1)
    assert nights.told() is None
    nights.ingest(lambda day, room: True)


def test_results_that_always_come_a_night_late_are_waited_for(nights):
    nights.ingest(lambda day, room: day < nights.day)
    nights.ingest(lambda day, room: day < nights.day)
    assert "Room A, Unknown site / Room B" in nights.ingest(lambda day, room: day < 14, code=1)
