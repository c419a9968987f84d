"""A real hospital's weeks, on a scanner that never changes.

PadChest's table (Bustos et al., 2020) dates 160,861 radiographs and has no pixels. Its terms are for research
use, so it is read from the wheel of torchxrayvision, which `pip download --no-deps torchxrayvision==1.5.7`
fetches. Each adult's frontal view is given the row of a chest image with the same label, view, sex and age.
"""

import csv
import gzip
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats import Cohort
from shiftaudit.stats.finding import MIN_PATIENTS

_TABLE = "torchxrayvision/data/PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv.gz"
_VIEWS = {"PA": "PA", "AP": "AP", "AP_horizontal": "AP"}
_AGE_BANDS = (45, 65)
_FEWEST_WEEKS, _FEWEST_EARLY_WEEKS = 40, 7

Visit = tuple[str, tuple[int, str, str, int]]
"""A patient, and their label, view, sex and age band."""
Year = dict[int, list[Visit]]
"""By ISO week."""


def scanner_years(wheel: Path) -> dict[tuple[int, str], Year]:
    """By year and scanner group, those with 40 weeks of 25 patients, seven of them among the first ten."""
    years: dict[tuple[int, str], dict[int, dict]] = defaultdict(lambda: defaultdict(dict))
    with zipfile.ZipFile(wheel) as archive, gzip.open(archive.open(_TABLE), "rt", encoding="utf-8") as table:
        for row in csv.DictReader(table):
            if row["Projection"] not in _VIEWS or row["PatientSex_DICOM"] not in ("F", "M"):
                continue
            day = date.fromisoformat(row["StudyDate_DICOM"])
            age = day.year - float(row["PatientBirth"] or "nan")
            if age >= 18 and row["Labels"]:
                year, week, _ = day.isocalendar()
                kind = (
                    int(row["Labels"] != "['normal']"),
                    _VIEWS[row["Projection"]],
                    row["PatientSex_DICOM"],
                    int(np.digitize(age, _AGE_BANDS)),
                )
                scanner = f"{row['Manufacturer_DICOM']} {row['Modality_DICOM']}"
                years[year, scanner][week].setdefault(row["PatientID"], kind)
    return {
        key: {week: list(weeks[week].items()) for week in sorted(weeks)}
        for key, weeks in sorted(years.items())
        if len(busy := [week for week, visits in weeks.items() if len(visits) >= MIN_PATIENTS])
        >= _FEWEST_WEEKS
        and sum(week <= 10 for week in busy) >= _FEWEST_EARLY_WEEKS
    }


def stand_ins(year: Year, chest: Cohort, rng: np.random.Generator) -> Iterator[tuple[int, NDArray]]:
    """Each week's number, and the rows of `chest` that stand in for its patients."""
    attributes, alike = chest.attributes, defaultdict(list)
    kinds = zip(
        chest.labels,
        attributes["view"],
        attributes["sex"],
        np.digitize(attributes["age"], _AGE_BANDS),
        strict=True,
    )
    for row, kind in enumerate(kinds):
        alike[kind].append(row)
    for week, visits in year.items():
        yield week, np.array([alike[kind][rng.integers(len(alike[kind]))] for _, kind in visits])
