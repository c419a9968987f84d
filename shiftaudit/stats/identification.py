"""`identify`: check what the two cohorts have in common, and hand it to a method."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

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
    require_same_widths(reference, target)
    if min(reference.patients, target.patients) < MIN_PATIENTS:
        return Finding(
            Verdict.INSUFFICIENT_DATA,
            f"A test needs {MIN_PATIENTS} patients on each side. "
            f"The reference has {reference.patients} and the target {target.patients}.",
            missing=("More patients.",),
        )
    cohorts = [reference, target]
    if method == "auto" and labelled is not None and _teaches_more(labelled, reference):
        require_same_widths(reference, labelled)
        cohorts.append(labelled.take(labelled.labelled))
    shared = _in_common(cohorts)
    if shared is None:
        return Finding(
            Verdict.INSUFFICIENT_DATA,
            "The two sides have neither embeddings from one encoder nor enough scores in common.",
            missing=("Embeddings from the same encoder, or scores, on both sides.",),
        )
    cohorts, rows, notices = shared
    if method == "auto":
        rows, notice = _thinned(cohorts, rows)
        notices += notice
    reference, target, *borrowed = (
        c if len(r) == len(c) else c.take(r) for c, r in zip(cohorts, rows, strict=True)
    )
    if method == "paper":
        finding = identify_as_published(reference, target, alpha, n_resamples, rng)
    else:
        finding = judge(Evidence(Pool.of(reference, target, *borrowed), dict(wobble or {})), alpha)
    typical = tuple(rows[1][list(finding.explanation.typical_cases)].tolist())
    explanation = replace(finding.explanation, typical_cases=typical)
    return replace(finding, explanation=explanation, notices=finding.notices + notices)


def identify_each(
    references: Mapping[str, Cohort],
    targets: Mapping[str, Cohort],
    *,
    alpha: float = 0.05,
    labelled: Mapping[str, Cohort] | None = None,
    wobble: Mapping[str, Mapping[str, float]] | None = None,
    **options: Any,
) -> dict[str, Finding]:
    """Audit a multi-label model, given one two-class cohort for each of its findings.

    With no shift, the chance that any verdict is other than `none` is at most `alpha`.
    """
    if references.keys() != targets.keys():
        raise ShiftAuditError("The references and the targets must name the same findings.")
    findings, count = {}, len(references)
    for name, reference in references.items():
        own = {"labelled": (labelled or {}).get(name), "wobble": (wobble or {}).get(name)}
        finding = identify(reference, targets[name], alpha=alpha / count, **own, **options)
        if "overall" in finding.p_values:
            finding.p_values["overall"] = min(count * finding.p_values["overall"], 1.0)
            finding.thresholds["overall"] = alpha
        findings[name] = finding
    return findings


def require_same_widths(one: Cohort, other: Cohort) -> None:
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


def _in_common(cohorts: list[Cohort]) -> tuple[list[Cohort], list[NDArray], tuple[str, ...]] | None:
    """The fields that every cohort has, and the rows to use: those with a score, unless most have none."""
    has_features = all(cohort.features is not None for cohort in cohorts)
    scored = [np.flatnonzero(cohort.scored) for cohort in cohorts]
    pairs = list(zip(cohorts, scored, strict=True))
    enough = all(len(np.unique(c.groups[rows])) >= MIN_PATIENTS for c, rows in pairs[:2]) and len(scored[-1])
    if enough and (not has_features or all(2 * len(rows) >= len(c) for c, rows in pairs)):
        left_out = sum(len(cohort) - len(rows) for cohort, rows in pairs[:2])
        notices = (f"{left_out} images have no score and were left out.",) if left_out else ()
        return cohorts if has_features else [c.replace(features=None) for c in cohorts], scored, notices
    if not has_features:
        return None
    notices = ("Too few images have a score, so scores were not used.",) if any(map(len, scored)) else ()
    return [c.replace(scores=None) for c in cohorts], [np.arange(len(c)) for c in cohorts], notices


def _thinned(cohorts: list[Cohort], rows: list[NDArray]) -> tuple[list[NDArray], tuple[str, ...]]:
    """Keep no more of a patient's images than nine in ten patients have, or four.

    An inpatient imaged every day would otherwise weigh as much as thirty others, and drown them out.
    """
    groups = [cohort.groups[kept] for cohort, kept in zip(cohorts, rows, strict=True)]
    sizes = [np.unique(patients, return_counts=True)[1] for patients in groups]
    most = max(4, *(int(np.quantile(counts, 0.9)) for counts in sizes))
    thinned = []
    for patients, kept in zip(groups, rows, strict=True):
        order = np.lexsort((np.random.default_rng(0).random(len(kept)), patients))
        place = np.arange(len(kept)) - np.searchsorted(patients[order], patients[order])
        thinned.append(kept[np.sort(order[place < most])])
    left_out = sum(len(before) - len(after) for before, after in zip(rows[:2], thinned, strict=False))
    notice = f"At most {most} images of each patient were tested, which left out {left_out}."
    return thinned, (notice,) if left_out else ()
