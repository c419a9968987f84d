"""Results and reports through the command line, from the files that systems send to the store."""

import numpy as np
import pytest
from pydicom import dcmread

from shiftaudit.ingest import found
from shiftaudit.ingest.products import planned_products
from shiftaudit.store import Selection, Snapshot, Workspace
from tests.clinic import Clinic
from tests.results import senders

pytestmark = pytest.mark.usefixtures("all_text_shown")


def studies(clinic, folder="export", **more):
    """Take images, and give each one's row with its study's keys."""
    first = len(clinic.rows)
    clinic.take(folder, more.pop("room", "A"), **{"n": 6, "StudyTime": "100000"} | more)
    for row in clinic.rows[first:]:
        header = dcmread(clinic.root / folder / f"{row['uid']}.dcm", stop_before_pixels=True)
        row |= {"study": header.StudyInstanceUID, "day": header.StudyDate}
    return clinic.rows[first:]


def send(clinic, name, content):
    (path := clinic.root / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def send_sr(clinic, row, boxes, folder="export", name="LungNet"):
    report = senders.measurement_report(
        boxes, name=name, StudyInstanceUID=row["study"], ContentDate=row["day"]
    )
    send(clinic, f"{folder}/{row['uid']}-{name}.sr", report)


def stored(clinic, product=0):
    workspace = Workspace.open(clinic.workspace)
    with Snapshot(workspace.store) as snapshot:
        return Selection(snapshot, planned_products(workspace)[product]).cases(features=False)


def column(cases, finding):
    return sorted(cases.scores[:, cases.classes.index(finding)].round(2).tolist())


def test_standard_reports_among_the_images_need_no_mapping(tmp_path):
    clinic = Clinic(tmp_path)
    rows = studies(clinic)
    for row, boxes in zip(rows, [[("Nodule", 80)], [], [], []], strict=False):
        send_sr(clinic, row, boxes)
    send(clinic, "export/dose", senders.dose_report(StudyInstanceUID=rows[5]["study"]))
    send(clinic, "export/cut", senders.measurement_report([("Nodule", 1)])[:-200])
    done = clinic.run("ingest", tmp_path / "export", "--json")
    assert (done["ingested"], done["skipped"], done["broken"], done["tables"][0]["matched"]) == (6, 5, 1, 4)

    # A finding that is first seen later was negative before.
    send_sr(clinic, rows[4], [("Effusion", 60)])
    assert clinic.run("ingest", tmp_path / "export", "--json")["tables"][0]["matched"] == 1
    assert clinic.run("ingest", tmp_path / "export", "--json")["tables"] == []
    cases = stored(clinic)
    assert sorted(cases.status) == ["negative"] * 3 + ["not_arrived"] + ["scored"] * 2
    answered = cases.take(cases.status != "not_arrived")
    assert (column(answered, "nodule"), column(answered, "effusion")) == ([0] * 4 + [0.8], [0] * 4 + [0.6])
    assert cases.multi_label
    assert set(answered.delay) == {15}


def test_a_kill_before_the_import_loses_no_result(tmp_path, monkeypatch):
    clinic = Clinic(tmp_path)
    send_sr(clinic, studies(clinic, n=1)[0], [("Nodule", 80)])
    with monkeypatch.context() as patch:
        patch.setattr(found, "import_tables", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            clinic.run("ingest", tmp_path / "export")
    clinic.run("ingest", tmp_path / "export")
    assert column(stored(clinic), "nodule") == [0.8]


def test_each_product_takes_its_own_reports_and_a_later_mapping_brings_them_in(tmp_path):
    clinic = Clinic(tmp_path)
    [row] = studies(clinic, n=1)
    send_sr(clinic, row, [("Nodule", 80)])
    send_sr(clinic, row, [("Fracture", 30)], name="BoneNet")
    assert "several algorithms" in clinic.run("ingest", tmp_path / "export")
    assert stored(clinic).scores is None
    clinic.plan('[products.lung]\n[products.skeleton.results]\nsender = "bonenet"')
    clinic.run("ingest", tmp_path / "export")
    assert (column(stored(clinic), "nodule"), column(stored(clinic, 1), "fracture")) == ([0.8], [0.3])


def test_another_algorithms_reports_never_join_a_products_scores(tmp_path):
    clinic = Clinic(tmp_path / "by reports")
    rows = studies(clinic, n=2)
    send_sr(clinic, rows[0], [("Nodule", 80)])
    clinic.run("ingest", clinic.root / "export")
    send_sr(clinic, rows[1], [("Nodule", 10)], name="Other")
    assert "another algorithm" in clinic.run("ingest", clinic.root / "export")

    clinic = Clinic(tmp_path / "by tables")
    send_sr(clinic, studies(clinic, n=2)[0], [])
    clinic.run("import", "scores", clinic.table("score"))
    clinic.run("ingest", clinic.root / "export")
    assert set(stored(clinic).status) == {"scored"}


def test_a_folder_of_messages_is_one_import_in_which_a_bad_file_costs_itself(tmp_path):
    clinic = Clinic(tmp_path, '[[sources]]\nfolder = "../export"\nscores = ["../results"]')
    rows = studies(clinic)
    for row, (word, score) in zip(
        rows, [("abnormal", 0.9), ("normal", None), ("unknown", 0), ("out of scope", 0)], strict=False
    ):
        content = senders.triage_json(word, score, study_uid=row["study"], threshold=0.4, model_version="7")
        send(clinic, f"results/{row['uid']}.json", content)
    late = senders.triage_json("abnormal", 0.7, study_uid=rows[4]["study"])
    send(clinic, "results/late.json", late[:20])
    [table] = clinic.run("ingest", "--json")["tables"]
    assert table["matched"] == 4
    assert "Messages broken: 1." in table["notices"][0]
    assert "Messages broken: 1." in clinic.run("ingest")

    send(clinic, "results/late.json", late)
    assert clinic.run("ingest", "--json")["tables"][0]["matched"] == 1
    assert clinic.run("import", "scores", tmp_path / "results", "--json")["already_imported"] == 1
    cases = stored(clinic)
    assert sorted(cases.status) == ["failed", "negative", "not_arrived", "out_of_scope", "scored", "scored"]
    assert np.isnan(cases.scores[np.isin(cases.status, ["failed", "out_of_scope"])]).all()
    assert cases.scores[cases.status == "negative", 1].tolist() == [0]
    assert (np.nanmax(cases.thresholds_sent), max(cases.score_source)) == (0.4, "7")


def test_a_table_gives_grades_statuses_and_thresholds_for_each_finding(tmp_path):
    clinic = Clinic(tmp_path, "[model]\nmulti_label = true")
    first, second = (row["study"] for row in studies(clinic, n=2))
    clinic.run("ingest", tmp_path / "export")
    lines = [
        f"{first},Mass,High,High",
        f"{first},Edema,Low,Medium",
        f"{second},Mass,failed,",
        f"{second},Edema,failed,",
    ]
    table = "\n".join(["study_uid,finding,score,threshold", *lines])
    clinic.run("import", "scores", send(clinic, "long.csv", table.encode()))
    cases = stored(clinic)
    scored = cases.take(cases.status == "scored")
    assert (scored.scores.tolist(), scored.thresholds_sent.tolist()) == ([[3, 1]], [[3, 2]])
    statuses = clinic.run("query", "SELECT status FROM results ORDER BY ALL", "--json")["rows"]
    assert statuses == [["failed"], ["scored"]]


def test_a_first_grade_of_one_does_not_fix_the_scale(tmp_path):
    clinic = Clinic(tmp_path)
    for row, grade in zip(studies(clinic, n=2), (1, 9), strict=True):
        message = senders.triage_json("scored", grade, study_uid=row["study"])
        clinic.run("import", "scores", send(clinic, f"{grade}.json", message))
    clinic.run("ingest", tmp_path / "export")
    assert sorted(stored(clinic).scores[:, 1]) == [1, 9]


def test_the_last_file_named_counts_and_one_with_no_result_is_an_error(tmp_path):
    clinic = Clinic(tmp_path, '[model.results]\nscore = "AI01"')
    [row] = studies(clinic, n=1)
    clinic.run("ingest", tmp_path / "export")
    right, wrong = (
        send(clinic, f"{score}.txt", senders.oru(f"NM|AI01||{score}", study=row["study"]))
        for score in (0.2, 0.9)
    )
    for path in (right, wrong, right):
        clinic.run("import", "scores", path)
    assert stored(clinic).scores[0, 1] == 0.2
    other = send(clinic, "other/1.hl7", senders.oru("NM|AGE||61"))
    for place in (other, other.parent):
        assert "no score" in clinic.run("import", "scores", place, code=1)


def test_a_persons_label_outranks_a_report_whose_text_is_kept_nowhere(tmp_path):
    clinic = Clinic(tmp_path, "[products.pneumothorax]\n[products.other]")
    rows = studies(clinic, n=4)
    clinic.run("ingest", tmp_path / "export")
    clinic.run("import", "scores", clinic.table("score"), "--product", "pneumothorax")
    people = send(clinic, "people.csv", f"sop_instance_uid,label\n{rows[0]['uid']},0".encode())
    clinic.run("import", "labels", people, "--product", "pneumothorax")
    texts = ["Zebulon has a pneumothorax.", "Large pneumothorax,\nZebulon.", "Possible pneumothorax."]
    lines = [f'{row["study"]},"{text}"' for row, text in zip(rows, texts, strict=False)]
    table = send(clinic, "reports.csv", "\n".join(["Study UID,Report", *lines]).encode())
    output = clinic.run("import", "labels", table)
    message = senders.oru("TX|REP||Zebulon: no pneumothorax.", study=rows[3]["study"])
    output += clinic.run("import", "labels", send(clinic, "report.hl7", message))

    cases = stored(clinic)
    read = zip(cases.labels.tolist(), cases.report_labels.tolist(), cases.from_report.tolist(), strict=True)
    assert sorted(read) == [(-1, -1, False), (0, 0, True), (0, 1, False), (1, 1, True)]
    assert "Zebulon" not in output
    positives = clinic.run("query", "SELECT finding FROM report_labels WHERE value = 1", "--json")["rows"]
    assert positives == [["pneumothorax"]] * 2
    with Snapshot(Workspace.open(clinic.workspace).store) as snapshot:
        assert "Zebulon" not in str(snapshot.rows("FROM stored_rows"))


def test_a_table_with_labels_and_reports_is_imported_once(tmp_path):
    plan = '[model]\nin_reports = ["tube"]\nlabels = ["../both.csv"]\n[reports.phrases]\ntube = ["NG tube"]'
    clinic = Clinic(tmp_path, f'{plan}\n[[sources]]\nfolder = "../export"')
    first, second = (row["uid"] for row in studies(clinic, n=2))
    send(
        clinic,
        "both.csv",
        f"sop_instance_uid,label,report\n{first},0,No tube.\n{second},,NG tube seen.".encode(),
    )
    assert [table["kind"] for table in clinic.run("ingest", "--json")["tables"]] == ["labels", "reports"]
    assert clinic.run("ingest", "--json")["tables"] == []
    assert sorted(stored(clinic).labels) == [0, 1]


def test_preview_shows_what_would_be_read_and_else_the_fields(tmp_path):
    clinic = Clinic(tmp_path)
    path = send(clinic, "sample.json", senders.chest_json({"Mass": 0.4}))
    with pytest.raises(ValueError, match="Nothing would be read"):
        clinic.run("preview", path)
    shown = clinic.run("preview", path, "--set", "score=predictionProbability", "--fields", "--json")
    assert shown["read"][0]["scores"] == {"mass": 0.4}
    assert shown["fields"]["classifications.relevant.findings.predictionThreshold"] == "0.3"
    report = send(clinic, "sample.hl7", senders.oru("TX|REP||Small effusion."))
    assert clinic.run("preview", report, "--report", "--json")["read"][0]["labels"]["effusion"] == 1
    assert not list((clinic.workspace / "store").rglob("*.parquet"))


@pytest.mark.parametrize("together", [True, False])
def test_an_addendum_changes_only_the_findings_that_it_names(tmp_path, together):
    clinic = Clinic(tmp_path, "[model]\nmulti_label = true")
    table = b"accession,score_pneumothorax,score_nodule,score_edema,label\nA1,0.9,0.1,0.1,"
    clinic.run("ingest", send(clinic, "images.csv", table))
    texts = {"10": "Large right pneumothorax.", "11": "ADDENDUM: Telephoned to the ward. Also a nodule."}
    for hour, text in sorted(texts.items(), reverse=together):
        report = senders.oru(f"TX|REP||{text}", accession="A1", study=None, time=f"20260302{hour}0000")
        send(clinic, f"reports/{len([*tmp_path.glob('reports/*')])}.hl7", report)
        if not together or hour == "10":
            clinic.run("import", "labels", tmp_path / "reports")
    assert stored(clinic).labels.tolist() == [[1, 1, 0]]
