"""A hospital of tiny images, driven through the command line."""

import copy
import json
import shutil
from datetime import date, timedelta

import numpy as np
from scipy import ndimage
from scipy.special import expit
from typer.testing import CliRunner

from shiftaudit.cli import app
from shiftaudit.imaging.writing import write_dicom
from tests.exports import TINY

FIRST_MONDAY = date(2026, 3, 2)  # 2026-W10


def run(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def verdicts(output, scope="scanner", field="verdict"):
    return {f["name"].split(" / ")[-1]: f[field] for f in output["findings"] if f["scope"] == scope}


class Clinic:
    def __init__(self, root, plan="", seed=3):
        self.root, self.workspace = root, root / "workspace"
        self.rng, self.rows = np.random.default_rng(seed), []
        run("init", self.workspace)
        self.plan(plan)

    def copy(self, folder):
        """The same clinic, in a folder of its own that a test may change."""
        other = copy.deepcopy(self)
        other.root = shutil.copytree(self.root, folder / "clinic")
        other.workspace = other.root / "workspace"
        return other

    def plan(self, text):
        (self.workspace / "shiftaudit.toml").write_text(f"{text}\n{TINY}")

    def take(self, folder, room, week=0, n=40, prevalence=0.3, *, upgraded=False, **keywords):
        """Ill patients are brighter. An upgraded scanner does not smooth its images."""
        for ill in self.rng.random(n) < prevalence:
            uid = f"1.2.3.{len(self.rows) + 1}"
            severity = ill + self.rng.normal(0, 0.25)
            texture = ndimage.gaussian_filter(self.rng.normal(0, 0.1, (16, 16)), 0.4 if upgraded else 1)
            own = {
                "SOPInstanceUID": uid,
                "PatientID": f"P{len(self.rows)}",
                "PatientSex": self.rng.choice(["F", "M"]).item(),
                "StudyDate": f"{FIRST_MONDAY + timedelta(weeks=week, days=int(self.rng.integers(5))):%Y%m%d}",
                "InstitutionName": "North",
                "ManufacturerModelName": room,
                "SoftwareVersions": "2" if upgraded else "1",
            }
            write_dicom(self.root / folder / f"{uid}.dcm", 0.4 + 0.2 * severity + texture, **own | keywords)
            self.rows.append(
                {"uid": uid, "folder": folder, "label": int(ill), "score": expit(8 * severity - 4)}
            )

    def table(self, column, *folders, change=lambda value: value):
        path = self.root / f"{column}-{'-'.join(folders).replace('/', '-')}.csv"
        rows = (f"{r['uid']},{change(r[column])}" for r in self.rows if r["folder"].startswith(folders or ""))
        path.write_text("\n".join([f"sop_instance_uid,{column}", *rows]))
        return path

    def run(self, *arguments, code=0):
        return run(*arguments, "-w", self.workspace, code=code)

    def deliver(self, folder):
        self.run("ingest", self.root / folder)
        self.run("import", "scores", self.table("score", folder))

    def set_baseline(self, first=0, last=2, *more):
        days = (FIRST_MONDAY + timedelta(weeks=first), FIRST_MONDAY + timedelta(weeks=last, days=6))
        who = ("--by", "Safety lead", "--reason", "Steady weeks")
        return self.run("baseline", "set", "--from", days[0], "--to", days[1], *who, *more, "--json")

    def report(self, name):
        return json.loads((self.workspace / "reports" / name / "report.json").read_text())
