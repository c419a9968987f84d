"""What pages say. Each case starts from a report that the pipeline made."""

import re
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.briefing import brief
from shiftaudit.archive.standing import Episode, FleetStanding, ScannerStanding, Topic
from shiftaudit.monitor.sites import site_entries
from shiftaudit.report import accounts, advice, document, formats, model, wording
from shiftaudit.report.overview import outcome
from shiftaudit.report.pdf import pdf
from shiftaudit.report.render import read_report
from tests.clinic import run
from tests.report.reading import drawn, in_html, in_pdf, page_one, words


def changed(report, **fields):
    return report.model_copy(update={"findings": [e.model_copy(update=fields) for e in report.findings]})


def printed(report, standing, folder):
    (folder / "report.pdf").write_bytes(pdf(drawn(report, standing)))
    return in_pdf(folder)


def test_page_one_says_for_each_product_whether_it_works_then_where_since_when_why_who_and_how(written):
    report, sheet = read_report(written["alarm"]), in_pdf(written["alarm"])[0]
    assert {answer.product for answer in report.answers} == {"lung", "bone"}
    in_order = [
        *(answer.sentence for answer in report.answers),
        "3 open alarms, all new this week",
        "North / Room 2",
        "The images have changed",
        "10 Feb 2025",
        "software version is 2 instead of 1",
        "Who should act",
        "Medical physics",
        "cases read",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), sheet), sheet


def test_a_scanner_in_alarm_has_one_status_and_one_instruction_for_each_product(written):
    report, said = read_report(written["alarm"]), in_html(written["alarm"])
    assert "Watch" not in said.split("Scanners by week")[0]
    asked = {re.search(r"Have (\S+) cases", alarm.action)[1] for alarm in report.alarms}
    others = {e.performance.cases_to_read for e in report.findings if e.name == "North / Room 1"}
    assert len(asked) <= len(report.answers)
    assert set(re.findall(r"Have (\S+) cases", said)) <= asked | {f"{n:,}" for n in others if n}


def test_a_comparison_leads_with_its_recommendation_and_names_the_model(written):
    said = in_html(written["comparison"])
    assert re.search(r"Can the lung product go live at North\? .* UTC (Hold|Check first): ", said)
    assert "The images differ" in said
    assert "changed" not in said.split(" Evidence")[0]


def test_the_whole_does_not_overrule_a_sites_recommendation(written):
    report = read_report(written["comparison"])
    findings = [
        entry.model_copy(update={"recommendation": "hold" if entry.scope == "overall" else "proceed"})
        for entry in report.findings
    ]
    said = page_one(report.model_copy(update={"findings": findings}))
    assert "Proceed: it can go live at North" in said
    assert "taken together" in said
    assert "Hold" not in said


def test_a_released_archive_gains_an_index_whose_links_resolve(tmp_path):
    root = shutil.copytree(Path(__file__).parents[1] / "monitor/fleet_1", tmp_path / "workspace")
    run("sign", "2026-W13", "--by", "Safety lead", "--decision", "None", "-w", root)
    index = (root / "reports/index.html").read_text()
    assert "2 open alarms" in index
    links = set(re.findall(r'href="(2026[^"]*)"', index))
    assert len(links) == 4
    assert all((root / "reports" / link).is_file() for link in links)
    assert run("verify", root, "--json")["intact"]


def test_pages_use_no_statisticians_shorthand(written):
    for folder in written.values():
        said = in_html(folder).split("Provenance")[0]
        assert not re.findall(r"\de-\d|[a-z]_[a-z]|\bPart\b|\balpha\b|\boverlap\b", said)
        assert "positive predictive value" in said


def test_the_shares_of_the_causes_add_up(written):
    found = next(e.explanation for e in read_report(written["alarm"]).findings if e.explanation)
    assert sum(cause.explained or 0 for cause in found.causes) + found.unexplained == pytest.approx(1)


def test_a_week_accounts_for_its_own_files(written):
    for kind, files in (("quiet", 60), ("alarm", 90)):
        assert sum(count.files for count in read_report(written[kind]).files) == files


@pytest.mark.parametrize(
    "fields", [{"verdict": "insufficient_data", "level": "waiting"}, {"level": "waiting"}, None]
)
def test_too_little_data_never_looks_like_all_clear(written, fields):
    quiet = read_report(written["quiet"])
    report = changed(quiet, **fields) if fields else quiet.model_copy(update={"findings": []})
    assert outcome(brief(report, FleetStanding())[0])["level"] == "waiting"
    assert not re.search(rb'class="banner (clear|estimated)"', document.html(drawn(report)))


def test_a_site_says_nothing_of_recalibration_that_could_contradict_its_scanner(written):
    findings = read_report(written["comparison"]).findings
    said = {e.scope: advice.instruction(e).how for e in findings if e.level == "alarm"}
    assert "recalibrate" in said["scanner"]
    assert "recalibrat" not in said["site"].lower()


