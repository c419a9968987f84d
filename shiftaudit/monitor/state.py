"""What an audit keeps beside its report: where its data came from, and what the next week builds on."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

import json
from datetime import datetime
from typing import Any, Self

from pydantic import Field

from shiftaudit.archive.archive import Archived
from shiftaudit.audit.provenance import sha256_of
from shiftaudit.report.model import Record, Week
from shiftaudit.stats.label_watch import LabelMemory
from shiftaudit.stats.monitor import Track
from shiftaudit.store import Product


class Sources(Record):
    """All that is needed to see the same rows again."""

    as_of: str | None = None
    plan: dict[str, Any]
    aliases_mark: str = ""
    products: list[Product]
    encoder: str
    encoder_name: str
    validation: dict[str, str] = Field(default_factory=dict)
    """By product id, the hash of its frozen validation set."""
    baselines: list[int] = Field(default_factory=list)
    """The numbers of the decisions that stood."""
    signed: int | None = None
    """Up to this count of imports and decisions, a sign-off has accepted what they overwrote."""

    @property
    def settings(self) -> dict[str, Any]:
        """The plan as it bears on findings."""
        products = {
            product.name: product.settings.model_dump(mode="json", exclude_defaults=True)
            | {"task_model": product.model, "validation": self.validation.get(product.id)}
            for product in self.products
        }
        return self.plan | {"encoder": self.encoder, "products": products}

    @property
    def sha256(self) -> str:
        return sha256_of([self.settings, self.aliases_mark] if self.aliases_mark else self.settings)


class Carried(Record):
    """What the audit of one product on one scanner hands to the next week's."""

    tracks: dict[str, Track] = Field(default_factory=dict)
    """By finding. A product with one finding has it under the empty string, and a blank one is left out."""
    software: tuple[str, ...] = ()
    silent_weeks: int = 0

    def earliest(self, week: int) -> int:
        return min((track.shift.earliest(week) for track in self.tracks.values()), default=week)


class Period(Record):
    """When the files that a report accounts for were stored."""

    start: datetime | None = None
    end: datetime


class Marks(Record):
    """What decides whether a week must be audited again."""

    inputs: str = ""
    """Changes with what the week built on."""
    data: dict[str, str] = Field(default_factory=dict)
    """By product id. Changes with the week's images and scores, or its baselines'."""
    context: str = ""
    """Changes with the plan or the networks, which bear on the last week alone."""
    recent_labels: str = ""
    """Changes with the labels that the week pools. Late ones bear on the last week alone."""
    labels: str = ""
    """Changes with the week's own labels. Those that its report did not have are for an addendum."""
    restated: int = 0
    """Changes when an import gives any image a second label or score."""
    corrections: int = 0
    """How many withdrawals and erasures stood."""
    admitted: dict[str, int] = Field(default_factory=dict)
    """By product id, how many of the week's images it admitted."""


class State(Record):
    sources: Sources
    marks: Marks
    files: Period | None = None
    carried: dict[str, dict[str, Carried]] = Field(default_factory=dict)
    """By baseline id, and then by product id."""
    pooled: dict[str, dict[str, dict[str, LabelMemory]]] = {}
    """By site, or the empty string for the fleet, and then by product id and finding."""
    trend: dict[str, dict[str, dict[str, Week]]] = Field(default_factory=dict)
    """By scanner id, product id and finding."""
    accepted: int | None = None
    """While an overwrite is in alarm or in a later week, the count of imports and decisions before it."""

    @property
    def rests_on_labels(self) -> bool:
        """Whether an alarm from labels is open."""
        tracks = (t.labels for by in self.carried.values() for c in by.values() for t in c.tracks.values())
        pools = (memory for by in self.pooled.values() for own in by.values() for memory in own.values())
        return any(memory.onset is not None for memory in (*tracks, *pools))

    @classmethod
    def of(cls, report: Archived) -> Self:
        return cls.model_validate(json.loads(report.read("carried")))
