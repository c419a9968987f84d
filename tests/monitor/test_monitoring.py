import csv
import shutil
from datetime import date

import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.calendar import week_of
from tests.clinic import FIRST_MONDAY, Clinic, run, verdicts

VALIDATION = """[validation]
folder = "../validation"
labels = ["../label-validation.csv"]
scores = ["../score-validation.csv"]"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Unlabelled baselines in W10 to W12. From W14, room B is upgraded and room C's patients are sicker."""
    clinic = Clinic(tmp_path_factory.mktemp("monitoring") / "clinic", VALIDATION)
    clinic.take("validation", "V", n=150, prevalence=0.5)
    clinic.table("label", "validation")
    clinic.table("score", "validation")
    for week in range(6):
        clinic.take(f"feed/{week}", "A", week)
        clinic.take(f"feed/{week}", "B", week, upgraded=week >= 4)
        clinic.take(f"feed/{week}", "C", week, prevalence=0.9 if week >= 4 else 0.3)
    clinic.deliver("feed")
    clinic.decisions = clinic.set_baseline()["baselines"]
    clinic.first = clinic.run("audit", "--json")
    return clinic


@pytest.fixture
def clinic(original, tmp_path):
    return original.copy(tmp_path)


def events(output):
    return {(e["kind"], e["name"].split(" / ")[-1]): e["level"] for e in output["events"]}


def another_week(clinic, week=6, rooms="ABC", **keywords):
    for room in rooms:
        clinic.take(f"feed/{week}", room, week, **keywords)
    clinic.deliver(f"feed/{week}")
    return clinic.run("audit", "--json")


def test_every_outstanding_week_is_audited_and_an_episode_alarms_once(original):
    assert original.first["written"] == ["2026-W13", "2026-W14", "2026-W15"]
    weeks = [original.report(name) for name in original.first["written"]]
    assert verdicts(weeks[0]) == dict.fromkeys("ABC", "none")
    assert verdicts(weeks[1]) == verdicts(weeks[2]) == {"A": "none", "B": "covariate", "C": "prevalence"}
    assert [verdicts(week, field="level")["B"] for week in weeks] == ["clear", "alarm", "ongoing"]
    assert verdicts(weeks[2], field="onset")["C"] == "2026-W14"
    assert [point["upgraded"] for point in verdicts(weeks[2], field="trend")["B"]] == [False, True, False]
    assert events(weeks[1]) == {("software_upgrade", "B"): "watch"}
    assert "The mix of scanners is as usual" in verdicts(weeks[1], "site", "rule")["North"]


def test_a_baseline_is_back_tested_and_shown_by_status(original):
    assert [(d["images"], d["weeks_tested"], d["alarms"]) for d in original.decisions] == [(120, 3, 0)] * 3
    status = original.run("status", "--json")
    assert (status["images"], status["latest"]["id"], status["stale"]) == (720, "2026-W15", False)
    assert status["baselines"][0]["reason"] == "Steady weeks"


def test_a_second_audit_writes_nothing_and_can_fail_on_the_shift(clinic):
    again = clinic.run("audit", "--json", "--fail-on-shift", code=3)
    assert (again["written"], again["findings"]) == ([], clinic.first["findings"])
    assert clinic.run("audit", "--week", "2026-w13", "--json", "--fail-on-shift")["week"] == "2026-W13"


def test_late_images_supersede_their_week_but_never_join_the_baseline(clinic):
    clinic.take("late", "A", week=5, n=15)
    clinic.take("late", "A", week=1, n=15)
    clinic.deliver("late")
    output = clinic.run("audit", "--json")
    assert output["written"] == ["2026-W15-r2"]
    assert verdicts(output, field="target")["A"]["images"] >= 55
    assert verdicts(output, field="reference")["A"]["images"] == 120
    assert clinic.report("2026-W15-r2")["provenance"]["supersedes"] == "2026-W15"


