"""People's mistakes, made and put right through the command line."""

import json
import multiprocessing
import resource
import shutil
import stat
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pydicom
import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.archive.archive import Archive
from shiftaudit.monitor.alarms import untold
from shiftaudit.monitor.reproducing import _same
from shiftaudit.monitor.status import status
from shiftaudit.store import Workspace
from tests.archive.killer import die_at
from tests.clinic import Clinic, run, verdicts

WHO = ("--by", "Safety lead", "--reason", "A mistake")
PLAN = "[model]\nthreshold = 0.5\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two steady rooms, with baselines in W10 and W11, and a report on W12."""
    clinic = Clinic(tmp_path_factory.mktemp("corrections") / "clinic", PLAN)
    for week in range(3):
        for room in "AB":
            for age in ("030Y", "070Y"):
                clinic.take(f"feed/{week}", room, week, n=16, Modality="DX", PatientAge=age)
    clinic.deliver("feed")
    clinic.set_baseline(0, 1)
    clinic.run("audit")
    return clinic


@pytest.fixture(scope="module")
def a_week_on(original, tmp_path_factory):
    clinic = original.copy(tmp_path_factory.mktemp("later"))
    week(clinic, 3)
    audit(clinic)
    return clinic


@pytest.fixture
def clinic(original, tmp_path):
    return original.copy(tmp_path)


@pytest.fixture
def later(a_week_on, tmp_path):
    """With a report on W13 too."""
    return a_week_on.copy(tmp_path)


def audit(clinic, *more):
    return clinic.run("audit", "--json", *more)


def alarms(output):
    urgent = ("alarm", "ongoing")
    shifts = [("shift", f) for f in output["findings"] if f["scope"] == "scanner" and f["level"] in urgent]
    events = [(e["kind"], e) for e in output["events"] if e["level"] in urgent]
    return {(kind, one["name"].split(" / ")[-1], one["product"]) for kind, one in shifts + events}


def week(clinic, number, rooms="AB", **keywords):
    for room in rooms:
        clinic.take(f"feed/{number}", room, number, n=32, Modality="DX", **keywords)
    clinic.deliver(f"feed/{number}")


def last_number(clinic):
    return clinic.run("history", "--json")["history"][-1]["number"]


def count(clinic, source="images"):
    return clinic.run("query", f"SELECT count(*) FROM {source}", "--json")["rows"][0][0]


def test_a_fault_in_one_product_is_an_alarm_for_that_one_alone(clinic):
    clinic.plan(f"{PLAN}[products.bone]\nthreshold = 0.5")
    for room in "AB":
        clinic.take("feed/3", room, 3, n=32)
    clinic.run("ingest", clinic.root / "feed/3")
    clinic.run("import", "scores", clinic.table("score", "feed/3"), "--product", "model")
    clinic.run("import", "scores", clinic.table("score", "feed/0", "feed/1", "feed/2"), "--product", "bone")
    failing = clinic.table("score", "feed/3", change=lambda score: 0.45 + score / 100)
    clinic.run("import", "scores", failing, "--product", "bone")

    assert alarms(audit(clinic)) == {("shift", room, "bone") for room in "AB"}

    clinic.plan(PLAN)
    assert "bone is no longer in the plan" in clinic.run("status", code=1)
    output = audit(clinic)
    assert (output["written"], alarms(output)) == (
        ["2026-W13-r2"],
        {("not_assessed", "All scanners", "bone")},
    )
    clinic.run("retire", "--product", "bone", *WHO)
    assert alarms(audit(clinic)) == set()
    clinic.run("status")


def test_a_typo_in_eligibility_is_an_alarm_and_loses_no_image(clinic):
    clinic.plan(f'{PLAN}[eligibility]\nmodalities = ["XR"]')
    assert "admit no image" in clinic.run("status", code=1)
    week(clinic, 3)
    shutil.rmtree(clinic.root / "feed")
    output = audit(clinic)
    assert (output["written"], alarms(output)) == (["2026-W13"], {("not_assessed", r, "model") for r in "AB"})
    assert '"XR"' in output["events"][0]["detail"]
    clinic.run("status", code=1)

    clinic.plan(PLAN)
    output = audit(clinic)
    assert (output["written"], alarms(output)) == (["2026-W13-r2"], set())
    assert verdicts(output, field="target")["A"]["images"] == 32
    clinic.run("status")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ('eligibility.views = ["PA, AP"]', "views.0: This is not one value"),
        ("eligibility.min_age = 80\neligibility.max_age = 18", "min_age is above max_age"),
        ("model.threshold = 35", "threshold 35"),
        ("model.threshold = nan", "finite"),
        ("model.threshold = { efusion = 0.2 }", "finding that it does not score"),
    ],
)
def test_a_mistake_in_the_plan_is_named(clinic, plan, message):
    clinic.plan(plan)
    with pytest.raises(ShiftAuditError, match=message):
        audit(clinic)


