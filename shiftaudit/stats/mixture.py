"""The target as a reweighting of the labelled images, fitted by matching the means of the class signals.

Each image's weight is linear in its labels, for the conditions that moved. With one finding this is the
estimator of Lipton et al. (2018). With many, it keeps the rise of one from being read as a rise of all.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from shiftaudit.stats import tuning
from shiftaudit.stats.conditions import Conditions
from shiftaudit.stats.significance import SMALLEST_P, MeanTest


@dataclass(frozen=True)
class Mixture:
    conditions: Conditions
    signal: NDArray
    """For each of the pool's rows and each column of the conditions."""
    moved: tuple[int, ...] = ()
    """The conditions that every other is adjusted for, strongest first."""

    @classmethod
    def fit(cls, conditions: Conditions, signal: NDArray, drag: NDArray | float = 0.0) -> Self:
        """Choose the conditions that moved, by forward selection. The strongest finding is always one.

        `drag` is variance that changed images may add to each column's standardised mean.
        """
        mixture, owner = cls(conditions, signal), conditions.owner
        candidates = conditions.spread > 0
        if len(conditions) == 1 and candidates.any() and signal.std() > 0:
            return cls(conditions, signal, (0,))
        while candidates.any() and len(mixture.moved) < tuning.MOST_MOVED:
            first = not mixture.moved
            columns = np.flatnonzero(candidates & ((owner < conditions.findings) | (not first)))
            allowance = mixture.allowance + np.broadcast_to(drag, len(owner))[columns]
            tests = conditions.pool.mean_tests(mixture.net(signal[:, columns]), allowance)
            p_value, column = min(((t.p_value, columns[i]) for i, t in tests.items()), default=(1.0, None))
            if column is None or (not first and p_value >= tuning.MOVED_LEVEL / len(conditions)):
                break
            wider = cls(conditions, signal, (*mixture.moved, int(owner[column])))
            # Changed images can be fitted by shares far under 0 or over 1, whose weights drown their test.
            if not first and wider._impossibility > mixture._impossibility + tuning.IMPOSSIBLE_SHARE:
                break
            mixture, candidates = wider, candidates & (owner != owner[column])
        return mixture

    @cached_property
    def columns(self) -> NDArray:
        """Of the conditions that moved."""
        return np.flatnonzero(np.isin(self.conditions.owner, self.moved))

    def net(self, values: NDArray) -> NDArray:
        """`values` less what the conditions that moved account for. NaN stays NaN."""
        if not self.moved:
            return values
        return values - self._tilts @ self.conditions.covariance(
            _centred(values, self.conditions), self.columns
        )

    def residual(self, values: NDArray) -> NDArray:
        """Each column of `values`, less also what its own condition accounts for."""
        conditions, values = self.conditions, self.net(values)
        slopes = conditions.covariance(_centred(values, conditions)) * conditions.siblings
        return values - self._own_tilts @ slopes

    @cached_property
    def allowance(self) -> float:
        """The variance that error in the labelled means adds to a test of `net` values."""
        return float(self._uncertainty(self._moved_change, self.columns).sum())

    @cached_property
    def residual_allowance(self) -> NDArray:
        """The same for each column of a `residual`."""
        own = self._uncertainty(self.change, slice(None))
        own[self.columns] = 0
        return self.allowance + own @ self.conditions.siblings

    @cached_property
    def weights(self) -> NDArray:
        """What each labelled row adds to a mean, as the mix goes from the reference's to the target's."""
        conditions, columns = self.conditions, self.columns
        tilt = self._inverse_gram @ self._moved_change / conditions.counts[columns]
        return conditions.centred[:, columns] @ tilt.astype(np.float32)

    def slopes(self, values: NDArray) -> NDArray:
        """How `values` go with each column that moved, by regression on the labels."""
        return self._inverse_gram.astype(np.float32) @ self.conditions.covariance(values, self.columns)

    def within(self, values: NDArray) -> NDArray:
        """The labelled rows of `values`, less what their labels predict."""
        labelled = values[self.conditions.rows]
        return (
            labelled - labelled.mean(axis=0) - self.conditions.centred[:, self.columns] @ self.slopes(values)
        )

    @cached_property
    def leverage(self) -> NDArray:
        """The share of each labelled row's variance that `within` takes away."""
        labels = self.conditions.centred[:, self.columns]
        return (1 + np.einsum("ij,ij->i", labels @ self._inverse_gram, labels)) / len(labels)

    @cached_property
    def indicators(self) -> NDArray:
        """Noisy stand-ins for the labels, whose mean in any mix of the conditions is the labels' own."""
        conditions, columns = self.conditions, self.columns
        gram = conditions.gram - conditions.gram[:, columns] @ self._inverse @ self._links[columns]
        values = self._tilts @ conditions.gram[columns].astype(np.float32)
        values += self._own_tilts @ (gram * conditions.siblings).T.astype(np.float32)
        means = np.einsum("ij,ij->j", values[conditions.rows], conditions.known) / conditions.counts
        return values + (conditions.shares - means).astype(np.float32)

    @cached_property
    def tests(self) -> dict[int, MeanTest]:
        """By column: did its share move, given that the other conditions did?

        The strongest finding keeps its plain test, so that findings which move together cannot hide each
        other.
        """
        conditions = self.conditions
        # Back on the signal's scale, where a test of one of several classes has more power.
        back = _inverse(conditions.gram * conditions.siblings, conditions.spread, conditions.spread)
        values = self.indicators @ (back @ (self._links * conditions.siblings).T).astype(np.float32)
        plain = np.isin(conditions.owner, self.moved[:1])
        return conditions.pool.mean_tests(np.where(plain, self.signal, values), ~plain * self.allowance)

    @cached_property
    def reference(self) -> NDArray:
        return self._nearest(self.indicators[self.conditions.pool.reference].mean(axis=0, dtype=float))

    @cached_property
    def estimate(self) -> NDArray:
        return self._nearest(self._unbounded)

    @property
    def change(self) -> NDArray:
        return self.estimate - self.reference

    @cached_property
    def error(self) -> NDArray:
        """The estimate's standard error: sampling of the target, and of the labelled images."""
        conditions, pool, estimate = self.conditions, self.conditions.pool, self.estimate.astype(np.float32)
        target, labelled = self.indicators[pool.target], self.indicators[conditions.rows]
        positives = conditions.positive.sum(axis=0)
        weights = (conditions.positive * (estimate / np.maximum(positives, 1))) @ np.float32(
            conditions.siblings
        )
        negative = conditions.is_binary * (1 - estimate) / np.maximum(conditions.counts - positives, 1)
        weights += (conditions.known - conditions.positive) * negative
        terms = np.zeros_like(self.indicators)
        terms[pool.target] = (target - target.mean(axis=0)) / len(target)
        terms[conditions.rows] = (labelled - conditions.positive) * weights
        terms = pool.per_patient(terms)
        # A small target may happen to hold none of a rare class, and so look more certain than it is.
        expected = np.einsum("ij,ij->j", weights, np.square(labelled - estimate))
        shortfall = np.maximum(expected - target.var(axis=0), 0) / len(target)
        return np.sqrt(np.einsum("ij,ij->j", terms, terms) + shortfall + 1e-12).astype(float)

    @cached_property
    def overshoot(self) -> NDArray:
        """By column, the p-value of a share below nothing or above everything."""
        beyond = np.minimum(self._unbounded, 1 - self._unbounded) / self.error
        classes = np.maximum(self.conditions.siblings.sum(axis=0), 2)
        return np.where(self.conditions.spread > 0, classes * special.ndtr(beyond), 1).clip(SMALLEST_P, 1)

    @cached_property
    def _unbounded(self) -> NDArray:
        return self.reference + self.conditions.pool.difference(self.indicators)

    @cached_property
    def _moved_shares(self) -> tuple[NDArray, NDArray]:
        """The reference's shares and the target's unbounded ones, worked out for the columns that moved."""
        conditions, columns = self.conditions, self.columns
        shares, change = conditions.shares.copy(), np.zeros(len(conditions.owner))
        gram, pool = conditions.gram[np.ix_(columns, columns)], conditions.pool
        shares[columns] += (
            self._tilts[pool.reference].mean(axis=0) - self._tilts[conditions.rows].mean(axis=0)
        ) @ gram
        change[columns] = pool.difference(self._tilts) @ gram
        before = self._nearest(shares)
        return before, before + change

    @cached_property
    def _moved_change(self) -> NDArray:
        """`change` for the columns that moved, without the work for the rest."""
        before, after = self._moved_shares
        return (self._nearest(after) - before)[self.columns]

    @property
    def _impossibility(self) -> float:
        """How far the target's fitted shares lie under 0 or over 1."""
        after = self._moved_shares[1]
        return float(np.abs(after - after.clip(0, 1)).max())

    @cached_property
    def _links(self) -> NDArray:
        """The covariance of the signals (down) with the labels (across)."""
        return self.conditions.covariance(self.signal).T.astype(float)

    @cached_property
    def _inverse(self) -> NDArray:
        signal = self.signal[:, self.columns]
        links = self.conditions.covariance(signal, self.columns).T
        return _inverse(links, signal.std(axis=0), self.conditions.spread[self.columns])

    @cached_property
    def _inverse_gram(self) -> NDArray:
        spread = self.conditions.spread[self.columns]
        return _inverse(self.conditions.gram[np.ix_(self.columns, self.columns)], spread, spread)

    @cached_property
    def _tilts(self) -> NDArray:
        """For each row, values whose change of mean is the weights' slope on each column that moved."""
        return self.signal[:, self.columns] @ self._inverse.T.astype(np.float32)

    @cached_property
    def _own_tilts(self) -> NDArray:
        """The same for each other column, were its condition to move as well."""
        conditions, columns = self.conditions, self.columns
        links = self._links - self._links[:, columns] @ self._inverse @ self._links[columns]
        links[columns] = 0
        inverse = _inverse(links * conditions.siblings, self.signal.std(axis=0), conditions.spread)
        return self.net(self.signal) @ inverse.T.astype(np.float32)

    def _uncertainty(self, change: NDArray, columns: NDArray | slice) -> NDArray:
        having, lacking = 1 / np.maximum(self.conditions.patients[:, columns], 1)
        return np.square(change) * (having + self.conditions.is_binary[columns] * lacking)

    def _nearest(self, shares: NDArray) -> NDArray:
        """The closest shares that are possible."""
        nearest = shares.clip(0, 1)
        for condition in np.unique(self.conditions.owner[~self.conditions.is_binary]):
            columns = [c for c in self.conditions.columns[condition] if self.conditions.spread[c] > 0]
            if columns:
                nearest[columns] = _onto_simplex(shares[columns])
        return nearest


