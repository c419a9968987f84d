"""Decide from its header whether an image counts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydicom import Dataset

from shiftaudit.imaging import anatomy, fields, reasons, vocabulary
from shiftaudit.imaging.results import FOR_PROCESSING, SYNTHETIC, Header

if TYPE_CHECKING:
    from shiftaudit.plan import Eligibility


def exclusion(dataset: Dataset, header: Header, rules: Eligibility) -> str | None:
    """The reason for which the image does not count, if any. No rule excludes a missing value."""
    if SYNTHETIC in header.flags and not rules.synthetic:
        return reasons.SYNTHETIC
    if FOR_PROCESSING in header.flags and not rules.for_processing:
        return reasons.FOR_PROCESSING
    return _excluded_subject(dataset, header, rules)


def _excluded_subject(dataset: Dataset, header: Header, rules: Eligibility) -> str | None:
    if not _admits(rules.modalities, fields.text(dataset, "Modality"), vocabulary.MODALITIES):
        return reasons.MODALITY
    if not _admits(rules.views, anatomy.view(dataset) or "", vocabulary.VIEWS):
        return reasons.VIEW
    if not _admits(rules.body_parts, anatomy.body_part(dataset) or "", vocabulary.BODY_PARTS):
        return reasons.BODY_PART
    age = header.attributes["age"]
    if isinstance(age, float):
        too_young = rules.min_age is not None and age < rules.min_age
        too_old = rules.max_age is not None and age > rules.max_age
        return reasons.AGE if too_young or too_old else None
    return None


def _admits(allowed: tuple[str, ...], stated: str, terms: vocabulary.Vocabulary) -> bool:
    value = vocabulary.term(stated, terms)
    return not allowed or not value or value in {vocabulary.term(rule, terms) for rule in allowed}
