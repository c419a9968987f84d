"""Who a scanner imaged: exactly for the workspace, and without small counts for a report."""

from collections.abc import Iterable

import numpy as np

from shiftaudit.report.accounts import Volume
from shiftaudit.report.withholding import withhold
from shiftaudit.store import Cases

Population = dict[str, dict[str, tuple[int, int]]]
"""The images and the patients of each sex and each age band."""

_AGE_BANDS = {"0 to 17": 18, "18 to 39": 40, "40 to 64": 65, "65 to 79": 80, "80 or over": np.inf}


def population(cases: Cases) -> Population:
    """The exact counts, which must stay in the workspace."""
    columns = {}
    if "sex" in cases.attributes:
        columns["sex"] = np.array([sex or "Unknown" for sex in cases.attributes["sex"]])
    if "age" in cases.attributes and cases.attributes["age"].dtype != object:
        places = np.digitize(cases.attributes["age"], list(_AGE_BANDS.values()))
        columns["age"] = np.array([*_AGE_BANDS, "Unknown"])[places]
    return {
        name: {
            band: (int((column == band).sum()), len(np.unique(cases.patient[column == band])))
            for band in np.unique(column).tolist()
        }
        for name, column in columns.items()
    }


def added(populations: Iterable[Population]) -> Population:
    """The sum, in which a patient counts once for each scanner."""
    total: Population = {}
    for one in populations:
        for name, bands in one.items():
            for band, (images, patients) in bands.items():
                before = total.setdefault(name, {}).get(band, (0, 0))
                total[name][band] = before[0] + images, before[1] + patients
    return total


def volume(cases: Cases) -> Volume:
    """What one scanner took."""
    shown = {}
    for name, bands in population(cases).items():
        images, patients = ({band: counts[place] for band, counts in bands.items()} for place in (0, 1))
        if cells := {band: count for band, count in withhold(images, patients).items() if count}:
            shown[name] = cells
    return Volume(
        site=cases.site[0],
        scanner=cases.scanner[0],
        images=len(cases),
        patients=len(np.unique(cases.patient)),
        population=shown,
    )
