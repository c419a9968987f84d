"""`identify`: check what the two cohorts have in common, and hand it to a method."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.auto import judge
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Verdict
from shiftaudit.stats.paper import Seed, identify_as_published
from shiftaudit.stats.pool import Pool, learnable_classes

Method = Literal["auto", "paper"]


def identify(
    reference: Cohort,
    target: Cohort,
    *,
    method: Method = "auto",
    alpha: float = 0.05,
    rng: Seed = None,
    labelled: Cohort | None = None,
    wobble: Mapping[str, float] | None = None,
    n_resamples: int = 1000,
) -> Finding:
    """Say whether the target has shifted from the reference, and how.

    With no shift, a verdict other than `none` has probability `alpha`. The target's labels are not used.
    A reference without labels borrows its class structure from `labelled`. `wobble` allows for ordinary
    variation between weeks: see `shiftaudit.stats.weeks`. Only the paper's method resamples, so only it
    uses `rng` and `n_resamples`.
    """
    if method not in ("auto", "paper"):
        raise ShiftAuditError(f"There is no method {method!r}; choose 'auto' or 'paper'.")
    if not 0 < alpha < 1:
        raise ShiftAuditError(f"alpha must lie between 0 and 1, such as 0.05, and not be {alpha}.")
    _require_same_widths(reference, target)
    if min(reference.patients, target.patients) < MIN_PATIENTS:
        return Finding(
            Verdict.INSUFFICIENT_DATA,
            f"A test needs {MIN_PATIENTS} patients on each side. "
            f"The reference has {reference.patients} and the target {target.patients}.",
            missing=("More patients.",),
        )
    cohorts = [reference, target]
    if method == "auto" and labelled is not None and _teaches_more(labelled, reference):
        _require_same_widths(reference, labelled)
        cohorts.append(labelled.take(labelled.labelled))
    cohorts, notices = _in_common(cohorts)
    if not cohorts:
        return Finding(
            Verdict.INSUFFICIENT_DATA,
            "The two sides have neither embeddings from one encoder nor enough scores in common.",
            missing=("Embeddings from the same encoder, or scores, on both sides.",),
        )
    reference, kept, *borrowed = cohorts
    if method == "paper":
        finding = identify_as_published(reference, kept, alpha, n_resamples, rng)
    else:
        finding = judge(Evidence(Pool.of(reference, kept, *borrowed), dict(wobble or {})), alpha)
    rows = np.arange(len(target)) if len(kept) == len(target) else np.flatnonzero(target.scored)
    typical = tuple(rows[list(finding.explanation.typical_cases)].tolist())
    explanation = replace(finding.explanation, typical_cases=typical)
    return replace(finding, explanation=explanation, notices=finding.notices + notices)


def _require_same_widths(one: Cohort, other: Cohort) -> None:
    for field, maker in (("features", "encoder"), ("scores", "model")):
        a, b = getattr(one, field), getattr(other, field)
        if a is not None and b is not None and a.shape[1] != b.shape[1]:
            raise ShiftAuditError(
                f"One cohort's {field} have {a.shape[1]} columns and another's {b.shape[1]}; "
                f"use the same {maker} for all."
            )


def _teaches_more(labelled: Cohort, reference: Cohort) -> bool:
    """A reference's own labels suit it better, unless they are only a handful."""
    if not len(learnable_classes(labelled)):
        return False
    return not len(learnable_classes(reference)) or reference.labelled.sum() < min(
        len(reference), labelled.labelled.sum() / 2
    )


def _in_common(cohorts: list[Cohort]) -> tuple[list[Cohort], tuple[str, ...]]:
    """Keep what every cohort has. Images without a score are left out, unless they are the most."""
    has_features = all(cohort.features is not None for cohort in cohorts)
    scored = [cohort.take(cohort.scored) if not cohort.scored.all() else cohort for cohort in cohorts]
    enough = all(part.patients >= MIN_PATIENTS for part in scored[:2]) and len(scored[-1]) > 0
    most = all(2 * len(part) >= len(whole) for part, whole in zip(scored, cohorts, strict=True))
    if enough and (most or not has_features):
        left_out = sum(map(len, cohorts[:2])) - sum(map(len, scored[:2]))
        notices = (f"{left_out} images have no score and were left out.",) if left_out else ()
        return scored if has_features else [cohort.replace(features=None) for cohort in scored], notices
    if not has_features:
        return [], ()
    notices = ("Too few images have a score, so scores were not used.",) if any(map(len, scored)) else ()
    return [cohort.replace(scores=None) for cohort in cohorts], notices
