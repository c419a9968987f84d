"""Tell a patient's acquisition from what is made from one, and from a test object, by its header."""

import re

from pydicom import Dataset

from shiftaudit.imaging import anatomy, fields, reasons
from shiftaudit.imaging.dicom import image_type, is_lossy, photometric, sop_class_name

_X_RAY = {"CR", "DX", "DR", "MG"}
_TEST_TYPES = {"PHANTOM", "QC", "CALIBRATION", "FLATFIELD"}
_TOMOSYNTHESIS_TYPES = {"TOMOSYNTHESIS", "TOMO", "TOMOPROJ", "TOMOSCOUT"}
_TOMOSYNTHESIS_CLASSES = ("Breast Tomosynthesis", "Breast Projection")

# Codes of PS3.16 CID 7203 (how an image was derived) and CID 7202 (what its source was).
_COPYING_STEPS = {"113040", "121327"}  # Lossy compression; full fidelity.
_COPIED_SOURCES = {"121320", "121330", "121358"}  # The uncompressed, lossy or raw form of the same image.
_COMBINING_STEPS = {"113042", "113046", "113047", "113053", "113062", "113076", "113097"}
"""Sums, ratios, masks, products, differences, segmentations and weightings of energies."""
_PROCESSING_EQUIPMENT = {"109100", "109102"}  # CID 7005
_COMPRESSION = re.compile(r"COMPRESS|LOSSY|LOSSLESS|JPEG|J2K|TRANSCOD", re.IGNORECASE)

# For headers that say what they are only in words.
_RESULT_SERIES = re.compile(r"\b(AI|CAD[EX]?|HEAT ?MAPS?|OVERLAYS?|SALIENCY|RESULTS?|REPORT|FINDINGS)\b")
_SUPPRESSION = re.compile(r"(BONE|RIB)[\W_]*(SUPPRESS|SUBTRACT|REMOV)", re.IGNORECASE)
_SYNTHETIC_SERIES = re.compile(r"\b([CS] ?VIEW|V ?PREVIEW|(INSIGHT|INTELLIGENT) 2D|SYNTHE(TIC|SI[SZ]ED))\b")
_TOMOSYNTHESIS_SERIES = re.compile(r"\bTOMO(SYNTHESIS)? (RECONSTRUCTION|PROJECTION|SLICES?)\b")


def exclusion(dataset: Dataset) -> str | None:
    """The reason for which no product could want this image, if there is one."""
    if _is_test_object(dataset):
        return reasons.TEST_OBJECT
    if _is_drawn_on(dataset):
        return reasons.NOT_ACQUIRED
    if is_synthetic(dataset):
        return None
    if _is_tomosynthesis(dataset):
        return reasons.TOMOSYNTHESIS
    return reasons.DERIVED if _is_made_from_another(dataset) else None


def is_for_processing(dataset: Dataset) -> bool:
    """Whether the image holds the detector's raw values."""
    intent = fields.code(dataset, "PresentationIntentType")
    return intent == "FORPROCESSING" or "For Processing" in sop_class_name(dataset)


def is_synthetic(dataset: Dataset) -> bool:
    """Whether the image is a 2-D mammogram computed from tomosynthesis."""
    named = fields.code(dataset, "Modality") == "MG" and _SYNTHETIC_SERIES.search(_series(dataset))
    return "GENERATED2D" in image_type(dataset) or bool(named)


def _is_test_object(dataset: Dataset) -> bool:
    declared = (fields.code(dataset, keyword) for keyword in ("QualityControlImage", "QualityControlSubject"))
    return (
        "YES" in declared
        or bool(image_type(dataset) & _TEST_TYPES)
        or anatomy.body_part(dataset) == "PHANTOM"
    )


def _is_drawn_on(dataset: Dataset) -> bool:
    """Real radiographs come as secondary captures too, but are neither in colour nor named as results."""
    types, colour = image_type(dataset), not photometric(dataset).startswith("MONOCHROME")
    if colour and "DERIVED" in types and fields.code(dataset, "Modality") in _X_RAY:
        return True
    return _is_secondary(dataset) and bool(_RESULT_SERIES.search(_series(dataset)))


def _is_tomosynthesis(dataset: Dataset) -> bool:
    return bool(
        image_type(dataset) & _TOMOSYNTHESIS_TYPES
        or sop_class_name(dataset).startswith(_TOMOSYNTHESIS_CLASSES)
        or _TOMOSYNTHESIS_SERIES.search(_series(dataset))
    )


def _is_made_from_another(dataset: Dataset) -> bool:
    """Whether the image was made from another, by more than compressing or presenting it.

    DERIVED alone says little: most consoles mark their ordinary images DERIVED\\PRIMARY. And a compressed
    copy may be the only one that a PACS holds.
    """
    types = image_type(dataset)
    steps = _codes(fields.holder(dataset, "DerivationCodeSequence"), "DerivationCodeSequence")
    description = fields.text(dataset, "DerivationDescription")
    suppressed = _SUPPRESSION.search(f"{description} {_series(dataset)}")
    if "DERIVED" in types and (steps & _COMBINING_STEPS or "SUBTRACTION" in types or suppressed):
        return True
    if not _is_secondary(dataset):
        return False
    equipment = fields.items(dataset, "ContributingEquipmentSequence")
    sources = fields.items(fields.holder(dataset, "SourceImageSequence"), "SourceImageSequence")
    if _is_capture(dataset):
        if _purposes(equipment) & _PROCESSING_EQUIPMENT or _purposes(sources) - _COPIED_SOURCES:
            return True
        sources = sources or fields.items(dataset, "ReferencedImageSequence")
    if not sources:
        return False
    if steps:
        return not steps <= _COPYING_STEPS
    if purposes := _purposes(sources):
        return not purposes <= _COPIED_SOURCES
    if description:
        return not _COMPRESSION.search(description)
    return _is_capture(dataset) or not is_lossy(dataset)


def _is_capture(dataset: Dataset) -> bool:
    return "Secondary Capture" in sop_class_name(dataset)


def _is_secondary(dataset: Dataset) -> bool:
    return _is_capture(dataset) or {"DERIVED", "SECONDARY"} <= image_type(dataset)


def _series(dataset: Dataset) -> str:
    return re.sub(r"[\W_]+", " ", fields.text(dataset, "SeriesDescription").upper())


def _codes(dataset: Dataset, sequence: str) -> set[str]:
    return {fields.text(item, "CodeValue") for item in fields.items(dataset, sequence)}


def _purposes(items: list[Dataset]) -> set[str]:
    return {code for item in items for code in _codes(item, "PurposeOfReferenceCodeSequence")}
