"""The record stays true, and no mistake in it passes for an all-clear."""

import shutil
from datetime import datetime, timedelta

import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.monitor import status
from tests.clinic import FIRST_MONDAY, run, verdicts
from tests.monitor.exams import WHO, Exams

PLAN = "[model]\nthreshold = 0.5\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Labelled from the start. The baseline is W10 and W11, W12 is steady, and in W13 the product fails."""
    clinic = Exams(tmp_path_factory.mktemp("record") / "clinic", PLAN)
    for week in range(4):
        clinic.send(week, n=60, missed=0.6 * (week == 3))
    clinic.put("label", clinic.rows)
    clinic.set_baseline(0, 1)
    clinic.first = clinic.audit()
    return clinic


@pytest.fixture
def clinic(original, tmp_path):
    return original.copy(tmp_path)


def kinds(output):
    return {alarm["kind"]: alarm["level"] for alarm in output["alarms"]}


def worse(output):
    return verdicts(output, field="performance")["A"]["status"] == "worse"


def as_flagged(row):
    return int(row["score"] > 0.5)


def test_labels_that_a_report_had_are_no_addendum(original):
    assert (original.first["written"], worse(original.first)) == (["2026-W12", "2026-W13"], True)
    assert verdicts(original.first, field="observed")["A"]["labelled"] == 60


def test_a_table_that_overwrites_many_labels_is_an_alarm_until_it_is_withdrawn(clinic):
    wrong = clinic.put("label", clinic.rows, as_flagged)
    changed = sum(row["label"] != as_flagged(row) for row in clinic.rows)
    assert f"changes the labels of {changed} images" in " ".join(wrong["notices"])
    assert f"changed the values of {changed} images" in clinic.history()[-1]["what"]

    output = clinic.audit("--fail-on-shift", code=3)
    assert (worse(output), kinds(output)["overwritten"]) == (False, "alarm")
    assert clinic.run("reproduce", "2026-W13-r2", "--json")["matches"]
    clinic.send(4)
    assert kinds(clinic.audit())["overwritten"] == "ongoing"

    clinic.run("withdraw", wrong["number"], *WHO)
    output = clinic.audit()
    assert (worse(output), "overwritten" in kinds(output)) == (True, False)


def test_a_few_changes_that_close_an_alarm_are_an_alarm_until_the_report_is_signed(clinic):
    missed = [row for row in clinic.rows[-60:] if row["label"] > as_flagged(row)]
    assert len(missed) < 20
    clinic.put("label", missed, as_flagged)
    clinic.send(4)
    output = clinic.audit()
    [event] = output["events"]
    assert (worse(output), event["kind"], "1 alarm closed" in event["detail"]) == (False, "overwritten", True)

    clinic.run("sign", "2026-W14", "--by", "Safety lead", "--decision", "The second reading is right")
    clinic.send(5)
    assert "overwritten" not in kinds(clinic.audit())


def test_overwritten_scores_are_an_alarm_until_the_right_table_comes_again(clinic):
    clinic.put("score", clinic.rows[-60:], lambda row: 0.05 + 0.9 * row["label"])
    assert "the scores of" in clinic.audit()["events"][-1]["detail"]
    clinic.put("score", clinic.rows[-60:])
    output = clinic.audit()
    assert (worse(output), "overwritten" in kinds(output)) == (True, False)


def test_a_correction_and_the_same_values_in_other_words_are_no_alarm(clinic):
    again = clinic.put("label", clinic.rows, lambda row: ("negative", "positive")[row["label"]])
    rounded = clinic.put("score", clinic.rows[:120], lambda row: round(row["score"], 3))
    assert "changes" not in " ".join(again["notices"] + rounded["notices"])
    corrected = clinic.put("label", clinic.rows[-2:], lambda row: 1 - row["label"])
    assert "changes the labels of 2 images" in " ".join(corrected["notices"])
    output = clinic.audit()
    assert (worse(output), "overwritten" in kinds(output)) == (True, False)


