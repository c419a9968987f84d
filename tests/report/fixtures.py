"""Fixtures for the tests of reports and of the archive."""

import shutil
from datetime import date

import pytest

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.seal import write_report
from shiftaudit.archive.summary import summarise
from shiftaudit.archive.summary_pages import write_summary
from tests.report import examples

BASELINE = {
    "scanner": "DX-01",
    "first_day": "2025-08-04",
    "last_day": "2025-09-28",
    "by": "MARKER^NAME",
    "reason": "Normal running",
}


@pytest.fixture(scope="session")
def sealed_root(tmp_path_factory):
    """Eight entries: a plan, a baseline, four weekly reports, an addendum and a sign-off."""
    archive = Archive(tmp_path_factory.mktemp("archive"))
    archive.record("plan", {"sha256": "ab" * 32, "settings": {}})
    archive.record("baseline", BASELINE)
    for run, week in enumerate(["2026-W10", "2026-W11", "2026-W13", "2026-W13"]):
        report = examples.fleet(5, week=week, weeks=3)
        examples.seal(archive, report.model_copy(update={"notices": ["Late images came."] * (run == 3)}))
    examples.seal(archive, examples.addendum(week="2026-W10"))
    archive.sign("2026-W11", "MARKER^NAME", "reviewed", "Ask physics")
    return archive.root


@pytest.fixture
def root(sealed_root, tmp_path):
    """What an inspector gets, and the states that further reports build on."""
    shutil.copytree(sealed_root / "reports", tmp_path / "copy" / "reports")
    shutil.copytree(sealed_root / "states", tmp_path / "copy" / "states")
    shutil.copy(sealed_root / "ledger.jsonl", tmp_path / "copy")
    return tmp_path / "copy"


@pytest.fixture(scope="session")
def written(sealed_root, tmp_path_factory):
    """A folder for every kind of report."""
    folder = tmp_path_factory.mktemp("written")
    reports = {verdict: examples.comparison(verdict) for verdict in examples.VERDICTS}
    reports |= {f"fleet{size}": examples.fleet(size) for size in (1, 20)}
    reports |= {"addendum": examples.addendum(), "awkward": examples.awkward()}
    for name, report in reports.items():
        write_report(report, folder / name)
    write_summary(summarise(Archive(sealed_root), date(2026, 3, 1), date(2026, 3, 31)), folder / "summary")
    return folder
