"""A comparison's entries: for all the target's images, for each site and for each scanner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from shiftaudit.audit.cohorts import findings_of, new_versions, require_upright, to_cohorts
from shiftaudit.audit.entries import Sides
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.performance import measured_of, performance_of
from shiftaudit.audit.thresholds import goal_for
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.report.model import Entry, Level, Observed
from shiftaudit.report.performance import RECOMMENDATIONS, Measured
from shiftaudit.stats import Cohort, identify_each
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.identification import Method
from shiftaudit.stats.label_watch import LabelMemory, LabelWatch, reads_of
from shiftaudit.stats.onboarding import Appraisal, appraise
from shiftaudit.stats.standards import Goal
from shiftaudit.stats.standing import Status
from shiftaudit.store import Cases, Product

_WHOLES_AND_PARTS = {("overall", "site"), ("overall", "scanner"), ("site", "scanner")}


@dataclass(frozen=True)
class Options:
    method: Method
    alpha: float
    seed: int
    product: Product


def findings(
    reference: Cases, target: Cases, options: Options, progress: Progress = quietly, map_jobs: Map = in_turn
) -> list[Entry]:
    """Within a scope, alpha is shared among its sites or scanners, and among a model's findings."""
    require_upright(to_cohorts(reference, findings_of(reference)))
    scopes: dict[Literal["overall", "site", "scanner"], np.ndarray] = {
        "overall": np.full(len(target), "All images"),
        "site": target.site,
        "scanner": target.scanner,
    }
    # A lone site or scanner holds the same images as the whole, and is tested once.
    units: dict[tuple[bytes, int], list[dict[str, Any]]] = {}
    for scope, column in scopes.items():
        names = np.unique(column)
        for name in names:
            rows = column == name
            site = target.site[rows][0] if scope == "scanner" else None
            place = {"scope": scope, "name": str(name), "site": site}
            units.setdefault((rows.tobytes(), len(names)), []).append(place)

    def jobs() -> Iterator[partial[list[Entry]]]:
        for (rows, count), places in units.items():
            shared = replace(options, alpha=options.alpha / count)
            yield partial(_examine, reference, target.take(np.frombuffer(rows, bool)), places, shared)

    entries: list[Entry] = []
    for done, examined in enumerate(map_jobs(jobs()), start=1):
        entries += examined
        progress("Testing", done, len(units))
    entries.sort(key=lambda entry: (list(scopes).index(entry.scope), entry.name))
    return [_no_readier_than_its_parts(entry, entries) for entry in entries]


def _examine(
    reference: Cases, target: Cases, places: Sequence[dict[str, Any]], options: Options
) -> list[Entry]:
    alike, compared_with, new = _like_with_like(reference, target)
    labels, product = findings_of(reference), options.product
    references, targets = to_cohorts(alike, labels), to_cohorts(target, labels)
    whole = references if alike is reference else to_cohorts(reference, labels)
    labelled = None if alike is reference else whole
    goals = {name: goal_for(product, reference, c, whole[name], targets[name]) for name, c in labels.items()}
    found = identify_each(
        references,
        targets,
        method=options.method,
        alpha=options.alpha,
        rng=options.seed,
        labelled=labelled,
        nuisance=reference.nuisance,
    )
    appraisals = appraise(
        found,
        references,
        targets,
        goals,
        alpha=options.alpha,
        labelled=labelled,
        new_version=bool(new_versions(reference, target)),
        scanners=target.scanner,
    )
    entries = []
    for name, appraisal in appraisals.items():
        sides = Sides(alike, target, references[name], targets[name], labels[name], product, goals[name])
        standing, observed = appraisal.performance, sides.observed(whole[name], options.alpha / len(labels))
        performance = performance_of(standing, sides.goal.tolerance, target.case)
        if places[0]["scope"] == "overall":
            performance = performance.model_copy(update={"on_reference": _on_labels(whole[name], sides.goal)})
        entry = sides.entry(
            appraisal.finding,
            standing,
            **places[0],
            level=_level(appraisal, observed),
            compared_with=compared_with,
            observed=observed,
            performance=performance,
            recommendation=standing.recommendation.value,
            recommendation_reason=standing.reason,
        )
        entries += [
            entry.model_copy(update=p | {"new_scanner": new and p["scope"] == "scanner"}) for p in places
        ]
    return entries


def _level(appraisal: Appraisal, observed: Observed | None) -> Level:
    """Concept shift is one more shift, which is harmless only where performance is holding."""
    if observed is None or not observed.concept_shift:
        return appraisal.level
    return "watch" if appraisal.performance.status is Status.HOLDING else "alarm"


def _on_labels(reference: Cohort, goal: Goal) -> Measured | None:
    outcome = LabelWatch.of(Goal(goal.threshold), {}).step(
        LabelMemory(), reads_of(reference, goal.threshold), 1.0
    )
    return measured_of(outcome.measured) if outcome.measured else None


def _no_readier_than_its_parts(entry: Entry, entries: Sequence[Entry]) -> Entry:
    """A site does not go live while one of its scanners is in alarm, nor the whole while any part is."""
    troubled = [
        part
        for part in entries
        if part.level == "alarm"
        and part.label == entry.label
        and (entry.scope, part.scope) in _WHOLES_AND_PARTS
        and (entry.scope == "overall" or part.site == entry.name)
    ]
    worst = min([entry, *troubled], key=lambda one: RECOMMENDATIONS.index(one.recommendation or "proceed"))
    if worst.recommendation == "check_first":
        entry = _reading_enough_for(entry, [part for part in troubled if part.scope == "scanner"])
    if worst.recommendation == entry.recommendation:
        return entry
    said = "is held" if worst.recommendation == "hold" else "must be checked"
    reason = f"It {said} on {worst.name}. {worst.recommendation_reason}"
    return entry.model_copy(update={"recommendation": worst.recommendation, "recommendation_reason": reason})


def _reading_enough_for(entry: Entry, scanners: Sequence[Entry]) -> Entry:
    """A site asks for its scanners' reads, since only their own labels can settle them."""
    needed = sum(one.performance.cases_to_read or 0 for one in scanners if one.performance)
    if not entry.performance or needed <= (entry.performance.cases_to_read or 0):
        return entry
    return entry.asking_for(needed)


def _like_with_like(reference: Cases, target: Cases) -> tuple[Cases, str, bool]:
    """The reference's images from the target's scanner models, what they are, and whether a model is new."""
    models = set(target.scanner_model)
    if not models <= set(reference.scanner_model):
        what = "this scanner model" if len(models) == 1 else "some of these scanner models"
        return reference, f"The whole reference, which has no image from {what}", True
    same = np.isin(reference.scanner_model, list(models))
    if same.all():
        return reference, "The whole reference", False
    if len(np.unique(reference.patient[same])) < MIN_PATIENTS:
        return reference, "The whole reference, which has too few patients from the same scanner model", False
    return reference.take(same), f"The reference's images from {', '.join(sorted(models))}", False
