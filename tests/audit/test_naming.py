"""What the commands learn by themselves in order to name a shift."""

import json
import shutil

import numpy as np
import pytest

from shiftaudit.ingest import nuisance
from shiftaudit.stats import identification
from shiftaudit.store.frozen import thaw
from tests.clinic import Clinic, verdicts


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(nuisance, "SAMPLE", 16)


def test_compare_learns_nuisance_for_changed_images_and_keeps_it_for_reproduce(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.take("a", "Room 1", n=120)
    clinic.take("b", "Room 1", n=60, prevalence=0.8, upgraded=True)
    tables = "--scores", clinic.table("score"), "--labels", clinic.table("label", "a")
    clinic.run("compare", tmp_path / "a", tmp_path / "b", *tables, "--out", tmp_path / "out")

    report = json.loads((tmp_path / "out" / "report.json").read_text())
    overall = report["findings"][0]
    assert overall["verdict"] == "mixed"
    cause = overall["explanation"]["causes"][0]
    assert (cause["name"], cause["on_every_image"]) == ("software_version", True)
    assert cause["target"] == {"value": "2", "share": 1}
    [kept] = (clinic.workspace / "nuisance").glob("*.npy")
    reference = thaw(clinic.workspace, report["provenance"]["baselines"]["Reference"])
    np.testing.assert_array_equal(reference.nuisance, np.load(kept))
    for folder in (tmp_path / "a", kept.parent):
        shutil.rmtree(folder)
    clinic.run("reproduce", tmp_path / "out")


def test_the_names_in_a_label_column_reach_the_audit(tmp_path):
    """An effusion is bright and a mass is grainy, so more masses could pass for a change of processing."""
    clinic = Clinic(tmp_path)
    clinic.take("a", "Room 1", n=110)
    clinic.take("a", "Room 1", n=25, prevalence=0, upgraded=True, SoftwareVersions="1")
    clinic.take("b", "Room 1", n=30)
    clinic.take("b", "Room 1", n=40, prevalence=0, upgraded=True, SoftwareVersions="1")
    names = [("No Finding", "Effusion")[row["label"]] for row in clinic.rows[:110]] + ["Mass"] * 25
    rows = (f"{row['uid']},{name}" for row, name in zip(clinic.rows, names, strict=False))
    (tmp_path / "labels.csv").write_text("\n".join(["sop_instance_uid,label", *rows]))
    tables = (
        "--scores",
        clinic.table("score"),
        "--labels",
        tmp_path / "labels.csv",
        "--assume",
        "positive=any",
    )
    clinic.run("compare", tmp_path / "a", tmp_path / "b", *tables, "--out", tmp_path / "out")

    overall = json.loads((tmp_path / "out" / "report.json").read_text())["findings"][0]
    assert overall["verdict"] == "prevalence"
    assert "The images suggest more mass than in the reference." in overall["notices"]


def test_the_weekly_audit_learns_nuisance_from_the_validation_set(tmp_path, monkeypatch):
    clinic = Clinic(tmp_path)
    clinic.take("validation", "Room 1", n=60, prevalence=0.5)
    clinic.take("feed", "Room 1", week=0)
    clinic.take("feed", "Room 1", week=1, prevalence=0.9, upgraded=True)
    labels, scores = (clinic.table(column, "validation") for column in ("label", "score"))
    clinic.plan(f"[validation]\nfolder = '../validation'\nlabels = ['{labels}']\nscores = ['{scores}']")
    clinic.deliver("feed")
    clinic.set_baseline(0, 0)
    given, judgement = [], identification.Judgement
    monkeypatch.setattr(identification, "Judgement", lambda *a: given.append(a[-1]) or judgement(*a))

    assert verdicts(clinic.run("audit", "--week", "2026-W11", "--json")) == {"Room 1": "mixed"}
    [kept] = (clinic.workspace / "nuisance").glob("*.npy")
    np.testing.assert_array_equal(given[-1], np.load(kept))
