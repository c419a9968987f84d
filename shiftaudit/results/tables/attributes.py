"""Which columns of an attributes table are kept, and how each is read.

As with a header, only what is listed is kept: no rule can tell a consultant's name from a ward's.
"""

import re
from collections.abc import Collection
from functools import cache, partial

from shiftaudit.imaging import ATTRIBUTES, parse_age, parse_sex
from shiftaudit.results.tables.cells import BadCell, Reader, days, flag, identifiers, number, numbers
from shiftaudit.results.tables.columns import Kind, Sheet, value_columns
from shiftaudit.results.tables.rows import Cells, Gathered
from shiftaudit.results.words import is_missing, slug

MAX_CATEGORIES = 100
MAX_CATEGORY_LENGTH = 60
LARGEST_MEASUREMENT = 100_000
"""Above this, a number is more likely a record's than a measurement."""
CLOSED = frozenset({"sex", "implant", "lossy", "view", "modality", "body_part", "laterality"})
"""The attributes whose values are always words of ours."""

_SUBJECTS = re.compile(
    r"age|sex|gender|race|ethnicity|bmi|weight|height|smok(er|ing)|pregnan(t|cy)|density|birads|implants?"
    r"|diabet(es|ic)|symptom(s|atic)|p(a?)ediatric|insurance|language|risk|stage|grade|severity|diagnosis"
    r"|ward|department|unit|clinic|hospital|institution|facility|cent(er|re)|room|location|region|country"
    r"|setting|service|specialty|(in|out)patient|icu|emergency|admission|encounter|visit|referral|indication"
    r"|priority|urgency|screening|shift|weekday|season|class|type|category|group|subgroup|cohort|source|origin"
    r"|split|batch|arm|protocol|procedure|position(ing)?|posture|orientation|view|frontal|lateral|side|eye"
    r"|portable|mobile|bedside|manufacturer|vendor|device|detector|camera|software|firmware|processing|kernel"
    r"|filter|grid|dose|kvp?|mas|exposure|thickness|spacing|resolution|contrast|compression|quality"
)
_QUALIFIERS = re.compile(
    r"patient|image|imaging|study|exam|scan(ner)?|acquisition|breast|body|care|clinical|data|is|has|at|of|in"
    r"|status|level|band|range|mode|model|version|code|kg|lbs?|cm|mm|m|years|\d\d?"
)


def is_listed(heading: str) -> bool:
    """Whether a heading is made of words about who was imaged, where or how, as `patient_class` is."""
    words = [word for word in heading.split("_") if not _QUALIFIERS.fullmatch(word)]
    return heading in ATTRIBUTES or (bool(words) and all(map(_SUBJECTS.fullmatch, words)))


class AttributeRows:
    """Reads the rows of an attributes table: its listed columns, and those that the user named."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._readers = sheet, dict[str, Reader]()
        given = value_columns(sheet.columns, Kind.ATTRIBUTES)
        for name in given:
            if name in _readers():
                self._readers[name] = _readers()[name]
            elif name in sheet.mapped or is_listed(name):
                texts = {text for text in sheet.columns[name] if not is_missing(text)}
                if all(number(text) is not None for text in texts):
                    self._readers[name] = _ages if "age" in name.split("_") else _measurements
                elif len(texts) <= MAX_CATEGORIES:
                    self._readers[name] = _categories
        self.withheld = tuple(name for name in given if name not in self._readers)
        notice = (
            f"{len(self.withheld)} columns of the attributes table could identify someone, and were not "
            'stored. To keep one, name it: --column "Your name=its name in reports".'
        )
        self.notices = [notice] if self.withheld else []

    def rows(self) -> list[Cells]:
        rows: list[Cells] = [{} for _ in self._sheet.lines]
        for name, reader in self._readers.items():
            for cells, value in zip(rows, self._sheet.read(Kind.ATTRIBUTES, name, reader), strict=True):
                if value is not None:
                    cells[name] = value
        return rows

    def complete(self, gathered: Gathered) -> None:
        """An attribute that is not given stays as the header has it."""


@cache
def _readers() -> dict[str, Reader]:
    """Identity, and the attributes that headers have too, read alike so that the two can be compared."""
    from shiftaudit.imaging import vocabulary  # It brings pydicom, which other tables do not need.

    def terms(known: vocabulary.Vocabulary, texts: Collection[str]) -> dict[str, str | None]:
        return {text: vocabulary.term(slug(text), known) for text in texts}

    return {
        name: _measurements if attribute.numeric else _names for name, attribute in ATTRIBUTES.items()
    } | {
        **dict.fromkeys(("site", "scanner", "scanner_model"), _names),
        "patient": identifiers,
        "date": _dates,
        "sex": _sexes,
        "age": _ages,
        "implant": _yes_or_no,
        "lossy": _yes_or_no,
        "view": partial(terms, vocabulary.VIEWS),
        "modality": partial(terms, vocabulary.MODALITIES),
        "body_part": partial(terms, vocabulary.BODY_PARTS),
        "laterality": partial(terms, vocabulary.LATERALITIES),
    }


def _measurements(texts: Collection[str]) -> dict[str, float]:
    return {text: value for text, value in numbers(texts).items() if abs(value) < LARGEST_MEASUREMENT}


def _categories(texts: Collection[str]) -> dict[str, str]:
    return {text: text.casefold() if len(text) <= MAX_CATEGORY_LENGTH else "other" for text in texts}


def _names(texts: Collection[str]) -> dict[str, str]:
    return {text: " ".join(text.split())[:100] for text in texts}


def _dates(texts: Collection[str]) -> dict[str, str]:
    dated = days([text for text in texts if text.strip("0-./")])
    return {text: day.isoformat() for text, day in dated.items()}


def _sexes(texts: Collection[str]) -> dict[str, str | None]:
    for text in texts:
        if not parse_sex(text) and text.upper() != "U":
            raise BadCell(text, "is not a sex; write M, F or O, or leave the cell empty")
    return {text: parse_sex(text) for text in texts}


def _ages(texts: Collection[str]) -> dict[str, float | None]:
    """An impossible age is missing. De-identified sets write the oldest as 90+ or >89."""
    ages = {}
    for text in texts:
        age = text.strip("> +") if (years := number(text)) is None else f"{years:f}"
        if parse_age(re.sub(r"^-?[0-9]+([.,][0-9]+)?", "1", age)) is None:  # The form, whatever the number.
            raise BadCell(text, "is not an age; write it in years, or name the column age_group")
        ages[text] = parse_age(age)
    return ages


def _yes_or_no(texts: Collection[str]) -> dict[str, str | None]:
    return {text: {1: "yes", 0: "no", None: None}[flag(text)] for text in texts}
