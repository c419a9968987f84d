"""One name for a scanner model, however its headers spell it."""

import re

from shiftaudit.imaging.results import UNKNOWN_SCANNER

_VENDORS = {
    name: re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)
    for name, pattern in {
        "Agfa": r"agfa(?:.gevaert)?",
        "Canon": "canon",
        "Carestream": "carestream",
        "Fujifilm": r"fuji(?: ?photo)?(?: ?film)?",
        "GE": r"g\.?e|gems|gehc|general electric|gehealthcare",
        "Hologic": "hologic|lorad",
        "Kodak": "kodak",
        "Konica Minolta": "konica(?: ?minolta)?",
        "Philips": "philips",
        "Samsung": "samsung",
        "Shimadzu": "shimadzu",
        "Siemens": "siemens",
        "Topcon": "topcon",
        "Toshiba": "toshiba",
        "Zeiss": "zeiss",
    }.items()
}
_LEGAL_FORM = re.compile(r"(?:[ ,]+(?:inc|ltd|llc|co|corp|corporation|gmbh|ag|oy|s\.?p\.?a)\b\.?)+$", re.I)
_VERSION = re.compile(
    r"[ ,(]+(?:(?:software )?version\b|ads[_ ]\d|(?:v|ver|sw|rel|release)[. ]*\d+\.\d|\d+\.\d+\.\w).*", re.I
)


def split_version(model: str, software: str) -> tuple[str, str]:
    """Part a model name from a software version at its end, so that an upgrade is no new scanner."""
    if match := _VERSION.search(model):
        return model[: match.start()], match[0].strip(" ,()")
    if "." in software and model.endswith(f" {software}"):
        return model.removesuffix(software), software
    return model, ""


def scanner_model(manufacturer: str, model: str) -> str:
    """Manufacturer and model in one spelling, such as "GE Senographe Essential"."""
    manufacturer, model = _recased(_LEGAL_FORM.sub("", manufacturer)), _recased(model)
    for name, pattern in _VENDORS.items():
        if pattern.search(manufacturer) or (not manufacturer and pattern.match(model)):
            manufacturer = name
            model = pattern.sub("", model).strip()
            break
    return f"{manufacturer} {model.removeprefix(f'{manufacturer} ')}".strip() or UNKNOWN_SCANNER


def _recased(name: str) -> str:
    """Words in title case and abbreviations in capitals, whatever case they came in."""
    name = " ".join(re.sub(r'["_]', " ", name).split()).upper()
    return re.sub(r"\b[^\W\d]{4,}\b", lambda word: word[0].capitalize(), name)
