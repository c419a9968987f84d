"""What kind of image a header describes."""

import re

from pydicom import Dataset

from shiftaudit.imaging import fields
from shiftaudit.imaging.dicom import image_type, sop_class_name

_SYNTHETIC_SERIES = re.compile(r"\b([CS] ?VIEW|V ?PREVIEW|(INSIGHT|INTELLIGENT) 2D|SYNTHE(TIC|SI[SZ]ED))\b")


def is_for_processing(dataset: Dataset) -> bool:
    intent = fields.code(dataset, "PresentationIntentType")
    return intent == "FORPROCESSING" or "For Processing" in sop_class_name(dataset)


def is_synthetic(dataset: Dataset) -> bool:
    series = re.sub(r"[\W_]+", " ", fields.text(dataset, "SeriesDescription").upper())
    named = fields.code(dataset, "Modality") == "MG" and _SYNTHETIC_SERIES.search(series)
    return "GENERATED2D" in image_type(dataset) or bool(named)
