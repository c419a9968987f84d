"""A simulated year through the real pipeline: every output must tell the same story."""

import json
import re
import shutil
from functools import cache
from urllib.parse import urldefrag

import pytest

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.verify import verify
from shiftaudit.report import wording
from shiftaudit.report.render import read_report
from tests.report.reading import in_html, in_pdf, words
from tests.report.year import live

UPGRADE = {("North / Room 2", "lung"), ("North / Room 2", "bone")}
OPEN = {
    "quiet": set(),
    "silence": {("South / Room 3", None)},
    "retired": set(),
    "upgrade": UPGRADE,
    "mistake": {("North / Room 1", "lung"), ("North / Room 2", "lung"), ("All scanners", "lung")},
    "mended": set(),
    "failure": {("North / Emergency", "lung")},
}
"""The scanners and products that should be in alarm on each Monday."""
WIDTH_AND_LINKS = """() => [
    document.documentElement.scrollWidth,
    [...document.querySelectorAll("a")].map(a => new URL(a.getAttribute("href"), location).href),
]"""


@pytest.fixture(scope="module")
def year(tmp_path_factory):
    return live(tmp_path_factory.mktemp("year"))


@pytest.fixture(params=OPEN)
def monday(year, request):
    return year[1][request.param]


def squeezed(text):
    """Without white space, at which each form breaks its lines in its own way."""
    return "".join(text.split())


@cache
def forms(monday):
    """The text of all that shows one week."""
    texts = {
        "terminal": monday.terminal,
        "html": in_html(monday.folder),
        "pdf": in_pdf(monday.folder)[0],
        "index": words(monday.index).split("Scanners by week")[0],
        "summary": in_html(monday.summary),
        "summary's pdf": " ".join(in_pdf(monday.summary)),
    }
    return {name: squeezed(text) for name, text in texts.items()}


def summary_of(monday):
    return json.loads((monday.summary / "report.json").read_bytes())


@pytest.mark.parametrize("name", OPEN)
def test_each_mishap_raises_its_alarms_and_each_remedy_closes_them(year, name):
    assert {(alarm["name"], alarm["product"]) for alarm in year[1][name].audit["alarms"]} == OPEN[name]


def test_all_agree_on_the_count_of_alarms(monday):
    alarms, summary = read_report(monday.folder).alarms, summary_of(monday)
    count, texts = squeezed(wording.open_alarms(alarm.level for alarm in alarms)), forms(monday)
    assert [name for name in ("terminal", "html", "pdf", "index") if count not in texts[name]] == []
    assert monday.audit["alarms"] == [alarm.model_dump() for alarm in alarms]
    assert len(monday.status["alarms"]) == sum(alarm["open"] for alarm in summary["alarms"]) == len(alarms)
    closed = re.search(r"(\d+) earlier alarm", words(monday.index))
    assert len(alarms) + int(closed[1] if closed else 0) == len(summary["alarms"])
    if summary["alarms"]:
        assert f"inthisperiod,{len(alarms) or 'none'}stillopen" in texts["summary"]


def test_all_agree_on_whether_each_product_works(monday):
    answers = read_report(monday.folder).answers
    assert {answer.product for answer in answers} == {"lung", "bone"}
    for name, text in forms(monday).items():
        assert all(squeezed(answer.sentence + answer.how_sure) in text for answer in answers), name


def test_all_agree_on_the_instruction(monday):
    for alarm in read_report(monday.folder).alarms:
        for name, text in (forms(monday) | {"notification": squeezed(monday.message)}).items():
            assert all(squeezed(part) in text for part in alarm.action.split(": ", 1)), name


