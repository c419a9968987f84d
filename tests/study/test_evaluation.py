import csv
import json

import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats import Finding, Verdict
from shiftaudit.stats.evaluation import Cell
from shiftaudit.stats.scenarios import Scenario
from shiftaudit.study.evaluation import Evaluation, answer
from shiftaudit.study.evaluation_files import write_evaluation
from shiftaudit.study.evaluation_pages import needed_table

SIZES = (100, 250, 500)


def evaluation(*curves, method="auto", classes=("well", "ill")):
    """Each curve has a shift's hits in 10 draws at each size, or None where the data ran out."""
    cells = []
    for number, curve in enumerate(curves, 2):
        scenario = Scenario(Verdict.PREVALENCE, 500, (0.9, 0.1), (1 - number / 10, number / 10))
        for size, hits in zip(SIZES, curve, strict=True):
            if hits is None:
                cells.append(Cell(scenario, size, method, shortage="Too few."))
                continue
            alarms = tuple(draw < hits for draw in range(10))
            findings = [Finding(Verdict.PREVALENCE if alarm else Verdict.NONE, "") for alarm in alarms]
            cells.append(Cell(scenario, size, method, alarms, tuple(findings) if method == "auto" else ()))
    return Evaluation({"resnet": cells}, classes, 1000, 900, 10, 0.05, 0)


@pytest.mark.parametrize(
    ("curves", "start"),
    [
        ([(8, 9, 10), (2, 8, 10)], "With 250 images, the default method names each of the 2 shifts"),
        ([(9, 7, 9), (9, 9, 9)], "With 500 images"),
        ([(9, 9, 9), (1, 2, None)], "With 100 images, the default method names 1 of the 2 shifts"),
        ([(1, 2, None)], "With up to 250 images, the default method names none"),
        ([(None, None, None)], "These data supplied no shift"),
    ],
)
def test_the_answer_is_the_smallest_size_from_which_rates_stay_at_the_goal(curves, start):
    assert answer(evaluation(*curves)).text.startswith(start)


def test_a_detector_finds_shifts_and_does_not_name_them():
    assert "the MMD test finds" in answer(evaluation((9, 9, 9), method="mmd")).text


def test_a_size_that_was_not_drawn_is_not_claimed_to_fail():
    table = needed_table(evaluation((1, 9, 9), (1, 2, None), (None, None, None)), "identification")
    assert [row[-1] for row in table.rows] == ["250", "over 250", "n/a"]


def test_a_single_size_can_be_plotted(tmp_path):
    write_evaluation(evaluation((5, None, None)), tmp_path)
    assert ">100</text>" in (tmp_path / "evaluation.html").read_text()


def test_the_files_agree_keep_text_as_text_and_are_not_overwritten(tmp_path):
    result = evaluation((1, 8, None), classes=("well", "=1+1<script>"))
    write_evaluation(result, tmp_path)

    with (tmp_path / "evaluation.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rates = json.loads((tmp_path / "evaluation.json").read_text())["rates"]
    page = (tmp_path / "evaluation.html").read_text()
    assert [row["identification"] for row in rows] == ["0.1", "0.8", ""]
    assert [row["identification"] for row in rates] == [0.1, 0.8, None]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert "80% (49\u201394)" in page
    assert "Classifier" not in page, "It was not run."
    assert ">250</text>" in page
    assert ">500</text>" not in page, "No plot has a rate at that size."
    assert "<script" not in page
    assert "=1+1&lt;script&gt;" in page
    with pytest.raises(ShiftAuditError, match="already holds"):
        write_evaluation(result, tmp_path)
