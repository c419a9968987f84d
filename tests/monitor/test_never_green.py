"""Ways in which a failing product could pass for a working one, through the commands and without pixels."""

import shlex
from datetime import timedelta

import numpy as np
import pytest
from scipy.special import expit

from tests.clinic import FIRST_MONDAY, Clinic, run, verdicts

HEADER = "accession_number,patient,date,scanner,score,threshold,label"


def exams(clinic, week=0, n=120, *, scanner="A", threshold="", labelled=True, missed=0.0, failed=0.0):
    """Sensitivity and specificity are 91% at a threshold of 0.5, and sensitivity is 20% at 0.9."""
    ill = clinic.rng.random(n) < 0.5
    scores = expit(clinic.rng.normal(np.where(ill & (clinic.rng.random(n) >= missed), 1.34, -1.34)))
    cells = np.where(clinic.rng.random(n) < failed, "failed", np.char.mod("%.4f", scores))
    day, first = FIRST_MONDAY + timedelta(weeks=week), len(clinic.rows)
    clinic.rows += [
        f"A{first + i},P{first + i},{day},{scanner},{score},{threshold},{int(label) if labelled else ''}"
        for i, (score, label) in enumerate(zip(cells, ill, strict=True))
    ]
    return clinic.rows[first:]


def table(clinic, name, rows):
    lines = [HEADER, *rows]
    if all(row.endswith(",") for row in rows):
        lines = [line.rpartition(",")[0] for line in lines]
    (path := clinic.root / f"{name}.csv").write_text("\n".join(lines))
    return path


def compare(clinic, reference, target, *options, code):
    tables = (table(clinic, "reference", reference), table(clinic, "target", target))
    options = ("--out", clinic.root / "out", "--site", "North", "--fail-on-shift", "--json", *options)
    return clinic.run("compare", *tables, *options, code=code)


def test_a_product_that_moves_its_own_threshold_is_judged_there_even_after_a_new_baseline(tmp_path):
    clinic = Clinic(tmp_path, "[model]\nthreshold = 0.5")
    for week, (threshold, labelled) in enumerate([(0.5, True), (0.5, True), (0.98, False), (0.98, True)]):
        exams(clinic, week, threshold=threshold, labelled=labelled)
    clinic.run("ingest", table(clinic, "exams", clinic.rows), "--site", "North")
    clinic.set_baseline(0, 1)
    measured = verdicts(clinic.run("audit", "--json"), field="performance")["A"]
    estimated = verdicts(clinic.report("2026-W12"), field="performance")["A"]
    assert (estimated["status"], measured["status"]) == ("at_risk", "worse")
    assert measured["measured"]["metrics"][0]["estimate"] < 0.1

    clinic.set_baseline(2, 3)
    clinic.run("ingest", table(clinic, "more", exams(clinic, 4, threshold=0.98)), "--site", "North")
    said = " ".join(clinic.run("audit", "--fail-on-shift", code=3).split())
    [entry] = (entry for entry in clinic.report("2026-W14")["findings"] if entry["scope"] == "scanner")
    assert (entry["level"], entry["performance"]["ground"]) == ("alarm", "reference_useless")
    assert "0.98 and not 0.5" in " ".join(entry["notices"])
    assert "little better than chance" in said


@pytest.mark.parametrize(
    ("sent", "given", "ground"), [("", 0.9999, "reference_useless"), (0.9, 0.5, "estimated_loss")]
)
def test_a_site_is_held_at_a_threshold_that_misses_most_cases(tmp_path, sent, given, ground):
    clinic = Clinic(tmp_path)
    reference, target = exams(clinic, n=300), exams(clinic, n=300, threshold=sent, labelled=False)
    output = compare(clinic, reference, target, "--threshold", given, code=3)
    assert verdicts(output, "site", "recommendation") == {"North": "hold"}
    assert verdicts(output, "site", "performance")["North"]["ground"] == ground


def test_a_product_that_always_failed_on_most_images_is_not_working(tmp_path):
    clinic = Clinic(tmp_path, "[model]\nthreshold = 0.5")
    rows = [row for week in range(3) for row in exams(clinic, week, 300, failed=0.6)]
    clinic.run("ingest", table(clinic, "exams", rows), "--site", "North")
    clinic.set_baseline(0, 1)
    found = verdicts(clinic.run("audit", "--json"), field="performance")["A"]
    assert (found["status"], found["ground"]) == ("at_risk", "no_result")


def test_one_scanners_labels_do_not_stand_for_its_site(tmp_path):
    clinic = Clinic(tmp_path)
    reference = exams(clinic, n=1000)
    target = exams(clinic, n=1000) + exams(clinic, n=150, scanner="B", labelled=False, missed=0.6)
    output = compare(clinic, reference, target, "--threshold", 0.5, code=3)
    assert verdicts(output, field="recommendation")["A"] == "proceed"
    assert verdicts(output, "site", "performance")["North"]["ground"] != "labels_hold"
    assert verdicts(output, "site", "recommendation")["North"] != "proceed"


def test_a_review_of_several_findings_can_be_filled_in_and_imported_as_it_says(tmp_path):
    clinic = Clinic(tmp_path, "[model]\nthreshold = { effusion = 0.5, nodule = 0.5 }")
    rows = [f"A{i},{FIRST_MONDAY},{i % 10 / 10},{i % 7 / 10}" for i in range(40)]
    (listed := tmp_path / "exams.csv").write_text(
        "\n".join(["accession_number,date,score_effusion,score_nodule", *rows])
    )
    clinic.run("ingest", listed, "--site", "North")
    said = clinic.run("review", listed, "--week", "2026-W10", "--size", 12, "--out", tmp_path / "read.csv")
    header, *cases = (tmp_path / "read.csv").read_text().splitlines()
    assert header.endswith(",weight,label_effusion,label_nodule")
    filled = (f"{case.removesuffix(',')}{place % 2},0" for place, case in enumerate(cases))
    (tmp_path / "read.csv").write_text("\n".join([header, *filled]))
    assert "12" in run(*shlex.split(" ".join(said.partition("Once labelled: shiftaudit")[2].split())))
