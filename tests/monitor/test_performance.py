"""A model that fails is never shown green, through the command line."""

import csv
import json

import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.monitor.alarms import untold
from shiftaudit.store import Workspace
from tests.clinic import Clinic, verdicts

PLAN = "[model]\nthreshold = 0.5"


def miss(clinic, folder, share):
    for row in clinic.rows:
        if row["folder"].startswith(folder) and row["label"] and clinic.rng.random() < share:
            row["score"] = clinic.rng.beta(1, 12)


def performance(output, scope="scanner"):
    return verdicts(output, scope, "performance")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Labelled baselines in W10 to W12. From W13 on, the model misses half of room A's positives."""
    clinic = Clinic(tmp_path_factory.mktemp("performance") / "clinic", PLAN)
    for week in range(6):
        clinic.take(f"feed/{'base' if week < 3 else 'A'}/{week}", "A", week, n=50, prevalence=0.5)
    miss(clinic, "feed/A", 0.5)
    clinic.deliver("feed")
    clinic.run("import", "labels", clinic.table("label", "feed/base"))
    clinic.set_baseline()
    clinic.unlabelled = clinic.run("audit", "--json")
    return clinic


@pytest.fixture
def clinic(original, tmp_path):
    return original.copy(tmp_path)


def test_without_labels_a_falling_flag_rate_has_two_readings_and_a_number_of_reads(original):
    found = performance(original.unlabelled)["A"]
    assert found["status"] in ("at_risk", "unknown")
    assert found["readings"]["metric_now"] < 0.75
    with pytest.raises(ShiftAuditError, match=r"unsafe|nothing to correct"):
        original.run("recalibrate", "2026-W15", "--name", "A", "--out", original.root / "correction.json")
    sample = original.root / "sample.csv"
    original.run("review", original.root / "feed", "--week", "2026-W15", "--out", sample)
    assert len(sample.read_text().splitlines()) - 1 == min(found["cases_to_read"], 50)


def test_late_labels_raise_an_alarm_that_stays_up_until_they_are_withdrawn(clinic):
    with untold(Workspace.open(clinic.workspace), "lead"):
        pass
    clinic.run("import", "labels", clinic.table("label", "feed/A"))
    output = clinic.run("audit", "--json", "--fail-on-shift", code=3)
    found = performance(output)["A"]
    assert (found["status"], performance(output, "site")["North"]["status"]) == ("worse", "worse")
    missed = [
        r["uid"] for r in clinic.rows if r["folder"].startswith("feed/A") and r["label"] and r["score"] < 0.5
    ]
    assert 10 < found["measured"]["missed"] <= len(missed)
    assert verdicts(output)["A"] != "prevalence"
    for name in output["written"]:
        assert verdicts(clinic.report(name), field="level")["A"] in ("alarm", "ongoing")
    assert "doing worse" in " ".join(clinic.run("status", "--json")["alarms"])
    assert "doing worse" in (clinic.workspace / "reports" / output["written"][-2] / "report.html").read_text()
    with untold(Workspace.open(clinic.workspace), "lead") as message:
        assert "doing worse" in message.body

    again = clinic.root / "again.csv"
    clinic.run("review", clinic.root / "feed", "--week", "2026-W15", "--disagreements", "--out", again)
    listed = {row["sop_instance_uid"] for row in csv.DictReader(again.read_text().splitlines())}
    assert len(listed & set(missed)) == found["measured"]["missed"]

    clinic.take("feed/later", "A", 6, n=50, prevalence=0.5)
    clinic.deliver("feed/later")
    output = clinic.run("audit", "--json")
    assert (verdicts(output, field="level")["A"], performance(output)["A"]["status"]) == ("ongoing", "worse")
    assert clinic.run("reproduce", "2026-W16", "--json")["matches"]

    imports = [act for act in clinic.run("history", "--json")["history"] if "label" in json.dumps(act)]
    clinic.run("withdraw", imports[-1]["number"], "--by", "Safety lead", "--reason", "Another hospital's")
    output = clinic.run("audit", "--json")
    assert performance(output)["A"]["status"] != "worse"
    assert "2026-W15-r3" in output["written"]


def test_a_floor_is_held_on_scanners_that_each_have_too_few_labels(tmp_path):
    clinic = Clinic(tmp_path, f"{PLAN}\nfloor = {{ sensitivity = 0.95 }}")
    for room, site in zip("ABCD", ["North", "North", "South", "South"], strict=True):
        clinic.take("feed/base", room, 0, n=30, InstitutionName=site)
        clinic.take(f"feed/now/{room}", room, 1, n=30, prevalence=1, InstitutionName=site)
        for place, row in enumerate(clinic.rows[-30:]):
            row["score"] = 0.2 if place < 4 else 0.6 + place / 100
    clinic.deliver("feed")
    clinic.run("import", "labels", clinic.table("label", "feed/now"))
    clinic.set_baseline(0, 0)
    output = clinic.run("audit", "--json")
    assert "worse" not in [found["status"] for found in performance(output).values()]
    [fleet] = [entry for entry in output["findings"] if entry["scope"] == "overall"]
    assert (fleet["level"], fleet["performance"]["status"]) == ("alarm", "worse")
    assert fleet["performance"]["measured"]["missed"] == 16


def test_a_new_version_stays_open_and_is_never_recalibrated(tmp_path):
    clinic = Clinic(tmp_path, PLAN)
    for week, prevalence in enumerate((0.3, 0.3, 0.3, 0.9)):
        clinic.take(f"feed/{week}", "A", week, n=60, prevalence=prevalence)
    clinic.run("ingest", clinic.root / "feed")
    rows = [f"{r['uid']},{r['score']},{'3.1' if r['folder'] < 'feed/2' else '4.0'}" for r in clinic.rows]
    (table := tmp_path / "scores.csv").write_text("\n".join(["sop_instance_uid,score,model_version", *rows]))
    clinic.run("import", "scores", table)
    clinic.run("import", "labels", clinic.table("label", "feed/0", "feed/1"))
    clinic.set_baseline(0, 1)
    output = clinic.run("audit", "--json")
    assert [(e["kind"], e["level"]) for e in output["events"]] == [("new_model_version", "ongoing")]
    assert performance(output)["A"]["status"] != "holding"
    with pytest.raises(ShiftAuditError, match="version"):
        clinic.run("recalibrate", "2026-W13", "--name", "A", "--out", tmp_path / "correction.json")


def test_intensive_care_is_assessed_every_week_by_its_share_of_images(tmp_path):
    clinic = Clinic(tmp_path, PLAN)
    for week in range(9):
        for patient in range(12):
            prevalence = 0.45 if week < 4 else 0.7
            clinic.take("feed", "ICU", week, n=4, prevalence=prevalence, PatientID=f"W{week}P{patient}")
    clinic.deliver("feed")
    clinic.set_baseline(0, 3)
    output = clinic.run("audit", "--json")
    trend = verdicts(output, field="trend")["ICU"]
    assert [week["verdict"] == "insufficient_data" for week in trend] == [True, True, False, False, False]
    rates = [verdicts(output, field=side)["ICU"]["flag_rate"] for side in ("reference", "target")]
    assert rates == pytest.approx([0.45, 0.7], abs=0.1)
