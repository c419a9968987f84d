"""Shifts of a known kind, resampled from one labelled cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort, is_missing
from shiftaudit.stats.finding import Verdict
from shiftaudit.stats.pool import learnable_classes
from shiftaudit.stats.tuning import MIN_CLASS_PATIENTS

ODDS = 4
_RARE = 0.1


class Shortage(ShiftAuditError):
    """The cohort cannot supply a draw without using an image twice."""


@dataclass(frozen=True)
class Scenario:
    truth: Verdict
    reference_size: int
    reference_prevalence: tuple[float, ...]
    target_prevalence: tuple[float, ...]
    attribute: str = ""
    value: str | float = ""
    """Text is matched. A number is a lower limit, as in 55 for an age of 55 or over."""
    attribute_share: float = 0.0
    """Within each class, the chance that a target image has the attribute's value."""
    altered_share: float = 0.0
    """The chance that a target patient's images come from the altered copy."""

    def __post_init__(self) -> None:
        mixes = self.reference_prevalence, self.target_prevalence
        if len(mixes[0]) != len(mixes[1]) or any(min(mix) < 0 or abs(sum(mix) - 1) > 1e-6 for mix in mixes):
            raise ShiftAuditError("Each prevalence needs one share per class, and they must add up to 1.")
        if not (0 <= self.attribute_share <= 1 and 0 <= self.altered_share <= 1):
            raise ShiftAuditError("A scenario's shares must lie between 0 and 1.")

    def describe(self, classes: tuple[str, ...]) -> str:
        changes = []
        change = np.subtract(self.target_prevalence, self.reference_prevalence)
        if change.any():
            c = 1 if len(classes) == 2 else int(np.abs(change).argmax())
            name = f"class {classes[c]}" if classes[c].isdigit() else classes[c]
            before, after = _percent(self.reference_prevalence[c]), _percent(self.target_prevalence[c])
            changes.append(f"{name} from {before} to {after}")
        if self.attribute:
            value = self.value if isinstance(self.value, str) else f"{self.value:g} or over"
            changes.append(f"{self.attribute.replace('_', ' ')} {value} in {_percent(self.attribute_share)}")
        if self.altered_share:
            changes.append(f"{_percent(self.altered_share)} altered")
        return ", ".join(changes) or "no shift"

    def holders(self, cohort: Cohort) -> NDArray:
        """Which images have the attribute's value."""
        column = cohort.attributes.get(self.attribute)
        if column is None or isinstance(self.value, str) == (column.dtype.kind == "f"):
            raise ShiftAuditError(
                f"The cohort needs an attribute {self.attribute}: text to match text, or numbers for a limit."
            )
        return column == self.value if isinstance(self.value, str) else column >= self.value

    def draw(
        self, cohort: Cohort, size: int, rng: np.random.Generator, *, altered: Cohort | None = None
    ) -> tuple[Cohort, Cohort]:
        """A reference, and a target of `size` images, without replacement and with no patient in common.

        Class counts are multinomial. Patients are drawn whole, so with `groups` sizes are approximate.
        The exception is a patient with images of several classes (or attribute values), who gives only
        those that are still needed: to pick or pass over such patients would change how a class looks.
        `altered` holds the same rows as `cohort`, after some change to the images.
        """
        if cohort.labels is None or len(cohort.classes) != len(self.target_prevalence):
            raise ShiftAuditError("A scenario needs a labelled cohort, with one prevalence for each class.")
        patients = np.unique(cohort.groups, return_inverse=True)[1]
        turn = rng.permutation(cohort.patients)[patients]
        members = [cohort.labels == c for c in range(len(cohort.classes))]
        crowding = len(cohort) / cohort.patients
        quotas = _quotas(self.reference_size, np.array(self.reference_prevalence), crowding, rng)
        reference = _fill(members, quotas, turn)

        shares = np.array(self.target_prevalence)
        if self.attribute:
            has = self.holders(cohort)
            members = [rows & side for rows in members for side in (has, ~has)]
            shares = np.outer(shares, [self.attribute_share, 1 - self.attribute_share]).ravel()
        free = ~np.isin(patients, patients[reference])
        # From the far end of the queue, since those whom the reference passed over are not typical.
        rows = _fill([rows & free for rows in members], _quotas(size, shares, crowding, rng), -turn)
        target = cohort.take(rows)
        if self.altered_share:
            if altered is None or len(altered) != len(cohort):
                raise ShiftAuditError("This scenario needs an altered copy with the same rows as the cohort.")
            chosen = (rng.random(cohort.patients) < self.altered_share)[patients[rows]]
            target = _blend(target, altered.take(rows), chosen)
        return cohort.take(reference), target