def _centred(values: NDArray, conditions: Conditions) -> NDArray:
    """Such that covariances with the labels rest on the known values alone."""
    known = ~np.isnan(values)
    if known.all():
        return values
    seen = np.maximum(known[conditions.rows].mean(axis=0, dtype=np.float32), 1e-9)
    means = np.where(known, values, 0)[conditions.rows].mean(axis=0) / seen
    return np.where(known & (seen > 1e-9), (values - means) / seen, 0)


def _inverse(covariance: NDArray, down: NDArray, across: NDArray) -> NDArray:
    """The pseudo-inverse, taken on correlations so that a rare class is not lost as rounding error."""
    down, across = (np.where(spread > 1e-6, 1 / np.maximum(spread, 1e-6), 0) for spread in (down, across))
    correlation = covariance * np.outer(down, across)
    diagonal = np.diag(correlation)
    if np.count_nonzero(correlation) == np.count_nonzero(diagonal):
        inverse = np.diag(np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=np.abs(diagonal) > 1e-4))
    else:
        inverse = np.linalg.pinv(correlation, rcond=1e-4)
    return inverse * np.outer(across, down)


def _onto_simplex(values: NDArray) -> NDArray:
    """The closest vector that is non-negative and sums to one."""
    excess = optimize.brentq(lambda t: np.maximum(values - t, 0).sum() - 1, values.min() - 2, values.max())
    shares = np.maximum(values - excess, 0)
    return shares / shares.sum()
