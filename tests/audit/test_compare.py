import json
import shutil
import subprocess
import sys

import pytest

from shiftaudit import ShiftAuditError
from tests.clinic import Clinic, run, verdicts
from tests.networks import write_tiny_model

PLANTED = {"Same": "none", "Sicker": "prevalence", "Upgraded": "covariate", "Both": "mixed"}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    clinic = Clinic(tmp_path_factory.mktemp("compare"), seed=4)
    for room in PLANTED:
        clinic.take("reference", room, n=120)
        sicker, upgraded = room in ("Sicker", "Both"), room in ("Upgraded", "Both")
        clinic.take("target", room, n=120, prevalence=0.85 if sicker else 0.3, upgraded=upgraded)
    clinic.take("target", "Stranger", n=10)
    (clinic.root / "target" / "cut.dcm").write_bytes(
        next((clinic.root / "target").iterdir()).read_bytes()[:-99]
    )
    return clinic


def compare(clinic, out, *options, folders=("reference", "target"), code=0):
    scores = () if "--model" in options else ("--scores", clinic.table("score"))
    tables = ("--labels", clinic.table("label", "reference"), *scores)
    return clinic.run(
        "compare", *(clinic.root / f for f in folders), *tables, "--out", out, *options, code=code
    )


@pytest.fixture(scope="module")
def compared(clinic):
    return compare(clinic, clinic.root / "out", "--json")


def test_each_scanner_is_compared_with_its_like_and_a_new_one_is_named(compared):
    assert verdicts(compared) == PLANTED | {"Stranger": "insufficient_data"}
    assert [room for room, new in verdicts(compared, field="new_scanner").items() if new] == ["Stranger"]
    assert {finding["scope"] for finding in compared["findings"]} == {"overall", "site", "scanner"}


def test_the_folder_holds_the_sealed_report_and_counts_the_bad_file(clinic, compared):
    out = clinic.root / "out"
    assert {path.name for path in out.iterdir()} == {"report.html", "report.pdf", "report.json", "SHA256SUMS"}
    report = json.loads((out / "report.json").read_text())
    assert report["findings"] == compared["findings"]
    assert [count["files"] for count in report["files"] if count["outcome"] == "broken"] == [1]
    assert "intact" in run("verify", out)
    assert clinic.run("status", "--json")["images"] == 0


def test_a_model_gives_the_same_verdicts_as_its_table(clinic, tmp_path):
    output = compare(clinic, tmp_path / "out", "--model", write_tiny_model(tmp_path), "--json")
    assert verdicts(output) == PLANTED | {"Stranger": "insufficient_data"}


def test_findings_depend_on_neither_file_names_nor_the_key(clinic, compared, tmp_path):
    other = Clinic(tmp_path)
    other.rows = clinic.rows
    for path in clinic.root.glob("*/*.dcm"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / path.parent.name / path.name[::-1])
    assert compare(other, tmp_path / "out", "--json")["findings"] == compared["findings"]
    for folder in ("reference", "target"):
        shutil.rmtree(tmp_path / folder)
    assert other.run("reproduce", tmp_path / "out", "--json")["matches"]

    changed = tmp_path / "out" / "report.json"
    changed.write_text(changed.read_text().replace('"verdict": "covariate"', '"verdict": "none"'))
    assert "verdict: the report has none" in other.run("reproduce", tmp_path / "out", code=1)


def test_the_validation_set_serves_as_the_reference(clinic, compared, tmp_path):
    clinic.plan(f"[validation]\nfolder = '{clinic.root / 'reference'}'")
    output = compare(clinic, tmp_path, "--json", "--fail-on-shift", folders=["target"], code=3)
    clinic.plan("")
    assert output["findings"] == compared["findings"]


def test_the_papers_method_is_a_choice(clinic, tmp_path):
    assert verdicts(compare(clinic, tmp_path, "--method", "paper", "--json"))["Sicker"] == "prevalence"


def test_a_correction_is_exported_only_where_it_is_safe(clinic, compared, tmp_path):
    out = tmp_path / "correction.json"
    with pytest.raises(ShiftAuditError, match="A new threshold is unsafe"):
        clinic.run("recalibrate", clinic.root / "out", "--name", "upgraded", "--out", out)
    clinic.run("recalibrate", clinic.root / "out", "--name", "sicker", "--out", out)
    correction = json.loads(out.read_text())
    assert correction["parameters"]["weights"][1] > 2
    assert correction["raw_threshold"] < 0.5 < correction["threshold"]


def test_a_multi_label_model_is_audited_for_each_finding(clinic, tmp_path):
    for column in ("label", "score"):
        rows = [f"{r['uid']},{r[column]},{clinic.rows[-n][column]}" for n, r in enumerate(clinic.rows)]
        (tmp_path / f"{column}.csv").write_text("\n".join([f"sop_instance_uid,{column}_a,{column}_b", *rows]))
    folders = (clinic.root / "reference", clinic.root / "target")
    tables = ("--labels", tmp_path / "label.csv", "--scores", tmp_path / "score.csv")
    output = clinic.run("compare", *folders, *tables, "--out", tmp_path / "out", "--json")
    sicker = {f["label"]: f for f in output["findings"] if f["name"].endswith("Sicker")}
    assert sicker.keys() == {"a", "b"}
    assert sicker["a"]["verdict"] == "prevalence"
    assert sicker["a"]["tests"][0]["threshold"] == pytest.approx(0.05 / 5)


@pytest.mark.parametrize(
    ("folders", "out", "message"),
    [(("reference", "target"), "out", "report"), (("reference", "nowhere"), "new", "folder")],
)
def test_a_mistake_gets_one_line_and_exit_code_1(clinic, compared, folders, out, message):
    command = [sys.executable, "-m", "shiftaudit", "compare", *folders, "--out", out, "-w", "workspace"]
    result = subprocess.run(command, cwd=clinic.root, capture_output=True, text=True)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert message in line
