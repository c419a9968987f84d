import numpy as np
import pytest
from pydicom import uid

from shiftaudit.imaging import Reading, Rejection, reasons

CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "ImageType": ["DERIVED", "SECONDARY"]}
COLOUR = {"pixels": np.zeros((8, 8, 3), np.uint8)}
RAW = {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing, "PresentationIntentType": None}
GENERATED = {
    "SOPClassUID": uid.BreastTomosynthesisImageStorage,
    "ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"],
}


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"PresentationIntentType": "FOR PROCESSING"}, reasons.FOR_PROCESSING),
        (RAW, reasons.FOR_PROCESSING),
        (GENERATED, reasons.SYNTHETIC),
        ({"Modality": "MG", "SeriesDescription": "R CC C-View"}, reasons.SYNTHETIC),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 60}, reasons.VOLUME),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "NONE"]}, reasons.TOMOSYNTHESIS),
        ({"SOPClassUID": uid.SegmentationStorage}, reasons.OTHER_OBJECT),
        ({"SOPClassUID": uid.KeyObjectSelectionDocumentStorage}, reasons.OTHER_OBJECT),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage}, reasons.OTHER_OBJECT),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, reasons.NOT_ACQUIRED),
        (CAPTURE | COLOUR, reasons.NOT_ACQUIRED),
        (CAPTURE | {"Modality": "OT", "SeriesDescription": "AI_heatmap"}, reasons.NOT_ACQUIRED),
    ],
)
def test_by_default_only_acquired_images_for_presentation_count(dicom, ingest, keywords, reason):
    assert ingest(dicom(**keywords)) == Rejection("skipped", reason)


@pytest.mark.parametrize(
    ("keywords", "rules"),
    [
        (CAPTURE, {}),
        (CAPTURE | COLOUR | {"Modality": "OP"}, {}),
        ({"SOPClassUID": "1.2.3.4"}, {}),
        ({"Modality": "MG", "ImageType": ["DERIVED", "PRIMARY", "TOMO_2D"]}, {}),
        (RAW, {"for_processing": True}),
        (GENERATED, {"synthetic": True}),
        ({"ViewPosition": "PA", "BodyPartExamined": "THORAX"}, {"views": [" pa"], "body_parts": ["Chest"]}),
        ({"BodyPartExamined": "UPPER_LIMB"}, {"body_parts": ["upper limb"], "modalities": ["dx"]}),
        ({"PatientAge": "018Y"}, {"min_age": 18, "max_age": 18}),
        ({"Modality": None}, {"modalities": ["CR"], "views": ["PA"], "body_parts": ["CHEST"], "min_age": 18}),
    ],
)
def test_these_images_count(dicom, ingest, keywords, rules):
    assert isinstance(ingest(dicom(**keywords), **rules), Reading)


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"modalities": ["MG"]}, reasons.MODALITY),
        ({"views": ["PA", "AP"]}, reasons.VIEW),
        ({"body_parts": ["CHEST"]}, reasons.BODY_PART),
        ({"min_age": 18}, reasons.AGE),
        ({"max_age": 0}, reasons.AGE),
    ],
)
def test_rules_exclude_before_decoding(dicom, ingest, rules, reason):
    undecodable = dicom(ViewPosition="LL", BodyPartExamined="HAND", PatientAge="009Y", Rows=999)
    assert ingest(undecodable).outcome == "broken"
    assert ingest(undecodable, **rules) == Rejection("skipped", reason)
