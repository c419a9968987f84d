"""fleet_1 is a workspace as release 0.1.0 left it. Never edit it: every later release must open it.

Rooms A and B have baselines in W10 and W11. B was upgraded in W12, and renamed Room 2 before W13 was audited.
D appeared in W12 without a baseline. Both alarms were told to `safety`, and W12 was signed off.
"""

import multiprocessing
import shutil
from pathlib import Path

import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor import migration  # noqa: F401  So that each forked child need not import it.
from shiftaudit.monitor.alarms import untold
from shiftaudit.monitor.record import open_record
from shiftaudit.store import Workspace
from tests.archive.killer import die_at
from tests.clinic import Clinic, run, verdicts
from tests.exports import selected

RELEASED = Path(__file__).with_name("fleet_1")


@pytest.fixture
def clinic(tmp_path):
    clinic = Clinic(tmp_path, seed=4)
    shutil.rmtree(clinic.workspace)
    shutil.copytree(RELEASED, clinic.workspace)
    clinic.rows = [{"folder": "gone"}] * 1000  # So that new images get new UIDs and patients.
    return clinic


def sealed(root):
    return {path.relative_to(root): path.read_bytes() for path in root.glob("reports/*/*")}


def told(root, recipient):
    with untold(Workspace.open(root), recipient) as message:
        return message.body if message else None


def test_it_opens_whole_and_its_sealed_files_stay(clinic):
    status = clinic.run("status", "--json")
    assert (status["images"], status["latest"]["id"]) == (245, "2026-W13")
    assert [(b["scanner"], b["images"]) for b in status["baselines"]] == [
        ("North / A", 60),
        ("North / Room 2", 60),
    ]
    assert len(status["alarms"]) == 2
    with selected(Workspace.open(clinic.workspace)) as selection:
        cases = selection.cases()
    assert (cases.embedded.sum(), len(cases.scores), (cases.labels >= 0).sum()) == (245, 245, 120)
    kinds = [step["kind"] for step in clinic.run("history", "--json")["history"]]
    assert kinds == ["ingest", "import", "import", "baseline", "baseline"]

    assert sealed(clinic.workspace) == sealed(RELEASED)
    for name in ("ledger.jsonl", "reports/index.html"):
        assert (clinic.workspace / name).read_bytes() == (RELEASED / name).read_bytes()
    assert run("verify", clinic.workspace, "--json")["intact"]
    assert not (clinic.workspace / "store" / "files").exists()


def test_a_further_week_builds_on_it_and_repeats_no_notification(clinic):
    assert clinic.run("audit", "--json")["written"] == []
    clinic.take("feed", "A", 4, n=30)
    clinic.take("feed", "B", 4, n=30, upgraded=True)
    clinic.deliver("feed")
    output = clinic.run("audit", "--json")

    assert output["written"] == ["2026-W14"]
    assert verdicts(output, field="level")["Room 2"] == "ongoing"
    assert [point["week"] for point in verdicts(output, field="trend")["Room 2"]] == [
        f"2026-W{n}" for n in (12, 13, 14)
    ]
    assert (
        clinic.report("2026-W14")["provenance"]["baselines"]
        == clinic.report("2026-W13")["provenance"]["baselines"]
    )
    assert told(clinic.workspace, "safety") is None
    assert "2 new alarms" in told(clinic.workspace, "newcomer")
    period = ("--from", "2026-03-01", "--to", "2026-04-05", "--out", clinic.root / "summary")
    summary = clinic.run("summary", *period, "--json")
    assert [scanner["scanner"] for scanner in summary["scanners"]] == [
        "North / A",
        "North / D",
        "North / Room 2",
    ]
    assert [week["signed"] for week in summary["weeks"]] == [True, False, False]


def test_its_newest_batch_can_still_be_restored_after_the_loss_is_named(clinic):
    newest = max((clinic.workspace / "store" / "tables").glob("*.parquet"))
    newest.unlink()
    with pytest.raises(ShiftAuditError, match="lost data"):
        clinic.run("audit")
    shutil.copy(RELEASED / "store" / "tables" / newest.name, newest)
    assert clinic.run("audit", "--json")["written"] == []


def test_a_kill_at_any_step_loses_nothing(clinic):
    def migrate(step):
        die_at(step)
        open_record(Workspace.open(clinic.workspace))

    codes = []
    while 0 not in codes:  # Each attempt takes over from the last, and gets a little further.
        child = multiprocessing.get_context("fork").Process(target=migrate, args=[3 * len(codes)])
        child.start()
        child.join()
        codes.append(child.exitcode)

    assert set(codes[:-1]) == {-9}
    assert len(codes) > 8
    status = clinic.run("status", "--json")
    assert (status["images"], len(status["baselines"]), len(status["alarms"])) == (245, 2, 2)
    assert told(clinic.workspace, "safety") is None
    assert run("verify", clinic.workspace, "--json")["intact"]


def test_reproduce_says_why_its_report_differs(clinic):
    said = clinic.run("reproduce", "2026-W13", code=1)
    assert "made by release 0.1.0, whose statistics differ" in said
    assert ".rule:" not in said