def suggest(cohort: Cohort, reference_size: int, attributes: Sequence[str], *, most: int) -> list[Scenario]:
    """No shift, a rise and a fall in prevalence, up to `most` of the attributes in turn, and a mixed shift.

    The reference has the cohort's own class mix. Each shift multiplies or divides some odds by `ODDS`.
    An attribute is passed over if it is often missing, or if no value splits the images.
    """
    if cohort.labels is None or not len(learnable := learnable_classes(cohort)):
        raise ShiftAuditError(
            f"An evaluation needs {MIN_CLASS_PATIENTS} labelled patients in each of two classes; add labels."
        )
    mix = np.bincount(cohort.labels[cohort.labelled], minlength=len(cohort.classes)) / cohort.labelled.sum()
    still = Scenario(Verdict.NONE, reference_size, tuple(mix.tolist()), tuple(mix.tolist()))
    # The rarest class, unless it is too rare to draw more of and another is not.
    rarest = min(learnable, key=lambda c: (len(learnable) > 2 and mix[c] < _RARE, mix[c]))
    prevalence = []
    for factor in (ODDS, 1 / ODDS):
        moved = np.where(np.arange(len(mix)) == rarest, factor * mix, mix)
        prevalence.append(
            replace(still, truth=Verdict.PREVALENCE, target_prevalence=tuple((moved / moved.sum()).tolist()))
        )
    splits = ((name, _even_split(cohort.attributes[name])) for name in attributes)
    covariate = [
        replace(still, truth=Verdict.COVARIATE, attribute=name, value=split[0], attribute_share=split[1])
        for name, split in splits
        if split
    ][:most]
    mixed = [
        replace(first, truth=Verdict.MIXED, target_prevalence=prevalence[0].target_prevalence)
        for first in covariate[:1]
    ]
    return [still, *prevalence, *covariate, *mixed]


def _even_split(column: NDArray) -> tuple[str | float, float] | None:
    """The value that comes nearest to halving the images, and its share once the smaller side has grown."""
    missing = is_missing(column)
    if missing.mean() > _RARE:
        return None
    values, counts = np.unique(column[~missing], return_counts=True)
    if column.dtype.kind == "f":
        counts = counts[::-1].cumsum()[::-1]
    best = np.abs(2 * counts - (~missing).sum()).argmin()
    share = float(counts[best] / len(column))
    if not _RARE <= share <= 1 - _RARE - missing.mean():
        return None
    factor = ODDS if share <= 0.5 else 1 / ODDS
    return values[best].item(), round(factor * share / (factor * share + 1 - share), 2)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{100 * share:.2g}%"


def _quotas(size: int, shares: NDArray, crowding: float, rng: np.random.Generator) -> NDArray:
    """Images per stratum. They vary as much as a count of patients would."""
    patients = max(1, round(size / crowding))
    ends = np.round(rng.multinomial(patients, shares / shares.sum()).cumsum() * size / patients)
    return np.diff(ends, prepend=0)


def _fill(strata: list[NDArray], quotas: NDArray, turn: NDArray) -> NDArray:
    """Take patients in turn, until each stratum is as near to its quota as it can be."""
    taken = np.zeros(len(turn), bool)
    for members, quota in zip(strata, quotas, strict=True):
        if members.sum() < quota:
            raise Shortage(f"A draw needed {quota:,.0f} images of one kind, and {members.sum():,} were left.")
        _, patient, images = np.unique(turn[members], return_inverse=True, return_counts=True)
        taken[members] = (images.cumsum() - images / 2 < quota)[patient]
    if taken.sum() < 2:
        raise Shortage("Patients have too many images each for a draw this small.")
    return np.flatnonzero(taken)


def _blend(plain: Cohort, altered: Cohort, chosen: NDArray) -> Cohort:
    fields: dict[str, object] = {}
    for name in ("features", "scores"):
        if (before := getattr(plain, name)) is not None:
            after = getattr(altered, name)
            if after is None or after.shape != before.shape:
                raise ShiftAuditError(f"The altered copy needs {name} of the same shape as the cohort's.")
            fields[name] = np.where(chosen[:, None], after, before)
    for name in ("attributes", "properties"):
        plains, others = getattr(plain, name), getattr(altered, name)
        fields[name] = {key: np.where(chosen, others.get(key, v), v) for key, v in plains.items()}
    return plain.replace(**fields)
