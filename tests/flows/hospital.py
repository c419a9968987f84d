"""Six weeks of two scanners, of which one turns brighter, with markers wherever a patient could be named."""

from datetime import timedelta

import numpy as np
import pydicom

from shiftaudit.calendar import monday, this_week
from shiftaudit.imaging.writing import write_dicom
from tests.exports import new_workspace
from tests.networks import write_tiny_graph

BASELINE_WEEKS, LATER_WEEKS, IMAGES_A_WEEK = 4, 2, 30
UID_ROOT = "1.2.826.0.1.7654321987"
MARKERS = ("MARKER", "marker-", "marker^", UID_ROOT)
_PLAN = """\
time_zone = "Asia/Tokyo"
[model]
path = "../model/model.toml"
[alarms]
notify = ["safety"]
[[sources]]
folder = "../MARKER-export"
labels = ["../MARKER-labels.csv"]
"""


class Hospital:
    def __init__(self, folder):
        self.folder, self.export = folder, folder / "MARKER-export"
        self.labels, self.model = folder / "MARKER-labels.csv", write_tiny_graph(folder / "model")
        self.workspace = new_workspace(folder / "the workspace", _PLAN)
        self.first_week = this_week(self.workspace.plan.time_zone) - BASELINE_WEEKS - LATER_WEEKS
        rng, rows = np.random.default_rng(0), ["accession_number,label"]
        for week in range(BASELINE_WEEKS + LATER_WEEKS):
            later = week >= BASELINE_WEEKS
            for scanner in ("Steady", "Changed"):
                for ill in rng.random(IMAGES_A_WEEK) < 0.4:
                    pixels = 0.25 + 0.2 * ill + 0.3 * rng.random((16, 16))
                    if later and scanner == "Changed":
                        pixels[::2] += 0.25
                    self._write(len(rows), pixels, scanner, week, "target" if later else "reference")
                    rows.append(f"MARKER{len(rows)},{'disease' if ill else 'normal'}")
        self.labels.write_text("\n".join(rows[: 1 + 2 * BASELINE_WEEKS * IMAGES_A_WEEK]))
        whole = next((self.export / "target").rglob("*.dcm")).read_bytes()
        (self.export / "target" / "MARKER-broken.dcm").write_bytes(whole[:-100])

    def request(self, name, compute=""):
        """A request file for the compare flow, with a workspace of its own so that it does all the work."""
        workspace = new_workspace(self.folder / name / "workspace")
        with (workspace.root / "shiftaudit.toml").open("a") as plan:
            plan.write(compute)
        path = self.folder / name / "request.toml"
        path.write_text(
            f"reference = '{self.export / 'reference'}'\ntarget = '{self.export / 'target'}'\n"
            f"labels = ['{self.labels}']\nmodel = '{self.model}'\nworkspace = 'workspace'\nout = 'out'\n"
        )
        return path

    def _write(self, number, pixels, scanner, week, part):
        path = write_dicom(
            self.export / part / f"MARKER^FOLDER{number % 3}" / f"MARKER^FILE{number}.dcm",
            pixels,
            PatientName="MARKER^NAME",
            PatientID=f"MARKER-ID{number}",
            AccessionNumber=f"MARKER{number}",
            SOPInstanceUID=f"{UID_ROOT}.1.{number}",
            StudyInstanceUID=f"{UID_ROOT}.2.{number}",
            ReferringPhysicianName="MARKER^DOCTOR",
            ImageComments="MARKER comment",
            StudyDate=f"{monday(self.first_week + week) + timedelta(days=number % 5):%Y%m%d}",
            InstitutionName="North",
            Manufacturer="Acme",
            ManufacturerModelName=scanner,
        )
        dataset = pydicom.dcmread(path)
        dataset.private_block(0x0011, "MARKER CREATOR", create=True).add_new(0x01, "LO", "MARKER private")
        dataset.save_as(path)
