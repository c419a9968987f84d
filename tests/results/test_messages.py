import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit import ShiftAuditError
from shiftaudit.mappings import Reports, Results
from shiftaudit.results.messages.deliveries import Delivery
from shiftaudit.results.messages.reading import MAX_BYTES, read_reports, read_results
from shiftaudit.results.result import check_one_product
from tests.results import senders
from tests.results.reading import BOXES, CHEST, SCORE, read, rows
from tests.results.senders import ACCESSION, STUDY, measurement_report, oru, triage_json

MASS, EDEMA = {"name": "mass", "score": 0.9}, {"name": "edema", "score": 0.2}


def test_each_of_124_findings_keeps_its_threshold_whichever_list_it_is_in():
    probabilities = {f"Finding {n}": n / 200 for n in range(124)}
    result = read(senders.chest_json(probabilities), **CHEST)
    assert result.scores == {f"finding_{n}": n / 200 for n in range(124)}
    assert result.thresholds == dict.fromkeys(result.scores, 0.3)
    assert (result.accession_number, result.study_instance_uid) == (ACCESSION, STUDY)
    assert (result.images, result.model_version) == (("1.2.1", "1.2.2"), None)


def test_confidence_is_not_taken_for_the_score():
    assert read(senders.chest_json({"Mass": 0.4})).outcome == "skipped"


def test_a_study_score_outranks_those_of_its_breasts_and_lesions():
    result = read(senders.mammography_json())
    assert (result.scores, result.model_version) == ({"": 0.83}, "1.7.1")
    assert result.time == datetime(2026, 3, 2, 10, 15, tzinfo=UTC)
    assert read(senders.mammography_json(), score="grade").scores == {"": 9}
    assert read(senders.mammography_json(), score="$.study.breasts[*].raw_score").scores == {"": 0.91}


@pytest.mark.parametrize(
    ("word", "score", "status", "scores"),
    [
        ("ABNORMAL", 0.9, "scored", {"": 0.9}),
        ("doubt", 0.5, "scored", {"": 0.5}),
        ("normal", 0.1, "scored", {"": 0.1}),
        ("normal", None, "negative", {}),
        ("unknown", 0, "failed", {}),
        ("OUT_OF_SCOPE", 0, "out_of_scope", {}),
    ],
)
def test_the_reasons_for_a_missing_score_stay_apart(word, score, status, scores):
    result = read(triage_json(word, score))
    assert (result.status, result.scores) == (status, scores)


def test_a_products_own_words_must_be_explained():
    assert "`words`" in read(triage_json("NOT_CHEST", 0), status="result").reason
    words = {"not_chest": "out_of_scope"}
    assert read(triage_json("NOT_CHEST", 0), status="result", words=words).status == "out_of_scope"


def test_findings_may_be_keys_or_be_named_one_by_one():
    content = json.dumps({"accession": 12345678901234567890, "p": {"Mass": 0.2, "PTX": 0.7}}).encode()
    result = read(content, score="p.*", rename={"ptx": "Pneumothorax"})
    assert (result.scores, result.accession_number) == (
        {"mass": 0.2, "pneumothorax": 0.7},
        "12345678901234567890",
    )
    assert read(content, score={"air": "PTX"}).scores == {"air": 0.7}


def test_a_patients_name_is_never_taken_for_a_finding():
    assert read(triage_json("abnormal", 0.9, name="Secret", patient={"name": "Secret"})).scores == {"": 0.9}


@pytest.mark.parametrize(
    "pack",
    [
        lambda studies: json.dumps(studies).encode("utf-16"),
        lambda studies: "\r\n".join(map(json.dumps, studies)).encode("utf-8-sig"),
        lambda studies: json.dumps({"model_version": "7", "results": studies}, indent=8).encode(),
    ],
)
def test_a_file_may_hold_many_studies(pack):
    studies = [
        {"accession": "A", "score": 0.1},
        {"accession": "B", "result": "failed"},
        {"accession": "C", "score": 1},
    ]
    read_rows = rows(pack(studies))
    assert [read_rows[key].get("score", read_rows[key].get("status")) for key in "abc"] == [0.1, "failed", 1]


def test_records_for_each_finding_or_image_are_not_lost():
    long = [{"accession": "A", "finding": name, "score": p} for name, p in [("Mass", 0.1), ("Edema", 0.2)]]
    assert rows(json.dumps(long).encode()) == {"a": {"score_mass": 0.1, "score_edema": 0.2}}
    images = {
        "accession": "A",
        "images": [{"sop_uid": "1.1", "score": 0.3}, {"sop_uid": "1.2", "score": 0.4}],
    }
    assert rows(json.dumps(images).encode()) == {"1.1": {"score": 0.3}, "1.2": {"score": 0.4}}


def test_the_newest_result_counts_whatever_the_order_of_the_files():
    late, early = oru(SCORE, time="202603021200"), oru("ST|AI01||error", time="202603021100")
    assert rows(late, early, score="AI01")[STUDY]["score"] == 0.87


def test_a_products_own_words_are_no_report():
    [row] = read_reports(oru(SCORE, "TX|NOTE||Pneumothorax."), Reports(), [Results(score="AI01")])
    assert "no label" in row.reason
    [row] = read_reports(oru("TX|REP||Pneumothorax."), Reports(), [Results(score="OBX-5")])
    assert row.text == "Pneumothorax."


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"accession": "A", "sco',
        b'{"a":' * 100_000,
        b'{"a":' * 100 + b"1" + b"}" * 100,
        b'{"score": 0.5}',
        b"MSH|",
        b"MSH|^~\\&|" + b"|" * 600_000,
        b'{"a": "' + b" " * MAX_BYTES + b'"}',
    ],
    ids=range(8),
)
def test_a_malformed_or_huge_message_is_broken(content):
    assert read(content).outcome == "broken"


