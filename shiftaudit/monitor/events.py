"""What happened to one product on one scanner in a week, other than a shift."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shiftaudit.audit.arrivals import contradictions, unanswered
from shiftaudit.audit.cohorts import findings_of, new_versions, scored_images
from shiftaudit.audit.thresholds import threshold_changes
from shiftaudit.monitor.state import Carried
from shiftaudit.report.model import Event, EventKind, Level
from shiftaudit.stats.volumes import share_rose, silence
from shiftaudit.store import Cases, Product

_WEAK = 0.01
_PLENTY, _TRICKLE = 100, 0.25
"""A scanner that should have sent this many images, and sent under this share of them, is as good as off."""


@dataclass(frozen=True, repr=False)
class Happenings:
    scanner: str
    product: Product
    reference: Cases
    latest: Cases
    """This week's admitted images."""
    sent: int
    """This week's images, admitted or not."""
    usual_counts: np.ndarray
    carried: Carried
    level: float
    expects_scores: bool
    one_encoder: bool

    @cached_property
    def silent_weeks(self) -> int:
        return 0 if len(self.latest) else self.carried.silent_weeks + 1

    @cached_property
    def software(self) -> set[str]:
        return _distinct(self.latest.attributes.get("software_version"))

    @cached_property
    def new_versions(self) -> set[str]:
        return new_versions(self.reference, self.latest)

    def events(self) -> list[Event]:
        return [*self._silence(), *self._equipment(), *self._scores(), *self._findings()]

    def trickle(self, images: int, weeks: int) -> list[Event]:
        """For a scanner that could not be tested, with this many images in this many weeks."""
        expected = self.usual_counts.mean() * weeks if len(self.usual_counts) else 0
        if not len(self.latest) or expected < _PLENTY or images >= _TRICKLE * expected:
            return []
        detail = f"Only {images} eligible images came where {expected:,.0f} were expected, too few to test."
        return [self._event("not_assessed", "alarm", detail)]

    def _silence(self) -> Iterator[Event]:
        if self.silent_weeks and len(self.usual_counts):
            span = "this week" if self.silent_weeks == 1 else f"for {self.silent_weeks} weeks"
            usual = f"{span}, against {self.usual_counts.mean():.0f} a week in the baseline."
            p_value = silence(self.silent_weeks, self.usual_counts)
            if self.sent:
                detail = f"{self.sent:,} images came, but no eligible one {usual}"
                yield from self._if_rare("not_assessed", p_value, detail)
            else:
                yield from self._if_rare("silent_scanner", p_value, f"No image {usual}", shared=True)

    def _equipment(self) -> Iterator[Event]:
        usual = _distinct(self.reference.attributes.get("software_version"))
        if new := self.software - usual - set(self.carried.software):
            detail = f"Software {_listed(new)} appeared. The baseline had {_listed(usual)}."
            yield self._event("software_upgrade", "watch", detail, shared=True)
        if not self.one_encoder:
            detail = (
                "Some images came without pixels, or were embedded by another encoder, so images are not "
                "compared. "
                "Ingest their folders again, or set a new baseline."
            )
            yield self._event("new_encoder", "alarm", detail, shared=True)

    def _scores(self) -> Iterator[Event]:
        before, now = scored_images(self.reference), scored_images(self.latest)
        if before.any():
            if self.new_versions:
                detail = (
                    f"Scores come from model version {_listed(self.new_versions)}, and the baseline's do not."
                )
                yield self._event("new_model_version", "alarm", detail)
            yield from self._if_rare("missing_scores", *unanswered(self.reference, self.latest))
            if changes := threshold_changes(self.product, self.reference, self.latest):
                yield self._event("new_threshold", "alarm", changes)
            else:
                yield from self._if_rare("new_threshold", *contradictions(self.reference, self.latest))
        elif now.any():
            detail = (
                "The baseline has no scores from this model, so scores are not compared. "
                "Import them, ingest its folder again, or set a new baseline."
            )
            yield self._event("new_model_version", "alarm", detail)
        elif self.expects_scores and len(now):
            detail = "Neither the baseline nor this week has scores, so only the images are compared."
            yield self._event("missing_scores", "alarm", detail)

    def _findings(self) -> Iterator[Event]:
        """A multi-label product may gain a finding, or stop sending one."""
        rows = scored_images(self.latest)
        if not self.latest.multi_label or not rows.any() or not scored_images(self.reference).any():
            return
        assert self.latest.scores is not None
        assert self.reference.scores is not None
        audited, missing = findings_of(self.reference), np.isnan(self.latest.scores[rows]).sum(axis=0)
        usual = np.isnan(self.reference.scores[scored_images(self.reference)]).mean(axis=0)
        if new := findings_of(self.latest).keys() - audited.keys():
            detail = f"The baseline has no scores for {_listed(new)}, which cannot be monitored until it has."
            yield self._event("new_finding", "alarm", detail)
        limit = self.level / len(audited)
        if lost := {n for n, c in audited.items() if share_rose(missing[c], rows.sum(), usual[c]) < limit}:
            yield self._event("missing_scores", "alarm", f"Scores for {_listed(lost)} have stopped coming.")

    def _if_rare(
        self, kind: EventKind, p_value: float, detail: str, *, shared: bool = False
    ) -> Iterator[Event]:
        if p_value < max(_WEAK, self.level):
            yield self._event(kind, "alarm" if p_value < self.level else "watch", detail, shared=shared)

    def _event(self, kind: EventKind, level: Level, detail: str, *, shared: bool = False) -> Event:
        """A `shared` event is about the scanner, whatever the product."""
        product = None if shared else self.product.name
        return Event(kind=kind, name=self.scanner, product=product, level=level, detail=detail)


def _distinct(values: np.ndarray | None) -> set[str]:
    return set() if values is None else {str(value) for value in set(values.tolist()) if value}


def _listed(values: set[str]) -> str:
    return ", ".join(sorted(values)[:5]) or "none recorded"