def test_an_unreliable_prevalence_is_never_a_confident_number(written):
    report = read_report(written["comparison"])
    rough = report.findings[0].prevalence.model_copy(update={"reliable": False, "estimate": [0.013, 0.987]})
    for verdict, warning in (
        ("prevalence", "rough guide only"),
        ("mixed", "cannot be estimated from the scores"),
    ):
        said = words(document.html(drawn(changed(report, verdict=verdict, prevalence=rough))).decode())
        assert warning in said
        assert "An estimated 99%" not in said


def test_labels_from_reports_give_agreement_and_not_accuracy(written):
    counts = {"both_positive": 4, "both_negative": 5, "report_alone": 1, "person_alone": 0}
    agreement = accounts.LabelAgreement(product="lung", from_reports=50, from_people=10, **counts)
    report = read_report(written["addendum"]).model_copy(update={"label_agreement": [agreement]})
    said = words(document.html(drawn(report)).decode())
    assert "model-labelled, from report text" in said
    assert "agree with people in 9 of 10" in said
    assert "Measured on" not in said


def test_a_changed_mix_of_scanners_is_one_alarm_of_the_site(written):
    quiet = read_report(written["quiet"])
    lung = [entry for entry in quiet.findings if (entry.scope, entry.product) == ("scanner", "lung")]
    counts = {"North / Room 1": 20, "North / Room 2": 180}
    [site] = site_entries("North", lung, counts, dict.fromkeys(counts, np.array([98, 102, 100, 100])), 0.01)
    episode = Episode(topic=Topic("scanner_mix", "North"), raised=quiet.week, level="alarm", where="North")
    report = quiet.model_copy(update={"findings": [site.model_copy(update={"product": "lung"}), *lung]})
    said = page_one(report, FleetStanding(episodes=[episode]))
    assert "1 open alarm, new this week North whole site Alarm The mix of scanners changed" in said
    assert "North / Room 2 in 90%" in said
    assert "Medical physics" not in said


def test_an_open_alarm_is_not_green_in_a_week_that_does_not_show_it(written, sealed_root):
    standing = Archive(sealed_root).reports()[-1].standing
    unseen = [episode.model_copy(update={"level": "clear"}) for episode in standing.episodes]
    report, standing = brief(read_report(written["quiet"]), standing.model_copy(update={"episodes": unseen}))
    assert outcome(report)["level"] == "watch"
    assert "3 open alarms North / Room 2" in page_one(report, standing)
    assert "still open, though this week alone is no alarm" in page_one(report, standing)


def test_an_addendum_with_no_findings_says_that_its_labels_are_gone(written):
    emptied = read_report(written["addendum"]).model_copy(update={"findings": []})
    assert "labels were withdrawn" in page_one(emptied)
    assert "labels were withdrawn" in outcome(brief(emptied, FleetStanding())[0])["headline"]


def test_every_event_and_verdict_has_wording():
    assert set(wording.EVENTS) == set(advice.EVENTS) == set(get_args(model.EventKind))
    assert set(wording.VERDICTS) == set(get_args(model.VerdictName))


def test_three_products_with_124_findings_on_50_scanners_answer_on_one_sheet(sealed_root, tmp_path):
    archived = Archive(sealed_root).reports()[-1]
    report, episode = read_report(archived.folder), archived.standing.episodes[0]
    lung = [e for e in report.findings if (e.scope, e.product) == ("scanner", "lung")]
    kinds, findings, episodes = {e.level == "alarm": e for e in lung}, [], []
    labels = {"chest": [f"finding {n}" for n in range(124)], "lung": [None], "bone": [None]}
    names = [f"North / Room {n}" for n in range(50)]
    for n, name in enumerate(names):
        for product, label in ((product, label) for product, own in labels.items() for label in own):
            findings.append(
                kinds[n < 6].model_copy(update={"name": name, "product": product, "label": label})
            )
            topic = episode.topic._replace(subject=name, product=product, label=label)
            episodes += [episode.model_copy(update={"topic": topic})] * (n < 6)
    standing = FleetStanding(
        scanners={name: ScannerStanding(name=name, site="North") for name in names}, episodes=episodes
    )
    sheets = printed(report.model_copy(update={"findings": findings}), standing, tmp_path)
    for said in ("chest product", "lung product", "bone product", "756 open alarms", "more follow"):
        assert said in sheets[0]
    assert sheets[1].startswith("Also in alarm")
    assert len(sheets) < 50


def test_provenance_and_limitations_are_stated(written):
    said, made = in_html(written["quiet"]), read_report(written["quiet"]).provenance
    for fact in [made.plan, made.manifest, made.encoder, *made.models, *made.baselines.values()]:
        assert fact in said
    assert "cannot be seen without labels" in said
    assert "supports post-market record keeping" in said


@pytest.mark.parametrize(
    ("share", "shown"), [(0, "0%"), (0.0001, "<0.1%"), (0.021, "2.1%"), (0.31, "31%"), (0.997, "99.7%")]
)
def test_a_rare_or_near_certain_share_is_not_rounded_away(share, shown):
    assert formats.percent(share) == shown


@pytest.mark.parametrize(
    ("p_value", "shown"),
    [(0.42, "42%"), (0.05, "1 in 20"), (0.00123, "1 in 810"), (0, "<1 in a million")],
)
def test_a_chance_is_put_in_plain_words(p_value, shown):
    assert formats.chance(p_value) == shown
