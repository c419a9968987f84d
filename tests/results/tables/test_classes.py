import pytest

from shiftaudit.results.tables.classes import line_up

ONE = {"score_columns": ["score"]}


@pytest.mark.parametrize(
    ("scored", "expected", "names"),
    [
        (ONE, {"0": 0, "yes": 1, "true": 1}, ("negative", "positive")),
        (ONE, {"abnormal": 1, "normal": 0}, ("normal", "abnormal")),
        (ONE, {"no_finding": 0, "effusion": 1}, ("no_finding", "effusion")),
        ({"score_columns": ["score_mass"]}, {"mass": 1, "normal": 0}, ("not_mass", "mass")),
        ({"score_columns": ["score_mass", "score_normal"]}, {"1": 1, "normal": 0}, ("normal", "mass")),
        ({"model_classes": ["Mass", "Normal"]}, {"yes": 1, "normal": 0}, ("Normal", "Mass")),
        ({"model_classes": ["a", "normal", "b"]}, {"0": 1, "1": 0, "b": 2}, ("normal", "a", "b")),
        ({"score_columns": ["score_a", "score_b", "score_no_finding"]}, {"0": 1}, ("no_finding", "a", "b")),
        ({"model_classes": ["a", "b", "c"]}, {"2": 2, "b": 1}, ("a", "b", "c")),
        ({"model_classes": ["1", "2", "3"]}, {"1": 0, "3": 2}, ("1", "2", "3")),
        ({}, {"normal": 0, "abnormal": 1}, ("normal", "abnormal")),
        ({}, {"severe": 2, "none": 0, "mild": 1}, ("none", "mild", "severe")),
        ({"score_columns": ["score_mass"]}, {"effusion|mass": 1, "effusion": 0}, ("not_mass", "mass")),
        ({"score_columns": ["score_abnormal"]}, {"mass": 1, "no_finding": 0}, ("not_abnormal", "abnormal")),
        ({"score_columns": ["score_normal"]}, {"abnormal": 0, "normal": 1}, ("not_normal", "normal")),
        ({}, {"10": 2, "2": 1, "0": 0}, ("0", "2", "10")),
    ],
)
def test_labels_line_up_with_the_scored_classes(scored, expected, names):
    classes = line_up(list(expected), ["label"], **scored)
    assert {word: classes.class_in({"label": word}) for word in expected} == expected
    assert (classes.names, classes.strangers) == (names, ())


@pytest.mark.parametrize(
    ("scored", "words", "strangers"),
    [
        (ONE, ["cat", "dog"], ("cat", "dog")),
        (ONE, ["1", "2"], ("2",)),
        (ONE, ["no", "yes", "yse"], ("yse",)),
        ({"model_classes": ["normal", "mass"]}, ["normal", "effusion"], ("effusion",)),
        ({"model_classes": ["mass", "normal"]}, ["0", "1"], ("0", "1")),
        ({"model_classes": ["a", "b"], "multi_label": True}, ["0", "1"], ("1",)),
    ],
)
def test_a_label_that_could_be_either_class_is_not_guessed(scored, words, strangers):
    assert line_up(words, ["label"], **scored).strangers == strangers


def test_independent_findings_come_as_columns_or_as_a_list():
    scored = {"score_columns": ["score_mass", "score_effusion"]}
    by_column = line_up([], ["label_effusion", "label_mass"], **scored)
    by_list = line_up(["effusion|nodule", "mass", "no_finding"], ["label"], **scored)

    assert by_column.multi_label
    assert by_column.findings_in({"label_effusion": 1}) == {1: 1}
    assert by_list.findings_in({"label": "effusion|nodule"}) == {0: 0, 1: 1}
    assert by_list.findings_in({"label": "no_finding"}) == {0: 0, 1: 0}


def test_one_hot_columns_give_an_exclusive_model_its_class():
    classes = line_up([], ["label_a", "label_b", "label_c"], model_classes=["a", "b", "c"])
    assert classes.class_in({"label_a": 0, "label_b": 0, "label_c": 1}) == 2
    assert classes.class_in({"label_a": 1, "label_b": 0, "label_c": 1}) == -1


def test_a_finding_that_no_label_names_is_unlabelled():
    classes = line_up(["effusion", "no_finding"], ["label"], score_columns=["score_mass", "score_effusion"])
    assert classes.findings_in({"label": "effusion"}) == {1: 1}
    assert classes.findings_in({"label": "no_finding"}) == {1: 0}


def test_several_labels_for_classes_that_exclude_each_other_name_multi_label():
    scored = ["score_normal", "score_viral", "score_bacterial"]
    classes = line_up(["normal", "bacterial|viral"], ["label"], score_columns=scored)
    assert classes.strangers == ("bacterial|viral",)
    assert "multi_label" in classes.problem


@pytest.mark.parametrize(
    ("column", "marked"), [("label_mass", 1), ("label_normal", 0), ("label_no_finding", 0)]
)
def test_a_mark_for_the_healthy_class_is_negative(column, marked):
    classes = line_up([], [column], **ONE)
    assert (classes.class_in({column: 1}), classes.class_in({column: 0})) == (marked, 1 - marked)


def test_one_column_of_marks_says_nothing_of_the_other_findings():
    classes = line_up([], ["label_effusion"], score_columns=["score_mass", "score_effusion"])
    assert (classes.multi_label, classes.findings_in({"label_effusion": 0})) == (True, {1: 0})
    assert line_up([], ["label_b"], model_classes=["a", "b", "c"]).strangers == ("label_b",)
    two_of_three = line_up([], ["label_b", "label_c"], model_classes=["a", "b", "c"])
    assert two_of_three.class_in({"label_b": 0, "label_c": 0}) == 0
