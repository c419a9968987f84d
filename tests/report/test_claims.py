"""Pages claim no more than is known. Each report is made from a vendor's table, which takes a moment."""

import json
import re
from datetime import timedelta

import numpy as np
import pytest
from scipy.special import expit

from shiftaudit.report import wording
from shiftaudit.report.render import read_report
from tests.clinic import FIRST_MONDAY, Clinic
from tests.report.reading import in_html, in_pdf, words

WEEK = "2026-W13"


def export(path, weeks, rooms, *, findings=("",), gain=0.0, noise=1.0, software="1"):
    """`rooms` has each scanner's images a week, and whether they are labelled. `gain` moves the logits."""
    rng = np.random.default_rng(weeks[0])
    columns = [f"{kind}_{name}".rstrip("_") for name in findings for kind in ("score", "label")]
    lines = [",".join(["accession_number", "patient", "date", "scanner", "software_version", *columns])]
    for week in weeks:
        for room, (images, labelled) in rooms.items():
            for ill in rng.random((images, len(findings))) < 0.4:
                scores = expit(5 * ill - 2.5 + gain + rng.normal(0, noise, len(ill)))
                labels = ill.astype(int) if labelled else [""] * len(ill)
                values = (f"{score:.5f},{label}" for score, label in zip(scores, labels, strict=True))
                key, day = f"{week}-{len(lines)}", str(FIRST_MONDAY + timedelta(weeks=week))
                lines.append(",".join([f"A{key}", f"P{key}", day, room, software, *values]))
    path.write_text("\n".join(lines))
    return path


def monitored(root, rooms, *, findings=("",), **changes):
    """Audit one week after a labelled baseline, and return the clinic with what the terminal said."""
    clinic, labelled = (
        Clinic(root, "[model]\nthreshold = 0.5"),
        {room: (n, True) for room, (n, _) in rooms.items()},
    )
    clinic.run(
        "ingest", export(root / "baseline.csv", range(3), labelled, findings=findings), "--site", "North"
    )
    clinic.run(
        "ingest", export(root / "week.csv", [3], rooms, findings=findings, **changes), "--site", "North"
    )
    clinic.set_baseline()
    return clinic, clinic.run("audit", "--week", WEEK)


@pytest.fixture(scope="module")
def three_rooms(tmp_path_factory):
    rooms = {"Room 1": (900, True), "Room 2": (200, False), "Room 3": (26, False)}
    return monitored(tmp_path_factory.mktemp("rooms"), rooms)


def test_only_holding_is_green_and_only_labels_earn_a_tick(three_rooms):
    reports = three_rooms[0].workspace / "reports"
    marks = {"Room 1": "clear", "Room 2": "estimated", "Room 3": "unproven"}
    page = (reports / WEEK / "report.html").read_text()
    for room, tone in marks.items():
        anchor = wording.anchor("scanner", f"North / {room}", read_report(reports / WEEK).answers[0].product)
        for grid in (page, (reports / "index.html").read_text()):
            assert re.search(f'#{anchor}" [^>]*><title>{WEEK}: {wording.MARKS[tone]}<', grid)
        assert re.search(f'<h3>North / {room} .*class="badge {tone}"', page)
    assert 'class="banner unproven"' in page


def test_a_week_that_could_have_missed_a_large_change_is_not_green(three_rooms):
    report = read_report(three_rooms[0].workspace / "reports" / WEEK)
    [small] = [entry for entry in report.findings if entry.name == "North / Room 3"]
    assert max(small.prevalence.detectable) > 0.25
    assert (small.level, small.performance.status) == ("clear", "unknown")


def test_a_count_of_scanners_keeps_estimates_and_measurements_apart(three_rooms):
    assert "Of 3 scanners: 1 not known, 1 holding (estimated) and 1 holding (measured)." in three_rooms[1]


def test_the_terminal_takes_a_line_for_each_finding_at_80_columns(three_rooms):
    rows = [line for line in three_rooms[1].splitlines() if line.startswith("\u2502")]
    assert len(rows) == 3
    assert max(map(len, rows)) <= 80


def test_a_summary_says_where_nothing_was_measured(three_rooms, tmp_path):
    three_rooms[0].run("summary", "--from", "2026-03-01", "--to", "2026-03-29", "--out", tmp_path / "out")
    said = in_html(tmp_path / "out")
    assert "no measured performance, on 2 of 3 scanners" in said
    assert re.search(r"North / Room 1 Holding \(measured\) 2026-W13 900 \d+ \S+% \S+% to \S+%", said)


@pytest.mark.parametrize(
    ("images", "labelled", "sentence", "how_sure", "tone"),
    [
        (900, True, "The model is working on North / Room 1.", "Measured on 900 labelled images", "clear"),
        (200, False, "The model is estimated to be working on North", "This is an estimate", "estimated"),
    ],
)
def test_every_output_says_how_sure_it_is_that_the_model_works(
    tmp_path, images, labelled, sentence, how_sure, tone
):
    clinic, terminal = monitored(tmp_path, {"Room 1": (images, labelled)})
    reports = clinic.workspace / "reports"
    index = (reports / "index.html").read_text()
    for said in (terminal, in_html(reports / WEEK), in_pdf(reports / WEEK)[0], words(index)):
        assert re.search(f"{re.escape(sentence)}.*{how_sure}", said, re.DOTALL)
    assert sentence in clinic.run("status")
    assert f'class="banner {tone}"' in index
    assert f'class="badge {tone}"' in index.split("Every report</h2>")[1]


