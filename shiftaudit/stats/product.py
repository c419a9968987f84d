"""One product's cohorts, cut down to what the sides have in common and stacked for the tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats import tuning
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.conditions import Conditions
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.pool import Pool, learnable_classes

Side = Sequence[Cohort]
"""The same images, as one cohort for each finding."""


@dataclass(frozen=True)
class JointSample:
    sides: Sequence[Side]
    """The reference, the target, and any labelled images that are borrowed."""
    rows: Sequence[NDArray]
    """Of each side, those that are tested."""
    scored: NDArray
    """By finding, whether its scores are used."""
    has_features: bool
    notices: tuple[str, ...] = ()

    @classmethod
    def of(cls, references: Side, targets: Side, labelled: Side | None = None) -> Self | None:
        """Use the rows that have a score, unless most have none. None if the sides share nothing to test."""
        sides, rows = [references, targets], [np.ones(len(side[0]), bool) for side in (references, targets)]
        if labelled is not None and _labels_more(labelled, references):
            sides.append(labelled)
            rows.append(np.any([cohort.labelled for cohort in labelled], axis=0))
        has_features = all(side[0].features is not None for side in sides)
        masks = [np.array([c.scored for c in side]) & kept for side, kept in zip(sides, rows, strict=True)]
        scored = np.all([mask.any(axis=1) for mask in masks], axis=0)
        if has_features:
            scored &= np.all([2 * m.sum(axis=1) >= r.sum() for m, r in zip(masks, rows, strict=True)], axis=0)
        with_score = [mask[scored].any(axis=0) for mask in masks]
        patients = [
            len(np.unique(side[0].groups[kept])) for side, kept in zip(sides, with_score, strict=True)
        ]
        notices: tuple[str, ...] = ()
        if min(patients[:2]) >= MIN_PATIENTS:
            if left_out := sum(int((~kept).sum()) for kept in with_score[:2]):
                notices = (f"{left_out} images have no score and were left out.",)
            rows = with_score
        elif has_features:
            scored[:] = False
        else:
            return None
        return cls(sides, [np.flatnonzero(kept) for kept in rows], scored, has_features, notices)

    def notices_of(self, finding: int) -> tuple[str, ...]:
        if self.scored[finding] or not any(side[finding].scored.any() for side in self.sides):
            return self.notices
        return (*self.notices, "Too few images have a score, so scores were not used.")

    def thinned(self) -> Self:
        """Keep no more of a patient's images than nine in ten patients have, or four.

        An inpatient imaged every day would otherwise weigh as much as thirty others, and drown them out.
        """
        groups = [side[0].groups[kept] for side, kept in zip(self.sides, self.rows, strict=True)]
        sizes = [np.unique(patients, return_counts=True)[1] for patients in groups]
        most = max(tuning.KEPT_IMAGES, *(int(np.quantile(counts, tuning.KEPT_QUANTILE)) for counts in sizes))
        rows = []
        for patients, kept in zip(groups, self.rows, strict=True):
            order = np.lexsort((np.random.default_rng(0).random(len(kept)), patients))
            place = np.arange(len(kept)) - np.searchsorted(patients[order], patients[order])
            rows.append(kept[np.sort(order[place < most])])
        left_out = sum(len(before) - len(after) for before, after in zip(self.rows[:2], rows, strict=False))
        notice = f"At most {most} images of each patient were tested, which left out {left_out}."
        return type(self)(
            self.sides, rows, self.scored, self.has_features, self.notices + (notice,) * bool(left_out)
        )

    def cohorts(self, finding: int = 0) -> list[Cohort]:
        """One finding's sides, with only the rows and fields that are tested."""
        dropped = [
            name
            for name, kept in (("features", self.has_features), ("scores", self.scored[finding]))
            if not kept
        ]
        return [
            _taken(side[finding].replace(**dict.fromkeys(dropped)), rows)
            for side, rows in zip(self.sides, self.rows, strict=True)
        ]

    def conditions(self) -> Conditions:
        source = 2 if len(self.sides) == 3 else 0
        bare = (
            c.replace(features=None, scores=None, attributes={}, properties={}) for c in self.sides[source]
        )
        return Conditions.of(Pool.of(*self.cohorts()), [_taken(c, self.rows[source]) for c in bare])

    def scores(self) -> list[NDArray | None]:
        """Each finding's, stacked as in the pool."""
        starts = np.cumsum([0] + [len(side[0]) for side in self.sides])
        rows = np.concatenate([kept + start for kept, start in zip(self.rows, starts, strict=False)])
        return [
            np.concatenate([side[finding].scores for side in self.sides]).take(rows, axis=0) if used else None
            for finding, used in enumerate(self.scored)
        ]


def _taken(cohort: Cohort, rows: NDArray) -> Cohort:
    return cohort if len(rows) == len(cohort) else cohort.take(rows)


def _labels_more(labelled: Side, references: Side) -> bool:
    """A reference's own labels suit it better, unless they are only a handful."""
    own, offered = (
        [cohort.labelled.sum() for cohort in side if len(learnable_classes(cohort))]
        for side in (references, labelled)
    )
    return sum(own) < min(len(references[0]) * len(offered), sum(offered) / 2)
