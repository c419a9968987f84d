"""The body part, view and side of an image, from wherever its header states them."""

import re

from pydicom import Dataset

from shiftaudit.imaging import fields, vocabulary
from shiftaudit.imaging.vocabulary import OTHER, Vocabulary

_NO_STATEMENT = {"", "NA", "NONE", "NULL", "UNKNOWN", "UNSPECIFIED"}
_DESCRIPTIONS = ("AcquisitionDeviceProcessingDescription", "SeriesDescription")
"""The image's own comes first, since one series may hold several views."""
_BREAST_SIDE = re.compile(r"([LR])(?:EFT|IGHT|CC|MLO|ML|LM|XCC[LM]?)?")


def body_part(dataset: Dataset) -> str | None:
    """From its own field, else the code of the anatomic region."""
    stated = _statements(dataset, "BodyPartExamined", "AnatomicRegionSequence")
    return _term(stated, vocabulary.BODY_PARTS)


def view(dataset: Dataset) -> str | None:
    """From its own field, else its code. Where neither is stated, the one view that a description names."""
    stated = _statements(dataset, "ViewPosition", "ViewCodeSequence")
    described = (vocabulary.view_in(fields.text(dataset, keyword)) for keyword in _DESCRIPTIONS)
    return _term(stated, vocabulary.VIEWS) or next(filter(None, described), None)


def laterality(dataset: Dataset) -> str | None:
    """From the image, its frame or its series. For a mammogram, else the side that a description names."""
    for keyword in ("ImageLaterality", "FrameLaterality", "Laterality"):
        stated = fields.text(fields.holder(dataset, keyword), keyword)
        if side := vocabulary.term(stated, vocabulary.LATERALITIES):
            return side
    if fields.code(dataset, "Modality") != "MG":
        return None
    for keyword in ("ViewPosition", *_DESCRIPTIONS):
        matches = map(_BREAST_SIDE.fullmatch, vocabulary.words(fields.text(dataset, keyword)))
        if len(sides := {match[1] for match in matches if match}) == 1:
            return sides.pop()
    return None


def _statements(dataset: Dataset, keyword: str, sequence: str) -> list[str]:
    stated = [fields.text(dataset, keyword)]
    for item in fields.items(fields.holder(dataset, sequence), sequence)[:1]:
        stated += [fields.text(item, "CodeValue"), fields.text(item, "CodeMeaning")]
    return [text for text in stated if vocabulary.squash(text) not in _NO_STATEMENT]


def _term(stated: list[str], terms: Vocabulary) -> str | None:
    """What is stated but unknown is OTHER and not missing, or it would pass every eligibility rule."""
    if not stated:
        return None
    found = (vocabulary.term(text, terms) for text in stated)
    return next((term for term in found if term != OTHER), OTHER)
