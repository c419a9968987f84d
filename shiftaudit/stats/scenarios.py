"""Shifts of a known kind, resampled from one labelled cohort."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import Verdict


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
            changes.append(
                f"{name} from {self.reference_prevalence[c]:.0%} to {self.target_prevalence[c]:.0%}"
            )
        if self.attribute:
            value = self.value if isinstance(self.value, str) else f"{self.value:g} or over"
            changes.append(f"{self.attribute.replace('_', ' ')} {value} in {self.attribute_share:.0%}")
        if self.altered_share:
            changes.append(f"{self.altered_share:.0%} altered")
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
    fields = {}
    for name in ("features", "scores"):
        if (before := getattr(plain, name)) is not None:
            after = getattr(altered, name)
            if after is None or after.shape != before.shape:
                raise ShiftAuditError(f"The altered copy needs {name} of the same shape as the cohort's.")
            fields[name] = np.where(chosen[:, None], after, before)
    properties = {
        name: np.where(chosen, altered.properties[name], values)
        for name, values in plain.properties.items()
        if name in altered.properties
    }
    return plain.replace(**fields, properties=properties)
