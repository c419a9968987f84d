"""One patient's identifiers are typed everywhere, and must reach nothing that leaves the workspace."""

import csv
import json
import logging
import os
import random
import re
import string
import subprocess
from datetime import timedelta

import pytest
from pydicom.datadict import DicomDictionary
from typer.testing import CliRunner

from shiftaudit.audit.provenance import sha256_of
from shiftaudit.cli import app
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import ingest_sources
from shiftaudit.ingest.requests import about_strays
from shiftaudit.monitor.alarms import untold
from shiftaudit.store import Workspace
from tests.clinic import FIRST_MONDAY, Clinic, run
from tests.results import senders

HEADERS = (
    *("InstitutionName", "Manufacturer", "ManufacturerModelName", "StationName", "DeviceSerialNumber"),
    *("DetectorID", "SoftwareVersions", "AcquisitionDeviceProcessingCode", "BodyPartExamined"),
    *("ViewPosition", "Modality", "PhotometricInterpretation", "SOPClassUID", "ImageType"),
)
"""Each gets an image of its own, since it could hide another or have the image refused."""
CELLS = (
    *("site", "scanner", "scanner_model", "ward", "software_version", "processing_code", "transfer_syntax"),
    *("view", "body_part", "laterality", "modality", "photometric_interpretation", "implant", "notes"),
)
KINDS = ("scores", "labels", "attributes")
OWN_IMAGES = 12
"""More than any count that could be mistaken for one of patients."""


class Person:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.family, self.given = ("".join(self.random.choices("qxzjkvw", k=6)).title() for _ in range(2))
        self.number = "".join(self.random.choices(string.digits[1:], k=7))

    def mangled(self):
        family, given, number = self.family, self.given, self.number
        forms = [f"MRN{number}", f"{given}{family}", f"{family} {given[0]}", f"{family}_{number[:5]}"]
        forms += [f"V2.1 {number}x", f"{given}.{family}1", f"{number[:4]}-{number[4:]}", f"{family}, {given}"]
        return self.random.choice([str.upper, str.lower, str])(self.random.choice(forms))

    def found_in(self, text):
        text = re.sub(r"\b[0-9a-f]{12,}\b|\d*\.\d+(e-?\d+)?", "", text.casefold())  # Hashes and measurements.
        marks = [self.family, self.given, self.number[:5], f"{self.number[:4]}-", f"{self.number[:4]}_"]
        return [mark for mark in marks if mark.casefold() in text]


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def every_header(person, *representations):
    """Every element of the standard that holds such text, but for those that describe the pixels."""
    return {
        keyword: person.mangled()
        for tag, (representation, _, _, _, keyword) in DicomDictionary.items()
        if representation in representations and keyword and 8 <= tag >> 16 < 0x5000 and tag >> 16 != 0x28
        if keyword not in (*HEADERS, "SpecificCharacterSet", "PatientID")
    }


def plant(clinic, person):
    """Return the uids of the person's images: two runs on the usual scanner, and one for each header."""
    start = len(clinic.rows)
    own = {"PatientID": person.number, "PatientName": f"{person.family}^{person.given}"}
    own |= {"PatientSex": "O", "PatientAge": "087Y"}
    texts = {name: person.mangled() for name in ("SoftwareVersions", "AcquisitionDeviceProcessingCode")}
    station = {"StationName": f"{person.given}{person.family}"}
    for study, run_of in enumerate((texts, station)):
        clinic.take("new", "A", week=3, n=OWN_IMAGES, **own, **run_of, StudyInstanceUID=f"1.2.4.{study}")
    coded = [senders.code(person.mangled(), person.mangled(), person.mangled())]
    for headers in (
        *({header: person.mangled()} for header in HEADERS),
        every_header(person, "LO", "SH", "ST", "LT", "UT", "UC", "PN", "AE"),
        every_header(person, "CS"),
        dict.fromkeys(("AnatomicRegionSequence", "ViewCodeSequence", "DerivationCodeSequence"), coded),
    ):
        clinic.take(f"new/{person.mangled()}", "A", week=3, n=1, **own | headers)
    (clinic.root / "new" / f"{person.mangled()}.dcm").write_text(person.mangled())
    return [row["uid"] for row in clinic.rows[start:]]


