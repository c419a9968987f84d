"""`identify` and `identify_each`: check the cohorts, and hand them to a method."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.auto import Judgement
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.evidence import Evidence, FindingEvidence
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Verdict
from shiftaudit.stats.paper import Seed, identify_as_published
from shiftaudit.stats.product import JointSample, Side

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
    nuisance: ArrayLike | None = None,
    n_resamples: int = 1000,
) -> Finding:
    """Say whether the target has shifted from the reference, and how. docs/method.md gives the tests.

    reference: the images that count as normal. Its labels are used, if it has any.
    target: the images in question. Its labels are not used.
    method: "auto", or "paper" for that of Roschewitz et al. (arXiv:2411.07940).
    alpha: with no shift, the chance of a verdict other than `none`.
    labelled: images to learn the classes from, where the reference has few labels or none.
    wobble: by test, the squared effect of ordinary variation between weeks, learnt from `Finding.excess`.
    nuisance: (k, d) differences that harmless processing makes to embeddings. The class signal is made
        blind to them, so that a change of prevalence can be seen through a change of processing.
    rng, n_resamples: for the paper's permutation test. The default method does not resample.
    """
    return identify_each(
        {"": reference},
        {"": target},
        method=method,
        alpha=alpha,
        rng=rng,
        labelled=None if labelled is None else {"": labelled},
        wobble={"": wobble or {}},
        nuisance=nuisance,
        n_resamples=n_resamples,
    )[""]


def identify_each(
    references: Mapping[str, Cohort],
    targets: Mapping[str, Cohort],
    *,
    alpha: float = 0.05,
    method: Method = "auto",
    rng: Seed = None,
    labelled: Mapping[str, Cohort] | Cohort | None = None,
    wobble: Mapping[str, Mapping[str, float]] | None = None,
    nuisance: ArrayLike | None = None,
    n_resamples: int = 1000,
) -> dict[str, Finding]:
    """Audit all of a product's findings together.

    Whether the images changed is asked once, against any mix of the findings, so an outbreak of one is
    no change of images for the others. Each finding gets its own answer on prevalence and outputs.

    references, targets: by finding, a cohort of the same images in the same order, with that finding's
        scores and labels. Findings that were given different images are audited apart.
    alpha: with no shift, the chance that any verdict is other than `none`. Each `p_values["overall"]`
        allows for the number of findings, and is compared with `alpha` itself.
    labelled, wobble: as in `identify`, by finding.
    method, nuisance, rng, n_resamples: as in `identify`.
    """
    if method not in ("auto", "paper"):
        raise ShiftAuditError(f"There is no method {method!r}; choose 'auto' or 'paper'.")
    if not 0 < alpha < 1:
        raise ShiftAuditError(f"alpha must lie between 0 and 1, such as 0.05, and not be {alpha}.")
    if references.keys() != targets.keys():
        raise ShiftAuditError("The references and the targets must name the same findings.")
    offered = dict.fromkeys(references, labelled) if isinstance(labelled, Cohort) else dict(labelled or {})
    together: dict[Hashable, list[str]] = {}
    for name, reference in references.items():
        require_same_widths(reference, targets[name])
        key = name if method == "paper" else (_images(reference), _images(targets[name]))
        together.setdefault(key, []).append(name)

    findings = {}
    for names in together.values():
        share = len(names) / len(references)
        sides = [references[name] for name in names], [targets[name] for name in names]
        if method == "paper":
            found = [_as_published(*sides, alpha * share, n_resamples, rng)]
        else:
            borrowed = _borrowed(sides[0], [offered.get(name) for name in names])
            wobbles = [(wobble or {}).get(name, {}) for name in names]
            found = _audit(*sides, borrowed, alpha * share, wobbles, _checked(nuisance, sides[0][0]))
        for name, finding in zip(names, found, strict=True):
            if "overall" in finding.p_values:
                finding.p_values["overall"] = min(finding.p_values["overall"] / share, 1.0)
                finding.thresholds["overall"] = alpha
            findings[name] = finding
    return {name: findings[name] for name in references}


def require_same_widths(one: Cohort, other: Cohort) -> None:
    for field, maker in (("features", "encoder"), ("scores", "model")):
        a, b = getattr(one, field), getattr(other, field)
        if a is not None and b is not None and a.shape[1] != b.shape[1]:
            raise ShiftAuditError(
                f"One cohort's {field} have {a.shape[1]} columns and another's {b.shape[1]}; "
                f"use the same {maker} for all."
            )


def _audit(
    references: Side,
    targets: Side,
    labelled: Side | None,
    alpha: float,
    wobbles: list[Mapping[str, float]],
    nuisance: NDArray | None,
) -> list[Finding]:
    sample = JointSample.of(references, targets, labelled)
    if sample is None or min(references[0].patients, targets[0].patients) < MIN_PATIENTS:
        return [_insufficient(references[0], targets[0]) for _ in references]
    sample = sample.thinned()
    # Every finding's wobble holds the shared tests too, and these agree.
    shared = {name: value for wobble in wobbles for name, value in wobble.items()}
    evidence = Evidence(sample.conditions(), sample.scores(), shared)
    each = [
        FindingEvidence(evidence, finding, wobble, target_labelled=2 * target.labelled.sum() > len(target))
        for finding, (wobble, target) in enumerate(zip(wobbles, targets, strict=True))
    ]
    findings = Judgement(evidence, each, alpha, nuisance).findings()
    explanation = findings[0].explanation
    typical = tuple(sample.rows[1][list(explanation.typical_cases)].tolist())
    explanation = replace(explanation, typical_cases=typical)
    return [
        replace(finding, explanation=explanation, notices=finding.notices + sample.notices_of(index))
        for index, finding in enumerate(findings)
    ]


def _as_published(references: Side, targets: Side, alpha: float, n_resamples: int, rng: Seed) -> Finding:
    sample = JointSample.of(references, targets)
    if sample is None or min(references[0].patients, targets[0].patients) < MIN_PATIENTS:
        return _insufficient(references[0], targets[0])
    reference, target = sample.cohorts()
    finding = identify_as_published(reference, target, alpha, n_resamples, rng)
    return replace(finding, notices=sample.notices)


def _insufficient(reference: Cohort, target: Cohort) -> Finding:
    if min(reference.patients, target.patients) < MIN_PATIENTS:
        return Finding(
            Verdict.INSUFFICIENT_DATA,
            f"A test needs {MIN_PATIENTS} patients on each side. "
            f"The reference has {reference.patients} and the target {target.patients}.",
            missing=("More patients.",),
        )
    return Finding(
        Verdict.INSUFFICIENT_DATA,
        "The two sides have neither embeddings from one encoder nor enough scores in common.",
        missing=("Embeddings from the same encoder, or scores, on both sides.",),
    )


def _images(cohort: Cohort) -> Hashable:
    """Equal for cohorts of the same images."""
    return cohort.groups.tobytes(), None if cohort.features is None else cohort.features[:, 0].tobytes()


def _borrowed(references: Side, offered: list[Cohort | None]) -> Side | None:
    """The labelled cohorts, with an empty one for each finding that has none."""
    given = [cohort for cohort in offered if cohort is not None]
    if not given:
        return None
    if len({_images(cohort) for cohort in given}) > 1:
        raise ShiftAuditError("Give `labelled` the same images for every finding, with NaN for no label.")
    side = []
    for reference, cohort in zip(references, offered, strict=True):
        if cohort is None:
            blank = np.full((len(given[0]), len(reference.classes) or 2), np.nan)
            cohort = given[0].replace(scores=blank, labels=None, classes=reference.classes)
        require_same_widths(reference, cohort)
        side.append(cohort)
    return side


def _checked(nuisance: ArrayLike | None, reference: Cohort) -> NDArray | None:
    if nuisance is None or reference.features is None:
        return None
    width = reference.features.shape[1]
    try:
        differences = Cohort(features=nuisance).features
    except ShiftAuditError:
        differences = None
    if differences is None or differences.shape[1] != width:
        raise ShiftAuditError(f"nuisance must be finite numbers in {width} columns, like the features.")
    return differences if len(differences) else None
