from itertools import count

import pytest

from shiftaudit.archive.archive import Archive
from shiftaudit.monitor.alarms import inert, untold
from shiftaudit.report.model import Event
from tests.exports import new_workspace
from tests.report import examples

_runs = count()


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setattr("shiftaudit.report.render.pdf", lambda document: b"")  # Slow, and never read here.
    return new_workspace(tmp_path / "workspace")


def add(workspace, report):
    examples.seal(Archive(workspace.root), report.model_copy(update={"notices": [f"Run {next(_runs)}."]}))


def seal(workspace, first, *levels):
    """One scanner's level in consecutive weeks."""
    for number, level in enumerate(levels, first):
        week = f"2026-W{number}"
        entry = examples.entry("none" if level == "clear" else "covariate", level, week=week)
        add(workspace, examples.report([entry.model_copy(update={"onset": None})], week=week))


def tell(workspace, recipient="safety"):
    with untold(workspace, recipient) as message:
        return [line for line in message.body.splitlines() if line.startswith("- ")] if message else []


def test_only_an_alarm_is_told_and_only_once(workspace):
    seal(workspace, 10, "clear", "watch", "waiting")
    assert tell(workspace) == []
    seal(workspace, 13, "alarm")
    assert tell(workspace) == ["- 2026-W13, DX-01 (North): Covariate shift."]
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
    assert tell(workspace) == ["- 2026-W10-r3, DX-01 (North): Covariate shift."]


def test_renaming_a_scanner_does_not_repeat_its_alarm(workspace):
    report = examples.report([examples.entry("covariate")])
    add(workspace, report)
    assert len(tell(workspace)) == 1
    provenance = report.provenance.model_copy(
        update={"baselines": {"Room 2": report.provenance.baselines["DX-01"]}}
    )
    add(workspace, examples.report([examples.entry("covariate", name="Room 2")], provenance=provenance))
    assert tell(workspace) == []


def test_a_failed_send_is_kept_for_that_recipient_alone(workspace):
    seal(workspace, 10, "alarm")
    with pytest.raises(ConnectionError), untold(workspace, "mail"):
        raise ConnectionError
    assert [len(tell(workspace, name)) for name in ("chat", "mail", "chat", "mail")] == [1, 1, 0, 0]


def test_events_are_told_and_a_site_does_not_repeat_its_scanner(workspace):
    site = examples.entry("covariate", name="North", scope="site").model_copy(update={"explanation": None})
    events = [
        Event(kind="silent_scanner", name="DX-02", level="alarm", detail=""),
        Event(kind="software_upgrade", name="DX-03", level="watch", detail=""),
    ]
    add(workspace, examples.report([site], events=events))
    assert tell(workspace) == ["- 2026-W14, DX-02: No images have arrived."]


def test_concept_shift_is_told_once_an_episode(workspace):
    told = []
    for number, shifted in enumerate([False, True, True, False, True], 10):
        add(workspace, examples.addendum(shifted, week=f"2026-W{number}"))
        told.append(len(tell(workspace)))
    assert told == [0, 1, 0, 0, 1]


def test_a_damaged_report_does_not_silence_later_alarms(workspace):
    seal(workspace, 10, "clear", "alarm")
    (workspace.root / "reports" / "2026-W10" / "report.json").unlink()
    assert len(tell(workspace)) == 1


def test_names_stay_text():
    assert not set(inert("<!channel> [a](b) {{url}} @all\n`c`\udc80")) & set("<>[]{}@`\n\udc80")
    assert inert("North / Acme X_1 (東京)") == "North / Acme X_1 (東京)"
