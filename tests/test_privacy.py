"""One patient's identifiers are typed everywhere, and must reach nothing that leaves the workspace."""

import csv
import json
import logging
import random
import re
import string
import subprocess
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from shiftaudit.cli import app
from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor.alarms import untold
from shiftaudit.store import Workspace
from tests.clinic import FIRST_MONDAY, Clinic, run

HEADERS = (
    *("InstitutionName", "Manufacturer", "ManufacturerModelName", "StationName", "DeviceSerialNumber"),
    *("DetectorID", "SoftwareVersions", "AcquisitionDeviceProcessingCode", "SeriesDescription"),
    *("StudyDescription", "ProtocolName", "ImageComments", "BodyPartExamined", "ViewPosition", "Modality"),
)
CELLS = ("site", "scanner", "scanner_model", "ward", "software_version", "view", "transfer_syntax", "notes")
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


def plant(clinic, person):
    """Return the uids of the person's images: a run on the usual scanner, and one for each header."""
    start = len(clinic.rows)
    own = {"PatientID": person.number, "PatientName": f"{person.family}^{person.given}"}
    own |= {"PatientSex": "O", "PatientAge": "087Y"}
    texts = {name: person.mangled() for name in ("SoftwareVersions", "AcquisitionDeviceProcessingCode")}
    clinic.take("new", "A", week=3, n=OWN_IMAGES, **own, **texts, StudyInstanceUID="1.2.4.1")
    clinic.take(
        "new",
        "A",
        week=3,
        n=OWN_IMAGES,
        **own,
        StationName=f"{person.given}{person.family}",
        StudyInstanceUID="1.2.4.2",
    )
    for header in HEADERS:
        clinic.take("new", "A", week=3, n=1, **own, **{header: person.mangled()})
    return [row["uid"] for row in clinic.rows[start:]]


def write_tables(clinic, person, uids):
    version, finding, heading, ward = (person.mangled() for _ in range(4))
    scores, labels, attributes = [], [], []
    for row in clinic.rows:
        key, own = {"sop_instance_uid": row["uid"]}, row["uid"] in uids
        scores.append(key | {"score_mass": row["score"], "score_nodule": 1 - row["score"]})
        scores[-1] |= {"model_version": version, f"score_{finding}": 0.9} if own else {"model_version": "1"}
        labels.append(key | {"label": f"mass|{finding}" if own else ["nodule", "mass"][row["label"]]})
        late = row["folder"] == "new"
        attributes.append(key | {"ward": ward if own else ["east", "west"][late], heading: late})
        attributes[-1] |= {"consultant": f"Dr {person.family}" if late else "Dr Other"}
    for cell, row in zip(CELLS, reversed(attributes), strict=False):
        row[cell] = person.mangled()
    for name, rows in {"scores": scores, "labels": labels, "attributes": attributes}.items():
        write_rows(clinic.root / f"{person.family}-{name}.csv", rows)


def write_plan(clinic, person, more=""):
    tables = "\n".join(
        f'{kind} = ["../{person.family}-{kind}.csv"]' for kind in ("scores", "labels", "attributes")
    )
    clinic.plan(f"""
        [model]
        threshold = 0.5
        multi_label = true
        [[sources]]
        folder = "../old"
        [[sources]]
        folder = "../new"
        {tables}
        [[sources]]
        folder = "../{person.number}"
        [eligibility]
        body_parts = ["CHEST", "{person.mangled().replace(",", "")}"]
        [assume]
        grades = ["{person.mangled()}"]
        [columns]
        "{person.given} {person.number}" = "site"
        [aliases]
        "North / A / {person.given}{person.family}" = "North / Room 2"
        "{person.mangled()}" = "South"
        {more}""")


def everything_sent(*folders):
    for path in (path for folder in folders for path in [folder, *folder.rglob("*")] if path.is_file()):
        if path.suffix == ".pdf":
            yield (
                path,
                subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True).stdout,
            )
        else:
            yield path, path.read_text()


@pytest.fixture(scope="module", params=[0])
def planted(request, tmp_path_factory):
    clinic, person = Clinic(tmp_path_factory.mktemp("hospital")), Person(request.param)
    for week in range(3):
        clinic.take("old", "A", week, n=25)
    clinic.take("new", "A", week=3, n=30, upgraded=True)
    write_tables(clinic, person, plant(clinic, person))
    write_plan(clinic, person)
    return clinic, person


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_no_identifier_of_one_patient_leaves_the_workspace(planted, caplog):
    clinic, person = planted
    root, workspace = clinic.root, clinic.workspace
    caplog.set_level(logging.INFO)
    clinic.run("ingest", code=1)  # The third source is not there, which is told to whoever is notified.
    clinic.set_baseline()
    clinic.run("audit")
    last_day = FIRST_MONDAY + timedelta(weeks=4)
    clinic.run("summary", "--from", FIRST_MONDAY, "--to", last_day, "--out", root / "summary")
    tables = [
        (f"--{kind}", root / f"{person.family}-{kind}.csv") for kind in ("scores", "labels", "attributes")
    ]
    clinic.run("compare", root / "old", root / "new", "--out", root / "comparison", *sum(tables, ()))
    with untold(Workspace.open(workspace), "someone") as message:
        notification = message.body

    sent = dict(
        everything_sent(
            workspace / "ledger.jsonl", workspace / "reports", root / "summary", root / "comparison"
        )
    )
    sent |= {"notification": notification, "log": caplog.text}
    assert {place: marks for place, text in sent.items() if (marks := person.found_in(text))} == {}

    assert "unnamed" in notification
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


def test_a_mistake_in_the_plan_is_logged_without_the_names_in_it(tmp_path):
    clinic, person = Clinic(tmp_path), Person(1)
    listed = '[eligibility]\nviews = ["{}, x"]'
    for mistake in (listed, '[aliases]\n"{}" = ""', '[columns]\n"{}" = []', '[model]\n"{}" = "x"'):
        clinic.plan(mistake.format(f"{person.given} {person.number}"))
        with pytest.raises(ShiftAuditError) as caught:
            CliRunner().invoke(app, ["status", "-w", str(clinic.workspace)], catch_exceptions=False)
        assert person.found_in(caught.value.private)
        assert not person.found_in(str(caught.value))
