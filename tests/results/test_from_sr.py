import io

import pytest
from pydicom import dcmread, uid

from shiftaudit.imaging import Rejection
from tests.results import senders
from tests.results.reading import BOXES, read, rows
from tests.results.senders import STUDY, measurement_report


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian])
def test_a_standard_measurement_report_needs_no_mapping(syntax):
    assert rows(measurement_report(BOXES, syntax=syntax)) == {
        STUDY: {
            "score_nodule": 0.62,
            "score_pleural_effusion": 0.81,
            "rest": "negative",
            "model_version": "2.10",
            "result_time": "2026-03-02T10:15:00",
        }
    }


def test_a_report_with_no_box_is_negative():
    assert read(measurement_report([])).status == "negative"


def test_numbers_under_a_private_code_are_neither_scores_nor_a_negative_until_mapped():
    content = measurement_report(BOXES, score=("99.1", "Likelihood", "99X"))
    assert read(content).outcome == "skipped"
    assert read(content, score="99.1").scores == read(content, score="likelihood").scores != {}


def test_a_result_goes_by_its_study_unless_it_is_about_some_of_the_images():
    assert list(rows(measurement_report(BOXES, images=["1.1", "1.2"]))) == [STUDY]
    assert list(rows(measurement_report(BOXES, images=["1.1"]))) == ["1.1"]
    sides = (measurement_report(BOXES, images=images) for images in (["1.1", "1.2"], ["1.3", "1.4"]))
    assert list(rows(*sides)) == ["1.1", "1.2", "1.3", "1.4"]


def test_mammography_cad_gives_its_lesions_or_its_private_category():
    content = senders.mammography_cad("111242", "Elevated", [40, 75])
    assert (read(content).scores, read(content).model_version) == ({"": 0.75}, "1.7")
    assert read(content, score="CAT1", words={"elevated": 3}).scores == {"": 3}
    assert read(senders.mammography_cad("111241", "Low"), score="Case category").scores == {"": 1}


@pytest.mark.parametrize(
    ("summary", "status"), [("111241", "negative"), ("111243", "failed"), ("111245", "failed")]
)
def test_the_findings_summary_gives_the_status(summary, status):
    assert read(senders.mammography_cad(summary)).status == status


def test_after_a_partial_failure_the_other_findings_are_not_negative():
    assert not read(senders.mammography_cad("111244", certainties=[60])).rest_negative


def test_basic_text_gives_a_stated_number_or_the_findings_that_it_names():
    content = senders.basic_text("Pneumothorax detected. Abnormality score: 87% (high)\nNo nodule.")
    result = read(content, score="Abnormality score")
    assert (result.scores, result.model_version, result.study_instance_uid) == ({"": 0.87}, "4.1", STUDY)
    scores = read(content, findings_in_text=["Pneumothorax", "Nodule", "Effusion"]).scores
    assert scores == {"pneumothorax": 1, "nodule": 0, "effusion": 0}


def test_dose_reports_and_other_peoples_reports_are_passed_over():
    by_hand = senders.sr(
        ("126000", "Imaging Measurement Report"), [senders.words(("121106", "Comment"), "Seen")]
    )
    for content in (senders.dose_report(), by_hand, senders.basic_text("Effusion.")):
        assert read(content).outcome == "skipped"
    assert read(measurement_report(BOXES), sender="BoneNet").outcome == "skipped"
    assert read(measurement_report(BOXES), sender="lung net").status == "scored"


@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_a_report_cut_short_is_never_read_as_a_smaller_one(undefined_lengths):
    dataset = dcmread(io.BytesIO(measurement_report(BOXES)))
    for element in dataset.iterall():
        element.is_undefined_length = undefined_lengths and element.VR == "SQ"
    dataset.save_as(file := io.BytesIO())
    whole = file.getvalue()
    assert {type(read(whole[:end])) for end in range(0, len(whole) - 8, 23)} == {Rejection}


def test_a_structured_report_with_no_number_is_no_negative_if_its_words_say_otherwise():
    def outcome(*content, **settings):
        result = read(senders.sr(("126000", "Report"), [*senders.algorithm(), *content]), **settings)
        return result.outcome if isinstance(result, Rejection) else result.scores or result.status

    finding, comment = ("121071", "Finding"), ("121106", "Comment")
    found = senders.coded(finding, ("36118008", "Pneumothorax", "SCT"))
    assert outcome(found) == outcome(senders.words(finding, "Pneumothorax detected, 93%")) == "skipped"
    assert outcome(found, score="121071", finding="", words={"Pneumothorax": 1}) == {"": 1}
    assert outcome(senders.words(comment, "Processing failed: no memory")) == "failed"
    assert outcome(senders.words(comment, "Not for diagnostic use.")) == "negative"
    assert outcome(senders.coded(finding, ("17621005", "Normal", "SCT"))) == "negative"
