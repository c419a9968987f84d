"""Tables whose plain reading would change the class mix or the scores."""

import gzip
import io
import zipfile

import openpyxl
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables import Assumptions, Kind, NotATable, grids, read_table
from shiftaudit.results.tables.classes import line_up
from tests.results.tables.test_table import parquet, rows


def read(content, kind, *answers, columns=None, **options):
    content = content.encode() if isinstance(content, str) else content
    return read_table(content, Kind(kind), columns or {}, assume=Assumptions.parse(answers), **options)


def numbered(header, cells):
    return f"file,{header}\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))


def column(table, name="label"):
    return [cells.get(name) for cells in table.cells]


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("header", "cells", "filled"),
    [
        ("label", ["1"] * 4 + [""] * 6, "0"),
        ("label", ["1.0"] * 8 + ["0.0"] * 4 + [""] * 9, "0"),
        ("label", ["1", "", "0", "0", ""] * 4, "0"),
        ("label", ["x", "", ""] * 4, "0"),
        ("label", ["Mass", "", "Mass|Effusion", ""] * 3, "no_finding"),
        ("label,score", ["1,0.9", ",0.1", "0,0.2", "-1,0.5"] * 4, "0"),
        ("label_a,label_b", ["1,", "0,1", ",0"] * 4, 0),
    ],
)
def test_blank_labels_are_asked_about(header, cells, filled):
    text, name = numbered(header, cells), header.split(",")[0]
    with pytest.raises(ShiftAuditError, match="blank=negative or blank=unlabelled"):
        read(text, "labels")
    blank = str(next(n for n, cell in enumerate(cells) if not cell.split(",")[0]))
    assert rows(read(text, "labels", "blank=negative"))[blank][name] == filled
    assert name not in rows(read(text, "labels", "blank=unlabelled")).get(blank, {})


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("find_in_pacs,weight,label", ["A,2,1", "A,9,", "A,9,0", "A,2,"] * 4),
        ("label,score", ["1,0.9", ",0.1", "0,0.2", ",0.7"] * 4),
        ("label", ["1", "0"] * 4 + [""] * 8),
        ("label", ["1", "pending", "0", "NA"] * 4),
    ],
)
def test_images_that_are_plainly_not_read_yet_are_unlabelled(header, cells):
    assert column(read(numbered(header, cells), "labels")) == ["1", "0"] * 4


def test_minus_one_is_uncertain_beside_zero_and_else_asked_about():
    assert column(read(numbered("label_a", [1, -1, 0]), "labels"), "label_a") == [1, 0]
    with pytest.raises(ShiftAuditError, match="uncertain=negative"):
        read(numbered("label_a", [1, -1]), "labels")
    assert column(read(numbered("label_a", [1, -1]), "labels", "uncertain=negative"), "label_a") == [1, 0]


def test_a_row_for_each_finding_gives_each_image_its_list():
    text = (
        "file,label,reader\na,Mass,1\nb,No finding,1\na,Nodule/Mass,1\na,Mass,2\nb,No Finding,2\nc,Mass,1\n"
    )
    assert column(read(text, "labels")) == ["mass|nodule_mass", "no_finding", "mass"]
    assert column(read(text, "labels", "positive=Nodule/Mass")) == ["1", "0", "0"]
    assert column(read(text, "labels", "positive=any")) == ["1", "0", "1"]


@pytest.mark.parametrize(
    ("labels", "highest", "majority"),
    [
        (("0", "1", "0"), "1", "0"),
        (("No finding", "Mass", "No finding"), "mass", "no_finding"),
        (("mild", "severe", "mild"), "severe", "mild"),
    ],
)
def test_readers_who_disagree_are_asked_about(labels, highest, majority):
    text = "file,label\nz,normal\n" + "".join(f"{n},{label}\n" for n in range(3) for label in labels)
    with pytest.raises(ShiftAuditError, match="repeats=highest"):
        read(text, "labels")
    assert column(read(text, "labels", "repeats=highest"))[1:] == [highest] * 3
    assert column(read(text, "labels", "repeats=majority"))[1:] == [majority] * 3
    assert read(text, "labels", "repeats=skip").keys == ["z"]


def test_keys_left_out_under_merged_cells_are_asked_about():
    text = "file,label\n" + "".join(f"{n},Mass\n,Effusion\n" for n in range(3))
    with pytest.raises(ShiftAuditError, match="keyless=above"):
        read(text, "labels")
    assert column(read(text, "labels", "keyless=above")) == ["effusion|mass"] * 3


def test_a_half_empty_key_gives_way_to_a_full_one():
    assert read("sop_instance_uid,accession,label\n1.2,A,0\n,B,1\n", "labels").keys == ["a", "b"]


def test_a_row_for_each_finding_may_hold_its_mark_or_its_score():
    text = "file,Finding,label,score,threshold\na,Mass,1,90,30\na,Pleural effusion,0,5,40\n"
    assert read(text, "labels").cells == [{"label_mass": 1, "label_pleural_effusion": 0}]
    assert read(text, "scores").cells == [
        {
            "score_mass": 90,
            "score_pleural_effusion": 5,
            "threshold_mass": 30,
            "threshold_pleural_effusion": 40,
        }
    ]


