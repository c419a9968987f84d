"""Monitoring and comparing from results and headers alone, through the command line."""

import json
from datetime import timedelta

import numpy as np
import pydicom
import pytest
from scipy.special import expit

from shiftaudit import ShiftAuditError
from tests.clinic import FIRST_MONDAY, Clinic, verdicts


def exams(path, weeks, *, front=0.2, n=150, start=0):
    """A vendor's export: a row for each exam, and no image."""
    rng, lines = np.random.default_rng(start), ["Accession,patient,date,scanner,sex,view,score,label"]
    for number in range(start, start + n * len(weeks)):
        ill, day = rng.random() < 0.3, FIRST_MONDAY + timedelta(weeks=weeks[number % len(weeks)])
        sex, view = rng.choice(["F", "M"]), "AP" if rng.random() < front else "PA"
        score = expit(3 * ill - 1.5 + rng.normal())
        lines.append(f"MARKER{number},P{number},{day},Room 1,{sex},{view},{score:.4f},{int(ill)}")
    path.write_text("\n".join(lines))
    return path


def strip_pixels(folder):
    for path in folder.iterdir():
        dataset = pydicom.dcmread(path)
        del dataset.PixelData
        dataset.save_as(path)


@pytest.fixture
def clinic(tmp_path):
    """Its encoder does not exist, so any use of one fails."""
    clinic = Clinic(tmp_path)
    (clinic.workspace / "shiftaudit.toml").write_text(
        '[encoder]\nweights = "nowhere"\n[compute]\nworkers = 1'
    )
    return clinic


def test_two_tables_are_compared_and_a_new_view_mix_is_a_finding(clinic, tmp_path):
    sides = exams(tmp_path / "a.csv", [0], n=400), exams(tmp_path / "b.csv", [1], front=0.8, start=1000)
    clinic.run("compare", *sides, "--out", tmp_path / "out")
    text = (tmp_path / "out" / "report.json").read_text()
    overall = json.loads(text)["findings"][0]
    assert (overall["verdict"], overall["explanation"]["causes"][0]["name"]) == ("covariate", "view")
    assert any("pixels" in line for line in overall["missing"])
    assert "marker" not in text.lower()
    clinic.run("reproduce", tmp_path / "out")


def test_a_table_is_monitored_week_by_week_and_its_cases_are_found_again(clinic, tmp_path):
    table = exams(tmp_path / "exams.csv", [0, 1, 2, 3])
    assert clinic.run("ingest", table, "--site", "North", "--json")["ingested"] == 600
    assert clinic.run("ingest", table, "--site", "North", "--json")["already_seen"] == 600
    clinic.set_baseline()
    assert verdicts(clinic.run("audit", "--week", "2026-W13", "--json")) == {"Room 1": "none"}
    assert not clinic.report("2026-W13")["events"]

    clinic.run("ingest", exams(table, [4], front=0.8, start=1000), "--site", "North")
    assert verdicts(clinic.run("audit", "--week", "2026-W14", "--json")) == {"Room 1": "covariate"}
    listed = clinic.run("query", "SELECT min(case_id) FROM images WHERE week = '2026-W14'", "--csv")
    assert "MARKER1" in clinic.run("locate", listed.split()[-1], table)


def test_dicom_headers_without_pixels_are_compared(clinic, tmp_path):
    clinic.take("a", "Room 1", n=60)
    clinic.take("b", "Room 1", n=40, PatientSex="F")
    for folder in "ab":
        strip_pixels(tmp_path / folder)
    tables = "--scores", clinic.table("score"), "--labels", clinic.table("label", "a")
    report = clinic.run(
        "compare", tmp_path / "a", tmp_path / "b", *tables, "--out", tmp_path / "out", "--json"
    )
    assert verdicts(report) == {"Room 1": "covariate"}


def test_a_few_files_without_pixels_among_images_are_broken(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.take("a", "Room 1", n=6)
    strip_pixels(tmp_path / "a")
    clinic.take("a", "Room 1", n=6)
    counts = clinic.run("ingest", tmp_path / "a", "--json")
    assert (counts["ingested"], counts["broken"]) == (6, 6)


def test_a_table_with_no_key_is_refused_with_the_remedy(clinic, tmp_path):
    (tmp_path / "a.csv").write_text("exam,score\n1,0.5\n2,0.4")
    with pytest.raises(ShiftAuditError, match="--column"):
        clinic.run("ingest", tmp_path / "a.csv")


def test_a_table_may_have_only_scores_and_columns_that_are_not_kept(clinic, tmp_path):
    (tmp_path / "a.csv").write_text("file,score,comment\na.png,0.5,fine\nb.png,0.4,rotated")
    counts = clinic.run("ingest", tmp_path / "a.csv", "--json")
    assert (counts["ingested"], len(counts["tables"])) == (2, 1)


def test_a_fault_in_its_scores_is_not_taken_for_their_absence(clinic, tmp_path):
    (tmp_path / "a.csv").write_text("file,sex,score,score\na.png,F,0.5,0.1\nb.png,M,0.4,0.2")
    with pytest.raises(ShiftAuditError, match="score"):
        clinic.run("ingest", tmp_path / "a.csv")


@pytest.mark.parametrize("patients", [True, False])
def test_a_table_is_refused_if_it_would_replace_stored_exams_or_count_them_twice(tmp_path, patients):
    def ingest(month, uids=False, first_patient=0):
        lines = [("study_instance_uid", "accession_number", "date", "score", "patient")]
        lines += [
            (f"1.2.{n}", f"A{n}", f"2026-{month}-0{n % 5 + 1}", "0.5", f"P{first_patient + n}")
            for n in range(12)
        ]
        (table := tmp_path / "exams.csv").write_text(
            "\n".join(",".join(line[not uids : 4 + patients]) for line in lines)
        )
        return clinic.run("ingest", table, "--site", "North", "--json")

    clinic = Clinic(tmp_path)
    assert (ingest("01")["ingested"], ingest("01")["already_seen"]) == (12, 12)
    with pytest.raises(ShiftAuditError, match="12 rows have a key that ingest 1 gave to another exam"):
        ingest("07", first_patient=100)
    with pytest.raises(ShiftAuditError, match=r"12 rows seem .* count twice"):
        ingest("01", uids=True)
    assert ingest("07", uids=True)["ingested"] == 12


def test_ingest_takes_the_answer_that_its_error_asks_for(tmp_path):
    rows = [f"A{n // 2},2026-03-02,{0.2 + 0.6 * (n % 2)}" for n in range(60)]
    (table := tmp_path / "views.csv").write_text("\n".join(["accession_number,date,score", *rows]))
    clinic = Clinic(tmp_path)
    with pytest.raises(ShiftAuditError, match="--assume repeats=highest"):
        clinic.run("ingest", table)
    assert clinic.run("ingest", table, "--assume", "repeats=highest", "--json")["ingested"] == 30
