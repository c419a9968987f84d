"""A comparison ends in a recommendation, which labels and failed images decide before any verdict."""

import json

import pytest
from scipy.special import expit, logit

from shiftaudit import ShiftAuditError
from tests.clinic import Clinic


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("onboarding"), seed=5)
    for folder in ("reference", "target"):
        for view in ("AP", "PA"):
            clinic.take(f"{folder}/{view}", "A", n=100, prevalence=0.4, ViewPosition=view)
    return clinic


def compare(clinic, out, score=lambda row: row["score"], *options, labelled=("reference",), code=0):
    rows = [f"{row['uid']},{score(row)}" for row in clinic.rows]
    (scores := out.with_suffix(".csv")).write_text("\n".join(["sop_instance_uid,score", *rows]))
    tables = ("--scores", scores, "--labels", clinic.table("label", *labelled))
    folders = (clinic.root / "reference", clinic.root / "target")
    output = clinic.run(
        "compare", *folders, *tables, "--out", out, "--fail-on-shift", "--json", *options, code=code
    )
    return next(entry for entry in output["findings"] if entry["scope"] == "site")


def in_target(change, folder="target"):
    return lambda row: change(row) if row["folder"].startswith(folder) else row["score"]


def test_an_unchanged_site_may_proceed_and_an_assumed_threshold_is_called_that(clinic, tmp_path):
    site = compare(clinic, tmp_path / "out")
    assert (site["recommendation"], site["performance"]["basis"]) == ("proceed", "estimated")
    assert site["threshold_assumed"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "assumed" in page
    assert "flagged by the model" not in page


def test_labels_that_show_a_loss_on_one_view_hold_the_site_whatever_the_verdict(clinic, tmp_path):
    on_pa = [row["score"] for row in clinic.rows if row["folder"] == "target/PA"]
    shuffled = iter(clinic.rng.permutation(on_pa))
    change = in_target(lambda row: next(shuffled), "target/PA")
    site = compare(clinic, tmp_path / "out", change, "--threshold", "0.5", labelled=("",), code=3)
    assert (site["level"], site["recommendation"], site["performance"]["status"]) == (
        "alarm",
        "hold",
        "worse",
    )
    worse = {
        (m["attribute"], m["value"]) for m in site["performance"]["measured"]["subgroups"] if m["differs"]
    }
    assert worse == {("view", "PA")}
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index("doing worse") < page.index("Evidence")


def test_images_with_no_result_hold_the_site_and_their_subgroup_is_named(clinic, tmp_path):
    failing = in_target(lambda row: "failed" if clinic.rng.random() < 0.36 else row["score"], "target/AP")
    site = compare(clinic, tmp_path / "out", failing, code=3)
    failed = site["performance"]["no_result"]
    assert (site["recommendation"], failed["attribute"], failed["value"]) == ("hold", "view", "AP")
    assert failed["share"] == pytest.approx(0.18, abs=0.06)


def test_inverted_scores_are_refused(clinic, tmp_path):
    with pytest.raises(ShiftAuditError, match="inverted"):
        compare(clinic, tmp_path / "out", lambda row: 1 - row["score"])


def test_scores_that_slid_get_an_estimate_and_a_provisional_threshold(clinic, tmp_path):
    def slid(row):
        return expit(logit(row["score"]) + clinic.rng.normal(0, 4) - 6 * row["folder"].startswith("target"))

    site = compare(clinic, tmp_path / "out", slid, "--threshold", "0.5", code=3)
    assert (site["performance"]["status"], site["impact"]["weighting"]) == ("at_risk", "alignment")
    clinic.run("recalibrate", tmp_path / "out", "--out", tmp_path / "correction.json")
    exported = json.loads((tmp_path / "correction.json").read_text())
    assert (exported["kind"], logit(exported["raw_threshold"])) == ("realignment", pytest.approx(-6, abs=2))
    assert exported["more_patients_a_week"] > 10


def test_a_site_asks_for_the_reads_that_its_changed_scanners_need(tmp_path):
    clinic = Clinic(tmp_path, seed=5)
    clinic.take("reference", "A", n=200, prevalence=0.4)
    for room in "BC":
        clinic.take("target", room, n=80, prevalence=0.4, upgraded=True)
    site = compare(clinic, tmp_path / "out", code=3)
    found = json.loads((tmp_path / "out" / "report.json").read_text())["findings"]
    first, second = (e["performance"]["cases_to_read"] for e in found if e["scope"] == "scanner")
    assert (site["recommendation"], site["performance"]["cases_to_read"]) == ("check_first", first + second)
