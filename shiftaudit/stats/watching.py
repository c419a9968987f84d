"""`watch`: the weekly monitor, on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import UNLABELLED, Cohort, is_missing
from shiftaudit.stats.identification import require_same_widths
from shiftaudit.stats.monitor import Assessment, Monitor, Track, WeeklyCohorts, first_needed
from shiftaudit.stats.realignment import is_new_version
from shiftaudit.stats.standards import TOLERANCE, Goal, inversion
from shiftaudit.stats.weeks import LONGEST_POOL, Budget, back_test_each, shared_wobble

_ONLY = ""


def watch(
    baseline_weeks: Iterable[Cohort],
    later_weeks: Iterable[Cohort],
    *,
    labelled: Cohort | None = None,
    threshold: float = 0.5,
    scanners: int = 1,
    floor: Mapping[str, float] | None = None,
    tolerance: float = TOLERANCE,
    nuisance: ArrayLike | None = None,
) -> list[Assessment]:
    """Follow one model on one scanner, and say for each week whether it still works.

    A patient is known again from week to week by `groups`, unless each week numbers its own from 0 or
    1. An attribute `model_version` with a value that the baseline has not raises an alarm, which stays up.
    So does a new value in a cohort's `thresholds`.

    Args:
        baseline_weeks: One cohort for each week of normal running.
        later_weeks: One for each week after them. Labels may be partial or absent.
        labelled: A validation set. The baseline or it must have labels for performance to be judged.
        threshold: The score at which the model flags.
        scanners: The size of the fleet that shares one false alarm a year.
        floor: The least acceptable `sensitivity`, `specificity`, `ppv` or `auc`.
        tolerance: The loss of sensitivity or specificity that does not matter.
        nuisance: As for `identify`.

    Returns:
        One assessment for each later week, with its `level`, `finding` and `performance`. Weeks are numbered
        from 0.
    """
    if isinstance(baseline_weeks, Cohort) or isinstance(later_weeks, Cohort):
        raise ShiftAuditError(
            "Give a list of cohorts, one for each week, for the baseline and for what follows."
        )
    before, later = list(baseline_weeks), list(later_weeks)
    if not before:
        raise ShiftAuditError("The baseline needs at least one week.")
    if not scanners >= 1:
        raise ShiftAuditError(f"A fleet has at least one scanner, not {scanners}.")
    goal = Goal(threshold, floor or {}, tolerance)
    weeks = np.repeat(np.arange(-len(before), len(later)), [len(cohort) for cohort in before + later])
    everything = WeeklyCohorts({_ONLY: joined(before + later)}, weeks)
    baseline, validation = everything.between(-len(before), -1), {_ONLY: labelled} if labelled else {}
    for reference in (baseline.cohorts[_ONLY], *validation.values()):
        if reason := inversion(reference):
            raise ShiftAuditError(reason)
    [wobble] = shared_wobble([back_test_each(baseline.cohorts, baseline.weeks, validation)[_ONLY]])
    level, processing = Budget(1, scanners, 1).scanner, None if nuisance is None else np.asarray(nuisance)
    monitor = Monitor(baseline, {_ONLY: goal}, level, {_ONLY: wobble}, validation, processing)
    scores = WeeklyCohorts({_ONLY: everything.cohorts[_ONLY].replace(features=None, properties={})}, weeks)

    assessments, track = [], Track()
    for week, cohort in enumerate(later):
        past = scores.between(max(week - LONGEST_POOL + 1, 0), week)
        recent = everything.between(first_needed([track], week, past.weeks, past.cohorts[_ONLY].groups), week)
        changed = is_new_version(baseline.cohorts[_ONLY], cohort)
        assessment = monitor.step({_ONLY: track}, week, recent, past, new_version=changed)[_ONLY]
        track = assessment.track
        if track.version_since is not None and assessment.level != "alarm":
            assessment = replace(assessment, level="alarm" if track.version_since == week else "ongoing")
        assessments.append(assessment)
    return assessments


def joined(cohorts: Sequence[Cohort]) -> Cohort:
    """The cohorts' rows in turn. What one lacks is missing in its rows. Embeddings stay if all have them."""
    for field in ("features", "scores"):
        having = [cohort for cohort in cohorts if getattr(cohort, field) is not None]
        for cohort in having:
            require_same_widths(having[0], cohort)
    model = max(cohorts, key=lambda cohort: (cohort.scores is not None, cohort.labels is not None))

    def stacked(field: str, missing: float, shape: tuple[int, ...] = ()) -> NDArray | None:
        parts = [getattr(cohort, field) for cohort in cohorts]
        if all(part is None for part in parts):
            return None
        filled = (
            np.full((len(c), *shape), missing) if p is None else p
            for c, p in zip(cohorts, parts, strict=True)
        )
        return np.concatenate(list(filled))

    def table(field: str) -> dict[str, NDArray]:
        tables, columns = [getattr(cohort, field) for cohort in cohorts], {}
        for name in dict.fromkeys(name for own in tables for name in own):
            parts = [own.get(name, np.full(len(c), np.nan)) for own, c in zip(tables, cohorts, strict=True)]
            columns[name] = np.concatenate(
                parts if all(p.dtype.kind == "f" for p in parts) else list(map(_as_text, parts))
            )
        return columns

    embedded = [cohort.features for cohort in cohorts if cohort.features is not None]
    return model.replace(
        features=np.concatenate(embedded)
        if embedded and sum(map(len, embedded)) == sum(map(len, cohorts))
        else None,
        scores=stacked("scores", np.nan, (len(model.classes),)),
        labels=stacked("labels", UNLABELLED),
        weights=stacked("weights", 1.0),
        thresholds=stacked("thresholds", np.nan),
        groups=_patients(cohorts),
        attributes=table("attributes"),
        properties=table("properties"),
        diseases={name: np.nan_to_num(column, nan=UNLABELLED) for name, column in table("diseases").items()},
    )


def _as_text(values: NDArray) -> NDArray:
    if values.dtype.kind != "f":
        return values.astype(str)
    return np.where(np.isnan(values), "", np.char.mod("%.15g", values))


def _patients(cohorts: Sequence[Cohort]) -> NDArray:
    def numbers_its_own(ids: NDArray) -> bool:
        distinct = np.unique(ids)
        return ids.dtype.kind in "iuf" and distinct[0] in (0, 1) and bool((np.diff(distinct) == 1).all())

    own = all(c.patient_ids is None or numbers_its_own(c.patient_ids) for c in cohorts if len(c))
    keys = []
    for place, cohort in enumerate(cohorts):
        alone, ids = np.char.mod(f"{place} %d", cohort.groups), cohort.patient_ids
        if ids is None or own:
            keys.append(alone)
        else:
            keys.append(np.where(is_missing(ids), alone, np.char.add("id ", _as_text(ids))))
    return np.unique(np.concatenate(keys), return_inverse=True)[1]
