import re
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.summary import summarise
from shiftaudit.archive.verify import verify
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report.withholding import SMALLEST_CELL, withhold


@pytest.fixture(scope="module")
def winter(sealed_root):
    return summarise(Archive(sealed_root), date(2025, 1, 1), date(2025, 2, 28))


def test_only_the_latest_report_of_each_week_counts(winter):
    assert [(week.report, week.signed) for week in winter.weeks] == [
        ("2025-W06", True),
        ("2025-W07-r2", False),
    ]
    assert [scanner.images for scanner in winter.scanners] == [60, 90]


def test_weeks_without_a_report_are_gaps_but_those_of_the_baseline_are_not(winter):
    assert winter.missing_weeks == ["2025-W08", "2025-W09"]


def test_it_carries_open_alarms_measured_performance_and_coverage(winter):
    assert [(alarm.first_week, alarm.open) for alarm in winter.alarms] == [("2025-W07", True)] * 3
    assert {(one.product, one.scanner, one.measured.labelled) for one in winter.performance} >= {
        ("lung", None, 60),
        ("lung", "North / Room 1", 30),
    }
    assert {(one.scanner, one.product): one.scored for one in winter.coverage}["North / Room 2", "bone"] == 90


def test_decisions_behind_the_reports_are_listed_whenever_they_were_recorded(winter):
    assert sorted(decision.kind for decision in winter.decisions) == [
        "baseline",
        "baseline",
        "plan",
        "sign-off",
    ]
    assert "Ask physics" in winter.decisions[-1].text


def test_adjoining_periods_share_no_week(sealed_root):
    periods = [(date(2025, 1, 1), date(2025, 2, 11)), (date(2025, 2, 12), date(9999, 12, 31))]
    weeks = [[week.week for week in summarise(Archive(sealed_root), *period).weeks] for period in periods]
    assert weeks == [["2025-W06"], ["2025-W07"]]


def test_a_period_without_reports_is_refused(sealed_root):
    with pytest.raises(ShiftAuditError, match="no weekly report"):
        summarise(Archive(sealed_root), date(2020, 1, 1), date(2020, 12, 31))


def test_a_summary_is_sealed_and_names_no_case_or_person(written):
    assert verify(written["summary"]).faults == []
    for form in ("report.html", "report.json"):
        content = (written["summary"] / form).read_text()
        assert "MARKER" not in content
        assert not re.search(
            r"(?<![0-9a-f])(?<!plan )[0-9a-f]{12}(?![0-9a-f])", re.sub(r"\d\.\d+", "", content)
        )


@given(st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 40)))
def test_small_counts_are_neither_shown_nor_found_by_subtraction(cells):
    shown = withhold(cells)
    hidden = [cells[name] for name in shown if shown[name] is None]
    assert all(count is None or count == cells[name] >= SMALLEST_CELL for name, count in shown.items())
    assert not hidden or (len(hidden) > 1 and sum(hidden) >= SMALLEST_CELL)
    assert (shown != cells) == any(count < SMALLEST_CELL for count in cells.values())
