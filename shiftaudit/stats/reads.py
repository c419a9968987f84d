"""Labelled images over several weeks, weighted to stand for all the images of their week."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.decisions import as_decided
from shiftaudit.stats.reviewed import stratify

SUBGROUP_ATTRIBUTES = ("view", "sex", "age", "scanner_model")
_AGE_EDGES = (18, 45, 65, np.inf)
_AGE_BANDS = np.array(["under 18", "18 to 44", "45 to 64", "65 or over", ""])
_MOST_PRESUMED = 0.1
_RAKING_ROUNDS = 3
_FEWEST_TO_TELL_A_CASE_LIST = 5


def subgroups_of(cohort: Cohort) -> dict[str, NDArray]:
    """Each image's view, sex, age band and scanner model, as text that is empty where it is missing."""
    columns = {name.casefold(): column for name, column in cohort.attributes.items()}
    subgroups = {}
    for name in SUBGROUP_ATTRIBUTES:
        column = columns.get(name)
        if column is None:
            continue
        if column.dtype.kind != "f":
            subgroups[name] = column
        elif name == "age":
            subgroups[name] = _AGE_BANDS[np.digitize(column, _AGE_EDGES)]
        else:
            subgroups[name] = np.where(np.isnan(column), "", np.char.mod("%g", column))
    return subgroups


@dataclass(frozen=True, repr=False)
class Reads:
    """One row for each scored image that has a label, for one class against the rest.

    Labels may reach only some of a week's scores, as when none but flagged cases are read. The images beyond
    their reach are rows too, `presumed` to have been decided rightly, so that a loss can still be shown.
    """

    row: NDArray
    """In the cohort."""
    week: NDArray
    patient: NDArray
    score: NDArray
    flagged: NDArray
    positive: NDArray
    presumed: NDArray
    weight: NDArray
    """How many of its week's images the row stands for."""
    variance: NDArray
    """What the row adds to the variance of the total of its cell, such as the misses."""
    unflagged_read: NDArray
    """The share of its week's unflagged images that have a label. Misses are found among those."""
    flagged_read: NDArray
    complete: NDArray
    """Whether its week's labels reach all the scores."""
    subgroups: Mapping[str, NDArray]

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        threshold: float,
        *,
        weeks: NDArray | None = None,
        positive_class: int = 1,
    ) -> Self | None:
        """None where no image has both a label and a score.

        Weights, which start from any that a review sample gave, are raked to each week's count on each side
        of the threshold, and to bands of score. That is right if the chance of a label depends on the week
        and the score alone.
        """
        cohort, weeks = as_decided(cohort, threshold), np.zeros(len(cohort), int) if weeks is None else weeks
        known, weights = cohort.labelled & cohort.scored, cohort.weights
        if weights is not None:
            known &= weights > 0
        if cohort.scores is None or cohort.labels is None or not known.any():
            return None
        rows = np.flatnonzero(cohort.scored & np.isin(weeks, np.unique(weeks[known])))
        if _lists_only_the_ill(cohort, known, threshold, positive_class):
            rows = np.flatnonzero(known)
        score, known = cohort.scores[rows, positive_class], known[rows]
        flagged, week = score >= threshold, np.unique(weeks[rows], return_inverse=True)[1]
        positive = np.where(known, cohort.labels[rows] == positive_class, flagged)

        side, count = 2 * week + flagged, 2 * week.max() + 2
        sizes, read = np.bincount(side, minlength=count), np.bincount(side, known, count)
        weight, variance, presumed = np.ones(len(rows)), np.ones(len(rows)), read[side] == 0
        partial = np.flatnonzero(((read > 0) & (read < sizes))[side])
        if len(partial):
            given = None if weights is None else weights[rows[partial]]
            weight[partial], variance[partial], presumed[partial] = _weigh(
                side[partial], score[partial], known[partial], positive[partial], given
            )
        shares = np.where(sizes > 0, read / np.maximum(sizes, 1), np.nan).reshape(-1, 2)
        shares = np.where(np.isnan(shares), shares[:, ::-1], shares)
        reached = np.bincount(side, presumed, count) <= _MOST_PRESUMED * sizes
        kept = np.flatnonzero(known | presumed)
        rows, week = rows[kept], week[kept]
        return cls(
            row=rows,
            week=weeks[rows],
            patient=cohort.groups[rows],
            score=score[kept],
            flagged=flagged[kept],
            positive=positive[kept],
            presumed=presumed[kept],
            weight=weight[kept],
            variance=variance[kept],
            unflagged_read=shares[week, 0],
            flagged_read=shares[week, 1],
            complete=reached[2 * week] & reached[2 * week + 1],
            subgroups={name: column[rows] for name, column in subgroups_of(cohort).items()},
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Several sets as one. Their patients are taken to be different people."""
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0] + [part.patient.max() + 1 for part in parts[:-1]])
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS}
        columns["patient"] = np.concatenate(
            [p.patient + start for p, start in zip(parts, starts, strict=True)]
        )
        subgroups = {
            name: np.concatenate([part.subgroups.get(name, np.full(len(part), "")) for part in parts])
            for name in SUBGROUP_ATTRIBUTES
            if any(name in part.subgroups for part in parts)
        }
        return cls(**columns, subgroups=subgroups)

    def __len__(self) -> int:
        return len(self.row)

    def take(self, mask: NDArray) -> Self | None:
        """The rows where `mask` is true, or None if it is nowhere."""
        if mask.all():
            return self
        if not mask.any():
            return None
        return replace(
            self,
            **{name: getattr(self, name)[mask] for name in _COLUMNS},
            subgroups={name: column[mask] for name, column in self.subgroups.items()},
        )


_COLUMNS = [field.name for field in fields(Reads) if field.name != "subgroups"]


def _lists_only_the_ill(cohort: Cohort, known: NDArray, threshold: float, positive_class: int) -> bool:
    """A register of confirmed cases gives their sensitivity, and stands for no other image."""
    assert cohort.scores is not None
    assert cohort.labels is not None
    return bool(
        known.sum() >= _FEWEST_TO_TELL_A_CASE_LIST
        and (cohort.labels[known] == positive_class).all()
        and (cohort.scores[known, positive_class] < threshold).any()
    )


def _weigh(
    side: NDArray, score: NDArray, known: NDArray, positive: NDArray, given: NDArray | None
) -> tuple[NDArray, NDArray, NDArray]:
    """Weights, variances and which rows are presumed, where `side` numbers each week's partly read sides."""
    bands, reached = stratify(side % 2, score, known)
    if given is not None:  # A sample's design gives every image a chance.
        reached[:] = True
    weight = np.where(known, 1.0 if given is None else given, 0.0)
    for _ in range(_RAKING_ROUNDS):
        for cells in (bands, side):
            weight *= (np.bincount(cells, reached) / np.maximum(np.bincount(cells, weight), 1e-12))[cells]
    weight = np.maximum(weight, 1.0)

    # A cell's size is known, so a label adds little variance where most of its cell's labels agree with it.
    cells = bands if len(np.unique(side // 2)) == 1 else side
    alike = np.bincount(2 * cells + positive, weight * known)[2 * cells + positive]
    share = (alike - weight / 2).clip(0) / np.maximum(np.bincount(cells, weight * known)[cells], 1)
    return weight, weight + weight * (weight - 1) * (1 - share), ~reached
