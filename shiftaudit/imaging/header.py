"""The allow-listed fields of a DICOM header."""

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from pydicom import Dataset, uid

from shiftaudit.imaging import fields, kinds, vocabulary
from shiftaudit.imaging.attributes import parse_age, parse_date, parse_sex
from shiftaudit.imaging.dicom import LOSSY_SYNTAXES, photometric, transfer_syntax
from shiftaudit.imaging.display import first_window
from shiftaudit.imaging.results import FOR_PROCESSING, SYNTHETIC, Header
from shiftaudit.imaging.scanners import scanner_model, split_version

CONFLICTING_POLARITY = "conflicting polarity"
LATERAL_VIEW = "lateral view"

_PLACEHOLDER = re.compile(
    r"|0+|X+|NA|NONE|NULL|NOID|EMPTY|UNKNOWN|REMOVED|REDACTED|DEIDENTIFIED|ANON(?:YMOUS|YMI[SZ]ED|YM)?"
)
_TIME = re.compile(r"([01][0-9]|2[0-3]):?([0-5][0-9])?")
_OFFSET = re.compile(r"([+-])(0[0-9]|1[0-4]):?([0-5][0-9])$")
_VIEW_WORDS = re.compile(r"\b(PA|AP|LAT|LATERAL|[LR]?CC|[LR]?MLO)\b")
_MAX_TEXT = 64


def parse_header(dataset: Dataset, time_zone: tzinfo) -> Header:
    day = _day(dataset, time_zone)
    text = _equipment_text(dataset)
    model, version = split_version(text["ManufacturerModelName"], text["SoftwareVersions"])
    attributes = _patient(dataset, day) | _exposure(dataset) | _encoding(dataset)
    attributes["software_version"] = _code_words(text["SoftwareVersions"]) or _code_words(version)
    attributes["processing_code"] = _code_words(text["AcquisitionDeviceProcessingCode"])
    polarity = (photometric(dataset), fields.code(dataset, "PresentationLUTShape"))
    flags = {
        CONFLICTING_POLARITY: polarity in {("MONOCHROME1", "IDENTITY"), ("MONOCHROME2", "INVERSE")},
        LATERAL_VIEW: attributes["view"] in vocabulary.LATERAL_VIEWS,
        FOR_PROCESSING: kinds.is_for_processing(dataset),
        SYNTHETIC: kinds.is_synthetic(dataset),
    }
    return Header(
        sop_instance_uid=_stated(dataset, "SOPInstanceUID") or None,
        study_instance_uid=_stated(dataset, "StudyInstanceUID") or None,
        series_instance_uid=_stated(dataset, "SeriesInstanceUID") or None,
        accession_number=_stated(dataset, "AccessionNumber") or None,
        patient_id=_stated(dataset, "PatientID") or None,
        institution=text["InstitutionName"] or None,
        scanner_model=scanner_model(text["Manufacturer"], model),
        device=text["DeviceSerialNumber"] or text["StationName"] or text["DetectorID"] or None,
        day=day,
        attributes=attributes,
        flags=tuple(flag for flag, raised in flags.items() if raised),
    )


def stated_view(dataset: Dataset) -> str:
    """The view from its own field, else its code, else the one view that the series is named for."""
    stated = [fields.text(dataset, "ViewPosition")]
    for item in fields.items(dataset, "ViewCodeSequence")[:1]:
        stated += [fields.text(item, "CodeValue"), fields.text(item, "CodeMeaning")]
    for words in (stated[0], fields.text(dataset, "SeriesDescription")):
        named = {vocabulary.VIEWS[word] for word in _VIEW_WORDS.findall(words.upper().replace("_", " "))}
        if len(named) == 1:
            stated += named
    known = (view for view in stated if vocabulary.squash(view) in vocabulary.VIEWS)
    return next(known, stated[0])


def _stated(dataset: Dataset, keyword: str) -> str:
    value = fields.text(dataset, keyword)
    return "" if _PLACEHOLDER.fullmatch(vocabulary.squash(value)) else value