def test_late_labels_are_an_addendum_and_every_report_reproduces_without_the_files(clinic):
    clinic.run("import", "labels", clinic.table("label", "feed/3", change=lambda label: 1 - label))
    assert clinic.run("audit", "--json")["written"] == ["2026-W13-a1", "2026-W15-r2"]
    observed = verdicts(clinic.report("2026-W13-a1"), field="observed")["A"]
    assert (observed["labelled"], observed["concept_shift"]) == (40, True)
    another_week(clinic)
    for folder in ("feed", "validation"):
        shutil.rmtree(clinic.root / folder)
    clinic.plan('[aliases]\n"North" = "Elsewhere"')
    for name in ("2026-W13", "2026-W13-a1", "2026-W15", "2026-W16"):
        assert clinic.run("reproduce", name, "--json") == {"matches": True, "differences": []}
    assert "intact" in run("verify", clinic.workspace)


def test_a_new_baseline_ends_the_episode_from_then_on(clinic):
    clinic.set_baseline(4, 5, "--scanner", "north / b")
    output = another_week(clinic, rooms="B", upgraded=True)
    assert output["written"] == ["2026-W16"]
    assert verdicts(output, field="level")["B"] == "clear"


def test_a_baseline_over_the_weeks_of_an_alarm_records_which_it_hides(clinic):
    assert clinic.set_baseline(0, 2, "--scanner", "north / b")["baselines"][0]["hides"] == []
    (alarm,) = clinic.set_baseline(4, 5, "--scanner", "north / b")["baselines"][0]["hides"]
    assert alarm.startswith("2026-W14, North / B")
    assert alarm in (clinic.workspace / "ledger.jsonl").read_text()


def test_a_renamed_scanner_keeps_its_baseline_and_its_episode(clinic):
    clinic.plan(f'{VALIDATION}\n[aliases]\n"North / B" = "North / Room 2"')
    output = another_week(clinic, upgraded=True)
    assert output["written"] == ["2026-W16"]
    assert verdicts(output, field="level")["Room 2"] == "ongoing"


def test_silent_and_new_scanners_are_findings_and_change_the_sites_mix(clinic):
    output = another_week(clinic, rooms="AD")
    assert events(output) == {
        ("silent_scanner", "B"): "alarm",
        ("silent_scanner", "C"): "alarm",
        ("new_scanner", "D"): "alarm",
    }
    assert verdicts(output)["D"] == "insufficient_data"
    assert verdicts(output, "site", "explanation")["North"]["causes"][0]["name"] == "scanner mix"
    later = another_week(clinic, 7, rooms="AD")
    assert set(events(later).values()) == {verdicts(later, "site", "level")["North"]} == {"ongoing"}


def test_a_fleet_that_falls_silent_is_reported(clinic, monkeypatch):
    monkeypatch.setattr("shiftaudit.monitor.monitoring.this_week", lambda _: week_of(FIRST_MONDAY) + 7)
    assert events(clinic.run("audit", "--json")) == {("silent_scanner", room): "alarm" for room in "ABC"}


def test_missing_scores_and_broken_files_are_findings_until_the_scores_come(clinic):
    for room in "ABC":
        clinic.take("feed/6", room, 6)
    for path in sorted((clinic.root / "feed/6").iterdir())[::4]:
        path.with_suffix(".cut").write_bytes(path.read_bytes()[:-99])
    clinic.run("ingest", clinic.root / "feed/6", "--site", "North")
    found = events(clinic.run("audit", "--json"))
    assert found["missing_scores", "A"] == found["broken_files", "North"] == "alarm"
    clinic.run("import", "scores", clinic.table("score", "feed/6"))
    output = clinic.run("audit", "--json")
    assert (output["written"], events(output)) == (["2026-W16-r2"], {("broken_files", "North"): "alarm"})


def test_a_new_model_version_is_noticed(clinic):
    clinic.take("feed/6", "A", 6)
    clinic.run("ingest", clinic.root / "feed/6")
    table = clinic.table("score", "feed/6", change=lambda score: f"{score / 3},v2")
    table.write_text(table.read_text().replace("score", "score,model_version"))
    clinic.run("import", "scores", table)
    output = clinic.run("audit", "--json")
    assert events(output)["new_model_version", "A"] == "alarm"
    assert verdicts(output)["A"] == "outputs"


