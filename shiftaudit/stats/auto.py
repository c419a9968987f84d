"""The default method's decision: from the evidence to a verdict. docs/method.md gives the reasoning."""

import numpy as np
from scipy import special

from shiftaudit.stats.causes import explain, layout
from shiftaudit.stats.drag import prevalence_tests_despite_images
from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.finding import Finding, Prevalence, Verdict
from shiftaudit.stats.pool import MIN_CLASS_PATIENTS
from shiftaudit.stats.significance import MeanTest, combine

# How detection's alpha is shared. The prevalence question has the least power, so it gets the most.
SHARES = {"prevalence": 0.58, "covariate": 0.37, "outputs": 0.05}
NEGLIGIBLE_SIZE = 0.15
_STRICTEST, _LOOSEST = 0.007, 0.05

RULES = {
    Verdict.NONE: "The tests together found no more difference than chance gives.",
    Verdict.PREVALENCE: "The class signal moved, and a new class mix accounts for all that changed.",
    Verdict.COVARIATE: "The images changed beyond any class mix, with no clear sign of a new class mix.",
    Verdict.MIXED: "The images changed beyond any class mix, and the class signal moved further than that "
    "accounts for.",
    Verdict.OUTPUTS: "The scores changed in a way that no class mix explains, and no image change was seen.",
    Verdict.UNDETERMINED: "Something changed, but these data cannot tell a new class mix from other causes.",
}


def judge(evidence: Evidence, alpha: float) -> Finding:
    p = dict(evidence.p_values)
    shares = SHARES if evidence.mixture else {"covariate": 0.6, "scores": 0.4}
    shares = {name: share for name, share in shares.items() if name in p}
    p["overall"] = _combined(p, shares)
    thresholds = {"overall": alpha}
    if p["overall"] >= alpha:
        verdict = Verdict.NONE
    elif evidence.mixture is None:
        verdict = Verdict.UNDETERMINED
    else:
        verdict = _kind(evidence, p, thresholds, shares)

    images_changed = verdict in (Verdict.COVARIATE, Verdict.MIXED) or (
        verdict is Verdict.UNDETERMINED and p.get("covariate", 1) < 0.05
    )
    explanation, notices = explain(evidence, images_changed=images_changed)
    prevalence = _prevalence(
        evidence, verdict, alpha * shares.get("prevalence", 1) / sum(shares.values() or [1])
    )
    sizes = _effect_sizes(evidence)
    image_prevalence = None
    if evidence.probe and evidence.probe.is_informative:
        image_prevalence = evidence.probe.prevalence(alpha=alpha)
        p["image_prevalence"] = combine([test.p_value for test in evidence.probe.tests().values()] or [1.0])
    return Finding(
        verdict,
        RULES[verdict],
        p_values=p,
        thresholds=thresholds,
        effect_sizes=sizes,
        prevalence=prevalence,
        image_prevalence=image_prevalence,
        negligible=verdict.is_shift and _is_negligible(evidence, verdict, sizes, prevalence),
        detectable_image_shift=evidence.images.tests["coarse"].detectable ** 0.5 if evidence.images else None,
        explanation=explanation,
        missing=_missing(evidence),
        notices=notices,
        calibration=evidence.calibration,
        layout=layout(evidence),
        excess=evidence.excess,
    )


def _combined(p: dict[str, float], shares: dict[str, float]) -> float:
    return combine([p[name] for name in shares], list(shares.values())) if shares else 1.0


def _kind(
    evidence: Evidence, p: dict[str, float], thresholds: dict[str, float], shares: dict[str, float]
) -> Verdict:
    """Name a shift that has been detected. Adds the follow-up tests to `p` and `thresholds`.

    The follow-up levels ignore alpha: a strict alarm budget must not make `prevalence` easier to reach.
    They tighten as data grow, since a second shift that matters would by then be far past them.
    """
    patients = evidence.pool.effective_patients
    level, mixed_level = (float(np.clip(k / patients, _STRICTEST, _LOOSEST)) for k in (4, 7))
    strongest = min(shares, key=lambda name: p[name] / shares[name])
    checks = {name: share for name, share in shares.items() if name != "prevalence"}
    if not p.keys() & {"features", "outputs"}:  # Nothing can check the mixture.
        return Verdict.UNDETERMINED
    p["unexplained"] = _combined(p, checks)
    # Beside an overwhelming class change, a second shift needs two fifths of its z to count.
    in_proportion = 2 * float(special.ndtr(0.4 * special.ndtri(p.get("prevalence", 1) / 2)))
    thresholds["unexplained"] = min(level, max(in_proportion, _STRICTEST))
    if strongest == "prevalence" and p["unexplained"] >= thresholds["unexplained"]:
        return Verdict.PREVALENCE
    if min(checks, key=lambda name: p[name] / checks[name]) == "outputs":
        thresholds["covariate"] = level
        if p.get("covariate", 1) >= level:
            return Verdict.OUTPUTS
    despite = [test.p_value for test in prevalence_tests_despite_images(evidence).values()]
    p["prevalence_despite_images"] = combine(despite or [1.0])
    thresholds["prevalence_despite_images"] = mixed_level
    return Verdict.MIXED if p["prevalence_despite_images"] < mixed_level else Verdict.COVARIATE


