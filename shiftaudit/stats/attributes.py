"""Header attributes as numbers, and whether their change shows in the images."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from shiftaudit.stats import tuning
from shiftaudit.stats.cohort import is_missing
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import MeanTest, combine

_POPULATION = re.compile(
    r"(?<![a-z])(sex|gender|age|race|ethnic\w*|bmi|weight|height|implant|thickness|density|smok\w*|referr\w*)"
    r"(?![a-z])",
    re.IGNORECASE,
)
_VIEW = re.compile(r"view([ _]?position)?|projection", re.IGNORECASE)


@dataclass(frozen=True)
class EncodedAttribute:
    """One attribute over the pool's rows: an indicator per level, or one column of ranks."""

    name: str
    values: NDArray
    columns: dict[str, NDArray]
    """NaN where the value is missing."""

    @classmethod
    def all_of(cls, pool: Pool, field: str = "attributes") -> list[Self]:
        tables = [getattr(cohort, field) for cohort in pool.cohorts]
        attributes = []
        for name in (name for name in tables[0] if name in tables[1]):
            parts = [t.get(name, np.full(len(c), np.nan)) for t, c in zip(tables, pool.cohorts, strict=True)]
            if any(part.dtype.kind != "f" for part in parts):
                parts = [_as_text(part) for part in parts]
            values = np.concatenate(parts)
            attributes.append(cls(name, values, _encode(values, pool.compared)))
        return attributes

    @property
    def is_ranked(self) -> bool:
        return "" in self.columns

    def familiar(self, pool: Pool) -> dict[str, NDArray]:
        """The columns, with any level that the reference never had counted as missing.

        Such a level may be a new spelling. If it is really new, the images will say so.
        """
        if self.is_ranked:
            return self.columns
        seen = np.isin(self.values, np.unique(self.values[pool.reference]))
        return {level: np.where(seen, column, np.nan) for level, column in self.columns.items()}


def is_population(name: str) -> bool:
    """Whether an attribute's name says that it describes the patient."""
    return bool(_POPULATION.search(name))


def is_case_mix(name: str) -> bool:
    """Whether an attribute follows who is imaged. The view does: it is AP for those too ill to stand."""
    return is_population(name) or bool(_VIEW.fullmatch(name))


def _as_text(values: NDArray) -> NDArray:
    return values if values.dtype.kind != "f" else np.where(np.isnan(values), "", np.char.mod("%g", values))


def _encode(values: NDArray, compared: slice) -> dict[str, NDArray]:
    missing = is_missing(values)
    levels, counts = np.unique(values[compared][~missing[compared]], return_counts=True)
    if len(levels) < 2:
        return {}
    if values.dtype.kind == "f" and len(levels) > tuning.MOST_NUMERIC_LEVELS:
        return {"": rankdata(values, nan_policy="omit") / len(values)}
    commonest = np.argsort(-counts, kind="stable")[: tuning.MAX_LEVELS]
    # Of two levels, one says it all.
    levels = levels[
        [i for i in commonest[1 if len(levels) == 2 else 0 :] if counts[i] >= tuning.FEWEST_OF_A_LEVEL]
    ]
    return {str(_as_text(np.array([v]))[0]): np.where(missing, np.nan, values == v) for v in levels}


def shows_in_images(column: NDArray, pool: Pool, basis: NDArray, displacement: NDArray | None) -> bool:
    """Whether a column can be read from the reference's images, and the images moved as it did.

    `basis` holds uncorrelated unit-variance summaries of the images, and `displacement` their shift.
    """
    known = np.flatnonzero(~np.isnan(column[pool.reference]))
    values, x = column[known], basis[known]
    patients = len(np.unique(pool.patients[known]))
    if patients < tuning.HEADER_PATIENTS or values.std() < 1e-6 or np.isnan(column[pool.target]).all():
        return False
    correlations = ((values - values.mean()) / values.std()).astype(np.float32) @ x / len(x)
    readable = correlations @ correlations - x.shape[1] / patients
    if readable < max(tuning.READABLE_VARIANCE, tuning.READABLE_Z * np.sqrt(2 * x.shape[1]) / patients):
        return False
    if displacement is None:
        return True
    # An export setting can go with a scanner in the reference, and then change while the images do not.
    moved = (np.nanmean(column[pool.target]) - values.mean()) / values.std()
    followed = np.sign(moved) * (correlations @ displacement) / readable
    error = 1 / np.sqrt(readable * pool.effective_patients)
    return bool(
        followed > tuning.FOLLOWED_SHARE * abs(moved) or abs(moved) - followed < tuning.FOLLOWED_Z * error
    )


def combine_attributes(tests: dict[tuple[str, str], MeanTest]) -> float:
    """One p-value in which each attribute has an equal say, however many levels it has."""
    names = [name for name, _ in tests]
    return combine([test.p_value for test in tests.values()], [1 / names.count(name) for name in names])
