"""Acting on a report: the cases for people to read, and whether its advice still stands."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shiftaudit.archive.archive import in_force
from shiftaudit.audit.cohorts import findings_of, labels_of, to_cohort
from shiftaudit.audit.thresholds import goal_for
from shiftaudit.calendar import parse_week
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.locating import Located, locate
from shiftaudit.monitor.baselines import in_force as baselines_in_force
from shiftaudit.monitor.history import History
from shiftaudit.monitor.record import open_record
from shiftaudit.pacs import DicomWeb
from shiftaudit.report import harm
from shiftaudit.report.model import Entry, Report
from shiftaudit.results.tables.classes import Classes
from shiftaudit.stats.review import review_sample
from shiftaudit.stats.weeks import LONGEST_POOL
from shiftaudit.store import Workspace
from shiftaudit.store.products import choose

DEFAULT_SIZE = 50


@dataclass(frozen=True, repr=False)
class Drawn:
    found: Located
    weight: float


class Review(NamedTuple):
    cases: list[Drawn]
    label_columns: list[str]
    """The headings that a reader fills in: one for each finding, where the product has several."""


def draw_for_review(
    workspace: Workspace,
    week: str,
    place: Path | DicomWeb | None,
    size: int | None = None,
    *,
    product: str | None = None,
    stratified: bool = True,
    seed: int = 0,
) -> Review:
    """Up to `size` cases from each scanner that has images in `place`, or else in the plan's sources.

    By default, as many as the week's report asks for. With several findings, the worst decides the draw.
    """
    number, weights = parse_week(week), dict[str, float]()
    with History.now(workspace) as history:
        selection = history.selections[choose(history.sources.products, product).id]
        baselines = baselines_in_force(history.baselines, number)
        entries = _entries(workspace, number, selection.product.name)
        for key in history.weeks.get(number, ()):
            scanner = history.scanners[key]
            cases = selection.cases(history.taken(scanner, number), features=False)
            if not len(cases):
                continue
            worst = next((entry for entry in entries if entry.name == scanner.name), None)
            label = findings_of(cases).get((worst and worst.label) or "", labels_of(cases)[0])
            known = [selection.cases(baselines[key].slots, features=False)] if key in baselines else []
            known += filter(None, [history.validation(selection.product.id)])
            cohort, references = to_cohort(cases, label), [to_cohort(own, label) for own in known]
            rows, drawn = review_sample(
                cohort,
                size or (worst and worst.performance and worst.performance.cases_to_read) or DEFAULT_SIZE,
                threshold=goal_for(selection.product, cases, label, *references, cohort).threshold,
                stratified=stratified,
                rng=seed,
                reference=max(references, key=lambda reference: reference.labelled.sum(), default=None),
                prevalence=worst.prevalence.reference[-1] if worst and worst.prevalence else None,
            )
            weights |= dict(zip(cases.case[rows], drawn.tolist(), strict=True))
        columns = _label_columns(selection.classes)
    return Review(_located(workspace, weights, place, "no ingested image from that week"), columns)


def to_read_again(
    workspace: Workspace, week: str, place: Path | DicomWeb | None, *, product: str | None = None
) -> Review:
    """The cases in the week's report whose label and flag differ. Each keeps its sampling weight."""
    number, weights = parse_week(week), dict[str, float]()
    with History.now(workspace) as history:
        selection = history.selections[choose(history.sources.products, product).id]
        each = [
            e.performance.measured
            for e in _entries(workspace, number, selection.product.name)
            if e.performance
        ]
        wanted = [case for measured in each if measured for case in measured.disagreements]
        for scanner in history.scanners.values():
            cases = selection.cases(
                history.taken(scanner, number, since=number - LONGEST_POOL), features=False
            )
            given = np.ones(len(cases)) if cases.label_weights is None else cases.label_weights
            rows = np.isin(cases.case, wanted)
            weights |= dict(zip(cases.case[rows], given[rows].tolist(), strict=True))
        columns = _label_columns(selection.classes)
    nothing = "no case on which that week's report found a disagreement"
    return Review(_located(workspace, weights, place, nothing), columns)


def require_still_safe(workspace: Workspace, report: Report, entry: Entry) -> None:
    """Labels that came after a weekly report outrank its advice."""
    if report.kind == "comparison" or report.week is None:
        return
    archive = open_record(workspace)
    newest = list(in_force(archive.reports()).values())[-1:]
    added = [
        one
        for week, one in in_force(archive.reports(), "addendum").items()
        if week == parse_week(report.week)
    ]
    for later in (archive.read(one.id) for one in newest + added if one.id != report.id):
        for now in later.findings:
            same = (now.scope, now.name, now.product, now.label) == (
                entry.scope,
                entry.name,
                entry.product,
                entry.label,
            )
            refused = now.correction is None or now.correction.refusal
            failing = now.performance and now.performance.status == "worse"
            if same and refused and (failing or later.week == report.week):
                raise ShiftAuditError(
                    f"The report {later.id} has more labels, and no longer offers this; see it."
                )


def _label_columns(classes: Classes) -> list[str]:
    return [f"label_{name}" for name in classes.names] if classes.multi_label else ["label"]


def _entries(workspace: Workspace, week: int, product: str) -> list[Entry]:
    """The scanners' entries in the week's report, if it has one, with the worst harm first."""
    archive = open_record(workspace)
    report = in_force(archive.reports()).get(week)
    entries = archive.read(report.id).findings if report else []
    own = [entry for entry in entries if (entry.scope, entry.product) == ("scanner", product)]
    return sorted(own, key=harm.order)


def _located(
    workspace: Workspace, weights: dict[str, float], place: Path | DicomWeb | None, nothing: str
) -> list[Drawn]:
    found = {one.case: one for one in locate(workspace, list(weights), place)} if weights else {}
    if not found:
        raise ShiftAuditError(f"The source holds {nothing}; check both.")
    return [Drawn(found[case], weights[case]) for case in sorted(found)]
