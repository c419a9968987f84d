import numpy as np
import pytest
from pydicom import uid

from shiftaudit.imaging import Reading, Rejection, read_header, reasons
from shiftaudit.imaging.results import FOR_PROCESSING, SYNTHETIC
from tests.imaging.test_anatomy import item


def made_from(purpose=None, step=None):
    source = item(ReferencedSOPInstanceUID="1.2.3")
    if purpose:
        source.PurposeOfReferenceCodeSequence = [item(CodeValue=purpose)]
    return {"SourceImageSequence": [source], "DerivationCodeSequence": step and [item(CodeValue=step)]}


PRIMARY = {"ImageType": ["DERIVED", "PRIMARY"]}
SECONDARY = {"ImageType": ["DERIVED", "SECONDARY"]}
CAPTURE = SECONDARY | {"SOPClassUID": uid.SecondaryCaptureImageStorage}
COLOUR = {"pixels": np.zeros((8, 8, 3), np.uint8)}
LOSSY = {"LossyImageCompression": "01"}
RAW = {"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing, "PresentationIntentType": None}
GENERATED = {
    "SOPClassUID": uid.BreastTomosynthesisImageStorage,
    "ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"],
}
SOFTWARE = item(PurposeOfReferenceCodeSequence=[item(CodeValue="109102")])


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 60}, reasons.VOLUME),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "NONE"]}, reasons.TOMOSYNTHESIS),
        ({"SOPClassUID": uid.SegmentationStorage}, reasons.OTHER_OBJECT),
        ({"SOPClassUID": uid.KeyObjectSelectionDocumentStorage}, reasons.OTHER_OBJECT),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage}, reasons.OTHER_OBJECT),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, reasons.NOT_ACQUIRED),
        (CAPTURE | COLOUR, reasons.NOT_ACQUIRED),
        (CAPTURE | {"Modality": "OT", "SeriesDescription": "AI_heatmap"}, reasons.NOT_ACQUIRED),
        (CAPTURE | made_from(), reasons.DERIVED),
        (CAPTURE | made_from() | LOSSY, reasons.DERIVED),
        (CAPTURE | made_from() | COLOUR | {"Modality": "OT"}, reasons.DERIVED),
        (CAPTURE | made_from("121322", "113040") | LOSSY, reasons.DERIVED),
        (CAPTURE | {"ContributingEquipmentSequence": [SOFTWARE]}, reasons.DERIVED),
        (CAPTURE | {"ReferencedImageSequence": [item(ReferencedSOPInstanceUID="1.2.3")]}, reasons.DERIVED),
        (SECONDARY | made_from(), reasons.DERIVED),
        (SECONDARY | made_from("121322") | LOSSY, reasons.DERIVED),
        (SECONDARY | made_from() | LOSSY | {"DerivationDescription": "Lines enhanced"}, reasons.DERIVED),
        (PRIMARY | made_from(step="113062"), reasons.DERIVED),
        (PRIMARY | {"SeriesDescription": "Chest PA bone suppression"}, reasons.DERIVED),
        ({"QualityControlImage": "YES"}, reasons.TEST_OBJECT),
        ({"QualityControlSubject": "YES"}, reasons.TEST_OBJECT),
        ({"AnatomicRegionSequence": [item(CodeValue="706342009")]}, reasons.TEST_OBJECT),
    ],
)
def test_what_is_no_patients_acquisition_is_left_out(dicom, ingest, keywords, reason):
    assert ingest(dicom(**keywords)) == Rejection("skipped", reason)


@pytest.mark.parametrize(
    "keywords",
    [
        CAPTURE,
        CAPTURE | COLOUR | {"Modality": "OP"},
        {"SOPClassUID": "1.2.3.4"},
        {"Modality": "MG", "ImageType": ["DERIVED", "PRIMARY", "TOMO_2D"]},
        {"QualityControlImage": "NO", "SeriesDescription": "Soft tissue neck"},
        PRIMARY | made_from("121322"),
        SECONDARY | made_from("121358"),
        SECONDARY | made_from() | LOSSY,
        SECONDARY | made_from("121322", "113040") | LOSSY,
        SECONDARY | made_from() | {"DerivationDescription": "Lossless RLE compression"},
        CAPTURE | made_from("121320", "113040") | LOSSY,
    ],
)
def test_acquisitions_and_their_compressed_copies_are_read(dicom, ingest, keywords):
    assert isinstance(ingest(dicom(**keywords)), Reading)


@pytest.mark.parametrize(
    ("keywords", "flag"),
    [
        (RAW, FOR_PROCESSING),
        ({"PresentationIntentType": "FOR PROCESSING"}, FOR_PROCESSING),
        (GENERATED | made_from("121322"), SYNTHETIC),
        ({"Modality": "MG", "SeriesDescription": "R CC C-View"}, SYNTHETIC),
        ({"ViewPosition": "LL"}, "lateral view"),
    ],
)
def test_images_that_only_some_products_want_are_flagged(dicom, keywords, flag):
    assert read_header(dicom(**keywords)).flags == (flag,)
