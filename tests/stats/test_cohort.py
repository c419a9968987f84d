import numpy as np
import pytest

from shiftaudit import Cohort, ShiftAuditError, identify

SCORES = [0.1, 0.9, 0.2]


@pytest.mark.parametrize(
    "labels", [[0, 1, None], [False, True, np.nan], [0.0, 1.0, -1], ["healthy", "ill", ""], ["0", "1", None]]
)
def test_labels_come_in_any_usual_form(labels):
    assert Cohort(scores=SCORES, labels=labels).labels.tolist() == [0, 1, -1]


def test_classes_give_the_order_of_named_labels():
    cohort = Cohort(scores=SCORES, labels=["normal", "cancer", "normal"], classes=["normal", "cancer"])
    assert cohort.labels.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("groups", "patients"), [(["a", "a", "b"], 2), ([None, None, "b"], 3), ([2**60, 2**60 + 1, 2**60], 2)]
)
def test_patients_are_counted_and_an_image_with_none_stands_alone(groups, patients):
    assert Cohort(scores=SCORES, groups=groups).patients == patients


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "features or scores"),
        ({"features": [[1, np.nan]]}, "NaN"),
        ({"scores": ["high"]}, "must be numbers"),
        ({"features": np.eye(2), "scores": SCORES}, "2 rows of features but 3"),
        ({"scores": SCORES, "labels": [1, 2, 1]}, "from 0 to 1"),
        ({"scores": SCORES, "labels": np.eye(3)}, "identify_each"),
        ({"scores": SCORES, "groups": [1]}, "each of the 3 images"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(fields, message):
    with pytest.raises(ShiftAuditError, match=message):
        Cohort(**fields)


def test_features_from_two_encoders_are_refused():
    with pytest.raises(ShiftAuditError, match="same encoder"):
        identify(Cohort(np.eye(30)), Cohort(np.eye(40)))


@pytest.mark.parametrize(
    "names",
    [("normal", "abnormal"), ("No Finding", "Effusion"), ("Healthy", "cancer"), ("non-COVID", "COVID")],
)
def test_a_single_score_is_for_the_class_that_the_names_say_is_positive(names):
    cohort = Cohort(scores=SCORES, labels=[names[0], names[1], "N/A"])
    assert (cohort.labels.tolist(), cohort.classes) == ([0, 1, -1], names)
    assert Cohort(np.eye(3), labels=[names[0], names[1], None]).classes == names


@pytest.mark.parametrize(
    ("scores", "labels"),
    [
        (SCORES, ["cat", "dog", "cat"]),
        (np.eye(3)[:, :2], ["normal", "abnormal", "normal"]),
        (np.eye(3), ["low", "high", "medium"]),
    ],
)
def test_names_that_leave_the_order_in_doubt_are_refused(scores, labels):
    with pytest.raises(ShiftAuditError, match="give `classes`"):
        Cohort(scores=scores, labels=labels)


def test_tensors_are_read_in_any_form():
    import torch

    scores = torch.tensor([0.25, 0.5, 0.75], requires_grad=True)
    labels = torch.tensor([0, 1, 0])
    for cohort in (
        Cohort(torch.eye(3).bfloat16(), scores.bfloat16(), labels[:, None], groups=labels),
        Cohort(list(torch.eye(3, requires_grad=True)), list(scores), list(labels), groups=list(labels)),
    ):
        assert cohort.scores[:, 1].tolist() == [0.25, 0.5, 0.75]
        assert (cohort.labels.tolist(), cohort.classes, cohort.patients) == ([0, 1, 0], ("0", "1"), 2)


def test_nullable_pandas_columns_are_read():
    import pandas as pd

    frame = pd.DataFrame(
        {"a": [0.5, None, 0.75], "b": [0.5, None, 0.25], "label": [1, 0, None]}
    ).convert_dtypes()
    for scores in (frame["b"], frame[["a", "b"]], frame["b"].tolist(), frame["b"].array):
        cohort = Cohort(scores=scores, labels=frame["label"], attributes=frame)
        assert cohort.scored.tolist() == [True, False, True]
        assert cohort.labels.tolist() == [1, 0, -1]
