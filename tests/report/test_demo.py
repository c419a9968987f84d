"""The demonstration finds what it planted, and its pages agree with each other."""

import re

import pytest

from shiftaudit.demo.demo import FAILING, SCANNERS, demonstrate
from tests.report.reading import in_html, in_pdf, words


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    quick = '[encoder]\nname = "test_byobnet"\nweights = "random"\nlayer = 2\n[compute]\nworkers = 1\n'
    return demonstrate(tmp_path_factory.mktemp("demo") / "demo", more_plan=quick)


@pytest.fixture(scope="module")
def pages(demo):
    """What the last week's report, the index and the summary say."""
    reports = demo.workspace / "reports"
    [summary] = reports.glob("summary-*")
    return in_html(reports / demo.weeks[-1].id), words((reports / "index.html").read_text()), in_html(summary)


def by_room(report):
    return {entry.name[-6:]: entry for entry in report.findings if entry.scope == "scanner"}


def test_it_finds_what_it_planted(demo):
    found = {room: entry.verdict for room, entry in by_room(demo.comparison).items()}
    assert found.pop(FAILING.model) != "prevalence"
    assert found == {scanner.model: verdict for verdict, scanner in SCANNERS.items()}
    assert len(demo.weeks) == 3
    worse = [room for room, entry in by_room(demo.weeks[-1]).items() if entry.performance.status == "worse"]
    assert worse == [FAILING.model]


def test_sites_are_not_counted_on_top_of_their_scanners(demo, pages):
    assert [alarm.scope for alarm in demo.weeks[-1].alarms] == ["scanner"] * 3
    assert [re.search(r"(\d+) (open alarms|still open)", said)[1] for said in pages] == ["3"] * 3


def test_a_new_threshold_is_steady_and_comes_with_its_cost_in_patients(demo, pages):
    offers = [by_room(week)[SCANNERS["prevalence"].model].correction for week in demo.weeks]
    [threshold] = {offer.raw_threshold for offer in offers if not offer.refusal}
    cost = (
        rf"A threshold of {threshold:.2g} would flag \S+ of images instead of \S+, or about \S+ more patients"
    )
    assert re.search(cost, pages[0])


def test_a_lead_is_named_only_where_it_explains_the_shift(demo, pages):
    leads = {room: entry.explanation for room, entry in by_room(demo.weeks[-1]).items() if entry.explanation}
    for kind in ("covariate", "mixed"):
        lead = leads[SCANNERS[kind].model].causes[0]
        assert (lead.name, lead.explained > 0.5) == ("software_version", True)
    assert "100% of the image shift" not in pages[0]


def test_a_baseline_has_one_span_of_dates(pages):
    spans = [set(re.findall(r"(?:own baseline, | set \()(.*? to .*?\d{4})", said)) for said in pages]
    assert len(spans[0]) == 1
    assert spans[0] == spans[1] == spans[2]


def test_a_held_site_quotes_its_failing_scanner_and_nothing_has_changed_before_going_live(demo):
    sheet = in_pdf(demo.comparison_folder)[0]
    assert f"do not go live at South. It is held for South / Phantom {FAILING.model}." in sheet
    assert len(set(re.findall(r"sensitivity is (\S+)", sheet))) == 1
    assert "changed" not in sheet.split("Evidence")[0]


def test_each_scanner_of_a_held_site_says_how_many_cases_to_read(demo):
    said = in_html(demo.comparison_folder)
    assert re.search(r"Have [\d,]+ cases read", said)
    assert "Have cases read" not in said
