import subprocess
import sys

import pytest
from pydicom import Dataset
from pydicom.sr import Collection
from pydicom.sr.coding import snomed_mapping

from shiftaudit.imaging import anatomy, read_header, vocabulary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")


def item(**keywords):
    dataset = Dataset()
    dataset.update(keywords)
    return dataset


@pytest.mark.parametrize(
    ("group", "sequence", "read"),
    [
        (4010, "ViewCodeSequence", anatomy.view),
        (4014, "ViewCodeSequence", anatomy.view),
        (4009, "AnatomicRegionSequence", anatomy.body_part),
    ],
)
def test_every_standard_code_gives_one_term_by_either_code_or_its_meaning(group, sequence, read):
    terms = vocabulary.VIEWS if read is anatomy.view else vocabulary.BODY_PARTS
    for concept in Collection(f"CID{group}").concepts.values():
        retired = snomed_mapping["SCT"].get(concept.value, concept.value)
        forms = [item(CodeValue=concept.value), item(CodeValue=retired), item(CodeMeaning=concept.meaning)]
        (term,) = {read(item(**{sequence: [form]})) for form in forms}
        assert term not in {None, "OTHER"}
        assert vocabulary.term(term, terms) == term


@pytest.mark.parametrize(
    ("keywords", "view"),
    [
        ({"ViewCodeSequence": [item(CodeValue="399099002")]}, "LMO"),
        ({"ViewCodeSequence": [item(CodeValue="127457009")], "SeriesDescription": "L CC"}, "SPECIMEN"),
        (
            {"ViewCodeSequence": [item(CodeValue="X1", CodeMeaning="Special")], "SeriesDescription": "PA"},
            "OTHER",
        ),
        ({"ViewPosition": "AP_horizontal"}, "AP"),
        ({"ViewPosition": "UNKNOWN"}, None),
        ({"SeriesDescription": "Thorax p.a."}, "PA"),
        ({"SeriesDescription": "Chest postero-anterior"}, "PA"),
        ({"SeriesDescription": "L medio-lateral oblique"}, "MLO"),
        ({"SeriesDescription": "Chest AP at bedside"}, "AP"),
        ({"SeriesDescription": "Thorax p.a. und lat."}, None),
        ({"SeriesDescription": "Thorax pa/seitl."}, None),
        ({"SeriesDescription": "Thorax face et profil"}, None),
        ({"SeriesDescription": "CHEST FRONTAL LATERAL"}, None),
        ({"SeriesDescription": "Torace PA LL"}, None),
        ({"SeriesDescription": "Thorax face profil"}, None),
        ({"SeriesDescription": "Chest lat decub"}, None),
        ({"SeriesDescription": "CHEST 2 VIEWS W LAT"}, None),
        ({"SeriesDescription": "Chest erect + lateral"}, None),
        ({"AcquisitionDeviceProcessingDescription": "CHEST,LAT", "SeriesDescription": "PA, LAT"}, "LATERAL"),
    ],
)
def test_the_view_is_known_other_or_missing(keywords, view):
    assert anatomy.view(item(**keywords)) == view


@pytest.mark.parametrize(
    ("keywords", "part"),
    [
        ({"BodyPartExamined": "NON GRID CHEST"}, "CHEST"),
        ({"BodyPartExamined": "THORAX_BED"}, "CHEST"),
        ({"BodyPartExamined": "CHEST ABDOMEN"}, "CHESTABDOMEN"),
        ({"BodyPartExamined": "CHEST SPINE"}, "OTHER"),
        ({"AnatomicRegionSequence": [item(CodeValue="122494005")]}, "CSPINE"),
        ({"AnatomicRegionSequence": [item(CodeValue="L99", CodeMeaning="Local")]}, "OTHER"),
        ({}, None),
    ],
)
def test_the_body_part_is_known_other_or_missing(keywords, part):
    assert anatomy.body_part(item(**keywords)) == part


@pytest.mark.parametrize(
    ("description", "side"), [("R MAMMOGRAPHY,MLO", "R"), ("LCC", "L"), ("L R CC", None)]
)
def test_a_mammograms_side_may_be_in_its_description(description, side):
    assert anatomy.laterality(item(Modality="MG", AcquisitionDeviceProcessingDescription=description)) == side
    assert anatomy.laterality(item(Modality="DX", AcquisitionDeviceProcessingDescription=description)) is None


def test_functional_groups_are_read(dicom):
    region = item(FrameLaterality="R", AnatomicRegionSequence=[item(CodeValue="76752008")])
    path = dicom(
        SharedFunctionalGroupsSequence=[item(FrameAnatomySequence=[region])],
        PerFrameFunctionalGroupsSequence=[item(PixelMeasuresSequence=[item(PixelSpacing=[0.07, 0.07])])],
        XRay3DAcquisitionSequence=[item(KVP=29, BodyPartThickness=48)],
    )
    expected = {"laterality": "R", "body_part": "BREAST", "pixel_spacing": 0.07, "kvp": 29, "thickness": 48}
    assert expected.items() <= read_header(path).attributes.items()


def test_common_words_need_no_code_tables():
    script = """
import sys
from shiftaudit.imaging.vocabulary import *
print(term("pa", VIEWS), term("", VIEWS), term("Thorax", BODY_PARTS), term("XR", MODALITIES))
print("pydicom" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["PA", "None", "CHEST", "OTHER", "False"]
