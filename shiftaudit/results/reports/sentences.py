"""Cut a report into the sentences that describe this study."""

import html
import re
import unicodedata
from collections.abc import Iterator

_BACKGROUND = (
    r"(?:(?:clinical|relevant|patient|past medical|medical) )?"
    r"(?:history|hx|indications?|information|info|details?|data|question|query)(?: provided)?"
    r"|clinical|reasons? for (?:the )?(?:exam(?:ination)?|study|request|referral|procedure)|reason|request"
    r"|(?:admitting|referring|provisional|working) diagnosis|signs? and symptoms|symptoms"
    r"|comparisons?(?: stud(?:y|ies))?|previous findings|technique|exam(?:ination)?|procedure"
    r"|recommendations?"
    # A product's own words, pasted into the report, would make it agree with itself.
    r"|(?:ai|cad|artificial intelligence)"
    r"(?: (?:results?|findings?|analysis|output|triage|impression|report))?"
)
_DESCRIPTION = r"findings?(?: and impression)?|impressions?|conclusions?|opinion|summary|addendum|report"
_BACKGROUND_NAME = re.compile(rf"(?:{_BACKGROUND})(?: ?/ ?(?:{_BACKGROUND}))?")
# A heading ends in a colon or a dash, or has a line to itself.
_HEADING = re.compile(
    rf"(?:^|(?<=[.?] )|(?<=  )|(?<=/))[ #*]{{0,8}}"
    rf"(?:({_BACKGROUND})|{_DESCRIPTION})(?:\(s\))?[ *]{{0,4}}(?::|- |$)"
    r"|\b(?:findings?|impressions?|conclusions?) ?:",
    re.MULTILINE | re.IGNORECASE,
)
_ADDENDUM = re.compile(r"\W*(?:\w+ ){0,2}(?:addend(?:um|a)|amendment|supplementary report)\b", re.IGNORECASE)
_WHOLE_REPORT = re.compile(
    r"\b(?:findings|impression) ?:|\boriginal report\W*(?::|$)", re.IGNORECASE | re.MULTILINE
)
_SPACES, _BLANK_LINES = re.compile(" {3,}"), re.compile("\n{3,}")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]{0,200}>")
# A line that stops on one of these words, or before a small letter, was only wrapped.
_WRAPPED = re.compile(
    r"(?i:(,|:|\b(?:no|not|of|or|nor|and|for|the|an?|is|are|be|has|have|with|without|to|in|any|evidence"
    r"|pleural|pulmonary|focal|acute|large|significant|definite|possible|cannot)))"
    r" *\n(?! *(?:[-*\n]|\d+[.)]|[\w ]{1,30}:))|\n(?= *(?:[a-z]|OR\b|IS\b|ARE\b|HAS\b))(?! *[\w ]{1,30}:)"
)
_SENTENCE_END = re.compile(
    r"(?<!\bvs)(?<!\be\.g)(?<!\bapprox)(?:\.(?!\d)|(?<!\d)\.)|[\n;!]|(?<=\w\?)(?! ?(?:no|yes)\b)"
)
_PLAIN = str.maketrans({"\r": "\n", "\t": " ", "\u2019": "'", "\u2013": "-", "\u2014": "-", "\u2022": "-"})


def is_background(heading: str) -> bool:
    """Whether a section with this heading tells why the study was made, and not what it shows."""
    return bool(_BACKGROUND_NAME.fullmatch(heading.casefold().strip(" :")))


def is_addendum(report: str) -> bool:
    """Whether the text adds to a report that it does not hold."""
    return bool(_ADDENDUM.match(report)) and not _WHOLE_REPORT.search(report)


def sentences(report: str) -> list[str]:
    """The report's sentences in small letters, without its history, indication, technique and advice."""
    if not report.isascii():
        report = unicodedata.normalize("NFKC", report)
    text = html.unescape(_MARKUP.sub("\n", report)).replace("\r\n", "\n").translate(_PLAIN)
    text = _BLANK_LINES.sub("\n\n", _SPACES.sub("  ", text).replace("  \n", "\n").replace(" \n", "\n"))
    described = _WRAPPED.sub(r"\1 ", "\n\n".join(_described(text))).lower()
    return [" ".join(words) for part in _SENTENCE_END.split(described) if (words := part.split())]


def _described(text: str) -> Iterator[str]:
    headings = list(_HEADING.finditer(text))
    yield text[: headings[0].start()] if headings else text
    for place, heading in enumerate(headings):
        following = headings[place + 1] if place + 1 < len(headings) else None
        body = text[heading.end() : following.start() if following else None]
        if not heading[1]:
            yield body
        elif not (following and following[0].strip(" #*").lower().startswith(("finding", "report"))):
            yield _after_background(body.lstrip())


def _after_background(body: str) -> str:
    """Findings often follow with no heading: after a blank line, a line, or failing those a sentence."""
    for end in ("\n\n", "\n", ". "):
        if end in body.rstrip():
            return body.partition(end)[2]
    return ""
