"""Which alarms are told, given what each week's standing says. tests/report/test_year.py runs it all."""

from pathlib import Path

import pytest

from shiftaudit.archive.archive import Archive, in_force
from shiftaudit.archive.standing import FleetStanding, ScannerStanding, Topic
from shiftaudit.monitor.alarms import inert, untold
from shiftaudit.monitor.episodes import Episodes, Sign
from shiftaudit.report.render import read_report
from tests.exports import new_workspace
from tests.report.fixtures import seal_again

TEMPLATE = Path(__file__).parents[1] / "monitor/archive_1/reports/2026-W12"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftaudit.report.render.pdf", lambda document: b"")  # Slow, and never read here.
    return new_workspace(tmp_path / "workspace")


def seal(workspace, first, *levels, name="DX-01"):
    """One scanner's level in consecutive weeks."""
    report = read_report(TEMPLATE).model_copy(update={"findings": [], "events": []})
    for number, level in enumerate(levels, first):
        week = f"2026-W{number}"
        earlier = [r for r in in_force(Archive(workspace.root).reports()).values() if r.week < week]
        episodes = Episodes(week, earlier[-1].standing.episodes if earlier else [], {})
        episodes.judge(Sign(Topic("shift", "id"), level, name, verdict="covariate", news=level == "alarm"))
        scanners = {"id": ScannerStanding(name=name, site="North")}
        seal_again(workspace.root, report, week, FleetStanding(scanners=scanners, episodes=episodes.open))


def tell(workspace, recipient="safety"):
    with untold(workspace, recipient) as message:
        return [line for line in message.body.splitlines() if line.startswith("- ")] if message else []


def test_only_an_alarm_is_told_and_only_once(workspace):
    seal(workspace, 10, "clear", "watch", "waiting")
    assert tell(workspace) == []
    seal(workspace, 13, "alarm")
    assert tell(workspace) == ["- 2026-W13, DX-01: Covariate shift."]
    seal(workspace, 14, "ongoing")
    assert tell(workspace) == []


def test_a_catch_up_is_one_message_with_the_newest_first(workspace):
    seal(workspace, 10, "alarm", "ongoing", "clear", "alarm")
    assert [line[2:10] for line in tell(workspace)] == ["2026-W13", "2026-W10"]


@pytest.mark.parametrize(
    "revised",
    [("clear", "alarm", "ongoing"), ("alarm", "ongoing", "ongoing"), ("clear", "watch", "alarm")],
    ids=["same week", "earlier", "later"],
)
def test_a_superseding_report_does_not_repeat_an_episode(workspace, revised):
    seal(workspace, 10, "clear", "alarm", "ongoing")
    assert len(tell(workspace)) == 1
    seal(workspace, 10, *revised)
    assert tell(workspace) == []
    seal(workspace, 13, "alarm")  # A second kind of shift.
    assert len(tell(workspace)) == 1


def test_a_superseding_report_can_raise_an_alarm_or_withdraw_an_untold_one(workspace):
    seal(workspace, 10, "alarm")
    seal(workspace, 10, "clear")
    assert tell(workspace) == []
    seal(workspace, 10, "alarm")
    assert tell(workspace) == ["- 2026-W10-r3, DX-01: Covariate shift."]


def test_renaming_a_scanner_does_not_repeat_its_alarm(workspace):
    seal(workspace, 10, "alarm")
    assert len(tell(workspace)) == 1
    seal(workspace, 10, "alarm", name="Room 2")
    assert tell(workspace) == []


def test_a_failed_send_is_kept_for_that_recipient_alone(workspace):
    seal(workspace, 10, "alarm")
    with pytest.raises(ConnectionError), untold(workspace, "mail"):
        raise ConnectionError
    assert [len(tell(workspace, name)) for name in ("chat", "mail", "chat", "mail")] == [1, 1, 0, 0]


def test_a_damaged_report_does_not_silence_later_alarms(workspace):
    seal(workspace, 10, "clear", "alarm")
    (workspace.root / "reports" / "2026-W10" / "report.json").unlink()
    assert len(tell(workspace)) == 1


def test_names_stay_text():
    assert not set(inert("<!channel> [a](b) {{url}} @all\n`c`\udc80")) & set("<>[]{}@`\n\udc80")
    assert inert("North / Acme X_1 (東京)") == "North / Acme X_1 (東京)"
