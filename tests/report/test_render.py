import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import typst

from shiftaudit.report import pdf
from shiftaudit.report.model import Map, Report
from shiftaudit.report.render import render_report
from tests.report import examples

SCHEMA = Path(__file__).parents[2] / "docs" / "report.schema.json"
LITERAL = [*examples.AWKWARD[:4], "nul[U+0000]byte", "bad[U+DC80]byte[U+202E]"]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = program("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic", *quiet]
        )


def test_the_published_schema_is_current():
    assert json.loads(SCHEMA.read_text()) == Report.model_json_schema(), "See docs/reports.md to renew it."


@pytest.mark.parametrize("name", ["mixed", "fleet1", "addendum"])
def test_the_json_follows_the_published_schema(written, name):
    jsonschema.validate(
        json.loads((written / name / "report.json").read_bytes()), json.loads(SCHEMA.read_text())
    )


def test_the_json_keeps_awkward_names_whole(written):
    assert (
        Report.model_validate(json.loads((written / "awkward/report.json").read_bytes()))
        == examples.awkward()
    )


def test_numbers_that_are_not_finite_stop_no_report_and_leave_valid_json():
    odd = examples.comparison(
        "none", detectable_image_shift=math.inf, map=Map(reference=[(math.nan, 0)], target=[])
    )
    content = json.loads(render_report(odd)["report.json"], parse_constant=pytest.fail)
    assert Report.model_validate(content).findings[0].detectable_image_shift == math.inf


def test_the_same_report_gives_the_same_bytes(written):
    for name, content in render_report(examples.comparison("mixed")).items():
        assert (written / "mixed" / name).read_bytes() == content


def test_the_html_of_twenty_scanners_is_under_two_megabytes(written):
    assert (written / "fleet20/report.html").stat().st_size < 2_000_000


@pytest.mark.parametrize("width", [1280, 340])
def test_pages_load_with_no_error_request_or_sideways_scroll(browser, written, sealed_root, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    noise = []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))
    page.on("request", lambda request: noise.append(request.url))
    for path in [*written.glob("*/report.html"), sealed_root / "reports/index.html"]:
        noise.clear()
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert noise == [path.as_uri()]


def test_awkward_names_are_text_in_the_html(browser, written):
    page = browser.new_page()
    page.goto((written / "awkward/report.html").as_uri())
    shown = page.inner_text("body")
    assert [name for name in [*LITERAL, "東京病院"] if name not in shown] == []
    assert page.locator("script").count() == 0


def test_a_link_opens_the_folded_evidence_without_scripts(browser, written):
    page = browser.new_page(java_script_enabled=False)
    page.goto((written / "fleet20/report.html").as_uri())
    link = page.locator(".grid a", has_text="DX-20")
    evidence = page.locator(link.get_attribute("href"))
    assert not evidence.is_visible()
    link.click()
    assert evidence.is_visible()


def test_awkward_names_are_text_in_the_pdf(written):
    shown = subprocess.check_output(
        [program("pdftotext"), "-raw", written / "awkward/report.pdf", "-"]
    ).decode()
    assert [name for name in [*LITERAL, "unassigned[U+0378]"] if name not in shown] == []
    assert pdf.drawable("東京病院") in shown


def test_characters_that_no_font_has_become_code_points(monkeypatch):
    monkeypatch.setattr(pdf, "_fonts", lambda system: typst.Fonts(include_system_fonts=False))
    monkeypatch.setattr(pdf, "_can_draw", pdf._can_draw.__wrapped__)
    assert pdf.drawable("Łж東") == "Łж[U+6771]"


def test_any_script_leaves_a_pdf():
    latin = "".join(map(chr, range(256)))
    names = [
        latin[:128],
        latin[128:],
        "مستشفى 1",
        "अस्पताल",
        "👩‍⚕️",
        "e\u0301\u200d\ufeff",
        "\ue000\U0010ffff",
        "\ufdd0",
    ]
    forms = render_report(examples.report([examples.entry(name=name, map=None) for name in names]))
    assert forms["report.pdf"].startswith(b"%PDF")


def test_every_kind_of_pdf_is_valid_pdf_a_2b(written):
    files = [
        written / name / "report.pdf" for name in ("prevalence", "fleet1", "addendum", "awkward", "summary")
    ]
    # A short run gains nothing from Java's optimising compiler.
    quick = os.environ | {"JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    result = subprocess.run(
        [program("verapdf"), "-f", "2b", "--format", "text", *files],
        capture_output=True,
        text=True,
        env=quick,
    )
    assert result.stdout.count("PASS ") == len(files), result.stdout