def _words(value: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", value.upper()))


def _equipment_text(dataset: Dataset) -> dict[str, str]:
    """The free-text fields that are kept, each blank if it holds a person's name or this patient's ids.

    The whole name must be there: Mary may well be imaged at St Mary's.
    """
    name = _stated(dataset, "PatientName").partition("=")[0].split("^")[:2]
    identity = [" ".join(name), _stated(dataset, "PatientID"), _stated(dataset, "AccessionNumber")]
    telling = [_words(value) for value in identity if len(vocabulary.squash(value)) >= 5]

    def screened(keyword: str) -> str:
        value = "".join(c if c.isprintable() else " " for c in _stated(dataset, keyword)[:1024])
        if "^" in value or any(words <= _words(value) for words in telling):
            return ""
        return " ".join(value.split())[: 4 * _MAX_TEXT if keyword == "SoftwareVersions" else _MAX_TEXT]

    keywords = ["InstitutionName", "Manufacturer", "ManufacturerModelName", "DeviceSerialNumber"]
    keywords += ["StationName", "DetectorID", "SoftwareVersions", "AcquisitionDeviceProcessingCode"]
    return {keyword: screened(keyword) for keyword in keywords}


def _code_words(value: str) -> str | None:
    """Only the words with a digit or an underscore, which versions and codes have and names do not."""
    words = re.findall(r"[\w.:/+-]+", value, re.ASCII)
    return " ".join(word for word in words if re.search(r"[\d_]", word))[: 2 * _MAX_TEXT] or None


def _day(dataset: Dataset, time_zone: tzinfo) -> date | None:
    stamps = [fields.text(dataset, "AcquisitionDateTime")]
    for event in ("Acquisition", "Content", "Series", "Study"):
        stamps.append(f"{fields.text(dataset, f'{event}Date')} {fields.text(dataset, f'{event}Time')}")
    for stamp in stamps:
        if not (day := parse_date(stamp)):
            continue
        clock = _TIME.match(stamp.partition(" ")[2] or stamp[8:])
        offset = _OFFSET.search(stamp[8:]) or _OFFSET.match(fields.text(dataset, "TimezoneOffsetFromUTC"))
        if not (clock and offset):
            return day
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
        zone = timezone(ahead if offset[1] == "+" else -ahead)
        moment = datetime.combine(day, time(int(clock[1]), int(clock[2] or 0)), zone)
        return moment.astimezone(time_zone).date()
    return None


def _patient(dataset: Dataset, day: date | None) -> dict[str, str | float | None]:
    age = parse_age(fields.text(dataset, "PatientAge"))
    born = parse_date(fields.text(dataset, "PatientBirthDate"))
    if age is None and born and day and born < day:
        # Whole years from the age of two, since a finer age would give the birth date away.
        months = (day.year - born.year) * 12 + day.month - born.month - (day.day < born.day)
        age = parse_age(f"{months}M" if months < 24 else f"{months // 12}Y")
    side = fields.text(dataset, "ImageLaterality") or fields.text(dataset, "Laterality")
    return {
        "sex": parse_sex(fields.text(dataset, "PatientSex")),
        "age": age,
        "implant": {"YES": "yes", "NO": "no"}.get(fields.code(dataset, "BreastImplantPresent")),
        "thickness": _positive(dataset, "BodyPartThickness"),
        "modality": vocabulary.term(fields.text(dataset, "Modality"), vocabulary.MODALITIES),
        "body_part": vocabulary.term(fields.text(dataset, "BodyPartExamined"), vocabulary.BODY_PARTS),
        "view": vocabulary.term(stated_view(dataset), vocabulary.VIEWS),
        "laterality": vocabulary.term(side, vocabulary.LATERALITIES),
    }


def _exposure(dataset: Dataset) -> dict[str, str | float | None]:
    microampere_seconds = _positive(dataset, "ExposureInuAs", limit=1e8)
    return {
        "kvp": _positive(dataset, "KVP", limit=1e3),
        "exposure": microampere_seconds / 1000 if microampere_seconds else _positive(dataset, "Exposure"),
        "exposure_index": _positive(dataset, "ExposureIndex", "RelativeXRayExposure", "Sensitivity"),
        "compression_force": _positive(dataset, "CompressionForce"),
        "pixel_spacing": _positive(dataset, "ImagerPixelSpacing", "PixelSpacing"),
    }


def _encoding(dataset: Dataset) -> dict[str, str | float | None]:
    center, width = first_window(dataset) or (None, None)
    syntax = transfer_syntax(dataset)
    lossy = fields.number(dataset, "LossyImageCompression") == 1 or syntax in LOSSY_SYNTAXES
    return {
        "rows": _positive(dataset, "Rows"),
        "columns": _positive(dataset, "Columns"),
        "bits": _positive(dataset, "BitsStored"),
        "window_center": center,
        "window_width": width,
        "photometric_interpretation": photometric(dataset),
        "transfer_syntax": syntax.name if syntax in uid.AllTransferSyntaxes else vocabulary.OTHER,
        "lossy": "yes" if lossy else "no",
    }


def _positive(dataset: Dataset, *keywords: str, limit: float = 1e5) -> float | None:
    """The first plausible measurement. Consoles write 0 for one that they lack."""
    numbers = (fields.number(dataset, keyword) for keyword in keywords)
    return next((number for number in numbers if number and 0 < number < limit), None)
