"""What a verdict leaves open: how large the shift is, what is missing, and whether to trust the estimate."""

from collections.abc import Iterable

import numpy as np

from shiftaudit.stats import tuning
from shiftaudit.stats.evidence import FindingEvidence
from shiftaudit.stats.finding import Prevalence, Verdict
from shiftaudit.stats.significance import MeanTest


def effect_sizes(own: FindingEvidence) -> dict[str, float]:
    shared = own.shared
    sizes = {"features": shared.images.size} if shared.images else {}
    if shared.attribute_tests:
        sizes["attributes"] = _largest(shared.attribute_tests.values())
    return sizes | {name: _largest(tests.values()) for name, tests in own.families.items()}


def is_negligible(
    own: FindingEvidence, verdict: Verdict, sizes: dict[str, float], prevalence: Prevalence | None
) -> bool:
    """Whether every effect is small. A rare class can double while no mean moves far."""
    images = own.shared.images
    if images and max(test.upper for test in images.tests.values()) > tuning.NEGLIGIBLE_SIZE**2:
        return False
    if prevalence is not None and verdict in (Verdict.PREVALENCE, Verdict.MIXED):
        allowed = np.minimum(tuning.NEGLIGIBLE_POINTS, tuning.NEGLIGIBLE_PROPORTION * prevalence.reference)
        if (np.abs(prevalence.estimate - prevalence.reference) > allowed).any():
            return False
    return max(*sizes.values(), _largest(own.disease_tests.values()), 0) < tuning.NEGLIGIBLE_SIZE


def against_recalibration(own: FindingEvidence, verdict: Verdict) -> str:
    """Why the estimate does not license recalibration. Not finding an image shift is not its absence."""
    shared = own.shared
    if verdict is Verdict.NONE:
        return "No change was found, so the estimate differs from the reference by chance alone."
    if verdict is not Verdict.PREVALENCE:
        return "More than the class mix may have changed, and that moves the estimate too."
    if shared.images is None:
        return "Without embeddings, a change in the images cannot be ruled out."
    if shared.pool.borrows:
        return "The class structure is borrowed from other images, so the level may be off for these."
    if shared.conditions.patients[:, own.columns].min() < tuning.RELIABLE_CLASS_PATIENTS:
        return f"A class has fewer than {tuning.RELIABLE_CLASS_PATIENTS} labelled patients."
    if _moved_diseases(own):
        return "The mix of diseases within a class changed, so its scores changed too."
    change = _largest(own.families.get("prevalence", {}).values())
    if shared.images.tests["coarse"].upper > (tuning.RELIABLE_IMAGE_SHIFT * change) ** 2:
        return "With this much data, an image shift nearly as large as the change could have been missed."
    return ""


def diseases(own: FindingEvidence, verdict: Verdict) -> tuple[str, ...]:
    """Notices that name the diseases behind a change of prevalence."""
    if verdict is not Verdict.PREVALENCE:
        return ()
    return tuple(
        f"The images suggest {'more' if test.difference > 0 else 'less'} {name} than in the reference."
        for name, test in _moved_diseases(own).items()
    )


def missing(own: FindingEvidence, verdict: Verdict, prevalence: Prevalence | None) -> tuple[str, ...]:
    """What would sharpen the verdict."""
    shared, conditions, lines = own.shared, own.shared.conditions, []
    if shared.components is None:
        lines.append(
            "Embeddings of the pixels, to see changes of processing or image quality that no header "
            "records, and to tell a changed model from changed images."
        )
    if shared.tables[own.finding] is None:
        lines.append("Scores, to see whether the model's outputs changed.")
    elif own.labelled and "outputs" not in own.families:
        lines.append("Graded scores in place of flags, to check their shape against a class mix.")
    shares = conditions.shares[own.columns].tolist()
    if not any(shares):
        lines.append(
            f"Reference labels for at least {tuning.MIN_CLASS_PATIENTS} patients in each of two classes, "
            "or a labelled validation set, to tell a new class mix from other change."
        )
    elif not own.labelled:
        lines.append("Scores or embeddings that tell the labelled classes apart, or more labels.")
    elif not all(shares):
        absent = [name for name, n in zip(conditions.classes[own.finding], shares, strict=True) if not n]
        lines.append(f"Labelled patients of class {', '.join(absent)}: its arrival reads as changed images.")
    left_open = verdict in (Verdict.COVARIATE, Verdict.OUTPUTS) and prevalence and not prevalence.resolved
    if left_open and not own.target_labelled:
        lines.append("Labels on the new images. Without them, prevalence may have changed as well, unseen.")
    return tuple(lines)


def _moved_diseases(own: FindingEvidence) -> dict[str, MeanTest]:
    conditions = own.shared.conditions
    moved = [c - conditions.findings for c in own.shared.mixture.moved if c >= conditions.findings]
    names = [conditions.diseases[index] for index in moved]
    return {name: own.disease_tests[name] for name in names if name in own.disease_tests}


def _largest(tests: Iterable[MeanTest]) -> float:
    return max((abs(test.difference) for test in tests), default=0.0)