def test_a_changed_encoder_is_explained_and_its_features_are_not_compared(clinic):
    plan = clinic.workspace / "shiftaudit.toml"
    plan.write_text(plan.read_text().replace("test_resnet", "test_byobnet"))
    output = another_week(clinic)
    assert output["written"] == ["2026-W16"]
    assert events(output)["new_encoder", "A"] == "alarm"
    assert "features" not in {test["name"] for test in verdicts(output, field="tests")["A"]}


def test_a_review_sample_comes_back_as_weighted_labels(clinic, tmp_path):
    sample = tmp_path / "sample.csv"
    clinic.run("review", clinic.root / "feed", "--week", "2026-W13", "--size", 20, "--out", sample)
    rows = list(csv.DictReader(sample.read_text().splitlines()))
    assert sum(float(row["weight"]) for row in rows) == pytest.approx(120, rel=0.1)
    truth = {row["uid"]: row["label"] for row in clinic.rows}
    lines = (f"{row['sop_instance_uid']},,{row['weight']},{truth[row['sop_instance_uid']]}" for row in rows)
    sample.write_text("\n".join([",".join(rows[0]), *lines]))
    clinic.run("import", "labels", sample)
    clinic.run("audit")
    observed = verdicts(clinic.report("2026-W13-a1"), field="observed")["A"]
    assert (observed["labelled"], observed["concept_shift"]) == (20, False)


def test_a_fresh_workspace_with_no_model_and_no_labels_still_finds_a_shift(tmp_path):
    clinic = Clinic(tmp_path)
    for week in range(3):
        clinic.take("feed", "A", week, upgraded=week == 2)
    clinic.take("feed", "A", n=3, StudyDate=None)
    clinic.run("ingest", tmp_path / "feed")
    clinic.set_baseline(0, 1)
    output = clinic.run("audit", "--json")
    assert verdicts(output) == {"A": "undetermined"}
    assert verdicts(output, field="explanation")["A"]["causes"][0]["name"] == "software_version"
    assert output["notices"] == ["3 images have no acquisition date, and are in no week."]


def test_a_multi_label_model_is_monitored_for_each_finding(tmp_path):
    clinic = Clinic(tmp_path)
    for week in range(3):
        clinic.take("feed", "A", week, prevalence=0.9 if week == 2 else 0.3)
    clinic.run("ingest", tmp_path / "feed")
    for column in ("label", "score"):
        table = clinic.table(column, change=lambda value: f"{value},{value}")
        table.write_text(table.read_text().replace(column, f"{column}_a,{column}_b"))
        clinic.run("import", f"{column}s", table)
    clinic.set_baseline(0, 1)
    output = clinic.run("audit", "--json")
    assert output["written"] == ["2026-W12"]
    found = [(f["scope"], f["label"], f["verdict"]) for f in output["findings"]]
    assert found == [(scope, label, "prevalence") for scope in ("site", "scanner") for label in "ab"]


def test_status_fails_when_runs_are_stale(clinic):
    (clinic.workspace / "runs" / "ingest").write_text(f"{date(2020, 1, 1)}T00:00:00+00:00")
    assert "ingest is overdue" in clinic.run("status", code=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("audit", "--week", "14"), "write it as 2026-W14"),
        (("audit", "--week", "2026-W11"), "the first that is, is 2026-W13"),
        (
            (
                "baseline",
                "set",
                "--from",
                "2020-01-01",
                "--to",
                "2020-02-01",
                "--by",
                "Lead",
                "--reason",
                "x",
            ),
            "run from 2026-03-02",
        ),
        (
            ("baseline", "set", "--from", "2026-03-01", "--to", "2026-04-01", "--by", " ", "--reason", "x"),
            "who",
        ),
    ],
)
def test_a_mistake_is_named_with_its_remedy(original, arguments, message):
    with pytest.raises(ShiftAuditError, match=message):
        original.run(*arguments)
