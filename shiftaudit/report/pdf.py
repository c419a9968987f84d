"""A document as PDF/A-2b."""

import json
import re
from functools import cache
from pathlib import Path

import typst

from shiftaudit.report.charts import icons
from shiftaudit.report.document import Document, code_points, plain, visible

_TEMPLATE = Path(__file__).with_name("templates") / "page.typ"
# Everything but Latin-1 and common punctuation, which the fonts inside typst are known to draw.
_UNUSUAL = re.compile("[^\t\n -~\xa0-\xff\u2013\u2019\u201c\u201d\u2026\u2192]+")


def pdf(document: Document) -> bytes:
    """Uses typst's own fonts, so that it looks the same everywhere, unless a name needs others."""
    runs: set[str] = set()

    def show(text: str) -> str:
        def drawn(found: re.Match[str]) -> str:
            runs.add(found[0])
            return drawable(found[0])

        return _UNUSUAL.sub(drawn, visible(text))

    inputs = {"page": json.dumps(plain(document, show)), "icons": json.dumps(icons())}
    return typst.compile(
        _TEMPLATE.read_bytes(),
        font_paths=_fonts(system=bool(runs)),
        sys_inputs=inputs,
        pdf_standards="a-2b",
        timestamp=int(document.created.timestamp()),
    )


def drawable(run: str) -> str:
    """PDF/A forbids a missing glyph, so characters that no font has become their code points."""
    if _can_draw(run):
        return run
    mended = "".join(character if _can_draw(character) else code_points(character) for character in run)
    return mended if _can_draw(mended) else code_points(run)


@cache
def _fonts(system: bool) -> typst.Fonts:
    return typst.Fonts(include_system_fonts=system)


@cache
def _can_draw(text: str) -> bool:
    source = b"#sys.inputs.text #strong(sys.inputs.text) #raw(sys.inputs.text)"
    try:
        typst.compile(source, font_paths=_fonts(system=True), sys_inputs={"text": text}, pdf_standards="a-2b")
    except typst.TypstError:
        return False
    return True