def test_an_idle_alias_a_far_period_and_odd_dates_are_named(clinic):
    clinic.plan(f'{PLAN}[aliases]\n"Nort / A" = "Room 1"')
    with pytest.raises(ShiftAuditError, match="in the future, on 2062"):
        clinic.run("baseline", "set", "--from", "2026-03-02", "--to", "2062-03-15", *WHO)
    for day in ("20000101", "20990101"):
        clinic.take("odd", "A", n=2, StudyDate=day)
    clinic.run("ingest", clinic.root / "odd")
    for said in (clinic.run("status"), clinic.run("audit")):
        assert '"Nort / A" matches no' in said
        assert "2 images are dated before the first baseline (2000-01" in said
        assert "2 images are dated in the future (2099-01" in said


def test_a_narrowed_baseline_has_a_new_hash_on_the_record(clinic):
    clinic.plan(f"{PLAN}[eligibility]\nmin_age = 50")
    assert audit(clinic)["written"] == ["2026-W12-r2"]
    before, after = (clinic.report(name)["provenance"]["baselines"] for name in ("2026-W12", "2026-W12-r2"))
    amended = {e.content["scanner"]: e.content for e in Archive(clinic.workspace).entries("amendment")}
    assert before["North / A"] != after["North / A"] == amended["North / A"]["sha256"]
    assert amended["North / A"]["images"] == 32


def test_de_identified_copies_have_no_effect(clinic):
    (clinic.root / "research").mkdir()
    for number, path in enumerate((clinic.root / "feed/0").iterdir()):
        image = pydicom.dcmread(path)
        image.SOPInstanceUID, image.PatientID, image.StudyDate = f"2.25.{number}", f"R{number}", "20260317"
        del image.InstitutionName, image.ManufacturerModelName
        image.save_as(clinic.root / "research" / f"{number}.dcm")
    assert clinic.run("ingest", clinic.root / "research", "--json")["duplicate"] == 64
    assert audit(clinic)["written"] == []
    assert count(clinic, "images JOIN scores USING (case_id)") == 192


def test_a_wrong_import_is_withdrawn_and_its_reports_are_superseded(clinic):
    table = clinic.root / "attributes.csv"
    rows = [f"{row['uid']},Wrong room" for row in clinic.rows if row["folder"] == "feed/2"]
    table.write_text("\n".join(["sop_instance_uid,scanner", *rows]))
    clinic.run("import", "attributes", table)
    wrong = last_number(clinic)
    assert ("new_scanner", "Wrong room", None) in alarms(audit(clinic))

    withdrawal = clinic.run("withdraw", wrong, *WHO, "--json")["number"]
    output = audit(clinic)
    assert (output["written"], output["findings"]) == (["2026-W12-r3"], clinic.report("2026-W12")["findings"])
    assert clinic.run("status", "--json")["alarms"] == []
    [entry] = Archive(clinic.workspace).entries("withdrawal")
    assert (entry.content["withdraws"], entry.content["by"]) == (wrong, "Safety lead")
    assert clinic.run("reproduce", "2026-W12-r2", "--json")["matches"]
    with pytest.raises(ShiftAuditError, match=f"withdraw {withdrawal}"):
        clinic.run("withdraw", wrong, *WHO)


def test_a_wrong_site_is_undone_after_the_folder_has_moved(clinic):
    for room in "AB":
        clinic.take("late", room, 3, n=32)
    clinic.run("ingest", clinic.root / "late", "--site", "Sooth")
    wrong = last_number(clinic)
    clinic.run("import", "scores", clinic.table("score", "late"))
    audit(clinic)
    clinic.run("withdraw", wrong, *WHO)
    moved = (clinic.root / "late").rename(clinic.root / "moved")
    assert clinic.run("ingest", moved, "--site", "North", "--json")["ingested"] == 64
    output = audit(clinic)
    assert (output["written"], alarms(output), list(verdicts(output))) == (["2026-W13-r2"], set(), ["A", "B"])


