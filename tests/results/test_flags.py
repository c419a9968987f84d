"""A product's word outranks its score, in tables and in messages."""

import json

import numpy as np
import pytest

from shiftaudit.audit.arrivals import contradictions, unanswered
from shiftaudit.audit.cohorts import findings_of, to_cohort
from shiftaudit.audit.thresholds import goal_for
from shiftaudit.ingest.products import planned_products
from shiftaudit.store import Workspace
from tests.clinic import Clinic
from tests.results.test_connected import send, stored

pytestmark = pytest.mark.usefixtures("all_text_shown")
WORDS = ["normal", "normal", "abnormal", "abnormal", "doubt"]


def imported(tmp_path, plan, name, lines, count=5):
    """The cases of a hospital without pixels, in the order of their ages."""
    clinic = Clinic(tmp_path, plan)
    listed = ["sop_instance_uid,age", *(f"1.{place},{1 + place / 2}" for place in range(count))]
    clinic.run("ingest", send(clinic, "images.csv", "\n".join(listed).encode()))
    clinic.run("import", "scores", send(clinic, name, "\n".join(lines).encode()))
    cases = stored(clinic)
    return cases.take(np.argsort(cases.attributes["age"])), planned_products(
        Workspace.open(clinic.workspace)
    )[0]


def flagged(cases, product):
    marks = {}
    for name, label in findings_of(cases).items():
        cohort = to_cohort(cases, label)
        above = cohort.scores[:, 1:].sum(axis=1) >= goal_for(product, cases, label, cohort).threshold
        marks[name] = above.astype(int).tolist()
    return marks


@pytest.mark.parametrize(
    ("plan", "heading", "scores"),
    [
        ("threshold = 0.3", "score", ["0.1", "0.4", "0.2", "0.9", "0.4"]),
        ("", "score", ["10", "90", "20", "95", "60"]),
        ("threshold = 3", "score", ["low", "high", "low", "high", "high"]),
        ("", "score,threshold", ["0.1,0.2", "0.2,0.2", "0,0.2", "0.9,0.2", "0.3,0.2"]),
        ("", "score_normal,score_viral,score_tb", ["1,0,0", "0.1,0.6,0.3", "1,0,0", "0,1,0", "0,0,1"]),
    ],
)
def test_a_table_is_audited_by_its_words(tmp_path, plan, heading, scores):
    rows = (
        f"1.{place},{word},{score}" for place, (word, score) in enumerate(zip(WORDS, scores, strict=True))
    )
    cases, product = imported(tmp_path, f"[model]\n{plan}", "a.csv", [f"sop_uid,status,{heading}", *rows])
    assert flagged(cases, product) == {"": [0, 0, 1, 1, 1]}
    assert cases.overruled.tolist() == [False, True, True, False, False]
    assert any(notice.startswith("2 results say normal") for notice in cases.notices)


@pytest.mark.parametrize("form", ["json", "csv"])
def test_normal_covers_every_finding_and_abnormal_picks_none(tmp_path, form):
    scores = [
        {"mass": m, "edema": e} for m, e in [(0.1, 0.1), (0.9, 0.3), (0.1, 0.1), (0.9, 0.1), (0.1, 0.3)]
    ]
    lines = [
        json.dumps(
            {
                "sop_uid": f"1.{n}",
                "result": WORDS[n],
                "all": [{"name": f, "score": s} for f, s in own.items()],
            }
        )
        for n, own in enumerate(scores)
    ]
    if form == "csv":
        rows = (
            f"1.{n},{WORDS[n]},{name},{score}" for n, own in enumerate(scores) for name, score in own.items()
        )
        lines = ["sop_uid,status,finding,score", *rows]
    cases, product = imported(
        tmp_path, "[model]\nthreshold = { mass = 0.5, edema = 0.2 }", f"a.{form}", lines
    )
    assert flagged(cases, product) == {"mass": [0, 0, 0, 1, 0], "edema": [0, 0, 0, 0, 1]}


def test_a_finding_with_no_row_scores_0_where_that_is_assumed(tmp_path):
    lines = [
        "sop_uid,finding,score",
        "1.0,mass,0.9",
        "1.0,edema,0.8",
        "1.1,mass,0.7",
        "1.2,,",
        "1.3,mass,failed",
    ]
    cases, _ = imported(
        tmp_path, '[model]\nmulti_label = true\n[assume]\nabsent = "negative"', "a.csv", lines
    )
    assert np.nan_to_num(cases.scores, nan=-1).tolist() == [[0.9, 0.8], [0.7, 0], [0, 0], [-1, -1], [-1, -1]]


def test_words_that_start_to_contradict_their_scores_or_to_replace_them_are_rare_events(tmp_path):
    def message(place):
        score, part = (place % 30 + 0.5) / 30, place // 30
        word = "abnormal" if score >= 0.5 and part != 2 else "normal"
        return json.dumps({"sop_uid": f"1.{place}", "result": word, "prob" if part == 3 else "score": score})

    cases, _ = imported(tmp_path, "", "a.jsonl", map(message, range(120)), count=120)
    baseline, steady, silenced, renamed = (cases.take(slice(at, at + 30)) for at in range(0, 120, 30))
    assert contradictions(baseline, steady)[0] == unanswered(baseline, steady)[0] == 1
    assert contradictions(baseline, silenced)[0] < 1e-6
    chance, sentence = unanswered(baseline, renamed)
    assert chance < 1e-6
    assert "a word and no number" in sentence
