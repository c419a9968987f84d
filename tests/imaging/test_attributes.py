from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit.imaging import parse_age, parse_date, parse_sex


@pytest.mark.parametrize(
    ("text", "years"),
    {
        "043Y": 43, "43": 43, " 43,5 ": 43.5, "43 years": 43, "018M": 1.5, "052W": 1, "000D": 0, "0": 0,
        "097Y": 90, "000Y": None, "155": None, "-4": None, "": None, "nan": None,
    }.items(),
)  # fmt: skip
def test_ages_are_plausible_years_capped_at_90(text, years):
    assert parse_age(text) == years


@pytest.mark.parametrize(
    "text", ["19941105", "1994.11.05", "1994-11-5", "1994/11/05 08:00", "19941105080000"]
)
def test_dates_are_read_year_first(text):
    assert parse_date(text) == date(1994, 11, 5)


@pytest.mark.parametrize("text", ["00000000", "19000101", "20240231", "05/11/1994", "99991231", ""])
def test_placeholder_and_ambiguous_dates_are_missing(text):
    assert parse_date(text) is None


def test_sex_is_one_of_three_codes():
    assert [parse_sex(text) for text in ("f", " Male", "O", "0000", "")] == ["F", "M", "O", None, None]


@given(st.text() | st.text("0123456789.,-/ YMWD", max_size=12))
def test_any_text_gives_a_valid_value_or_none(text):
    assert 0 <= (parse_age(text) or 0) <= 90
    assert 1900 <= (parse_date(text) or date(2000, 1, 1)).year < 2300
