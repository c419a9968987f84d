import hashlib
import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.verify import verify
from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor.state import State
from tests.archive import killer
from tests.report.fixtures import ENTRIES, seal_again

PROJECT = Path(__file__).parents[2]


def killed(write, start, out):
    subprocess.run(
        [sys.executable, "-B", "-m", "tests.archive.killer", write, start, out], cwd=PROJECT, check=True
    )
    roots = list(out.iterdir())
    assert len(roots) > 8
    return roots


def test_reports_are_numbered_and_say_what_they_follow(root):
    archive = Archive(root)
    assert [r.id for r in archive.reports()] == ["2025-W06", "2025-W07", "2025-W06-a1", "2025-W07-r2"]
    assert archive.read("2025-W07-r2").provenance.supersedes == "2025-W07"
    assert archive.read("2025-W06-a1").provenance.addendum_to == "2025-W06"


def test_the_index_lists_reports_sign_offs_and_what_is_superseded(root):
    index = (root / "reports/index.html").read_text()
    for said in ['href="2025-W07-r2/report.html"', "Superseded by 2025-W07-r2", "Signed off by MARKER^NAME"]:
        assert said in index
    assert "1 week not yet signed off" in index


def test_a_lost_state_keeps_no_decision_out_of_the_ledger_and_is_no_all_clear(root):
    (root / "states/2025-W07-r2.standing.json").unlink()
    Archive(root).sign("2025-W07-r2", "Safety lead", "reviewed", "No action")
    assert "How the fleet stands cannot be shown" in (root / "reports/index.html").read_text()


def test_repeating_a_write_adds_nothing(root):
    archive = Archive(root)
    head, last, again = archive.head, archive.reports()[-1], archive.read("2025-W07-r2")
    later = again.model_copy(update={"created": again.created + timedelta(days=1)})
    assert archive.add(later, "", last.standing, State.of(last)) == "2025-W07-r2"
    archive.record("baseline", archive.entries("baseline")[-1].content)
    archive.sign("2025-W06", "MARKER^NAME", "reviewed", "Ask physics")
    assert archive.head == head


def test_a_return_to_an_earlier_plan_is_recorded(tmp_path):
    for plan in "aba":
        Archive(tmp_path).record("plan", {"sha256": plan, "settings": {}})
    assert [entry.content["sha256"] for entry in Archive(tmp_path).entries("plan")] == list("aba")


def test_a_sign_off_is_bound_to_the_hash_of_the_report(root):
    [entry] = Archive(root).entries("sign-off")
    assert (
        entry.content["hash"]
        == hashlib.sha256((root / "reports/2025-W06/SHA256SUMS").read_bytes()).hexdigest()
    )


def test_an_altered_report_is_neither_read_nor_signed(root):
    (root / "reports/2025-W07/report.html").write_text("altered")
    for attempt in (lambda a: a.read("2025-W07"), lambda a: a.sign("2025-W07", "a", "b", "c")):
        with pytest.raises(ShiftAuditError, match="not as it was sealed"):
            attempt(Archive(root))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("../x", "a", "b", "c"), "no such report"), (("2025-W07", " ", "b", "c"), "--by")],
)
def test_a_sign_off_needs_a_report_and_a_name(root, arguments, message):
    with pytest.raises(ShiftAuditError, match=message):
        Archive(root).sign(*arguments)


def test_a_week_cannot_choose_a_path(root):
    with pytest.raises(ShiftAuditError, match="Only a report on a week"):
        seal_again(root, killer.small_report(root), "../2025-W08")


def test_the_archive_is_for_its_owner_only(sealed_root):
    paths = [sealed_root / "ledger.jsonl", *(sealed_root / "reports").rglob("*")]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_the_ledger_can_be_checked_as_documented(root):
    previous = "0" * 64
    for line in (root / "ledger.jsonl").read_bytes().splitlines(keepends=True):
        entry = json.loads(line)
        assert (entry["hash"], entry["previous"]) == (hashlib.sha256(line[75:]).hexdigest(), previous)
        previous = entry["hash"]
    assert previous == Archive(root).head


def test_a_cut_ledger_is_not_written_over(root):
    ledger = root / "ledger.jsonl"
    ledger.write_bytes(b"".join(ledger.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.raises(ShiftAuditError, match=f"entry {ENTRIES} was removed"):
        Archive(root).record("plan", {"sha256": "new"})


@pytest.mark.parametrize("write", ["add", "sign"])
def test_a_kill_at_any_step_loses_and_doubles_nothing(root, tmp_path, write):
    for left in killed(write, root, tmp_path / "killed"):
        killer.WRITES[write](left)
        result = verify(left)
        assert (result.faults, result.entries) == ([], ENTRIES + 1)


def test_a_killed_report_is_whole_or_has_no_seal_and_can_be_written_again(root, tmp_path):
    for left in killed("report", root, tmp_path / "killed"):
        if not (left / "out/SHA256SUMS").exists():
            killer.WRITES["report"](left)
        assert verify(left / "out").faults == []


def test_a_planted_folder_is_never_adopted(root):
    shutil.copytree(root / "reports/2025-W07", root / "reports/2025-W08")
    shutil.copytree(root / "reports/2025-W07", root / ".ledger-staging/report")
    with pytest.raises(ShiftAuditError, match="not in the ledger"):
        killer.WRITES["add"](root)
    assert verify(root).faults == ["reports/2025-W08 is not in the ledger"]


def test_two_processes_write_one_chain(tmp_path):
    script = (
        "import sys, pathlib; from shiftaudit.archive.archive import Archive\n"
        "archive = Archive(pathlib.Path(sys.argv[1]))\n"
        "for n in range(25): archive.record('plan', {'sha256': sys.argv[2] + str(n)})"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, tmp_path, name], cwd=PROJECT) for name in "ab"]
    assert [writer.wait() for writer in writers] == [0, 0]
    assert (verify(tmp_path).faults, verify(tmp_path).entries) == ([], 50)