def test_a_bad_message_does_not_cost_those_around_it():
    content = oru(SCORE) + oru("NM|AI01||many", study="1.9") + oru(SCORE).replace(b"ORU", b"ACK")
    result, *others = read_results(content, Results(score="AI01"))
    assert (result.status, [one.outcome for one in others]) == ("scored", ["broken", "skipped"])


@given(st.sampled_from([oru(SCORE), triage_json("abnormal", 0.9), measurement_report(BOXES)]), st.data())
def test_no_damage_raises_or_quotes_the_file(content, data):
    place = data.draw(st.integers(0, len(content)))
    damaged = (
        content[:place] + data.draw(st.binary(max_size=4)) + content[place + data.draw(st.integers(0, 9)) :]
    )
    for row in read_results(damaged, Results(score="AI01")) + read_results(damaged, Results()):
        assert "secret" not in repr(row).lower()


def test_two_algorithms_are_not_mixed_into_one_product():
    results = [read(measurement_report(BOXES, name=name)) for name in ("LungNet", "BoneNet")]
    with pytest.raises(ShiftAuditError, match="sender"):
        check_one_product(results, sender_named=False, missing_named=False)


def test_lists_of_found_findings_alone_need_an_answer():
    files = [senders.chest_json(found) for found in ({"Mass": 0.9}, {"Edema": 0.8})]
    with pytest.raises(ShiftAuditError, match="missing_finding"):
        check_one_product([read(one, **CHEST) for one in files], sender_named=False, missing_named=False)
    assert read(files[0], **CHEST, missing_finding="negative").rest_negative
    assert read(senders.chest_json({}), **CHEST, missing_finding="negative").status == "negative"


@pytest.mark.parametrize("threshold", ["50", '"50%"', "0.5"])
def test_a_threshold_is_on_the_scale_of_a_score_in_percent(threshold):
    result = read(f'{{"accession": "A1", "probability": "72.5%", "threshold": {threshold}}}'.encode())
    assert ([*result.scores.values()], [*result.thresholds.values()]) == ([0.725], [0.5])


@pytest.mark.parametrize(
    ("message", "flags"),
    [
        ({"status": "normal", "probability": 0.9}, {"": False}),
        ({"status": "done", "result": "ABNORMAL", "probability": 0.1}, {"": True}),
        ({"result": "doubt", "probability": 0.1}, {}),
        ({"result": "normal", "findings": [MASS, EDEMA]}, {"mass": False, "edema": False}),
        (
            {"result": "abnormal", "findings": [MASS | {"status": "negative"}, EDEMA]},
            {"mass": False, "edema": True},
        ),
        ({"findings": [MASS | {"result": "negative"}, EDEMA]}, {"mass": False}),
        ({"score": 0.9, "left": {"result": "normal"}, "right": {"result": "BI-RADS 4"}}, {}),
    ],
)
def test_the_word_that_comes_with_a_score_is_kept(message, flags):
    assert read(json.dumps({"accession": "A1"} | message).encode()).flags == flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"image_quality": {"score": 0.98}, "findings": {"ptx": {"score": 0.1}}}, 0.1),
        ({"now": {"score": 0.1}, "then": {"accession": "A0", "score": 0.9, "status": "failed"}}, 0.1),
        ({"left_breast": {"score": 0.1}, "right_breast": {"score": 0.4}}, 0.4),
        ({"views": {"LCC": {"score": 0.1}, "R-MLO": {"score": 0.4}}}, 0.4),
        ({"score": 0.1, "success": True, "error": None, "error_message": ""}, 0.1),
        ({"score": 0, "success": False}, "failed"),
        ({"score": 0, "error": {"message": "Out of memory"}}, "failed"),
    ],
)
def test_only_the_products_own_answer_is_a_score(message, expected):
    result = read(json.dumps({"accession": "A1"} | message).encode())
    assert result.scores.get("", result.status) == expected


def test_scores_under_unlike_names_need_a_mapping():
    content = b'{"accession": "A1", "rotation": {"score": 0.98}, "ptx": {"score": 0.1}}'
    assert "several names" in read(content).reason
    assert read(content, score="ptx.score").scores == {"": 0.1}


def test_a_bad_line_of_json_costs_no_other():
    lines = [triage_json("normal", 0.1, f"A{number}") for number in range(4)]
    lines[1] = lines[1][:-12]
    *results, rejection = read_results(b"\n".join(lines), Results())
    assert [result.accession_number for result in results] == ["a0", "a2", "a3"]
    assert rejection.outcome == "broken"


@pytest.mark.parametrize(
    "time", ["14/03/2026 10:15", "2026/03/14 10:15:00", "14 Mar 2026 10:15", "46095.42708333"]
)
def test_a_time_is_read_as_in_a_table(time):
    assert read(triage_json("normal", 0.1, timestamp=time)).cells["result_time"] == "2026-03-14T10:15:00"


@pytest.mark.parametrize("word", ["abnormal", "normal"])
@pytest.mark.parametrize("score", [float("nan"), float("inf"), "NaN"])
def test_a_score_that_is_no_number_is_a_failure(word, score):
    result = read(triage_json(word, score))
    assert (result.status, result.scores) == ("failed", {})


def test_a_delivery_of_nothing_but_negatives_is_remarked_on():
    delivery = Delivery([read(triage_json("normal", accession=f"A{number}")) for number in range(30)])
    assert "None of the 30 results has a score" in delivery.tables(Results())[0].notices[0]