def test_an_addendum_counts_its_own_scanners_and_goes_with_its_labels(tmp_path):
    clinic = Exams(tmp_path, PLAN)
    for week in range(3):
        clinic.send(week, "ABC", n=30)
    clinic.set_baseline(0, 0)
    clinic.audit()
    late = clinic.put("label", clinic.rows[90:150])
    assert "2026-W11-a1" in clinic.audit()["written"]
    assert "labelled scanners" in str(clinic.report("2026-W11-a1")["answers"])
    clinic.run("withdraw", late["number"], *WHO)
    assert "2026-W11-a2" in clinic.audit()["written"]
    emptied = clinic.report("2026-W11-a2")
    assert (emptied["findings"], emptied["provenance"]["supersedes"]) == ([], "2026-W11-a1")
    assert clinic.audit()["written"] == []


def test_status_names_a_week_without_a_report_and_fails_once_it_is_overdue(clinic, monkeypatch):
    clinic.send(4)
    assert "no report for 2026-W14" in clinic.run("status", code=1)

    class NextMonday(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.combine(FIRST_MONDAY + timedelta(weeks=5), datetime.min.time(), zone)

    monkeypatch.setattr(status, "datetime", NextMonday)
    assert "no report for 2026-W14" in clinic.run("status")


def test_a_source_that_is_mistyped_to_an_empty_folder_fails(clinic):
    (clinic.root / "empty").mkdir()
    clinic.plan(f"{PLAN}[[sources]]\nfolder = '../empty'")
    assert "check its path" in clinic.run("ingest", code=1)
    assert "check its path" in clinic.run("status", code=1)
    clinic.plan(f"{PLAN}[[sources]]\nfolder = '../empty'\nmay_be_empty = true")
    clinic.run("ingest")
    clinic.run("status")


@pytest.mark.parametrize("spares", [True, False])
def test_decisions_that_a_restore_lost_come_back_or_are_named(clinic, original, spares):
    erased = clinic.run("erase", "--patient", "P200", "--site", "North", *WHO, "--json")["number"]
    labels = next(step["number"] for step in clinic.history() if "labels" in step["what"])
    clinic.run("withdraw", labels, *WHO)
    shutil.rmtree(clinic.workspace / "store")
    shutil.copytree(original.workspace / "store", clinic.workspace / "store")
    for spare in () if spares else clinic.workspace.glob("states/decision-*"):
        spare.unlink()

    said = clinic.run("accept-loss", *WHO, "--json")
    named = [name.split(" of ")[0] for name in said["restored" if spares else "to_repeat"]]
    assert named == [f"erasure {erased}", f"withdrawal {erased + 1}"]
    assert f"erasure {erased} of" in clinic.history()[-1]["what"]
    clinic.run("ingest", clinic.root / "week3-180.csv", "--site", "North")
    counts = "SELECT (SELECT count(*) FROM images), (SELECT count(*) FROM labels)"
    assert clinic.run("query", counts, "--json")["rows"] == [[239, 0] if spares else [240, 240]]
    assert run("verify", clinic.workspace, "--json")["intact"]


def test_history_tells_imports_apart(clinic):
    clinic.put("label", clinic.rows[:120])
    clinic.put("label", clinic.rows[-60:])
    first, second = clinic.history()[-2:]
    assert first["what"] == "120 rows of labels of model, about 120 images taken 2026-03-02 to 2026-03-13."
    assert second["what"] == (
        "60 rows of labels of model, about 60 images taken 2026-03-23 to 2026-03-27. "
        f"From the same place as number {first['number']}."
    )


def test_each_new_site_of_a_source_is_said_and_counts(tmp_path):
    clinic = Exams(tmp_path)
    table = clinic.send(0, n=5)
    for site in ("South", "North"):
        assert "5 files were last ingested under another site" in clinic.run("ingest", table, "--site", site)
        query = "SELECT site, count(*) FROM images JOIN scores USING (case_id) GROUP BY ALL"
        assert clinic.run("query", query, "--json")["rows"] == [[site, 5]]
    assert "another site" not in clinic.run("ingest", table, "--site", "North")


def test_a_table_without_uids_is_not_counted_again_under_another_site(tmp_path):
    clinic = Exams(tmp_path)
    (table := tmp_path / "exams.csv").write_text("accession_number,date,score\nA1,2026-03-02,0.2")
    clinic.run("ingest", table, "--site", "Sooth")
    with pytest.raises(ShiftAuditError, match="shiftaudit withdraw 1"):
        clinic.run("ingest", table, "--site", "South")
    clinic.run("withdraw", 1, *WHO)
    clinic.run("ingest", table, "--site", "South")
    assert clinic.run("query", "SELECT site FROM images", "--json")["rows"] == [["South"]]


def test_late_data_for_a_week_before_a_products_removal_is_audited_with_that_product(clinic):
    clinic.plan(f"{PLAN}[products.bone]\nthreshold = 0.5")
    clinic.run("import", "scores", clinic.table("score"), "--product", "bone")
    clinic.send(4, more=("--product", "model"))
    clinic.audit()
    clinic.run("retire", "--product", "model", *WHO)
    clinic.plan("[products.bone]\nthreshold = 0.5")
    assert "model" in {finding["product"] for finding in clinic.audit()["findings"]}
    clinic.send(3, n=1, more=("--product", "bone"))
    clinic.send(5)
    assert "2026-W13-r2" in (output := clinic.audit())["written"]
    assert {finding["product"] for finding in output["findings"]} == {"bone"}
    late = clinic.report("2026-W13-r2")
    assert [(a["kind"], a["what"]) for a in late["alarms"] if a["product"] == "model"] == [
        (a["kind"], a["what"]) for a in clinic.first["alarms"]
    ]
    assert clinic.run("reproduce", "2026-W13-r2", "--json")["matches"]


def test_retiring_a_live_scanner_leaves_its_alarm_on_the_record(clinic):
    clinic.run("retire", "north / a", *WHO)
    assert worse(clinic.audit("--fail-on-shift", code=3))
    assert len(clinic.run("status", "--json")["alarms"]) == len(clinic.first["alarms"]) > 0
    clinic.send(4)
    assert kinds(clinic.audit()) == {"new_scanner": "alarm"}


def test_an_overwrite_is_an_alarm_from_the_first_week_that_it_touches(clinic):
    for week in (4, 5):
        clinic.send(week)
    clinic.put("score", clinic.rows[-50:], lambda row: 1 - row["score"])
    assert clinic.audit()["written"] == ["2026-W14", "2026-W15"]
    assert ["overwritten" in kinds(clinic.report(f"2026-W{n}")) for n in (14, 15)] == [False, True]


def test_a_scanner_that_a_product_never_scored_is_named(clinic):
    clinic.plan(f"{PLAN}[products.bone]\n[products.third]")
    clinic.send(1, "B", more=("--product", "bone"))
    clinic.set_baseline(0, 1, "--scanner", "north / b")
    output = clinic.audit()
    assert "bone product is not monitored on North / A," in " ".join(output["notices"])
    third = [f for f in output["findings"] if (f["scope"], f["product"]) == ("scanner", "third")]
    assert {finding["performance"]["ground"] for finding in third} == {"no_scores"}


def test_a_retired_product_keeps_its_last_week_and_is_an_alarm_if_its_results_go_on(clinic):
    clinic.run("retire", "north / a", "--product", "model", *WHO)
    assert clinic.audit()["written"] == []
    clinic.send(4)
    [event] = clinic.audit("--fail-on-shift", code=3)["events"]
    assert "its results still come" in event["detail"]
    assert "Monitoring has stopped" in clinic.run("status", code=1)
