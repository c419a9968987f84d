"""What the weekly audit and a comparison make of results that come as messages, and of reports."""

import json

import pytest

from tests.clinic import Clinic, run
from tests.results import senders
from tests.results.test_connected import send, send_sr, studies

SILENT = '[model]\nin_reports = ["effusion"]\n[model.results]\nmissing_result = "negative"'


def week_of_results(clinic, week, *, threshold=0.4, say=lambda row: ("abnormal", row["score"])):
    """A week of images, and a file with a message for each one that the product flags."""
    rows = studies(clinic, "export", week=week, n=45, prevalence=0.4)
    messages = (
        senders.triage_json(
            *said, study_uid=row["study"], threshold=threshold, stop_time=f"{row['day']}100700"
        )
        for row in rows
        if row["score"] >= threshold and (said := say(row))
    )
    send(clinic, f"results/{week}.jsonl", b"\n".join(messages) or b"[]")
    return rows


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Three weeks of baseline; then a steady week, a new threshold, no results, and `normal` for all."""
    clinic = Clinic(tmp_path_factory.mktemp("clinic"), SILENT)
    rows = [row for week in range(4) for row in week_of_results(clinic, week)]
    week_of_results(clinic, 4, threshold=0.45)
    week_of_results(clinic, 5, say=lambda row: None)
    rows = week_of_results(clinic, 6, say=lambda row: ("normal", row["score"])) + rows
    texts = ("The lungs are clear.", "Left effusion.")
    reports = (senders.oru(f"TX|REP||{texts[row['label']]}", study=row["study"]) for row in rows)
    people = (f"{row['uid']},{row['label'] ^ (place == 0)}" for place, row in enumerate(rows[-5:]))
    clinic.run("ingest", clinic.root / "export")
    clinic.run("import", "scores", clinic.root / "results")
    clinic.run("import", "labels", send(clinic, "reports.hl7", b"".join(reports)))
    clinic.run("import", "labels", send(clinic, "read.csv", "\n".join(["sop_uid,label", *people]).encode()))
    clinic.set_baseline()
    clinic.run("audit")
    return clinic


def alarms(report):
    return {event["kind"]: event["detail"] for event in report["events"] if event["level"] == "alarm"}


def test_a_product_that_sends_no_negatives_is_monitored_at_the_threshold_that_it_sends(audited):
    report = audited.report("2026-W13")
    [arrivals] = report["arrivals"]
    assert arrivals["scored"] + arrivals["negative"] == 45
    assert min(arrivals["scored"], arrivals["negative"]) > 10
    assert arrivals["median_delay"] == 7
    [entry] = (entry for entry in report["findings"] if entry["scope"] == "scanner")
    assert (entry["verdict"], entry["threshold"], entry["threshold_assumed"]) == ("none", 0.4, False)
    assert not alarms(report)


def test_labels_from_reports_are_measured_and_compared_with_peoples(audited):
    report = audited.report("2026-W13")
    [agreement] = report["label_agreement"]
    assert (agreement["from_reports"], agreement["from_people"]) == (40, 5)
    assert agreement["report_alone"] + agreement["person_alone"] == 1
    assert any(entry["performance"]["measured"] for entry in report["findings"])
    pages = (audited.workspace / "reports" / "2026-W13").glob("*.html")
    assert any("model-labelled" in page.read_text() for page in pages)


def test_a_new_threshold_is_an_alarm(audited):
    assert "0.45 in place of 0.4" in alarms(audited.report("2026-W14"))["new_threshold"]


def test_results_that_stop_are_an_alarm_and_no_negatives(audited):
    report = audited.report("2026-W15")
    assert report["arrivals"][0]["not_arrived"] == 45
    assert "Results have stopped" in alarms(report)["missing_scores"]


def test_results_that_say_normal_above_their_threshold_are_misses(audited):
    report = audited.report("2026-W16")
    [entry] = (entry for entry in report["findings"] if entry["scope"] == "scanner")
    assert entry["performance"]["status"] == "worse"
    assert "contradicts its score" in alarms(report)["new_threshold"]


def test_a_comparison_reads_the_reports_among_its_images_each_time(tmp_path):
    clinic = Clinic(tmp_path)
    for folder in ("reference", "target"):
        for place, row in enumerate(studies(clinic, folder, n=30)):
            if folder == "target" and place < 12:
                failed = senders.mammography_cad("111245", StudyInstanceUID=row["study"])
                send(clinic, f"target/{place}", failed)
            else:
                send_sr(clinic, row, [("Nodule", round(100 * row["score"]))] * row["label"], folder)
    for out in ("first", "second"):
        clinic.run("compare", tmp_path / "reference", tmp_path / "target", "--out", tmp_path / out)
    first, second = (json.loads((tmp_path / out / "report.json").read_text()) for out in ("first", "second"))
    assert first["arrivals"] == second["arrivals"]
    assert (first["arrivals"][0]["failed"], first["arrivals"][0]["not_arrived"]) == (12, 0)
    assert first["findings"][0]["recommendation"] == "hold"
    run("reproduce", tmp_path / "first", "-w", clinic.workspace)
