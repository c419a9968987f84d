import json
import math
import os
import subprocess

import jsonschema
import pytest
import typst

from shiftaudit.archive.seal import write_report
from shiftaudit.report import pdf
from shiftaudit.report.model import Map, Report
from shiftaudit.report.render import read_report, render_report
from tests.report.reading import in_pdf, program
from tests.report.schemas import DOCS, SCHEMAS

PRINTABLE = ["<script>alert(1)</script>", '#panic("x") *b* $x$ @r ]', "=cmd()", "../../escape"]
AWKWARD = [*PRINTABLE, "nul\0byte", "東京病院", "bad\udc80byte\u202e", "unassigned\u0378", "W" * 300]
LITERAL = [*PRINTABLE, "nul[U+0000]byte", "bad[U+DC80]byte[U+202E]"]
WORD_BROKEN = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), broken = [];
    while (walker.nextNode()) for (const word of walker.currentNode.data.matchAll(/\\b[A-Za-z]{4,20}\\b/g)) {
        const range = document.createRange();
        range.setStart(walker.currentNode, word.index);
        range.setEnd(walker.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) broken.push(word[0]);
    }
    return broken;
}"""


def with_scanners_named(report, names):
    quiet = next(e for e in report.findings if e.scope == "scanner" and e.level == "clear")
    wide = [entry for entry in report.findings if entry.scope != "scanner"]
    scanners = [quiet.model_copy(update={"name": name}) for name in names]
    return report.model_copy(update={"findings": wide + scanners, "notices": names})


@pytest.fixture(scope="module")
def awkward(written, tmp_path_factory):
    report = with_scanners_named(read_report(written["comparison"]), AWKWARD)
    write_report(report, folder := tmp_path_factory.mktemp("awkward"))
    return report, folder


@pytest.mark.parametrize(("path", "model"), SCHEMAS.items())
def test_the_published_schema_is_current(path, model):
    published = json.loads(path.read_text())
    assert published == model.model_json_schema(), "See docs/reports.md to renew it."


def test_the_json_follows_the_published_schema(written):
    for kind, folder in written.items():
        schema = DOCS / ("summary.schema.json" if kind == "summary" else "report.schema.json")
        jsonschema.validate(json.loads((folder / "report.json").read_bytes()), json.loads(schema.read_text()))


def test_the_json_keeps_awkward_names_whole(awkward):
    assert read_report(awkward[1]) == awkward[0]


def test_numbers_that_are_not_finite_stop_no_report_and_leave_valid_json(written):
    report = read_report(written["comparison"])
    odd = {"detectable_image_shift": math.inf, "map": Map(reference=[(math.nan, 0)], target=[])}
    report = report.model_copy(update={"findings": [e.model_copy(update=odd) for e in report.findings]})
    content = json.loads(render_report(report)["report.json"], parse_constant=pytest.fail)
    assert Report.model_validate(content).findings[0].detectable_image_shift == math.inf


def test_the_same_report_gives_the_same_bytes(written):
    for name, content in render_report(read_report(written["comparison"])).items():
        assert (written["comparison"] / name).read_bytes() == content


@pytest.mark.parametrize("width", [1280, 320])
def test_pages_load_with_no_error_request_broken_word_or_sideways_scroll(browser, written, awkward, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    noise = []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))
    page.on("request", lambda request: noise.append(request.url))
    pages = [folder / "report.html" for folder in (*written.values(), awkward[1])]
    for path in [*pages, written["quiet"].parent / "index.html"]:
        noise.clear()
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        assert page.evaluate(WORD_BROKEN) == [], path
        assert noise == [path.as_uri()]


def test_awkward_names_are_text_in_the_html(browser, awkward):
    page = browser.new_page()
    page.goto((awkward[1] / "report.html").as_uri())
    shown = page.inner_text("body")
    assert [name for name in [*LITERAL, "東京病院"] if name not in shown] == []
    assert page.locator("script").count() == 0


def test_a_scanner_can_be_followed_by_links_in_an_inspectors_copy_without_scripts(browser, root):
    page = browser.new_page(java_script_enabled=False)
    page.goto((root / "reports/index.html").as_uri())
    for week, name in ((-1, "2025-W07-r2"), (0, "2025-W06")):
        page.locator(".grid .row", has_text="Room 1").first.locator(".strip a").nth(week).click()
        assert f"/{name}/" in page.url
        assert "North / Room 1" in page.locator("details[open]:has(:target) summary").inner_text()
    page.get_by_role("link", name="All reports").click()
    assert page.url == (root / "reports/index.html").as_uri()


def test_awkward_names_are_text_in_the_pdf(awkward):
    shown = " ".join(in_pdf(awkward[1]))
    assert [name for name in [*LITERAL, "unassigned[U+0378]"] if name not in shown] == []
    assert pdf.drawable("東京病院") in shown


def test_characters_that_no_font_has_become_code_points(monkeypatch):
    monkeypatch.setattr(pdf, "_fonts", lambda system: typst.Fonts(include_system_fonts=False))
    monkeypatch.setattr(pdf, "_can_draw", pdf._can_draw.__wrapped__)
    assert pdf.drawable("Łж東") == "Łж[U+6771]"


def test_any_script_leaves_a_pdf(written):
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
    forms = render_report(with_scanners_named(read_report(written["comparison"]), names))
    assert forms["report.pdf"].startswith(b"%PDF")


def test_every_kind_of_pdf_is_valid_pdf_a_2b(written, awkward):
    files = [folder / "report.pdf" for folder in (*written.values(), awkward[1])]
    # A short run gains nothing from Java's optimising compiler.
    quick = os.environ | {"JAVA_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    result = subprocess.run(
        [program("verapdf"), "-f", "2b", "--format", "text", *files],
        capture_output=True,
        text=True,
        env=quick,
    )
    assert result.stdout.count("PASS ") == len(files), result.stdout
