"""Decide from its header whether an image counts."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pydicom import Dataset

from shiftaudit.imaging import fields, reasons, vocabulary
from shiftaudit.imaging.dicom import image_type, photometric, sop_class_name
from shiftaudit.imaging.header import stated_view
from shiftaudit.imaging.results import FOR_PROCESSING, SYNTHETIC, Header

if TYPE_CHECKING:
    from shiftaudit.plan import Eligibility

_X_RAY = {"CR", "DX", "DR", "MG"}
_RESULT_SERIES = re.compile(r"\b(AI|CAD[EX]?|HEAT ?MAPS?|OVERLAYS?|SALIENCY|RESULTS?|REPORT|FINDINGS)\b")
_TOMOSYNTHESIS_SERIES = re.compile(r"\bTOMO(SYNTHESIS)? (RECONSTRUCTION|PROJECTION|SLICES?)\b")
_TOMOSYNTHESIS_TYPES = {"TOMOSYNTHESIS", "TOMO", "TOMOPROJ", "TOMOSCOUT"}
_TOMOSYNTHESIS_CLASSES = ("Breast Tomosynthesis", "Breast Projection")


def exclusion(dataset: Dataset, header: Header, rules: Eligibility) -> str | None:
    """The reason for which the image does not count, if any. No rule excludes a missing value."""
    return _excluded_kind(dataset, header, rules) or _excluded_subject(dataset, header, rules)


def _excluded_kind(dataset: Dataset, header: Header, rules: Eligibility) -> str | None:
    kind, types = sop_class_name(dataset), image_type(dataset)
    modality = fields.code(dataset, "Modality")
    series = re.sub(r"[\W_]+", " ", fields.text(dataset, "SeriesDescription").upper())

    # Real radiographs come as secondary captures too, but are neither drawn on in colour nor named so.
    colour = not photometric(dataset).startswith("MONOCHROME")
    if colour and modality in _X_RAY and "DERIVED" in types:
        return reasons.NOT_ACQUIRED
    if ("Secondary Capture" in kind or {"DERIVED", "SECONDARY"} <= types) and _RESULT_SERIES.search(series):
        return reasons.NOT_ACQUIRED

    if SYNTHETIC in header.flags:
        if not rules.synthetic:
            return reasons.SYNTHETIC
    elif (
        types & _TOMOSYNTHESIS_TYPES
        or kind.startswith(_TOMOSYNTHESIS_CLASSES)
        or _TOMOSYNTHESIS_SERIES.search(series)
    ):
        return reasons.TOMOSYNTHESIS

    raw = FOR_PROCESSING in header.flags
    return reasons.FOR_PROCESSING if raw and not rules.for_processing else None


def _excluded_subject(dataset: Dataset, header: Header, rules: Eligibility) -> str | None:
    if not _admits(rules.modalities, fields.text(dataset, "Modality"), vocabulary.MODALITIES):
        return reasons.MODALITY
    if not _admits(rules.views, stated_view(dataset), vocabulary.VIEWS):
        return reasons.VIEW
    if not _admits(rules.body_parts, fields.text(dataset, "BodyPartExamined"), vocabulary.BODY_PARTS):
        return reasons.BODY_PART
    age = header.attributes["age"]
    if isinstance(age, float):
        too_young = rules.min_age is not None and age < rules.min_age
        too_old = rules.max_age is not None and age > rules.max_age
        return reasons.AGE if too_young or too_old else None
    return None


def _admits(allowed: tuple[str, ...], stated: str, terms: dict[str, str]) -> bool:
    value = vocabulary.canonical(stated, terms)
    return not allowed or not value or value in {vocabulary.canonical(rule, terms) for rule in allowed}