def test_a_model_that_flags_nothing_is_not_reported_in_contradictions(tmp_path):
    clinic, _ = monitored(tmp_path, {"Room 1": (150, True)}, gain=-7)
    folder = clinic.workspace / "reports" / WEEK
    assert json.loads((folder / "report.json").read_text())["findings"][-1]["target"]["flag_rate"] == 0
    said = in_html(folder)
    assert "The model is missing more cases" in said
    assert "150 of 150 images are marked \u201cno pixels\u201d" in said
    assert not re.findall(r"\b(\S+) to \1(?!\S)", said)
    assert "Labels on the new images" not in said


def test_a_product_that_gives_no_scores_is_named_with_its_cause(tmp_path):
    clinic, _ = monitored(tmp_path, {"Room 1": (60, False), "Room 2": (60, False)})
    clinic.plan("[products.model]\n[products.bone]\n[products.third]")
    lines = (
        line for name in ("baseline.csv", "week.csv") for line in (tmp_path / name).read_text().splitlines()
    )
    rows = [line.split(",") for line in lines]
    table = [
        f"{key},{'failed' if n % 2 else score}"
        for n, (key, _, _, room, _, score, _) in enumerate(rows)
        if room == "Room 1"
    ]
    (tmp_path / "bone.csv").write_text("\n".join(["accession_number,score", *table]))
    clinic.run("import", "scores", tmp_path / "bone.csv", "--product", "bone")
    said = clinic.run("audit", "--week", WEEK)
    assert "The bone product is not monitored on North / Room 2, which sent eligible images" in said
    assert re.search(r"the bone product.*\n.*no result on 50% of images", said, re.IGNORECASE)
    assert re.search(r"whether the third product is working.\s+The product has no scores", said)


def test_an_alarm_names_the_upgrade_at_its_onset_and_is_not_called_closed_when_labels_confirm_it(tmp_path):
    upgraded = {"gain": -2.5, "software": "2"}
    clinic, _ = monitored(tmp_path, {"Room 1": (150, False)}, **upgraded)
    for week, labelled in ((4, False), (5, True)):
        table = export(tmp_path / f"{week}.csv", [week], {"Room 1": (150, labelled)}, **upgraded)
        clinic.run("ingest", table, "--site", "North")
    second_week = clinic.run("audit", "--week", "2026-W14")
    assert "software was upgraded in the week of 23 Mar 2026" in second_week
    assert re.search("edical physics.*what the scanner's software upgrade changed", second_week, re.DOTALL)
    clinic.run("audit", "--week", "2026-W15")
    clinic.run("summary", "--from", "2026-03-01", "--to", "2026-04-12", "--out", tmp_path / "out")
    for said in (words((clinic.workspace / "reports/index.html").read_text()), in_html(tmp_path / "out")):
        assert "It continues the alarm of 2026-W13, which got worse." in said
        assert "became the alarm of 2026-W15" in said
        assert "Closed" not in said


def test_a_summary_keeps_a_retired_scanner_in_the_pool_and_a_renamed_product_whole(tmp_path):
    clinic, _ = monitored(
        tmp_path, {"Room 1": (60, True), "Room 2": (60, True)}, findings=("a", "b"), gain=-4
    )
    clinic.run(
        "ingest",
        export(tmp_path / "4.csv", [4], {"Room 1": (60, False)}, findings=("a", "b")),
        "--site",
        "North",
    )
    clinic.run("retire", "Room 2", "--by", "Safety lead", "--reason", "Replaced")
    clinic.plan('[products.chest]\nthreshold = 0.5\nformerly = "model"')
    clinic.run("audit", "--week", "2026-W14")
    clinic.run("erase", "--patient", "P4-1", "--site", "North", "--by", "Safety lead", "--reason", "Asked")
    clinic.run("summary", "--from", "2026-03-01", "--to", "2026-04-05", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/report.json").read_text())
    assert {one["product"] for part in ("performance", "trends", "coverage") for one in summary[part]} == {
        "chest"
    }
    assert summary["decisions"][-1]["kind"] == "erasure"
    pools = [one for one in summary["performance"] if not one["scanner"]]
    assert [(one["scanners"], one["measured"]["labelled"]) for one in pools] == [(2, 120)] * 2
    closed = {(alarm["where"], alarm["ended_by"]) for alarm in summary["alarms"] if not alarm["open"]}
    assert closed == {(f"North / Room 2 (chest, {name})", "retirement") for name in "ab"}


def test_labels_that_settle_nothing_are_still_shown_on_page_one(tmp_path):
    reference = export(tmp_path / "reference.csv", [0], {"Room 1": (300, True)}, noise=2.5)
    target = export(tmp_path / "target.csv", [1], {"Room 1": (30, True)}, noise=2.5)
    out = tmp_path / "out"
    Clinic(tmp_path).run("compare", reference, target, "--threshold", "0.5", "--out", out)
    assert "Check first" in (sheet := in_pdf(out)[0].split("Evidence")[0])
    assert "Measured on 30 labelled images: sensitivity is" in sheet


def test_eighteen_quiet_findings_take_a_few_pages(tmp_path):
    findings = [f"finding{n}" for n in range(18)]
    clinic, _ = monitored(tmp_path, {"Room 1": (60, False)}, findings=findings)
    sheets = in_pdf(clinic.workspace / "reports" / WEEK)
    assert len(sheets) <= 3
    assert " ".join(sheets).count("finding17 ") == 1