def test_a_retired_scanner_is_no_longer_an_alarm_until_it_sends_again(clinic):
    week(clinic, 3, "A")
    assert ("silent_scanner", "B", None) in alarms(audit(clinic))
    clinic.run("status", code=1)
    clinic.run("retire", "north / b", *WHO)
    assert [b["scanner"] for b in clinic.run("status", "--json")["baselines"]] == ["North / A"]
    output = audit(clinic, "--fail-on-shift")
    assert (output["written"], list(verdicts(output))) == (["2026-W13-r2"], ["A"])
    week(clinic, 4)
    assert ("new_scanner", "B", None) in alarms(audit(clinic))


def test_a_renamed_scanner_keeps_its_trend_and_is_summed_up_once(clinic):
    clinic.plan(f'{PLAN}[aliases]\n"North / B" = "North / Room 2"')
    week(clinic, 3)
    assert len(verdicts(audit(clinic), field="trend")["Room 2"]) == 2
    period = ("--from", "2026-03-01", "--to", "2026-03-31", "--out", clinic.root / "summary")
    scanners = clinic.run("summary", *period, "--json")["scanners"]
    assert [(s["scanner"], s["images"]) for s in scanners] == [("North / A", 64), ("North / Room 2", 64)]


def test_a_finding_that_a_vendor_adds_is_an_event(clinic):
    clinic.plan("[model]\nmulti_label = true\nthreshold = 0.5")
    clinic.run("withdraw", 2, *WHO)

    def send(findings, *folders):
        table = clinic.table("score", *folders, change=lambda score: ",".join([str(score)] * len(findings)))
        table.write_text(table.read_text().replace("score", ",".join(f"score_{name}" for name in findings)))
        clinic.run("import", "scores", table)

    send("ab", "feed")
    audit(clinic)
    for room in "AB":
        clinic.take("feed/3", room, 3, n=32)
    clinic.run("ingest", clinic.root / "feed/3")
    send("abc", "feed/3")
    output = audit(clinic)
    assert (output["written"], alarms(output)) == (["2026-W13"], {("new_finding", r, "model") for r in "AB"})


def test_erasure_reaches_every_file_and_lasts(clinic):
    clinic.run("compare", clinic.root / "feed/0", clinic.root / "feed/2", "--out", clinic.root / "compared")
    gone = clinic.rows[150]
    query = "SELECT case_id, embedding FROM embeddings JOIN scores USING (case_id) WHERE score = {}::DOUBLE"
    [[case, embedding]] = clinic.run("query", query.format(gone["score"]), "--json")["rows"]

    def holders():
        texts = {
            path: path.read_bytes().decode("latin-1")
            for path in clinic.workspace.rglob("*")
            if path.is_file()
        }
        texts |= {
            path: json.dumps(pq.read_table(path).to_pylist(), default=str)
            for path, text in texts.items()
            if text.startswith("PAR1")
        }
        marks = (case, str(gone["score"]), json.dumps(embedding))
        return {
            path.parent.name
            for path, text in texts.items()
            if "reports" not in path.parts and any(m in text for m in marks)
        }

    assert {"images", "embeddings", "rows", "frozen"} <= holders()
    with pytest.raises(ShiftAuditError, match="No image is of that patient"):
        clinic.run("erase", "--patient", "P150", "--site", "South", *WHO)
    with pytest.raises(ShiftAuditError, match="leave the patient's id out"):
        clinic.run("erase", "--patient", "P150", "--site", "North", "--by", "Lead", "--reason", "p150 asked")
    clinic.run("erase", "--patient", "P150", "--site", "North", *WHO)
    assert holders() == set()

    clinic.take("feed/3", "A", 3, n=1, PatientID="P150")
    clinic.run("ingest", clinic.root / "feed")
    clinic.run("import", "scores", clinic.table("score", "feed/2"))
    clinic.run("compare", clinic.root / "feed/0", clinic.root / "feed/2", "--out", clinic.root / "again")
    assert (holders(), count(clinic)) == (set(), 191)
    assert audit(clinic)["written"] == ["2026-W12-r2"]
    assert "The erasure of" in clinic.run("reproduce", "2026-W12", code=1)
    assert "The erasure of" in clinic.run("reproduce", clinic.root / "compared", code=1)
    assert run("verify", clinic.workspace, "--json")["intact"]


