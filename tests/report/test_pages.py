import html
import re

import pytest

from shiftaudit.report import document, formats, model, wording
from shiftaudit.report.overview import outcome
from shiftaudit.report.pages import report_document
from tests.report import examples
from tests.report.examples import comparison, entry, report


def text(of):
    page = document.html(report_document(of)).decode().split("</style>")[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def page_one(of):
    return text(of).split(" Evidence ")[0]


def test_page_one_says_where_what_since_when_how_much_and_what_to_do():
    said = page_one(examples.fleet(6))
    for answer in [
        "New alarm on DX-01 (North)",
        "The images have changed",
        "23 Mar 2026",
        "31% → 52%",
        "65 → 109",
        "software version",
        "Do not recalibrate",
        "1 newly in alarm, 1 still in alarm, 1 to watch, 1 not assessed and 2 with no shift",
    ]:
        assert answer in said


def test_the_grid_lists_the_worst_first():
    grid = page_one(examples.fleet(6)).split("Scanners by week")[1].split("Also of note")[0]
    assert re.findall(r"DX-0(\d)", grid) == list("134526")


def test_a_site_that_sums_up_its_scanners_adds_no_advice_of_its_own():
    site = entry("covariate", name="North", scope="site", explanation=None, rule="DX-01 changed.")
    said = page_one(report([entry("covariate"), site]))
    assert "DX-01 changed." in said
    assert said.count("Do not recalibrate") == 1


def test_every_alarm_is_on_page_one_however_many():
    said = page_one(report([entry("mixed", name=f"DX-{n}") for n in range(7)]))
    assert "7 new alarms" in said
    assert said.count("Do not recalibrate") == 7


@pytest.mark.parametrize(
    "unassessed",
    [
        comparison("insufficient_data"),
        comparison("insufficient_data", level="clear"),
        report([]),
        report([entry("none", "waiting", reference=None)]),
        report([entry(), entry("insufficient_data", name="DX-02")]),
        report([entry("insufficient_data")], events=examples.fleet(1).events),
        report([entry()], kind="addendum"),
    ],
)
def test_too_little_data_never_looks_like_all_clear(unassessed):
    assert outcome(unassessed)["level"] == "waiting"
    assert outcome(unassessed)["headline"] != "No shift found"


def test_all_clear_says_what_could_have_been_missed():
    assert outcome(comparison("none")) == {"level": "clear", "headline": "No shift found"}
    assert "prevalence under 12 percentage points" in page_one(comparison("none"))


@pytest.mark.parametrize("verdict", examples.VERDICTS[:-1])
def test_a_watch_calls_for_no_action(verdict):
    said = page_one(comparison(verdict, level="watch"))
    assert "What to do Nothing yet" in said
    assert "No shift found" not in said


@pytest.mark.parametrize("verdict", ["prevalence", "covariate", "mixed", "outputs", "undetermined"])
def test_an_unreliable_prevalence_is_never_a_confident_number(verdict):
    unreliable = entry(verdict).prevalence.model_copy(update={"reliable": False})
    said = text(report([entry(verdict, weeks=4, prevalence=unreliable)]))
    assert "59%" not in said
    assert "prevalence by week" not in said
    assert "Recalibration is an option" not in said
    assert ("cannot be trusted" if wording.distorted(verdict) else "rough guide only") in said


def test_a_reliable_prevalence_comes_with_its_interval():
    assert "an estimated 59% (52% to 66%), against 30% before" in page_one(comparison("prevalence"))


def test_an_event_can_raise_the_alarm():
    silent = model.Event(kind="silent_scanner", name="DX-09", level="alarm", detail="None for 7 days")
    assert outcome(report([entry()], events=[silent])) == {
        "level": "alarm",
        "headline": "New alarm on DX-09. No images have arrived",
    }


def test_every_event_and_verdict_has_wording():
    assert set(wording.EVENTS) == set(model.Event.model_fields["kind"].annotation.__args__)
    assert set(wording.VERDICTS) == set(wording.KINDS) == set(model.VerdictName.__args__)


def test_an_addendum_leads_with_what_the_labels_showed():
    assert outcome(examples.addendum(concept_shift=True))["level"] == "alarm"
    assert outcome(examples.addendum(concept_shift=False))["level"] == "clear"
    assert "Sensitivity 86% (was 88%)" in page_one(examples.addendum())


def test_a_multi_label_model_counts_each_scanner_once_and_names_the_label():
    findings = [entry("prevalence", label="effusion"), entry(label="nodule"), entry(name="DX-02")]
    said = page_one(report(findings))
    assert "New alarm on DX-01 (North, effusion)" in said
    assert "Of 2 scanners: 1 newly in alarm and 1 with no shift" in said


def test_a_scanners_labels_share_one_row_of_the_grid_which_shows_the_worst():
    findings = [entry(label="nodule", weeks=2), entry("prevalence", label="effusion", weeks=2)]
    grid = page_one(report(findings)).split("Scanners by week")[1]
    assert grid.count("DX-01") == 1
    assert "2026-W13: Watch, 250 images 2026-W14: Alarm" in grid


def test_three_classes_each_get_their_charts():
    shares = dict.fromkeys(["normal", "viral", "bacterial"], (0.5, 0.5))
    side = model.Sample(images=90, patients=90, score_shares=shares)
    thirds = dict.fromkeys(["reference", "estimate", "low", "high", "detectable"], (1 / 3,) * 3)
    found = model.Prevalence(classes=list(shares), reliable=True, **thirds)
    said = text(comparison("prevalence", reference=side, target=side, prevalence=found))
    assert said.count("Scores for") == said.count("Prevalence of") == 3


def test_provenance_and_limitations_are_stated():
    example = examples.fleet(1)
    said, made = text(example), example.provenance
    for fact in [made.plan, made.manifest, made.encoder, *made.models, *made.baselines.values()]:
        assert fact in said
    assert "cannot be seen without labels" in said
    assert "supports post-market record keeping" in said


@pytest.mark.parametrize(
    ("share", "shown"), [(0, "0%"), (0.0001, "<0.1%"), (0.021, "2.1%"), (0.31, "31%"), (0.997, "99.7%")]
)
def test_a_rare_or_near_certain_share_is_not_rounded_away(share, shown):
    assert formats.percent(share) == shown
