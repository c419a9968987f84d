"""Answers to an ambiguous table, and stray files, through the commands that read tables."""

import json

import pytest

from shiftaudit.errors import ShiftAuditError
from tests.clinic import Clinic, run


@pytest.fixture
def clinic(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.take("old", "A", n=30)
    return clinic


def test_an_answer_comes_from_the_command_or_else_from_the_plan(clinic):
    clinic.run("ingest", clinic.root / "old")
    labels = clinic.table("label", change=lambda label: label or "")

    def labelled():
        return clinic.run("query", "SELECT count(*) FROM labels", "--json")["rows"][0][0]

    assert "--assume blank=negative" in clinic.run("import", "labels", labels, code=1)
    clinic.plan('[assume]\nblank = "negative"')
    clinic.run("import", "labels", labels, "--assume", "blank=unlabelled")
    assert labelled() == sum(row["label"] for row in clinic.rows)
    clinic.run("import", "labels", labels)
    assert labelled() == 30


def test_notes_in_a_folder_of_tables_are_counted_and_passed_over(clinic):
    clinic.take("new", "A", n=30)
    (folder := clinic.root / "scores").mkdir()
    (folder / "README.txt").write_text("file,what\nmonday.csv,scores\n")
    (folder / "sunday.csv").write_text("sop_instance_uid,score\n")
    labels = clinic.table("label", "old", change=lambda label: label or "")
    compare = ("compare", clinic.root / "old", clinic.root / "new", "--scores", folder, "--labels", labels)
    compare += ("--assume", "blank=negative", "--out", clinic.root / "out", "-w", clinic.workspace)
    with pytest.raises(ShiftAuditError, match="holds no table of scores"):
        run(*compare)

    clinic.table("score").rename(folder / "monday.csv")
    run(*compare)
    assert "passed over: 2." in json.loads((clinic.root / "out/report.json").read_text())["notices"][0]
    clinic.plan('[[sources]]\nfolder = "../old"\nscores = ["../scores"]')
    assert "passed over: 2." in clinic.run("ingest")
    assert clinic.run("import", "scores", folder, "--json")["passed_over"] == 2
    clinic.run("import", "scores", folder / "sunday.csv", code=1)