def test_all_agree_on_the_levels(monday):
    report = read_report(monday.folder)
    worst = wording.worst([*(e.level for e in report.findings), *(e.level for e in report.events)])
    assert monday.status["latest"]["level"] == worst
    assert re.search(
        rf"{report.id} [^A-Z]*[A-Z][a-z]+ [^A-Z]*(\w+ \d+ )?{wording.LEVELS[worst]}", words(monday.index)
    )
    for entry in (entry for entry in report.findings if (entry.scope, entry.product) == ("scanner", "lung")):
        anchor = wording.anchor("scanner", entry.name, "lung")
        level = wording.worst(
            [entry.level, *(a.level for a in report.alarms if (a.name, a.product) == (entry.name, None))]
        )
        mark = f'#{anchor}" [^>]*><title>{report.week}: {wording.LEVELS[level]}[,<]'
        assert re.search(mark, monday.index)
        assert re.search(mark, (monday.folder / "report.html").read_text())


def test_all_agree_on_the_hashes(monday):
    plan, summary = read_report(monday.folder).provenance.plan, summary_of(monday)
    assert re.search(r"Monitoring plan (\w+) adopted", monday.index)[1] == plan[:12]
    assert plan in in_html(monday.folder)
    assert plan in squeezed(" ".join(in_pdf(monday.folder)))
    assert plan[:12] in [made for made in summary["decisions"] if made["kind"] == "plan"][-1]["text"]
    assert summary["weeks"][-1]["hash"] == verify(monday.folder).head


def test_each_alarm_is_told_once(year):
    for name, monday in year[1].items():
        told = [line for line in monday.message.splitlines() if line.startswith("- ")]
        assert len(told) == len(monday.audit["alarms"]), name


def test_late_labels_put_the_failure_first(year):
    failure = year[1]["failure"]
    first = failure.audit["answers"][0]
    assert first["sentence"] == "The lung product is missing more cases on North / Emergency."
    last_but_one = summary_of(failure)["weeks"][-2]["week"]
    assert re.search(rf'href="{last_but_one}-a1/[^>]*><title>{last_but_one}: Ongoing<', failure.index)
    assert any("-a" in name for name in failure.audit["written"])
    assert ("North / Emergency", "worse") in {
        (m["scanner"], m["status"]) for m in summary_of(failure)["performance"]
    }


def test_the_year_is_summed_up_with_a_renamed_scanner_once_and_no_gap_for_the_baseline(year):
    summary = summary_of(year[1]["failure"])
    images = {scanner["scanner"]: scanner["images"] for scanner in summary["scanners"]}
    assert images == {"North / Emergency": 44 * 30, "North / Room 2": 44 * 30, "South / Room 3": 2 * 30}
    assert summary["missing_weeks"] == []
    assert {alarm["ended_by"] for alarm in summary["alarms"] if "Room 2" in alarm["where"]} == {"baseline"}
    assert {"retirement", "withdrawal"} <= {decision["kind"] for decision in summary["decisions"]}
    assert "Room 1" not in words(year[1]["failure"].index).split("Performance over time")[0]


@pytest.mark.parametrize("width", [1280, 320])
def test_every_link_resolves_in_an_inspectors_copy(year, browser, tmp_path, width):
    shutil.copytree(year[0] / "reports", tmp_path / "reports")
    shutil.copy(year[0] / "ledger.jsonl", tmp_path)
    assert verify(tmp_path, Archive(year[0]).head).faults == []
    page, pages = browser.new_page(viewport={"width": width, "height": 800}), sorted(tmp_path.rglob("*.html"))
    links, targets = set(), {path.as_uri() for path in tmp_path.rglob("*")}
    for path in pages if width == 1280 else pages[-4:]:
        page.goto(path.as_uri())
        used, addresses = page.evaluate(WIDTH_AND_LINKS)
        assert used <= width, path
        links |= set(addresses)
    for path in pages:
        targets |= {f"{path.as_uri()}#{name}" for name in re.findall(r' id="([^"]+)"', path.read_text())}
    assert links <= targets
    assert {urldefrag(link).url for link in links} >= {path.as_uri() for path in pages}
