from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.summary import summarise
from shiftaudit.archive.verify import verify
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report.withholding import SMALLEST_CELL, withhold
from tests.report import examples


@pytest.fixture(scope="module")
def march(sealed_root):
    return summarise(Archive(sealed_root), date(2026, 3, 1), date(2026, 3, 31))


def test_only_the_latest_report_of_each_week_counts(march):
    assert [(week.report, week.signed) for week in march.weeks] == [
        ("2026-W10", False),
        ("2026-W11", True),
        ("2026-W13-r2", False),
    ]
    assert {scanner.scanner: scanner.images for scanner in march.scanners}["DX-01"] == 3 * 252


def test_gaps_are_counted(march):
    assert march.missing_weeks == ["2026-W12"]
    assert {scanner.scanner: scanner.weeks for scanner in march.scanners}["DX-05"] == {"waiting": 3}


def test_an_episode_is_one_alarm(march):
    [alarm] = [alarm for alarm in march.alarms if alarm.where.startswith("DX-03")]
    assert (alarm.first_week, alarm.last_week, alarm.earlier) == ("2026-W10", "2026-W13", False)
    assert any("concept shift" in alarm.what for alarm in march.alarms)


def test_decisions_behind_the_reports_are_listed_whenever_they_were_recorded(march):
    assert [decision.kind for decision in march.decisions] == ["plan", "baseline", "sign-off"]
    assert "Ask physics" in march.decisions[-1].text


def test_adjoining_periods_share_no_week(sealed_root):
    periods = [(date(2026, 1, 1), date(2026, 3, 10)), (date(2026, 3, 11), date(9999, 12, 31))]
    weeks = [[week.week for week in summarise(Archive(sealed_root), *period).weeks] for period in periods]
    assert weeks == [["2026-W10"], ["2026-W11", "2026-W13"]]


def test_a_period_without_reports_is_refused(sealed_root):
    with pytest.raises(ShiftAuditError, match="no weekly report"):
        summarise(Archive(sealed_root), date(2020, 1, 1), date(2020, 12, 31))


def test_a_summary_is_sealed_and_names_no_case_or_person(written):
    assert verify(written / "summary").faults == []
    for form in ("report.html", "report.json"):
        content = (written / "summary" / form).read_text()
        assert "MARKER" not in content
        assert examples.entry("covariate").explanation.typical_cases[0] not in content


def test_a_rare_group_is_withheld(sealed_root):
    week = summarise(Archive(sealed_root), date(2026, 3, 2), date(2026, 3, 8))
    assert week.population["sex"] == {"F": 511, "M": None, "O": None}


@given(st.dictionaries(st.sampled_from("abcdef"), st.integers(1, 40)))
def test_small_counts_are_neither_shown_nor_found_by_subtraction(cells):
    shown = withhold(cells)
    hidden = [cells[name] for name in shown if shown[name] is None]
    assert all(count is None or count == cells[name] >= SMALLEST_CELL for name, count in shown.items())
    assert not hidden or (len(hidden) > 1 and sum(hidden) >= SMALLEST_CELL)
    assert (shown != cells) == any(count < SMALLEST_CELL for count in cells.values())