def test_findings_with_no_row_of_scores_are_asked_about():
    text = "file,finding,score\na,mass,0.9\na,effusion,0.8\nb,mass,0.7\nc,effusion,0.6\nd,,\n"
    with pytest.raises(ShiftAuditError, match="absent=negative"):
        read(text, "scores")
    table = read(text, "scores", "absent=negative")
    assert column(table, "score_mass") == [0.9, 0.7, None, None]
    assert (column(table, "rest")[:3], column(table, "status")[3]) == (["negative"] * 3, "negative")
    assert column(read(text, "scores", "absent=unscored"), "score_mass") == [0.9, 0.7, None]


def test_a_row_for_each_box_keeps_the_images_attributes():
    text = "file,patient,height\na,P1,1.5\na,P1,2.5\n"
    assert read(text, "attributes").cells == [{"patient": "p1"}]


@pytest.mark.parametrize(
    ("words", "answers", "scores"),
    [
        (["High", "low", "MEDIUM", "None"], (), [3, 1, 2, 0]),
        (["High"], (), [3]),
        (["abnormal", "Normal", "doubt"], (), [1, 0, 0.5]),
        (["yes", "no", "1", "Normal"], (), [1, 0, 1, 0]),
        (["4a", "3", "5"], ("grades=3,4A,4B,5",), [2, 1, 4]),
    ],
)
def test_word_grades_keep_their_order(words, answers, scores):
    assert column(read(numbered("score", words), "scores", *answers), "score") == scores


@pytest.mark.parametrize("words", [["red", "amber"], ["high", "abnormal"], ["high", "0.4"]])
def test_words_of_no_one_scale_are_refused(words):
    with pytest.raises(ShiftAuditError, match="is not a number"):
        read(numbered("score", words), "scores")


def test_what_a_product_says_in_place_of_a_score_is_kept():
    cells = ["0.4,ok", "FAILED,", ",out of scope", "No finding,", "pending,", ",", "0,error"]
    table = read(numbered("score,status", cells), "scores")
    assert column(table, "status") == [None, "failed", "out_of_scope", "negative", "failed"]
    assert column(table, "score") == [0.4, None, None, None, None]


def test_report_text_is_returned_only_when_asked_for():
    text = 'file,Report Text,label\na,"Line one.\nLine two.",\na,Addendum.,\nb,,0\n'
    assert read(text, "labels", reports=True).cells[0] == {"report": "Line one.\nLine two.\n\nAddendum."}
    assert read(text, "labels").cells == [{"label": "0"}]


@pytest.mark.parametrize(
    ("heading", "weights", "answers", "kept"),
    [
        ("Weight", [52, 96, 104, 48], (), False),
        ("Weight", ["52 kg", "96 kg"], (), False),
        ("weight", [1.5, 12, 12, 1.5], (), True),
        ("sampling_weight", [52, 96, 104, 48], (), True),
        ("weight", [52, 96, 104, 48], ("weight=sampling",), True),
        ("weight", [3.2, 14, 7.5, 9], ("weight=ignore",), False),
    ],
)
def test_body_weights_are_not_sampling_weights(heading, weights, answers, kept):
    table = read(numbered(f"label,{heading}", [f"1,{weight}" for weight in weights]), "labels", *answers)
    assert column(table, "weight") == (weights if kept else [None] * len(weights))


@pytest.mark.parametrize("weights", [[3.2, 14, 7.5, 9], [50, 100, 50, 100]])
def test_weights_that_could_be_either_are_asked_about(weights):
    with pytest.raises(ShiftAuditError, match="weight=sampling or weight=ignore"):
        read(numbered("label,weight", [f"1,{weight}" for weight in weights]), "labels")


def test_lists_are_read_as_programs_print_them():
    cells = ['"[]"', "\"['Mass', ' left, apical', '']\"", '"[""mass""]"', "['b' 'a']", "nan"]
    assert column(read(numbered("Labels", cells), "labels")) == [
        "no_finding",
        "left_apical|mass",
        "mass",
        "a|b",
    ]
    nested = parquet(file=["a", "b", "c"], label=[["mass", "effusion"], [], None])
    assert column(read(nested, "labels")) == ["effusion|mass", "no_finding"]


def test_a_product_may_have_hundreds_of_findings():
    assert len(read(numbered("label", [f"finding {n}" for n in range(500)]), "labels").keys) == 500
    header = ",".join(f"score_{n}" for n in range(500))
    assert len(read(numbered(header, [",".join(["0.5"] * 500)]), "scores").cells[0]) == 500


def test_dates_are_as_plausible_as_in_headers():
    table = read(numbered("date,patient", ["22030506,a", "9999-12-31,a", "1900-01-01,a"]), "attributes")
    assert column(table, "date") == ["2203-05-06", None, None]


