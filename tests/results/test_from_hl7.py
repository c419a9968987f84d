import logging
from datetime import datetime

import pytest

from shiftaudit.mappings import Reports
from shiftaudit.results.messages.reading import read_reports
from tests.results import senders
from tests.results.reading import SCORE, read, rows
from tests.results.senders import ACCESSION, STUDY, oru


@pytest.mark.parametrize(
    "content",
    [
        oru(SCORE),
        oru(SCORE, end="\r\n"),
        b"\x0b" + oru(SCORE, end="\n") + b"\x1c\r",
        b"FHS|^~\\&\rBHS|^~\\&\r" + oru(SCORE) + b"BTS|1\rFTS|1\r",
        oru(SCORE).replace(b"|", b"#").replace(b"^", b"!"),
        oru("NM|AI01^^L||87|%|||||F", "NM|AGE^Age^L||61", "NM|AI01||0.1||||||W"),
        oru("SN|AI01||^0,87", f"ST|113014^DICOM Study^DCM||{STUDY}", study=None),
    ],
)
def test_an_observation_is_read_however_it_was_framed(content):
    result = read(content, score="AI01")
    assert (result.scores, result.accession_number, result.study_instance_uid) == (
        {"": 0.87},
        ACCESSION,
        STUDY,
    )
    assert result.time == datetime(2026, 3, 2, 10, 15)


def test_coded_and_unobtainable_observations_give_a_status():
    assert read(oru("CE|AI01||NEG^Negative"), score="AI01").status == "negative"
    assert read(oru("CE|AI01||POS^Positive"), score="AI01").scores == {"": 1}
    assert read(oru("NM|AI01||||||||X"), score="AI01").status == "failed"


def test_each_order_of_a_message_keeps_its_own_observations():
    content = oru(SCORE, study=None) + b"OBR|2||B2\rOBX|1|NM|AI01||0.2\r"
    assert {key: row["score"] for key, row in rows(content, score="AI01").items()} == {
        ACCESSION: 0.87,
        "b2": 0.2,
    }


@pytest.mark.parametrize(
    "observations",
    [
        ["TX|REP||No pneumothorax.", "TX|REP||Left effusion \\T\\ nodule."],
        ["FT|REP||No pneumothorax.\\.br\\Left effusion \\T\\ nodule.", "TX|HX^History||Mass."],
        ["TX|REP||No pneumothorax.~Left effusion & nodule."],
        ["TX|REP||No pneumothorax.\nLeft effusion & nodule."],
        ["ED|REP||^TEXT^^Base64^" + senders.encoded("No pneumothorax.\nLeft effusion & nodule.")],
        ["TX|REP||" + senders.encoded("No pneumothorax.\nLeft effusion & nodule.")],
    ],
)
def test_report_text_is_read_plain_or_encoded(observations):
    [report] = read_reports(oru(*observations), Reports())
    assert report.text.splitlines() == ["No pneumothorax.", "Left effusion & nodule."]


def test_odd_escapes_neither_log_the_report_nor_inflate_it(caplog):
    with caplog.at_level(logging.DEBUG, "hl7"):
        [report] = read_reports(oru("FT|REP||Secret and\\or \\Zx\\ \\.sp999999999\\effusion"), Reports())
    assert report.text.endswith("\\Zx\\ \reffusion")
    assert "Secret" not in caplog.text


def test_an_order_with_no_results_has_failed_whatever_its_score():
    content = oru("NM|111012^Certainty||0").replace(b"XR^Chest", b"XR^Chest" + b"|" * 21 + b"X")
    assert read(content).status == "failed"


@pytest.mark.parametrize("unit", ["%", "%^percent^UCUM", "^percent"])
def test_a_unit_of_percent_is_read_from_its_code_or_its_text(unit):
    result = read(oru(f"NM|AI01^Pneumothorax score^L||87|{unit}|||||F"), score="AI01")
    assert [*result.scores.values()] == [0.87]
