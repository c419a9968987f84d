import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables import Kind, read_table


def age(text):
    content = f"file,sex,age\na.png,F,{text}\n".encode()
    return read_table(content, Kind.ATTRIBUTES, {}).cells[0].get("age")


@pytest.mark.parametrize(
    ("text", "years"),
    {"43": 43, "\uff14\uff13": 43, "18 months": 1.5, "90+": 90, ">89": 89, "999": None, "-1": None}.items(),
)
def test_an_age_is_read_as_typed_and_an_impossible_one_is_missing(text, years):
    assert age(text) == years


@pytest.mark.parametrize("text", ["43 Jahre", "40-49", "about 43"])
def test_an_age_in_another_form_is_refused_and_not_dropped(text):
    with pytest.raises(ShiftAuditError, match=r"row 2 .* is not an age"):
        age(text)
