"""docs/connect.md, followed step by step against a real PACS."""

import json
import re
import shlex
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from shiftaudit.imaging.writing import write_dicom
from shiftaudit.plan import Plan
from tests import orthanc
from tests.clinic import run
from tests.exports import TINY
from tests.results.senders import oru

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
needs_orthanc = pytest.mark.skipif(not orthanc.PROGRAM.exists(), reason="Orthanc is not unpacked")


def hospital(sample):
    """Four weeks of studies. Each has a result like the sample, and a report. Yields the images."""
    rng = np.random.default_rng(0)
    for folder in ("results", "reports"):
        Path("incoming", folder).mkdir(parents=True)
    for number in range(160):
        accession, ill = f"A{1000 + number}", number % 3 == 0
        day = date(2026, 3, 2) + timedelta(weeks=number // 40, days=number % 5)
        score = round(0.2 + 0.5 * ill + rng.normal(0, 0.07), 2)
        result = sample | {"order": {"accession": accession}, "finished_at": f"{day}T09:04:00Z"}
        result |= {"result": "abnormal" if score >= 0.4 else "normal", "ptx": sample["ptx"] | {"p": score}}
        Path(f"incoming/results/{accession}.json").write_text(json.dumps(result))
        text = "Small apical pneumothorax. No effusion." if ill else "No pneumothorax or effusion."
        report = oru(f"TX|REP||{text}", accession=accession, study=None, sender="RIS")
        Path(f"incoming/reports/{accession}.hl7").write_bytes(report)
        study = {"PatientID": f"P{number}", "StudyDate": f"{day:%Y%m%d}", "StudyTime": "090000"}
        pixels = 0.2 + 0.2 * ill + 0.3 * rng.random((16, 16))
        yield write_dicom(f"../images/{number}.dcm", pixels, AccessionNumber=accession, **study)


@needs_orthanc
@pytest.mark.skipif(not orthanc.is_isolated(), reason="test_orthanc.py runs it, isolated")
def test_the_page(tmp_path, monkeypatch):
    (tmp_path / "workspace").mkdir()
    monkeypatch.chdir(tmp_path / "workspace")
    server = orthanc.Orthanc(tmp_path / "orthanc")
    try:
        for language, text in BLOCK.findall((DOCS / "connect.md").read_text()):
            if language == "json":
                Path("sample.json").write_text(text)
                server.start().load(hospital(json.loads(text)))
                server.start(AuthenticationEnabled=True, RegisteredUsers={"audit": "the password"})
            elif language == "toml":
                plan = text.replace("https://pacs.example/dicom-web", server.url)
                Path("shiftaudit.toml").write_text(f"{plan}\n{TINY}")
            else:
                follow(text, monkeypatch)
    finally:
        server.kill()
    report = json.loads(Path("reports/2026-W13/report.json").read_text())
    assert [(one["scored"], one["median_delay"]) for one in report["arrivals"]] == [(40, 4)]
    assert report["label_agreement"][0]["from_reports"] == 40


def follow(session, monkeypatch):
    """Run each command, and find in its output every line that the page shows."""
    for line in session.splitlines():
        if line.startswith("$ export "):
            monkeypatch.setenv(*shlex.split(line)[2].split("="))
        elif line.startswith("$ shiftaudit "):
            output = run(*shlex.split(line)[2:])
        else:
            assert line in output


@pytest.mark.parametrize("page", ["results.md", "report-labels.md"])
def test_the_plans_in_the_reference_are_valid(page, tmp_path):
    plans = [text for language, text in BLOCK.findall((DOCS / page).read_text()) if language == "toml"]
    for text in plans:
        (tmp_path / "plan.toml").write_text(text)
        assert Plan.from_toml(tmp_path / "plan.toml").products
    assert plans
