import io
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.tables import Kind, grids, parse_mapping, read_table


def read(content, kind="scores", columns=None):
    return read_table(content.encode() if isinstance(content, str) else content, Kind(kind), columns or {})


def rows(table):
    return dict(zip(table.keys, table.cells, strict=True))


def workbook(*sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for sheet in sheets:
        page = book.create_sheet()
        for row in sheet:
            page.append(row)
    book.save(file)
    return file.getvalue()


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


SAVED = {
    "clean": "accession_number,score\n007,0.07\n12,1\n",
    "semicolons": "Accession Number;Score\r\n007;0,07\r\n12;1,0\r\n",
    "bom": "\ufeffAccessionNumber, SCORE \n007 , 7e-2\n12,TRUE",
    "utf-16": "accession_number\tscore\r\n007\t0.07\r\n12\t1\r\n".encode("utf-16"),
    "windows-1252": "Prüfung \N{EN DASH} März\naccession_number,score\n007,0.07\n12,1\n".encode("cp1252"),
    "title and gaps": 'sep=;\n"AI results", March\n\naccession_number;score\n;\n007;0,07\n\n12;1\n',
    "percent": "accession_number,score\n007,7%\n12,100 %\n",
    "percent heading": "accession_number,Score (%)\n007,7\n12,100\n",
    "full width": "accession_number,score\n\uff10\uff10\uff17,\uff17\uff05\n12,\uff11\uff0e\uff10\n",
    "full-width heading": "accession,\uff53\uff43\uff4f\uff52\uff45\n007,0.07\n12,1\n",
    "kept as text": 'accession_number,score\n="007",0.07\n12.0,1\n',
    "joined exports": "accession_number,score\n007,0.07\naccession_number,score\n12,1\n007,0.070\n",
    "xlsx": workbook(
        [["Notes"]], [["Title"], [], [None, "accession", "score"], [None, "007", 0.07], [None, 12, 1]]
    ),
    "parquet": parquet(accession_number=["007", "12"], score=pa.array([0.07, 1], pa.float32())),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way):
    table = read(SAVED[way])
    assert rows(table) == {"007": {"score": 0.07}, "12": {"score": 1}}
    assert table.notices == ()


@pytest.mark.parametrize(
    ("kind", "content", "message"),
    [
        ("scores", "image,result\n1,0.5\n", "needs a header row"),
        ("scores", "file,score\n\na,0,5\n", "Row 3 .* more cells than the header"),
        ("scores", 'file,score\n"a,0.5\nb,0.5\n', "Row 2 .* quotation mark"),
        ("scores", "file,score,Score\na,0.5,0.6\n", "same name"),
        ("scores", "file,score\na,5%\nb,40\n", "row 3 .* no % sign"),
        ("scores", "accession,score\n1.23457E+11,0.5\n", "spreadsheet has rounded"),
        ("scores", "file,score\n", "no usable row"),
        ("scores", workbook(*[[["file", "score"], ["a", 1]]] * 2), "Several sheets"),
        ("scores", b"PK\x03\x04 cut short", "damaged"),
        ("labels", "file,label\na,0.5\n", "not a label"),
        ("labels", "file,label\na,1\nb,-1\n", "negative or uncertain"),
        ("labels", "file,label,weight\na,1,0\n", "above 0"),
        ("labels", "file,label,weight\na,1,2\nb,0,\n", "Row 3 .* no weight"),
        ("attributes", "file,date\na,01/02/2026\n", "day or the month first"),
        ("attributes", "file,date\na,13/02/2026\nb,02/13/2026\n", "day or the month first"),
        ("attributes", "file,date\na,March 2026\n", "not a date"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_an_ambiguity_is_named(kind, content, message):
    with pytest.raises(ShiftAuditError, match=message):
        read(content, kind)


def test_a_bad_value_reaches_the_terminal_only():
    with pytest.raises(ShiftAuditError) as caught:
        read("file,score\na,MARKER\n")
    assert "MARKER" not in str(caught.value)
    assert "MARKER" in caught.value.private


def test_rows_that_are_left_out_are_reported_by_number():
    table = read("file,label\na,1\n,1\nb,N/A\nc,0\nc,1\nd,-1\nTotal,2.5\n", "labels")
    assert table.keys == ["a"]
    assert [notice.split("(row ")[1] for notice in table.notices] == ["8).", "3).", "4, 7).", "5, 6)."]


def test_a_mapped_column_wins_over_one_with_our_name():
    columns = parse_mapping(["Image Index=file", "ai result=score"])
    assert rows(read("Image Index,score,AI Result\na,9,0.5\n", columns=columns)) == {"a": {"score": 0.5}}
    with pytest.raises(ShiftAuditError, match="Your name=ours"):
        parse_mapping(["score"])


@pytest.mark.parametrize(
    "written",
    [
        ("2026-03-04", "2026-03-25T23:10:00+01:00"),
        ("20260304", "2026.03.25"),
        ("04/03/2026", "25/03/2026 10:00"),
        ("3/4/26", "3/25/26"),
        ("4 Mar 2026", "25-Mar-26"),
        ("46085", "46106"),
    ],
)
def test_dates_are_read_as_people_write_them(written):
    table = read("file,Study Date\na,{}\nb,{}\n".format(*written), "attributes")
    assert [row["date"] for row in table.cells] == [str(date(2026, 3, 4)), str(date(2026, 3, 25))]


def test_only_listed_or_named_attributes_are_kept():
    header = (
        "file,patient_id,Ward,BMI,Patient Class,Alter,consultant,Patient Name,DOB,Fasting,location,label\n"
    )
    body = "".join(
        f"{n},P{n // 4},{'AB'[n % 2]},{20.5 + n},IN,101,Dr A,x,1950,yes,{n} High St,1\n" for n in range(200)
    )
    table = read(header + body, "attributes", {"Fasting": "fasting"})
    kept = {"patient": "p0", "ward": "a", "bmi": 20.5, "patient_class": "in", "age": 90, "fasting": "yes"}
    assert table.cells[0] == kept
    assert table.withheld == ("consultant", "patient_name", "dob", "location")


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(grids.MAX_BYTES + 1)
    with pytest.raises(ShiftAuditError, match="past the limit"):
        grids.load(tmp_path / "huge.csv")


HEADINGS = st.sampled_from(["score", "score_a", "label", "label_a", "weight", "date", "patient", "ward", ""])
CELLS = st.text(max_size=8) | st.text('0123456789.,-/%e"; :T+', max_size=12)


@given(
    st.sampled_from(Kind), st.lists(HEADINGS, max_size=3), st.lists(st.lists(CELLS, max_size=4), max_size=4)
)
def test_any_text_gives_a_table_or_a_named_error(kind, headings, body):
    text = "\n".join(",".join(row) for row in [["file", *headings], *body])
    assert outcome_is_orderly(text, kind)


@given(st.sampled_from(["xlsx", "parquet", "utf-16"]), st.data())
def test_any_damage_gives_a_table_or_a_named_error(way, data):
    content = bytearray(SAVED[way])
    for _ in range(3):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    assert outcome_is_orderly(bytes(content), "scores")


def outcome_is_orderly(content, kind):
    try:
        table = read(content, kind)
    except ShiftAuditError as error:
        return "\n" not in str(error)
    return len(table.keys) == len(set(table.keys)) == len(table.cells) > 0


@given(st.lists(st.floats(0, 1), min_size=1, max_size=5), st.sampled_from(";\t|"), st.sampled_from(".,"))
def test_scores_survive_any_delimiter_and_decimal_mark(scores, delimiter, mark):
    body = "".join(f"{n}{delimiter}{str(score).replace('.', mark)}\n" for n, score in enumerate(scores))
    assert [row["score"] for row in read(f"file{delimiter}score\n{body}").cells] == scores
