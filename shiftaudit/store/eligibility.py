"""Which stored images count for a product. Every image is stored, so correcting a rule brings it back."""

import os
from collections.abc import Iterator, Sequence
from functools import cache

import duckdb
import pyarrow as pa

from shiftaudit.imaging import vocabulary
from shiftaudit.imaging.results import FOR_PROCESSING, SYNTHETIC
from shiftaudit.plan import Eligibility

EVERYTHING = Eligibility(for_processing=True, synthetic=True)
_LONGEST_CODE = 3
_LISTS = {"modalities": "modality", "views": "view", "body_parts": "body_part"}


def exclusion(rules: Sequence[Eligibility]) -> str:
    """SQL for why none of these sets of rules admits an image, or NULL if one does.

    No rule excludes a missing value. The only text in it is from closed vocabularies.
    """
    each = [_exclusion(one) for one in dict.fromkeys(rules)]
    return f"CASE WHEN {' AND '.join(f'{one} IS NOT NULL' for one in each)} THEN {each[0]} END"


def exclusions(images: pa.Table, rules: Sequence[Eligibility]) -> list[str | None]:
    """For each row of the relation `images`, why it does not count."""
    if not len(images) or EVERYTHING in rules:
        return [None] * len(images)
    with _scratch(os.getpid()).cursor() as database:
        return [reason for (reason,) in database.from_arrow(images).select(exclusion(rules)).fetchall()]


@cache
def _scratch(process: int) -> duckdb.DuckDBPyConnection:
    """To connect takes longer than to judge a shard. A connection does not survive a fork."""
    return duckdb.connect(config={"threads": 1})


def without_free_text(rules: Eligibility) -> Eligibility:
    """The same rules, fit for a report. An unknown word could be anything, unless it is a short code."""

    def shown(word: str, setting: str) -> str:
        unknown = _term(word, setting) == vocabulary.OTHER != word.upper()
        return "(see shiftaudit status)" if unknown and len(word) > _LONGEST_CODE else word

    return rules.model_copy(update={s: tuple(shown(word, s) for word in getattr(rules, s)) for s in _LISTS})


def unknown_terms(rules: Eligibility) -> Iterator[str]:
    for setting, column in _LISTS.items():
        for word in getattr(rules, setting):
            if _term(word, setting) == vocabulary.OTHER != word.upper():
                yield f'eligibility.{setting} has "{word}", which is no known {column.replace("_", " ")}.'


def _exclusion(rules: Eligibility) -> str:
    tests = {}
    if not rules.for_processing:
        reason = "A raw FOR PROCESSING image; set eligibility.for_processing to include it."
        tests[f"list_contains(flags, '{FOR_PROCESSING}')"] = reason
    if not rules.synthetic:
        reason = "A synthetic 2-D image; set eligibility.synthetic to include it."
        tests[f"list_contains(flags, '{SYNTHETIC}')"] = reason
    for setting, column in _LISTS.items():
        if terms := ", ".join(f"'{_term(word, setting)}'" for word in getattr(rules, setting)):
            reason = f"The {column.replace('_', ' ')} is not among eligibility.{setting}."
            tests[f"{column} NOT IN ({terms})"] = reason
    for sign, limit in (("<", rules.min_age), (">", rules.max_age)):
        if limit is not None:
            tests[f"age {sign} {limit}"] = "The age is outside eligibility.min_age and max_age."
    return (
        f"CASE {' '.join(f'WHEN {test} THEN {why!r}' for test, why in tests.items())} END"
        if tests
        else "NULL"
    )


def _term(word: str, setting: str) -> str | None:
    return vocabulary.term(word, getattr(vocabulary, setting.upper()))
