"""A sample of one week's cases for people to label, with the weights that undo its stratification."""

from dataclasses import dataclass
from pathlib import Path

from shiftaudit.audit.cohorts import labels_of, scale_of, to_cohort
from shiftaudit.audit.thresholds import threshold_for
from shiftaudit.calendar import parse_week
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.locating import Located, locate
from shiftaudit.monitor.history import History
from shiftaudit.pacs import DicomWeb
from shiftaudit.stats.review import review_sample
from shiftaudit.store import Workspace
from shiftaudit.store.products import choose


@dataclass(frozen=True, repr=False)
class Drawn:
    found: Located
    weight: float


def draw_for_review(
    workspace: Workspace,
    week: str,
    place: Path | DicomWeb | None,
    size: int,
    *,
    product: str | None = None,
    stratified: bool = True,
    seed: int = 0,
) -> list[Drawn]:
    """Up to `size` cases from each scanner that has images in `place`, or else in the plan's sources."""
    number, weights = parse_week(week), dict[str, float]()
    with History.now(workspace) as history:
        selection = history.selections[choose(history.sources.products, product).id]
        for scanner in history.weeks.get(number, ()):
            if len(
                cases := selection.cases(history.taken(history.scanners[scanner], number), features=False)
            ):
                cohort = to_cohort(cases)
                threshold = scale_of(cohort).threshold(
                    threshold_for(selection.product, cases, labels_of(cases)[0])
                )
                rows, drawn = review_sample(
                    cohort, size, threshold=threshold, stratified=stratified, rng=seed
                )
                weights |= dict(zip(cases.case[rows], drawn.tolist(), strict=True))
    found = {one.case: one for one in locate(workspace, list(weights), place)} if weights else {}
    if not found:
        raise ShiftAuditError("The source holds no ingested image from that week; check both.")
    return [Drawn(found[case], weights[case]) for case in sorted(found)]