@pytest.mark.parametrize(
    ("heading", "value", "style"),
    [
        ("Score (%)", 0.45, "0%"),
        ("Score (%)", 0.45, "0.0%"),
        ("Score", 0.45, "0.00%"),
        ("Score (%)", 45, "General"),
        ("Score (%)", 45, '0"%"'),
    ],
)
def test_a_percentage_in_a_workbook_is_what_it_shows(heading, value, style):
    book = openpyxl.Workbook()
    page = book.create_sheet("Results")
    page["C3"], page["D3"], page["C4"], page["D4"] = "file", heading, "a", value
    page["D4"].number_format = style
    table = read(saved(book), "scores")
    assert (table.cells, table.lines) == ([{"score": 0.45}], [4])


def test_fractions_under_a_percent_heading_are_asked_about():
    text = numbered("Score (%)", [0.45, 0.07, 0.92])
    with pytest.raises(ShiftAuditError, match="percent=yes or percent=no"):
        read(text, "scores")
    assert column(read(text, "scores", "percent=no"), "score")[0] == 0.45
    assert column(read(text, "scores", "percent=yes"), "score")[0] == 0.0045


def test_a_far_cell_costs_no_memory():
    book = openpyxl.Workbook()
    book.active.append(["file", "score"])
    book.active.append(["a", 0.5])
    book.create_sheet()["XFD1048576"] = "x"
    assert read(saved(book), "scores").keys == ["a"]
    book.active["XFD1048576"] = "x"
    with pytest.raises(ShiftAuditError, match="row 1,048,576"):
        read(saved(book), "scores")


@pytest.mark.parametrize("end", ["\r", "\n", "\r\n"])
def test_the_row_limit_holds_for_any_line_end(end, monkeypatch):
    monkeypatch.setattr(grids, "MAX_ROWS", 100)
    with pytest.raises(ShiftAuditError, match="past the limit"):
        read(numbered("score", [1] * 300).replace("\n", end), "scores")


def test_a_packed_table_is_read():
    text = numbered("score", [0.5])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("scores.csv", text)
        archive.writestr("__MACOSX/._scores.csv", "")
    assert (
        read(packed.getvalue(), "scores").keys == read(gzip.compress(text.encode()), "scores").keys == ["0"]
    )


@pytest.mark.parametrize(
    ("text", "stray"),
    [
        ("", True),
        ("file,score\n", True),
        ("image,result\n", True),
        ("file,score\na,\n", True),
        ("Scores land here, nightly.\nAsk radiology, not IT.\n", True),
        ("Export 2\n\nColumns: file, score.\nKept for 30 days.\nDo not edit.\n", True),
        ("image,result\na,0.5\n", False),
        ("file,result\na,high\n", False),
    ],
)
def test_a_note_is_told_from_a_table_with_the_wrong_headings(text, stray):
    with pytest.raises(ShiftAuditError) as caught:
        read(text, "scores")
    assert isinstance(caught.value, NotATable) == stray


@pytest.mark.parametrize(
    ("answer", "message"), [("blank=maybe", "'negative' or"), ("blanks", "one of blank")]
)
def test_a_wrong_answer_names_the_right_ones(answer, message):
    with pytest.raises(ShiftAuditError, match=message):
        Assumptions.parse([answer])


@pytest.mark.parametrize("text", ["file,score,threshold\na,72%,50\n", "file,Score (%),threshold\na,72,50\n"])
def test_a_threshold_is_on_the_scale_of_scores_in_percent(text):
    assert read(text, "scores").cells == [{"score": 0.72, "threshold": 0.5}]


def test_an_image_that_nobody_read_has_no_label():
    table = read(numbered("label", ["Pneumothorax", "No pneumothorax", "Not read"]), "labels", "positive=any")
    assert column(table) == ["1", "0"]


@pytest.mark.parametrize("name", ["atelectsis", "pulmonary atelectasis", "mass", "ptx"])
def test_a_positive_name_that_a_label_spells_otherwise_is_refused(name):
    text = numbered("label", ["Effusion", "Atelectasis", "Lung mass", "Pneumothorax", "Normal"])
    with pytest.raises(ShiftAuditError, match="much like it would count as negative"):
        read(text, "labels", f"positive=effusion,{name}")


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["Effusion", "No pneumothorax"], "effusion,pneumothorax"),
        (["BIRADS 5", "BIRADS 3"], "birads 4,birads 5"),
    ],
)
def test_a_positive_name_may_be_absent_from_a_table(labels, names):
    table = read(numbered("label", labels), "labels", f"positive={names}")
    assert column(table) == ["1", "0"]
    assert "spelling" in table.notices[0]


def test_the_refusal_of_named_labels_says_what_each_would_count_as():
    findings = [f"finding_{letter}" for letter in "abcdefghijkl"]
    classes = line_up([*findings, "no_effusion", "normal", "see_report|mass"], [], score_columns=["score"])
    positive, negative = classes.explain(classes.strangers).split(";")
    assert all(word in positive for word in (*findings, "see_report", "mass"))
    assert negative.endswith("negative: no_effusion, normal")
