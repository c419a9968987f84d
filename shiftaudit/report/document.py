"""What a page says, apart from how it looks. The HTML and PDF templates each lay out these blocks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from functools import cache
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from shiftaudit.report.model import Level

Tone = Level | Literal["unproven", "estimated"]
"""How a level looks. With no shift, `unproven` is a performance that is not known, `estimated` one that is
holding by an estimate, and `clear` one that labels show to be holding."""
Pairs = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Badge:
    level: Tone
    text: str


@dataclass(frozen=True)
class Link:
    text: str
    to: str
    """`#anchor`, a relative address, or empty for plain text. Never made from a user's text."""
    aside: str = ""


@dataclass(frozen=True)
class Statement:
    """A few sentences, of which the first stands out."""

    lead: str
    text: str = ""


Cell = str | Badge | Link | Statement
Row = Sequence[Cell]


@dataclass(frozen=True)
class Banner:
    level: Tone
    headline: str
    text: str


@dataclass(frozen=True)
class Card:
    badge: Badge
    place: Cell
    title: str
    figures: Pairs
    """The few numbers to read at a glance."""
    facts: Pairs


@dataclass(frozen=True)
class Heading:
    text: str
    minor: bool = False
    anchor: str = ""
    new_sheet: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Links:
    links: Sequence[Link]


@dataclass(frozen=True)
class Facts:
    facts: Pairs
    code: bool = False


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Row]
    shape: str
    """A letter a column: `t` for text that takes the spare room, `s` for short text, `n` for numbers."""


@dataclass(frozen=True)
class Figure:
    title: str
    svg: Markup
    caption: str


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class GridRow:
    place: Link
    strip: Markup
    badge: Badge | None
    """The last week's level, if it was monitored then."""


@dataclass(frozen=True)
class Grid:
    title: str
    axis: Markup
    rows: Sequence[GridRow]
    key: Sequence[Badge]
    note: str = "A dark bar is a software upgrade, and a gap is a week that was not monitored."
    """Shown with the key."""


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    aside: str
    gist: str
    badge: Badge
    blocks: Sequence["Block"]
    folded: bool
    printed: bool
    """If not, the PDF has its first line alone."""


Block = Banner | Card | Heading | Paragraph | Bullets | Links | Facts | Table | Figures | Grid | Section


@dataclass(frozen=True)
class Document:
    kind: str
    title: str
    subtitle: str
    created: datetime
    blocks: Sequence[Block]
    links: Sequence[Link] = ()
    """To other pages. The PDF leaves them out."""


# Control characters, direction overrides, surrogates and non-characters.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def code_points(text: str) -> str:
    return "".join(f"[U+{ord(character):04X}]" for character in text)


def visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: code_points(found[0]), text)


def plain(node: Any, show: Callable[[str], str] = visible) -> Any:
    """The document as JSON values, each block with its `type`, and all text passed through `show`."""
    if isinstance(node, Markup):
        return node
    if isinstance(node, str):
        return show(node)
    if is_dataclass(node):
        return {"type": type(node).__name__} | {key: plain(value, show) for key, value in vars(node).items()}
    if isinstance(node, list | tuple):
        return [plain(item, show) for item in node]
    return node.isoformat() if isinstance(node, datetime) else node


@cache
def templates() -> Environment:
    return Environment(
        loader=PackageLoader("shiftaudit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def html(document: Document, **meta: object) -> bytes:
    return templates().get_template("page.html").render(page=plain(document), meta=meta).encode()
