"""A real PACS. The first test runs the others, and docs/connect.md, in a namespace that has only loopback."""

import csv
import json
import logging
import os
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.writing import write_dicom
from shiftaudit.ingest.ingest import ingest_sources, run_locally
from shiftaudit.ingest.sources import list_files
from shiftaudit.pacs import DicomWeb
from tests import orthanc
from tests.clinic import run
from tests.exports import new_workspace, stored
from tests.results.senders import measurement_report

pytestmark = pytest.mark.skipif(
    not orthanc.PROGRAM.exists(), reason="Orthanc is not unpacked; .ci/run does that"
)
inside = pytest.mark.skipif(not orthanc.is_isolated(), reason="the first test runs it, isolated")

UID_ROOT, PASSWORD = "1.2.826.0.1.7654321987", "MARKER-password"
MONDAY, IMAGES = date(2026, 3, 2), 64
SETTINGS = {
    "LimitFindResults": 10,
    "LimitFindInstances": 10,
    "AuthenticationEnabled": True,
    "RegisteredUsers": {"audit": PASSWORD},
}


@pytest.mark.skipif(orthanc.is_isolated(), reason="already isolated")
def test_with_only_loopback():
    if not orthanc.can_be_isolated():
        pytest.skip("network namespaces are not allowed here")
    command = [*orthanc.ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    command.append(f"{Path(__file__).parents[2] / 'results' / 'test_walkthrough.py'}::test_the_page")
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout
    assert "5 passed, 1 skipped" in finished.stdout


def write_study(folder, number, day, *, brighter=False):
    """An image, and the AI's report on it. Returns the line of its label."""
    rng = np.random.default_rng(number)
    ill = rng.random() < 0.4
    study = {
        "StudyInstanceUID": f"{UID_ROOT}.2.{number}",
        "PatientName": "MARKER^NAME",
        "PatientID": f"MARKER{number}",
        "AccessionNumber": f"MARKER{number}",
        "StudyDate": f"{day:%Y%m%d}",
        "PatientAge": "050Y",
        "StudyTime": f"{rng.integers(24):02}30",
    }
    pixels = 0.2 + 0.2 * ill + 0.3 * rng.random((16, 16)) + 0.25 * brighter * (np.arange(16) % 2)
    image = {"SOPInstanceUID": f"{UID_ROOT}.1.{number}", "Manufacturer": "Acme", "InstitutionName": "North"}
    write_dicom(folder / f"{number}.dcm", pixels, **study, **image)
    percent = round(float(np.clip(30 + 40 * ill + rng.normal(0, 15), 1, 99)))
    sent = {"ContentDate": study["StudyDate"], "ContentTime": "235900"}
    (folder / f"{number}.sr").write_bytes(measurement_report([("Effusion", percent)], **study, **sent))
    return f"MARKER{number},{int(ill)}\n"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Two weeks, of which the second is brighter. Every day has more studies than the server will list."""
    export, labels = tmp_path_factory.mktemp("MARKER"), "accession_number,label\n"
    for number in range(IMAGES):
        week = number % 2
        day = MONDAY + timedelta(days=7 * week + number // 2 % 2)
        labels += write_study(export / f"week{week}", number, day, brighter=week)
    (export.parent / "labels.csv").write_text(labels)
    return export


@pytest.fixture(scope="module")
def server(export, tmp_path_factory):
    server = orthanc.Orthanc(tmp_path_factory.mktemp("orthanc"))
    try:
        server.start().load(export.glob("*/*"))
        yield server.start(**SETTINGS)
    finally:
        server.kill()


@pytest.fixture
def pacs(server, monkeypatch):
    monkeypatch.setenv("SHIFTAUDIT_PACS", f"audit:{PASSWORD}")
    monkeypatch.setattr("shiftaudit.ingest.sources.server.BACK_OFF_SECONDS", 0.01)
    monkeypatch.setattr("shiftaudit.ingest.nuisance.SAMPLE", 4)
    return server


def monitoring(path, pacs):
    return new_workspace(path, f'[[sources]]\ndicomweb = "{pacs.url}?since=2026-03-01"\nsite = "North"')


def leaks(folder, *texts):
    files = [path for path in folder.rglob("*") if path.is_file()]
    kept = [
        str(pq.read_table(p).to_pylist()).encode() if p.suffix == ".parquet" else p.read_bytes()
        for p in files
    ]
    everything = b"".join([*kept, *(text.encode() for text in texts)])
    # Keys are stored in small letters before they are hashed.
    return re.findall(rb"MARKER|marker\d|" + UID_ROOT.encode(), everything)


@inside
def test_a_capped_pacs_gives_the_findings_that_a_folder_gives(pacs, export, tmp_path):
    def compare(name, reference, target):
        workspace = new_workspace(tmp_path / name / "workspace").root
        options = [
            "--labels",
            export.parent / "labels.csv",
            "--out",
            tmp_path / name / "out",
            "-w",
            workspace,
        ]
        run("compare", reference, target, *options)
        return json.loads((tmp_path / name / "out" / "report.json").read_text())

    from_folder = compare("folder", export / "week0", export / "week1")
    from_pacs = compare("pacs", f"{pacs.url}?until=2026-03-08", f"{pacs.url}?since=2026-03-09")
    assert from_pacs["findings"][0]["verdict"] == "covariate"
    assert from_pacs["findings"] == from_folder["findings"]
    assert from_pacs["files"] == from_folder["files"]
    assert leaks(tmp_path / "pacs") == []


@inside
def test_a_server_killed_in_mid_run_loses_and_doubles_nothing(pacs, export, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    workspace = monitoring(tmp_path / "workspace", pacs)

    def killing(shards):
        yield from run_locally(shards[:1])
        pacs.kill()
        yield from run_locally(shards[1:])

    try:
        (problem,) = ingest_sources(workspace, run=killing).problems
    finally:
        pacs.start(**SETTINGS)
    assert "did not answer" in str(problem)
    assert 0 < len(stored(workspace)) < IMAGES

    second, third = (run("ingest", "-w", workspace.root, "--json") for _ in range(2))
    assert (second["duplicate"], second["broken"]) == (0, 0)
    assert (third["ingested"], third["already_seen"]) == (0, 2 * IMAGES)
    cases = stored(workspace)
    assert len(cases) == len(set(cases.case)) == IMAGES
    assert np.isfinite(cases.scores).all()

    run("review", "--week", "2026-W11", "--size", 6, "--out", tmp_path / "review.csv", "-w", workspace.root)
    drawn = list(csv.DictReader((tmp_path / "review.csv").read_text().splitlines()))
    assert len(drawn) == 6
    assert all(int(row["sop_instance_uid"].removeprefix(f"{UID_ROOT}.1.")) % 2 for row in drawn)
    assert f"{UID_ROOT}.1." in run("locate", cases.case[0], pacs.url, "-w", workspace.root)
    assert leaks(workspace.root, caplog.text, str(problem)) == []


@inside
def test_the_nightly_flow_takes_its_password_from_a_secret_and_tells_prefect_nothing(
    server, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    os.environ |= {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_SERVER_EPHEMERAL_ENABLED": "true"}
    os.environ["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "200"
    os.environ["PREFECT_SERVER_UI_ENABLED"] = "false"
    from prefect.blocks.system import Secret  # Prefect reads those settings as it is imported.
    from prefect.logging.handlers import APILogWorker

    from flows.nightly_ingest import nightly_ingest

    workspace = monitoring(tmp_path / "workspace", server)
    assert "refused access" in nightly_ingest(str(workspace.root), return_state=True).message
    Secret(value=f"audit:{PASSWORD}").save("shiftaudit-pacs")
    nightly_ingest(str(workspace.root))
    APILogWorker.drain_all()

    assert len(stored(workspace)) == IMAGES
    database = b"".join(path.read_bytes() for path in tmp_path.glob("prefect/prefect.db*"))
    assert b"refused access" in database
    assert b"Files: " in database
    assert leaks(tmp_path, caplog.text) == []


@inside
def test_studies_with_no_time_and_a_study_past_the_cap_are_listed_whole(tmp_path):
    pixels, day = np.zeros((2, 2)), {"StudyDate": "20260302"}
    paths = [write_dicom(tmp_path / f"a{n}", pixels, PatientID=f"P{n}", **day) for n in range(25)]
    paths += [
        write_dicom(tmp_path / f"b{n}", pixels, PatientID="Q", StudyInstanceUID="1.2", **day)
        for n in range(25)
    ]
    server = orthanc.Orthanc(tmp_path / "orthanc")
    try:
        server.start(LimitFindResults=10, LimitFindInstances=10).load(paths)
        listing = list_files(DicomWeb(url=server.url))
        assert (len({entry.id for entry in listing.entries}), listing.doubt) == (50, None)

        server.load(write_dicom(tmp_path / f"c{n}", pixels, PatientID="Q", **day) for n in range(12))
        with pytest.raises(ShiftAuditError, match="may have held studies back"):
            raise list_files(DicomWeb(url=server.url)).doubt
    finally:
        server.kill()