def write_tables(clinic, person, uids):
    """The tables fill in a negative for everyone else where the person has a finding of their own."""
    version, finding, heading, ward = (person.mangled() for _ in range(4))
    scores, labels, attributes = [], [], []
    for row in clinic.rows:
        key, own = {"sop_instance_uid": row["uid"]}, row["uid"] in uids
        said = {name: person.mangled() for name in ("status", "threshold", "result_time")} if own else {}
        said["model_version"] = version if own else "1"
        found = {"mass": row["score"], "nodule": 1 - row["score"]} | ({finding: 0.9} if own else {})
        scores += [key | said | {"finding": name, "score": score} for name, score in found.items()]
        labels.append(key | {"label_mass": row["label"], "label_nodule": 1 - row["label"]})
        labels[-1] |= {f"label_{finding}": 1, "report": f"{person.mangled()} has a mass."} if own else {}
        late = row["folder"] != "old"
        attributes.append(key | {"ward": ward if own else ["east", "west"][late], heading: late})
        attributes[-1] |= {"consultant": f"Dr {person.family}" if late else "Dr Other"}
    for cell, row in zip(CELLS, reversed(attributes), strict=False):
        row[cell] = person.mangled()
    for name, rows in zip(KINDS, (scores, labels, attributes), strict=True):
        write_rows(clinic.root / f"{person.family}-{name}.csv", rows)

    (refused := clinic.root / "refused").mkdir()
    for number, column in enumerate(
        ("score", "label_mass", "date", "age", "sex", "weight", person.mangled())
    ):
        rows = [{"sop_uid": uids[0], "label_nodule": 1, "score": 0.5, column: person.mangled()}]
        write_rows(refused / f"{person.mangled()}{number}.csv", rows)


def write_messages(clinic, person, uids):
    """A second product. Its results and the reports on the person come in every form, whole and broken."""
    m, (json_uid, hl7_uid, sr_uid, *_) = person.mangled, uids
    usual = (
        {"sop_uid": row["uid"], "vendor": "triage", "findings": [{"121071": "edema", "score": row["score"]}]}
        for row in clinic.rows
        if row["uid"] not in uids
    )
    own = {"sop_uid": json_uid, "vendor": f"triage {m()}", "model_version": m(), "status": m(), m(): m()}
    own |= {"result_time": m(), "findings": [{"121071": m(), "score": 0.9, "threshold": m()}]}
    observations = [f"ST|UID^SOP Instance UID||{hl7_uid}", f"ST|111003^{m()}||{m()}", f"TX|{m()}||{m()}"]
    observations += [f"NM|111012^{m()}|1|87|%", f"CE|121071^{m()}|1|{m()}^{m()}"]
    header = {"Manufacturer": m(), "SoftwareVersions": m(), "SeriesDescription": m(), "AccessionNumber": m()}
    box = [senders.coded(("121071", m()), (m(), m())), senders.num(("111012", m()), 87)]
    content = [*senders.algorithm(f"triage {m()}", m()), senders.item("CONTAINER", ("125007", m()), *box)]
    files = {
        "results/usual.jsonl": "\n".join(map(json.dumps, usual)).encode(),
        f"results/{m()}.json": json.dumps(own).encode(),
        f"results/{m()}-word.json": json.dumps(
            own | {"findings": [{"121071": m(), "score": f"x{m()}"}]}
        ).encode(),
        f"results/{m()}-cut.json": json.dumps(own).encode()[:-9],
        f"results/{m()}.hl7": senders.oru(*observations, accession=m(), study=None, sender=f"triage {m()}"),
        f"results/{m()}-cut.hl7": f"MSH|{m()}".encode(),
        f"new/{m()}.sr": senders.sr(("126000", m()), content, images=[sr_uid], **header),
        f"new/{m()}-cut.sr": senders.sr(("126000", m()), content, **header)[:-9],
        f"reports/{m()}.hl7": senders.oru(
            f"TX|REP||{m()} has \\Z{m()}\\ edema.", study="1.2.4.0", sender=m()
        ),
        f"reports/{m()}.json": json.dumps({"study_uid": "1.2.4.1", "report": f"The {m()} is well."}).encode(),
        f"reports/{m()}.sr": senders.basic_text(f"{m()} has edema.", StudyInstanceUID="1.2.4.1"),
    }
    for name, content in files.items():
        (clinic.root / name).parent.mkdir(exist_ok=True)
        (clinic.root / name).write_bytes(content)


def write_plan(clinic, person):
    """Every setting that takes free text, but for the names that docs/privacy.md says are printed."""
    m = person.mangled
    tables = "\n".join(f'{kind} = ["../{person.family}-{kind}.csv", "../refused"]' for kind in KINDS)
    clinic.plan(f"""
        [products.lung]
        threshold = 0.5
        multi_label = true
        [products.triage]
        scores = ["../results"]
        labels = ["../reports"]
        formerly = "{m()}"
        eligibility = {{ views = ["PA", "{m().replace(",", "")}"] }}
        [products.triage.results]
        sender = "triage"
        finding = "121071"
        missing_finding = "negative"
        text = "{m()}"
        words = {{ "{m()} x" = "failed" }}
        rename = {{ "{m()} x" = "{m()}" }}
        [[sources]]
        folder = "../old"
        [[sources]]
        folder = "../new"
        product = "lung"
        {tables}
        [[sources]]
        folder = "../{person.number}"
        [eligibility]
        body_parts = ["CHEST", "{m().replace(",", "")}"]
        modalities = ["DX", "{m().replace(",", "")}"]
        [assume]
        blank = "negative"
        absent = "negative"
        grades = ["{m()} x"]
        positive = ["{m()}"]
        [reports.phrases]
        "{m()}" = ["{m()}"]
        [alarms]
        notify = ["{m()}"]
        [columns]
        "{person.given} {person.number}" = "site"
        [aliases]
        "North / A / {person.given}{person.family}" = "North / Room 2"
        "{m()}" = "South"
        """)


