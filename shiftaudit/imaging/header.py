"""The allow-listed fields of a DICOM header."""

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from pydicom import Dataset, uid

from shiftaudit.imaging import anatomy, fields, kinds, vocabulary
from shiftaudit.imaging.attributes import parse_age, parse_date, parse_sex
from shiftaudit.imaging.dicom import is_lossy, photometric, transfer_syntax
from shiftaudit.imaging.display import first_window
from shiftaudit.imaging.results import FOR_PROCESSING, SYNTHETIC, Header
from shiftaudit.imaging.scanners import scanner_model, split_version

CONFLICTING_POLARITY = "conflicting polarity"
LATERAL_VIEW = "lateral view"

_PLACEHOLDER = re.compile(
    r"|0+|X+|NA|NONE|NULL|NOID|EMPTY|UNKNOWN|REMOVED|REDACTED|DEIDENTIFIED|ANON(?:YMOUS|YMI[SZ]ED|YM)?"
)
_TIME = re.compile(r"([01][0-9]|2[0-3]):?([0-5][0-9])?:?([0-5][0-9])?")
_OFFSET = re.compile(r"([+-])(0[0-9]|1[0-4]):?([0-5][0-9])$")
_MAX_TEXT = 64


def parse_header(dataset: Dataset, time_zone: tzinfo) -> Header:
    day, second = _acquired(dataset, time_zone)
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
        second=second,
        attributes=attributes,
        flags=tuple(flag for flag, raised in flags.items() if raised),
    )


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


def _acquired(dataset: Dataset, time_zone: tzinfo) -> tuple[date | None, int | None]:
    """The day, and the second of that day."""
    keywords = ("AcquisitionDateTime", "FrameAcquisitionDateTime")
    stamps = [fields.text(fields.holder(dataset, keyword), keyword) for keyword in keywords]
    for event in ("Acquisition", "Content", "Series", "Study"):
        stamps.append(f"{fields.text(dataset, f'{event}Date')} {fields.text(dataset, f'{event}Time')}")
    for stamp in stamps:
        if not (day := parse_date(stamp)):
            continue
        if not (clock := _TIME.match(stamp.partition(" ")[2] or stamp[8:])):
            return day, None
        moment = datetime.combine(day, time(int(clock[1]), int(clock[2] or 0), int(clock[3] or 0)))
        if offset := _OFFSET.search(stamp[8:]) or _OFFSET.match(
            fields.text(dataset, "TimezoneOffsetFromUTC")
        ):
            ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3]))
            zone = timezone(ahead if offset[1] == "+" else -ahead)
            moment = moment.replace(tzinfo=zone).astimezone(time_zone)
        return moment.date(), 3600 * moment.hour + 60 * moment.minute + moment.second
    return None, None


def _patient(dataset: Dataset, day: date | None) -> dict[str, str | float | None]:
    age = parse_age(fields.text(dataset, "PatientAge"))
    born = parse_date(fields.text(dataset, "PatientBirthDate"))
    if age is None and born and day and born < day:
        # Whole years from the age of two, since a finer age would give the birth date away.
        months = (day.year - born.year) * 12 + day.month - born.month - (day.day < born.day)
        age = parse_age(f"{months}M" if months < 24 else f"{months // 12}Y")
    return {
        "sex": parse_sex(fields.text(dataset, "PatientSex")),
        "age": age,
        "implant": {"YES": "yes", "NO": "no"}.get(fields.code(dataset, "BreastImplantPresent")),
        "thickness": _positive(dataset, "BodyPartThickness"),
        "modality": vocabulary.term(fields.text(dataset, "Modality"), vocabulary.MODALITIES),
        "body_part": anatomy.body_part(dataset),
        "view": anatomy.view(dataset),
        "laterality": anatomy.laterality(dataset),
    }


def _exposure(dataset: Dataset) -> dict[str, str | float | None]:
    precise = (_positive(dataset, "ExposureInuAs", limit=1e8) or 0) / 1000
    return {
        "kvp": _positive(dataset, "KVP", limit=1e3),
        "exposure": precise or _positive(dataset, "ExposureInmAs", "Exposure"),
        "exposure_index": _positive(dataset, "ExposureIndex", "RelativeXRayExposure", "Sensitivity"),
        "compression_force": _positive(dataset, "CompressionForce"),
        "pixel_spacing": _positive(dataset, "ImagerPixelSpacing", "PixelSpacing"),
    }


def _encoding(dataset: Dataset) -> dict[str, str | float | None]:
    center, width = first_window(dataset) or (None, None)
    syntax = transfer_syntax(dataset)
    return {
        "rows": _positive(dataset, "Rows"),
        "columns": _positive(dataset, "Columns"),
        "bits": _positive(dataset, "BitsStored"),
        "window_center": center,
        "window_width": width,
        "photometric_interpretation": photometric(dataset),
        "transfer_syntax": syntax.name if syntax in uid.AllTransferSyntaxes else vocabulary.OTHER,
        "lossy": "yes" if is_lossy(dataset) else "no",
    }


def _positive(dataset: Dataset, *keywords: str, limit: float = 1e5) -> float | None:
    """The first plausible measurement. Consoles write 0 for one that they lack."""
    numbers = (fields.number(fields.holder(dataset, keyword), keyword) for keyword in keywords)
    return next((number for number in numbers if number and 0 < number < limit), None)
