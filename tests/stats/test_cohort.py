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
