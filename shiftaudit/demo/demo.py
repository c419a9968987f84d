"""The demonstration: one scanner is unchanged, three shift, and on the fifth the model starts to miss."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.summary import summarise
from shiftaudit.archive.summary_pages import file_summary
from shiftaudit.audit.compare import Request, compare
from shiftaudit.calendar import monday, sunday, this_week
from shiftaudit.demo.phantoms import phantom, write_model
from shiftaudit.imaging.writing import write_dicom
from shiftaudit.ingest.ingest import Progress, ingest_sources, quietly
from shiftaudit.monitor.freezing import set_baselines
from shiftaudit.monitor.monitoring import audit
from shiftaudit.report.model import Report
from shiftaudit.store import Workspace
from shiftaudit.store.workspace import PLAN

BASELINE_WEEKS, LATER_WEEKS, IMAGES_A_WEEK = 4, 3, 50
USUAL_PREVALENCE = 0.25


@dataclass(frozen=True)
class Room:
    site: str
    model: str
    prevalence: float
    upgraded: bool
    usual_prevalence: float = USUAL_PREVALENCE
    faint: bool = False
    """Its later patients come at an earlier stage, which the model often misses. All are labelled."""


SCANNERS = {
    "none": Room("North", "Room 1", USUAL_PREVALENCE, upgraded=False),
    "prevalence": Room("North", "Room 2", 0.7, upgraded=False),
    "covariate": Room("South", "Room 3", USUAL_PREVALENCE, upgraded=True),
    "mixed": Room("South", "Room 4", 0.7, upgraded=True),
}
"""By the verdict that each should get."""
FAILING = Room("South", "Room 5", 0.45, upgraded=False, usual_prevalence=0.45, faint=True)
"""Its scores suggest fewer ill patients. Its labels show that they are being missed."""

_PLAN = """\
[model]
path = "../model/model.toml"
threshold = 0.5

[[sources]]
folder = "../images"
labels = ["../labels.csv"]
"""


@dataclass(frozen=True)
class Demonstration:
    comparison: Report
    comparison_folder: Path
    weeks: list[Report]
    workspace: Path


def demonstrate(folder: Path, progress: Progress = quietly, more_plan: str = "") -> Demonstration:
    """Compare the later weeks with the first ones, and then monitor the same images week by week."""
    folder = next(f for n in count(1) if not (f := folder if n == 1 else Path(f"{folder}-{n}")).exists())
    root = Workspace.create(folder / "workspace").root
    (root / PLAN).write_text(_PLAN + more_plan)
    workspace, rng = Workspace.open(root), np.random.default_rng(0)
    first = this_week(workspace.plan.time_zone) - BASELINE_WEEKS - LATER_WEEKS
    write_model(folder / "model", rng)
    _write_export(folder, first, rng, progress)

    request = Request(
        reference=folder / "images" / "reference",
        target=folder / "images" / "target",
        labels=(folder / "labels.csv",),
        out=folder / "comparison",
        workspace=root,
    )
    comparison = compare(request, progress=progress)

    for problem in ingest_sources(workspace, progress=progress).problems:
        raise problem
    period = monday(first), sunday(first + BASELINE_WEEKS - 1)
    set_baselines(workspace, *period, by="Safety lead", reason="The first weeks in use", progress=progress)
    archive, last = Archive(root), first + BASELINE_WEEKS + LATER_WEEKS - 1
    written = map(archive.read, audit(workspace, progress=progress).written)
    weeks = [report for report in written if report.kind == "weekly"]
    file_summary(summarise(archive, monday(first + BASELINE_WEEKS), sunday(last)), archive)
    return Demonstration(comparison, folder / "comparison", weeks, folder / "workspace")


def _write_export(folder: Path, first_week: int, rng: np.random.Generator, progress: Progress) -> None:
    labels, number = ["file,label"], 0
    weeks = range(BASELINE_WEEKS + LATER_WEEKS)
    for week in weeks:
        later = week >= BASELINE_WEEKS
        for scanner in (*SCANNERS.values(), FAILING):
            upgraded = later and scanner.upgraded
            for ill in rng.random(IMAGES_A_WEEK) < (
                scanner.prevalence if later else scanner.usual_prevalence
            ):
                number += 1
                name = f"{'target' if later else 'reference'}/{number:05d}.dcm"
                day = np.datetime64(monday(first_week + week)) + rng.integers(5)
                write_dicom(
                    folder / "images" / name,
                    phantom(rng, opacity=ill, sharpened=upgraded, faint=later and scanner.faint),
                    PatientID=f"PHANTOM{number}",
                    PatientSex=rng.choice(["F", "M"]).item(),
                    PatientAge=f"{rng.integers(20, 90):03d}Y",
                    StudyDate=str(day).replace("-", ""),
                    InstitutionName=scanner.site,
                    Manufacturer="Phantom",
                    ManufacturerModelName=scanner.model,
                    SoftwareVersions="2.0" if upgraded else "1.4",
                    ViewPosition="PA",
                )
                if not later or scanner.faint:
                    labels.append(f"{name},{'opacity' if ill else 'normal'}")
        progress("Drawing phantoms", week + 1, len(weeks))
    (folder / "labels.csv").write_text("\n".join(labels) + "\n")
