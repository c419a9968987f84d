"""Header attributes as numbers, and whether their change shows in the images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from shiftaudit.stats.cohort import is_missing
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import MeanTest, combine

MAX_LEVELS = 12


@dataclass(frozen=True)
class Attribute:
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


def _as_text(values: NDArray) -> NDArray:
    return values if values.dtype.kind != "f" else np.where(np.isnan(values), "", np.char.mod("%g", values))


def _encode(values: NDArray, compared: slice) -> dict[str, NDArray]:
    missing = is_missing(values)
    levels, counts = np.unique(values[compared][~missing[compared]], return_counts=True)
    if len(levels) < 2:
        return {}
    if values.dtype.kind == "f" and len(levels) > 4:
        return {"": rankdata(values, nan_policy="omit") / len(values)}
    commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    # Of two levels, one says it all. A level that few images have might be an identifier.
    levels = levels[[i for i in commonest[1 if len(levels) == 2 else 0 :] if counts[i] >= 5]]
    return {str(_as_text(np.array([v]))[0]): np.where(missing, np.nan, values == v) for v in levels}


def shows_in_images(column: NDArray, pool: Pool, basis: NDArray, displacement: NDArray | None) -> bool:
    """Whether a column can be read from the reference's images, and the images moved as it did.

    `basis` holds uncorrelated unit-variance summaries of the images, and `displacement` their shift.
    """
    known = np.flatnonzero(~np.isnan(column[pool.reference]))
    values, x = column[known], basis[known]
    patients = len(np.unique(pool.patients[known]))
    if patients < 20 or values.std() < 1e-6 or np.isnan(column[pool.target]).all():
        return False
    correlations = ((values - values.mean()) / values.std()).astype(np.float32) @ x / len(x)
    readable = correlations @ correlations - x.shape[1] / patients
    if readable < max(0.05, 3 * np.sqrt(2 * x.shape[1]) / patients):
        return False
    if displacement is None:
        return True
    # An export setting can go with a scanner in the reference, and then change while the images do not.
    moved = (np.nanmean(column[pool.target]) - values.mean()) / values.std()
    followed = np.sign(moved) * (correlations @ displacement) / readable
    error = 1 / np.sqrt(readable * pool.effective_patients)
    return bool(followed > abs(moved) / 2 or abs(moved) - followed < 3.5 * error)


def combine_attributes(tests: dict[tuple[str, str], MeanTest]) -> float:
    """One p-value in which each attribute has an equal say, however many levels it has."""
    names = [name for name, _ in tests]
    return combine([test.p_value for test in tests.values()], [1 / names.count(name) for name in names])
