"""The allow-list of attributes that may be stored, and parsers for those that tables also supply."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

AGE_CAP = 90.0
"""Ages above this are rare enough to identify a patient."""


@dataclass(frozen=True)
class Attribute:
    """A header field that can explain a shift: of who was imaged, or of how."""

    kind: Literal["population", "acquisition"]
    numeric: bool


_CATEGORY = Attribute("acquisition", numeric=False)
_NUMBER = Attribute("acquisition", numeric=True)

ATTRIBUTES: dict[str, Attribute] = {
    "sex": Attribute("population", numeric=False),
    "age": Attribute("population", numeric=True),
    "implant": Attribute("population", numeric=False),
    "thickness": Attribute("population", numeric=True),
    "modality": _CATEGORY,
    "body_part": _CATEGORY,
    "view": _CATEGORY,
    "laterality": _CATEGORY,
    "software_version": _CATEGORY,
    "processing_code": _CATEGORY,
    "kvp": _NUMBER,
    "exposure": _NUMBER,
    "exposure_index": _NUMBER,
    "compression_force": _NUMBER,
    "pixel_spacing": _NUMBER,
    "rows": _NUMBER,
    "columns": _NUMBER,
    "bits": _NUMBER,
    "window_center": _NUMBER,
    "window_width": _NUMBER,
    "photometric_interpretation": _CATEGORY,
    "transfer_syntax": _CATEGORY,
    "lossy": _CATEGORY,
}

_SEXES = {"F": "F", "FEMALE": "F", "WOMAN": "F", "W": "F", "M": "M", "MALE": "M", "MAN": "M"}
_SEXES |= {"O": "O", "OTHER": "O"}
_AGE = re.compile(
    r"([0-9]{1,5}(?:[.,][0-9]+)?) *(?:(Y)(?:EARS?|RS?)?|(M)(?:ONTHS?)?|(W)(?:EEKS?)?|(D)(?:AYS?)?)?"
)
_PER_YEAR = {"Y": 1.0, "M": 12.0, "W": 365.25 / 7, "D": 365.25}
_DATE = re.compile(r"([0-9]{4})(?:([0-9]{2})([0-9]{2})|[-./]([0-9]{1,2})[-./]([0-9]{1,2})(?![0-9]))")
_PLACEHOLDER_DATES = {date(1900, 1, 1), date(1901, 1, 1), date(1970, 1, 1)}


def parse_sex(text: str) -> str | None:
    """Return "F", "M" or "O", or None for anything else."""
    return _SEXES.get(text.strip().upper())


def parse_age(text: str) -> float | None:
    """Return years, capped at 90, from `043Y`, `18M` or `43`; None if implausible."""
    text = text.strip().upper()
    match = _AGE.fullmatch(text)
    if not match or text in {"000Y", "000"}:  # What de-identifiers write; infants have days or months.
        return None
    unit = next(filter(None, match.groups()[1:]), "Y")
    years = float(match[1].replace(",", ".")) / _PER_YEAR[unit]
    return min(round(years, 2), AGE_CAP) if years <= 120 else None


def parse_date(text: str) -> date | None:
    """Return the day of a year-first date or date-time; None if implausible or a placeholder."""
    match = _DATE.match(text.strip())
    if not match:
        return None
    try:
        day = date(*(int(part) for part in match.groups() if part))
    except ValueError:
        return None
    # Some de-identified sets move their dates two centuries ahead.
    return day if 1900 <= day.year < 2300 and day not in _PLACEHOLDER_DATES else None