def _prevalence(evidence: Evidence, verdict: Verdict, alpha: float) -> Prevalence | None:
    if evidence.mixture is None:
        return None
    dragged = verdict in (Verdict.COVARIATE, Verdict.MIXED, Verdict.OUTPUTS)
    tests = prevalence_tests_despite_images(evidence) if dragged else evidence.prevalence_tests
    widening = max((1 + test.allowance / test.noise for test in tests.values()), default=1.0)
    alpha /= max(len(tests), 1)
    return evidence.mixture.prevalence(alpha=alpha, widening=widening, caveat=_caveat(evidence, verdict))


def _caveat(evidence: Evidence, verdict: Verdict) -> str:
    """Why the estimate does not license recalibration. Not finding an image shift is not its absence."""
    if verdict is Verdict.NONE:
        return "No change was found, so the estimate differs from the reference by chance alone."
    if verdict is not Verdict.PREVALENCE:
        return "More than the class mix may have changed, and that moves the estimate too."
    if evidence.images is None:
        return "Without embeddings, a change in the images cannot be ruled out."
    if evidence.pool.borrows:
        return "The class structure is borrowed from other images, so the level may be off for these."
    if len(evidence.pool.present) < len(evidence.pool.teacher.classes) or (
        evidence.pool.class_patients.min() < 10
    ):
        return "A class has fewer than 10 labelled patients."
    if evidence.images.tests["coarse"].upper > _largest(evidence.prevalence_tests) ** 2 / 2:
        return "With this much data, an image shift nearly as large as the change could have been missed."
    return ""


def _largest(tests: dict[str, MeanTest] | dict[tuple[str, str], MeanTest]) -> float:
    return max(abs(test.difference) for test in tests.values())


def _effect_sizes(evidence: Evidence) -> dict[str, float]:
    sizes = {"features": evidence.images.size} if evidence.images else {}
    if evidence.attribute_tests:
        sizes["attributes"] = _largest(evidence.attribute_tests)
    families = {
        "scores": evidence.score_tests,
        "prevalence": evidence.prevalence_tests,
        "outputs": evidence.output_tests,
    }
    return sizes | {name: _largest(tests) for name, tests in families.items() if tests}


def _is_negligible(
    evidence: Evidence, verdict: Verdict, sizes: dict[str, float], prevalence: Prevalence | None
) -> bool:
    """Whether every effect is small. A rare class can double while no mean moves far."""
    if evidence.images and max(test.upper for test in evidence.images.tests.values()) > NEGLIGIBLE_SIZE**2:
        return False
    if prevalence is not None and verdict in (Verdict.PREVALENCE, Verdict.MIXED):
        change = np.abs(prevalence.estimate - prevalence.reference)
        if (change > np.minimum(0.05, prevalence.reference / 4)).any():
            return False
    return max(sizes.values()) < NEGLIGIBLE_SIZE


def _missing(evidence: Evidence) -> tuple[str, ...]:
    pool, missing = evidence.pool, []
    if evidence.components is None:
        missing.append("Embeddings, to see whether the images changed.")
    if evidence.scores is None:
        missing.append("Scores, to see whether the model's outputs changed.")
    elif evidence.mixture and not evidence.output_tests:
        missing.append("Graded scores in place of flags, to check their shape against a class mix.")
    if not len(pool.present):
        missing.append(
            f"Reference labels for at least {MIN_CLASS_PATIENTS} patients in each of two classes, "
            "or a labelled validation set, to tell a new class mix from other change."
        )
    elif evidence.mixture is None:
        missing.append("Scores or embeddings that tell the labelled classes apart, or more labels.")
    elif absent := [name for c, name in enumerate(pool.teacher.classes) if c not in pool.present]:
        missing.append(
            f"Labelled patients of class {', '.join(absent)}: its arrival reads as changed images."
        )
    return tuple(missing)
