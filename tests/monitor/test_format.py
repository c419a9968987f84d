"""archive_1 is a workspace as release 0.1.0 left it. Never edit it: every later release must open it."""

import shutil
from pathlib import Path

from shiftaudit.archive.archive import Archive
from shiftaudit.calendar import parse_week
from shiftaudit.monitor.state import State
from shiftaudit.store.frozen import thaw
from tests.clinic import run


def test_a_format_1_ledger_report_and_validation_set_open_whole(tmp_path):
    root = shutil.copytree(Path(__file__).with_name("archive_1"), tmp_path / "workspace")
    assert run("verify", root, "--json")["intact"]
    status = run("status", "-w", root, "--json")
    assert (status["images"], status["baselines"][0]["images"], status["latest"]["level"]) == (
        90,
        60,
        "alarm",
    )

    archive = Archive(root)
    assert [entry.kind for entry in archive.entries()] == ["plan", "baseline", "report", "sign-off"]
    assert [finding.verdict for finding in archive.read("2026-W12").findings] == ["covariate"] * 2
    state = State.of(archive.reports()[0])
    [carried] = state.carried.values()
    assert carried["model"].tracks[""].onset == parse_week("2026-W12")
    validation = thaw(root, state.sources.validation["model"])
    assert (len(validation.features), set(validation.labels)) == (40, {0, 1})
