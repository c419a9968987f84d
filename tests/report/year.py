"""A year of one hospital, with what every output said along the way."""

from dataclasses import dataclass
from pathlib import Path

from shiftaudit.monitor.alarms import untold
from shiftaudit.store import Workspace
from tests.report.hospital import PLAN, WHO, Hospital, days

RENAMED = PLAN + '[aliases]\n"North / Room 1" = "North / Emergency"\n'


@dataclass(frozen=True, eq=False)
class Monday:
    """All that a safety lead could read after one audit."""

    terminal: str
    audit: dict
    status: dict
    summary: Path
    index: str
    message: str

    @property
    def folder(self):
        return Path(self.audit["report"])


def live(root):
    """The workspace, and each Monday by the name of what had happened."""
    hospital, mondays = Hospital(root), {}

    def send(folder, weeks, *, south=False, upgraded=True, misses=0.0):
        hospital.send(folder, weeks, "Room 1", misses=misses)
        hospital.send(folder, weeks, "Room 2", upgraded=upgraded)
        if south:
            hospital.send(folder, weeks, "Room 3", InstitutionName="South")

    def stage(folder, weeks, **changes):
        send(folder, weeks, **changes)
        hospital.deliver(folder)

    def read(name):
        audit = hospital.run("audit", "--json")
        hospital.run("summary", *days(0, 51), "--out", root / f"summary-{name}")
        with untold(Workspace.open(hospital.workspace), "safety") as message:
            mondays[name] = Monday(
                terminal=hospital.run("audit"),
                audit=audit,
                status=hospital.run("status", "--json", code=int(name == "silence")),
                summary=root / f"summary-{name}",
                index=(hospital.workspace / "reports/index.html").read_text(),
                message=message.body if message else "",
            )

    # Room 1 is alone for the first half of the year, which keeps the quiet months cheap.
    hospital.send("start/baseline/first", range(8), "Room 1")
    hospital.send("start/spring", range(8, 32), "Room 1")
    hospital.send("start/baseline/second", range(24, 32), "Room 2")
    hospital.send("start/baseline/second", range(24, 32), "Room 3", InstitutionName="South")
    send("start/quiet", range(32, 34), south=True, upgraded=False)
    hospital.deliver("start")
    hospital.freeze("start/baseline", 0, 7, "--scanner", "Room 1")
    hospital.run("baseline", "set", *days(24, 31), "--scanner", "Room 2", "--scanner", "Room 3", *WHO)
    read("quiet")
    hospital.run("sign", "2025-W10", "--by", "MARKER^NAME", "--decision", "No action")

    stage("silence", range(34, 36), upgraded=False)
    read("silence")
    hospital.run("retire", "Room 3", *WHO)
    read("retired")

    stage("upgrade", range(36, 42))
    read("upgrade")
    hospital.freeze("upgrade", 36, 41, "--scanner", "Room 2")

    send("autumn/quiet", range(42, 44))
    send("autumn/mistake", range(44, 45))
    hospital.deliver("autumn")
    hospital.load("scores", "lung", "autumn/mistake", scale=0.2)
    read("mistake")
    wrong = [step for step in hospital.run("history", "--json")["history"] if step["kind"] == "import"][-1]
    hospital.run("withdraw", wrong["number"], *WHO)
    hospital.plan(RENAMED)
    read("mended")

    stage("failure", range(45, 52), misses=0.55)
    hospital.run("audit")
    hospital.load("labels", "lung", "failure")
    read("failure")
    hospital.run("summary", *days(0, 51))
    return hospital.workspace, mondays
