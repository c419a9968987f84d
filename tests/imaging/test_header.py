import math
from datetime import UTC, date
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.datadict import DicomDictionary
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from shiftaudit.imaging import ATTRIBUTES, read_header
from shiftaudit.imaging.header import parse_header

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydicom")

GROUPS = {0x0008, 0x0010, 0x0018, 0x0020, 0x0028}
VRS = {Tag(tag): entry[0][:2] for tag, entry in DicomDictionary.items() if tag >> 16 in GROUPS}
del VRS[Tag("SpecificCharacterSet")]


def filled_with(value):
    """A dataset in which every element of the groups that are read holds the same bytes."""
    return Dataset(
        {tag: RawDataElement(tag, vr, len(value), value, 0, False, True) for tag, vr in VRS.items()}
    )


def test_attributes_are_read_in_their_units(dicom):
    stated = {"PatientSex": "F", "PatientAge": "061Y", "ViewPosition": "MLO", "ImageLaterality": "L"}
    stated |= {"KVP": 0, "Exposure": 2, "ExposureInuAs": 2400, "ImagerPixelSpacing": [0.1, 0.1]}
    stated |= {"CompressionForce": 90, "BreastImplantPresent": "NO", "SoftwareVersions": ["Acme OS", "V2.1"]}
    expected = {"sex": "F", "age": 61, "view": "MLO", "laterality": "L", "kvp": None, "exposure": 2.4}
    expected |= {"pixel_spacing": 0.1, "compression_force": 90, "implant": "no", "software_version": "V2.1"}
    expected |= {"rows": 48, "columns": 40, "bits": 12, "window_width": 4096, "lossy": "no"}
    attributes = read_header(dicom(**stated)).attributes
    assert {name: attributes[name] for name in expected} == expected


def test_age_falls_back_on_the_birth_date(dicom):
    path = dicom(PatientAge="000Y", PatientBirthDate="19700615", StudyDate="20200614")
    assert read_header(path).attributes["age"] == 49


def test_the_view_falls_back_on_its_code_then_on_the_series_name(dicom):
    code = Dataset()
    code.CodeValue = "399162004"
    assert read_header(dicom(ViewCodeSequence=[code])).attributes["view"] == "CC"
    assert read_header(dicom(SeriesDescription="W Chest lat")).attributes["view"] == "LATERAL"
    assert read_header(dicom(SeriesDescription="Chest PA and LAT")).attributes["view"] is None


@pytest.mark.parametrize(
    ("keywords", "day"),
    [
        ({"AcquisitionDate": "20260301", "ContentDate": "20260302", "StudyDate": "20260304"}, 1),
        ({"AcquisitionDate": "00000000", "ContentDate": "20260302", "SeriesDate": "20260303"}, 2),
        ({"SeriesDate": "2026.03.03", "StudyDate": "20260304"}, 3),
        ({"StudyDate": "20260304", "StudyTime": "233000"}, 4),
        ({"StudyDate": "20260304", "TimezoneOffsetFromUTC": "-0500"}, 4),
        ({"StudyDate": "20260304", "StudyTime": "233000", "TimezoneOffsetFromUTC": "-0500"}, 5),
        ({"AcquisitionDateTime": "20260304013000.25+0900", "StudyDate": "20260304"}, 3),
    ],
)
def test_the_day_is_that_of_acquisition_in_the_plans_time_zone(dicom, keywords, day):
    assert read_header(dicom(**keywords), ZoneInfo("Europe/Berlin")).day == date(2026, 3, day)


def test_the_time_of_day_is_in_the_plans_time_zone(dicom):
    berlin = ZoneInfo("Europe/Berlin")
    assert read_header(dicom(AcquisitionDateTime="20260304013005+0000"), berlin).second == 2.5 * 3600 + 5
    assert read_header(dicom(StudyDate="20260304", StudyTime="0001"), berlin).second == 60
    assert read_header(dicom(StudyDate="20260304"), berlin).second is None


@pytest.mark.parametrize(
    ("manufacturer", "model", "name"),
    [
        ("FUJI PHOTO FILM Co., ltd.", "5000", "Fujifilm 5000"),
        ("FUJIFILM Corporation", None, "Fujifilm"),
        ("GE MEDICAL SYSTEMS", "Senographe Essential VERSION ADS_53.40", "GE Senographe Essential"),
        ('"GE Healthcare"', '"SENOGRAPHE  ESSENTIAL"', "GE Senographe Essential"),
        ("General Electric", "Senograph 2000D ADS_17.4.5", "GE Senograph 2000D"),
        ("SIEMENS", "Siemens FD-X", "Siemens FD-X"),
        ("ACME, Inc.", "DR 600 v2.1", "Acme DR 600"),
        (None, "Supria", "Supria"),
        ("", "unknown", "Unknown scanner"),
    ],
)
def test_a_scanner_model_has_one_spelling_without_its_version(dicom, manufacturer, model, name):
    assert read_header(dicom(Manufacturer=manufacturer, ManufacturerModelName=model)).scanner_model == name


def test_a_version_inside_the_model_name_becomes_the_software_version(dicom):
    header = read_header(dicom(ManufacturerModelName="Senographe DS VERSION ADS_43.10.1"))
    assert header.attributes["software_version"] == "ADS_43.10.1"


def test_the_device_is_the_first_of_serial_station_and_detector(dicom):
    assert read_header(dicom(DeviceSerialNumber="007", StationName="ROOM1")).device == "007"
    assert (
        read_header(dicom(DeviceSerialNumber="0000", StationName="ROOM1", DetectorID="D")).device == "ROOM1"
    )
    assert read_header(dicom(DetectorID="D")).device == "D"


@pytest.mark.parametrize("placeholder", ["", "ANONYMOUS", "Anonymized", "n/a", "000000"])
def test_a_placeholder_is_no_patient(dicom, placeholder):
    assert read_header(dicom(PatientID=placeholder)).patient_id is None


def test_identifiers_are_kept_as_text_and_out_of_the_repr(dicom):
    header = read_header(dicom(PatientID="00731", AccessionNumber="A954", SOPInstanceUID="1.2.888"))
    assert (header.patient_id, header.accession_number, header.sop_instance_uid) == (
        "00731",
        "A954",
        "1.2.888",
    )
    assert not any(value in repr(header) for value in ("731", "954", "888", header.study_instance_uid))


@pytest.mark.parametrize("marker", [b"MARKER^NAME", b"Marker Name", b"MARKER", b"MARKER12345"])
def test_a_patients_name_or_id_typed_into_every_field_is_dropped(marker):
    assert "MARKER" not in repr(parse_header(filled_with(marker), UTC)).upper()


def test_another_persons_name_reaches_no_attribute():
    dataset = filled_with(b"MARKER NAME")
    del dataset.PatientName, dataset.PatientID, dataset.AccessionNumber
    assert "MARKER" not in repr(parse_header(dataset, UTC).attributes)


def test_a_hospital_may_share_part_of_a_patients_name(dicom):
    assert (
        read_header(dicom(PatientName="MARKER^NAME", InstitutionName="St Marker")).institution == "St Marker"
    )


@given(st.binary(max_size=40) | st.text("0123456789.,+-eE\\ Yinfa", max_size=24).map(str.encode))
def test_any_header_values_give_valid_attributes(value):
    attributes = parse_header(filled_with(value), UTC).attributes
    assert attributes.keys() == ATTRIBUTES.keys()
    for name, found in attributes.items():
        if found is not None and ATTRIBUTES[name].numeric:
            assert isinstance(found, float)
            assert math.isfinite(found)
        elif found is not None:
            assert 0 < len(found) <= 128
