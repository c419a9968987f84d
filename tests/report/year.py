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

    send("winter/baseline", range(8), south=True, upgraded=False)
    send("winter/quiet", range(8, 10), south=True, upgraded=False)
    hospital.deliver("winter")
    hospital.freeze("winter/baseline", 0, 7)
    read("quiet")
    hospital.run("sign", "2025-W10", "--by", "MARKER^NAME", "--decision", "No action")

    stage("silence", range(10, 12), upgraded=False)
    read("silence")
    hospital.run("retire", "Room 3", *WHO)
    read("retired")

    stage("upgrade", range(12, 18))
    read("upgrade")
    hospital.freeze("upgrade", 12, 17, "--scanner", "Room 2")

    send("summer/quiet", range(18, 44))
    send("summer/mistake", range(44, 45))
    hospital.deliver("summer")
    hospital.load("scores", "lung", "summer/mistake", scale=0.2)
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
