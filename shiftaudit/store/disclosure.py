"""Which stored text may be printed.

Anyone can type a name into a station name, a version or a cell, and no rule can tell that they did. So such
text leaves the store only if enough different patients share it, or a person named it. Otherwise a neutral
label leaves in its place. Reports, the ledger, notifications and logs see nothing but what leaves.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from shiftaudit.plan import Plan
from shiftaudit.results import polarity
from shiftaudit.results.tables.attributes import CLOSED, is_listed
from shiftaudit.results.tables.classes import Classes
from shiftaudit.results.words import slug
from shiftaudit.store.hashing import Key
from shiftaudit.store.products import Import, Product

FEWEST_PATIENTS = 5

_OUR_OWN = ("", "other", "Unknown site", "Unknown scanner")
_ALL_ROWS = 1 << 40
_FIRST_LOOK = 2000
"""Nearly every finding is settled by this many rows, so a large store is seldom read through."""

# The findings that enough patients have a score or a positive label for. A negative may be a filled blank.
_FINDINGS = """
    WITH told AS (
        SELECT person, classes, scores, if(r.kind = 'labels', cells, '{}') AS cells
        FROM table_rows r JOIN applied a ON a.row = r.id JOIN catalogue USING (slot)
        WHERE r.kind = ?::TEXT AND coalesce(list_has_any(classes, ?::TEXT[]), true) LIMIT ?
    ), named AS (
        SELECT person, name FROM (SELECT person, unnest(classes) AS name, unnest(scores) AS score FROM told)
        WHERE NOT isnan(score)
        UNION ALL
        SELECT person, unnest(list_filter(json_keys(cells), lambda name: (cells ->> name) = '1')) FROM told
        UNION ALL
        SELECT person, unnest(string_split(coalesce(cells ->> 'diseases', cells ->> 'label'), '|')) FROM told
    )
    SELECT regexp_replace(name, '^(score|label)_', '') AS finding FROM named
    GROUP BY finding HAVING count(DISTINCT person) >= ?"""

Ask = Callable[..., list[tuple[Any, ...]]]


class NeutralLabel(NamedTuple):
    """A text and its neutral label, for the operator's terminal only."""

    label: str
    text: str
    shown: bool


class Disclosure:
    """Decides for one snapshot, whose relations `ask` queries."""

    def __init__(
        self, ask: Ask, key: Key, plan: Plan, sites: Iterable[str], tables: Sequence[Import]
    ) -> None:
        """`sites` are those that a person gave to an ingest."""
        self._ask, self._key = ask, key
        shared = ask("SELECT text FROM texts WHERE patients >= ?", FEWEST_PATIENTS)
        self._safe = {*_OUR_OWN, *(text for (text,) in shared), *sites, *plan.aliases.values()}
        self._findings: dict[str, bool] = {}
        self._columns = {*map(slug, plan.columns.values()), *(name for one in tables for name in one.named)}

    def show(self, text: str) -> str:
        """The text if it is safe to print, or else its neutral label."""
        return text if text in self._safe else self._label(text)

    def show_each(self, texts: np.ndarray) -> np.ndarray:
        """As `show`, for an array of objects. None stays None."""
        hidden = {text: self._label(text) for text in set(texts.tolist()) - self._safe - {None}}
        return np.array([hidden.get(text, text) for text in texts.tolist()], object) if hidden else texts

    def unit(self, text: str) -> str:
        """A scanner's model and device. The model is worth showing even where the device is not."""
        model = text.rpartition(" / ")[0]
        return (
            f"{model} / {self._label(text)}"
            if model and model in self._safe and text not in self._safe
            else self.show(text)
        )

    def attributes(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The columns whose headings are listed or were named, with their categories as they may be shown."""
        return {
            name: self.show_each(values) if values.dtype == object and name not in CLOSED else values
            for name, values in columns.items()
            if is_listed(name) or name in self._columns
        }

    def classes(self, classes: Classes, product: Product) -> Classes:
        """A model's file names its classes. Those that come from tables are text like any other."""
        if product.model:
            return classes
        thresholds = product.settings.threshold
        named = map(slug, thresholds) if isinstance(thresholds, dict) else ()
        return replace(classes, names=self.findings(classes.names, named=set(named)))

    def findings(self, names: Sequence[str], named: Collection[str] = ()) -> tuple[str, ...]:
        """As `show`, for what tables score or label. `named` are the findings that the plan names."""
        stems = {name: name.removeprefix("not_") for name in names}
        rare = {stem for stem in stems.values() if not polarity.is_plain(stem) and stem not in named}
        for rows, kind in itertools.product((_FIRST_LOOK, _ALL_ROWS), ("scores", "labels")):
            if rare:
                columns = [f"score_{name}" for name, stem in stems.items() if stem in rare]
                shared = self._ask(_FINDINGS, kind, columns, rows, FEWEST_PATIENTS)
                rare -= {finding.removeprefix("not_") for (finding,) in shared}
        self._findings |= {name: stem not in rare for name, stem in stems.items()}
        return tuple(self._label(name) if stems[name] in rare else name for name in names)

    def labels(self) -> list[NeutralLabel]:
        """The label of every stored text and every finding that has been asked about."""
        query = "SELECT text FROM texts UNION SELECT site FROM stored_receipts WHERE site NOT NULL"
        shown = {text: text in self._safe for (text,) in self._ask(query)} | self._findings
        return [NeutralLabel(self._label(text), text, shown[text]) for text in sorted(shown)]

    def _label(self, text: str) -> str:
        """Keyed, so that nobody can test a guess against it. It is the same in every report."""
        return f"unnamed {self._key.hash('unnamed', text) >> 32:08x}"