def everything_sent(*folders):
    for path in (path for folder in folders for path in [folder, *folder.rglob("*")] if path.is_file()):
        if path.suffix == ".pdf":
            yield (
                path,
                subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout,
            )
        else:
            yield path, path.read_text()


@pytest.fixture(
    scope="module", params=[int(seed) for seed in os.environ.get("SHIFTAUDIT_TEST_SEEDS", "0").split()]
)
def planted(request, tmp_path_factory):
    clinic, person = Clinic(tmp_path_factory.mktemp("hospital")), Person(request.param)
    for week in range(3):
        clinic.take("old", "A", week, n=25)
    clinic.take("new", "A", week=3, n=30, upgraded=True)
    uids = plant(clinic, person)
    write_tables(clinic, person, uids)
    write_messages(clinic, person, uids)
    write_plan(clinic, person)
    return clinic, person


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_no_identifier_of_one_patient_leaves_the_workspace(planted, caplog, monkeypatch):
    monkeypatch.setattr("shiftaudit.ingest.nuisance.SAMPLE", 4)
    clinic, person = planted
    root, workspace = clinic.root, clinic.workspace
    caplog.set_level(logging.DEBUG)
    night = ingest_sources(Workspace.open(workspace))
    logged = [
        *night.problems,
        *night.accounting.notices,
        *about_strays(night.strays),
        night.accounting.reasons,
    ]
    logged += [notice for table in night.tables for notice in table.notices]
    clinic.set_baseline()
    clinic.run("audit")
    last_day = FIRST_MONDAY + timedelta(weeks=4)
    clinic.run("summary", "--from", FIRST_MONDAY, "--to", last_day, "--out", root / "summary")
    tables = [part for kind in KINDS for part in (f"--{kind}", root / f"{person.family}-{kind}.csv")]
    clinic.run(
        "compare", root / "old", root / "new", "--out", root / "comparison", "--product", "lung", *tables
    )
    with untold(Workspace.open(workspace), "someone") as message:
        notification = message.body

    sent = dict(
        everything_sent(
            workspace / "ledger.jsonl", workspace / "reports", root / "summary", root / "comparison"
        )
    )
    sent |= {"notification": notification, "log": " ".join([caplog.text, *map(str, logged)])}
    assert {place: marks for place, text in sent.items() if (marks := person.found_in(text))} == {}

    # What was planted did arrive, and would have been shown.
    assert "unnamed" in notification
    assert len(night.problems) > 5
    assert all(person.found_in(problem.private) for problem in night.problems)
    versions = "SELECT count(DISTINCT case_id) FROM scores WHERE product = 'triage' AND source <> ''"
    assert "3" in clinic.run("query", versions).split()  # One each from JSON, HL7 and SR.
    report = clinic.report("2026-W13")
    assert "east in" in str(report["findings"])
    assert "North / Room 2" in [volume["scanner"] for volume in report["volumes"]]
    assert all(not volume["population"] for volume in report["volumes"] if volume["patients"] < 10)
    assert not any(volume["population"].get("sex", {}).get("O") for volume in report["volumes"])
    small = [
        f["target"]
        for f in json.loads(sent[root / "comparison/report.json"])["findings"]
        if f["target"]["patients"] < 10
    ]
    assert small
    assert not any(one["flag_rate"] is not None or one["first_day"] or one["score_shares"] for one in small)
    compared = run("names", "-w", workspace, "--json")["names"]
    used = set(re.findall(r"unnamed [0-9a-f]{8}", " ".join(sent.values())))
    assert used <= compared.keys()
    assert any(person.found_in(clinic.run("names", label)) for label in sorted(used)[:3])

    # With the aliases guessed rightly, the ledger's own settings must not give its hash of the plan.
    entries = map(json.loads, sent[workspace / "ledger.jsonl"].splitlines())
    plan = next(entry["content"] for entry in entries if entry["kind"] == "plan")
    assert sha256_of(plan["settings"] | {"aliases": Workspace.open(workspace).plan.aliases}) != plan["sha256"]


def test_a_mistake_in_the_plan_is_logged_without_the_names_in_it(tmp_path):
    clinic, person = Clinic(tmp_path), Person(1)
    listed = '[eligibility]\nviews = ["{}, x"]'
    twice = '["{0}"]\n["{0}"]'
    for mistake in (listed, twice, '[aliases]\n"{}" = ""', '[columns]\n"{}" = []', '[model]\n"{}" = "x"'):
        clinic.plan(mistake.format(f"{person.given} {person.number}"))
        with pytest.raises(ShiftAuditError) as caught:
            CliRunner().invoke(app, ["status", "-w", str(clinic.workspace)], catch_exceptions=False)
        assert person.found_in(caught.value.private)
        assert not person.found_in(str(caught.value))