@pytest.mark.parametrize("lost", ["a file", "the manifest", "the night"])
def test_a_store_that_lost_data_is_named_and_refused_until_the_loss_is_accepted(later, original, lost):
    clinic = later
    store = clinic.workspace / "store"
    if lost == "the night":
        shutil.rmtree(store)
        shutil.copytree(original.workspace / "store", store)
    else:
        (store / "manifest.json" if lost == "the manifest" else max(store.glob("images/*"))).unlink()

    assert "store" in run("verify", clinic.workspace, "--json", code=1)["faults"][0]
    for command in (["audit"], ["status"], ["ingest", clinic.root / "feed"]):
        with pytest.raises(ShiftAuditError, match="lost data"):
            clinic.run(*command)
    with untold(Workspace.open(clinic.workspace), "safety") as message:
        assert "Monitoring has stopped" in message.body

    assert ("2026-W13 and every report" in clinic.run("accept-loss", *WHO)) == (lost == "the night")
    clinic.deliver("feed")
    assert (count(clinic, "images JOIN scores USING (case_id)"), alarms(audit(clinic))) == (256, set())
    assert run("verify", clinic.workspace, "--json")["intact"]


def test_an_unmounted_share_is_said_that_night(clinic):
    clinic.plan(f"{PLAN}[[sources]]\nfolder = '../feed'")
    clinic.run("ingest")
    (clinic.root / "feed").rename(clinic.root / "away")
    (clinic.root / "feed").mkdir()
    assert "is mounted" in clinic.run("ingest", code=1)
    assert "is mounted" in clinic.run("status", code=1)
    with untold(Workspace.open(clinic.workspace), "safety") as message:
        assert "is mounted" in message.body
    (clinic.root / "away").replace(clinic.root / "feed")
    clinic.run("ingest")
    clinic.run("status")


def test_new_reports_are_as_readable_as_their_folder(clinic):
    (clinic.workspace / "reports").chmod(0o750)
    audit(clinic, "--week", "2026-W13")
    paths = ("2026-W13", "2026-W13/report.pdf", "index.html")
    assert [stat.S_IMODE((clinic.workspace / "reports" / p).stat().st_mode) for p in paths] == [
        0o750,
        0o640,
        0o640,
    ]


def test_a_p_value_of_zero_is_reproduced():
    assert _same("findings[0].tests[0].p_value", 0.0, np.float64(0))
    assert not _same("findings[0].tests[0].p_value", 0.0, 0.01)


def attempt(command, workspace, disturb):
    def work():
        disturb()
        run(*command, *WHO, "-w", workspace)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
    return child.exitcode


@pytest.mark.parametrize(
    ("command", "left"),
    [(("erase", "--patient", "P150", "--site", "North"), 191), (("withdraw", 1), 0)],
    ids=["erase", "withdraw"],
)
def test_a_correction_that_is_killed_or_fills_the_disk_happens_whole_or_not_at_all(clinic, command, left):
    disturbances = [partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size)) for size in (500, 9000)]
    disturbances += [partial(die_at, step) for step in range(10, 130, 17)]
    outcomes = set()
    for number, disturb in enumerate(disturbances):
        root = shutil.copytree(clinic.workspace, clinic.root / str(number))
        code = attempt(command, root, disturb)
        images = status(Workspace.open(root)).images
        assert (images, len(Archive(root).entries())) in {(192, 4), (left, 5)}
        assert run("verify", root, "--json")["intact"]
        outcomes.add((code != 0, images))
    assert outcomes >= {(True, 192), (True, left)}


def test_a_withdrawn_baseline_fails_status(clinic):
    clinic.run("withdraw", last_number(clinic), *WHO)
    audit(clinic)
    assert "was withdrawn" in clinic.run("status", code=1)


def test_an_older_archive_beside_a_newer_store_is_named(later, original):
    clinic = later
    shutil.rmtree(clinic.workspace / "reports")
    shutil.copytree(original.workspace / "reports", clinic.workspace / "reports")
    shutil.copy(original.workspace / "ledger.jsonl", clinic.workspace)
    assert "ledger is older" in run("verify", clinic.workspace, "--json", code=1)["faults"][0]
    clinic.run("accept-loss", *WHO)
    assert audit(clinic)["written"] == ["2026-W13"]
