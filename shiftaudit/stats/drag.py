"""Covariate or mixed: did the class signal move further than changed images could have dragged it?"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats import tuning
from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.images import orthonormal
from shiftaudit.stats.mixture import Mixture


@dataclass(frozen=True)
class Gauge:
    """A class signal, and for each column the variance that changed images may add to its standard mean."""

    signal: NDArray
    drag: NDArray


@dataclass(frozen=True)
class Drag:
    evidence: Evidence
    nuisance: NDArray | None = None
    """Examples of how embeddings move under harmless processing."""

    @cached_property
    def steadiest(self) -> Gauge:
        """For each condition, the gauge that gives its prevalence most precisely despite the drag."""
        conditions = self.evidence.signals.conditions
        gauges = [gauge for gauge in (self.of_images, self._of_best, self._of_scores) if gauge]
        noise = 1 / conditions.pool.effective_patients
        precision = [
            np.square(conditions.separation(g.signal)) / np.bincount(conditions.owner, noise + g.drag)
            for g in gauges
        ]
        chosen = np.argmax(precision, axis=0)[conditions.owner]
        return Gauge(
            np.choose(chosen, [g.signal for g in gauges]), np.choose(chosen, [g.drag for g in gauges])
        )

    @cached_property
    def of_images(self) -> Gauge | None:
        """From the embeddings alone, by a probe that disregards harmless processing where that is known."""
        evidence = self.evidence
        probe, signal, conditions = evidence.probe, evidence.signals.embeddings, evidence.signals.conditions
        if probe is None or signal is None:
            return None
        drag = tuning.DRAG_WEIGHT * self._plain_size
        if self.nuisance is not None:
            moves = self.nuisance @ probe.components.loadings[:, : len(probe.ridge)]
            processing = tuning.NUISANCE_WEIGHT * moves.T @ moves / len(moves)
            signal = probe.predict(conditions.centred, conditions.rows, processing)
            drag = np.dot(tuning.STEADY_DRAG_WEIGHTS, [self._typical_size(processing), self._plain_size])
        return self._at_equal_headers(signal, np.full(signal.shape[1], drag))

    @cached_property
    def _of_best(self) -> Gauge:
        """From the main signal, whose scores nothing has made steady."""
        evidence = self.evidence
        misfit, p_values = np.zeros((2, len(evidence.conditions.owner)))
        p_values += 1
        for tests in evidence.output_tests.values():
            for column, test in tests.items():
                misfit[column] += max(test.excess, 0)
                p_values[column] = min(p_values[column], test.p_value * len(evidence.output_tests))
        drag = np.maximum(misfit * (p_values < tuning.MISFIT_LEVEL), tuning.DRAG_WEIGHT * self._plain_size)
        return self._at_equal_headers(evidence.signals.best, drag)

    @cached_property
    def _of_scores(self) -> Gauge:
        """Where the model parts the classes well, its own scores show how far they were dragged.

        A drag moves every logit, and a new class mix only changes how many lie in each hump. With a weak
        model the two look alike, the allowance is large, and another gauge is chosen.
        """
        risk, pool = self.evidence.scores.risk.clip(1e-6, 1 - 1e-6), self.evidence.pool
        mixture, logit = Mixture(self.evidence.signals.conditions, risk), special.logit(risk)
        residual = mixture.residual(logit)
        level, spread = pool.mean_tests(residual), pool.mean_tests(mixture.residual(logit * logit))
        # What one unit of logit adds to the mean of each, in its own standard deviations.
        on_signal = (risk * (1 - risk)).mean(axis=0) / np.maximum(risk.std(axis=0), 1e-9)
        on_residual = (1 - on_signal * (logit - residual).std(axis=0)) / np.maximum(
            residual.std(axis=0), 1e-9
        )
        drag = np.full(risk.shape[1], np.inf)
        for c in level.keys() & spread.keys():
            if on_residual[c] > on_signal[c]:
                seen = level[c].difference ** 2 + max(spread[c].excess, 0) + level[c].noise
                drag[c] = tuning.SCORE_DRAG_WEIGHT * seen * (on_signal[c] / on_residual[c]) ** 2
        return Gauge(risk, np.where(self.evidence.conditions.spread > 0, drag, 0))

    @cached_property
    def _plain_size(self) -> float:
        return self._typical_size(0.0)

    def _typical_size(self, processing: NDArray | float) -> float:
        """The shift's squared size in a typical direction that a probe could use.

        A shift that moves every other direction moves the signal's too, and by about as much.
        """
        images, probe = self.evidence.images, self.evidence.probe
        if images is None or probe is None:
            return 0.0
        width = len(probe.ridge)
        whitener = np.linalg.inv(np.linalg.cholesky(self._covariance + np.diag(probe.ridge) + processing))
        basis = orthonormal(images.class_directions[:, :width] @ whitener.T)
        whitener -= basis @ (basis.T @ whitener)
        weights = np.square(whitener).sum(axis=0)
        shift = (
            images.displacement[:width] - self._header_weights @ probe.inputs[self.evidence.conditions.rows]
        )
        size = np.square(whitener @ shift).sum() - weights @ images.noise[:width]
        return max(float(size), 0) / max(float(weights.sum()), 1)

    @cached_property
    def _covariance(self) -> NDArray:
        """Of the probe's inputs in the reference. That of both sides together would hold the shift itself."""
        assert self.evidence.probe is not None
        return np.atleast_2d(np.cov(self.evidence.probe.inputs[self.evidence.pool.reference].T))

    @cached_property
    def _headers(self) -> NDArray:
        """Columns for the headers that moved, such as the share of AP views."""
        evidence = self.evidence
        columns = {attribute.name: attribute.columns for attribute in evidence.attributes}
        moved = [
            columns[name][level]
            for (name, level), test in evidence.attribute_tests.items()
            if test.p_value < tuning.ADJUSTED_LEVEL
        ]
        design = np.array(moved, np.float32).reshape(len(moved), len(evidence.pool)).T
        return np.nan_to_num(design - np.nanmean(design, axis=0))

    @cached_property
    def _regression(self) -> NDArray:
        """Takes the labelled rows of any values to those headers' effects on them, within each class."""
        return np.linalg.pinv(self.evidence.mixture.within(self._headers), rcond=1e-4)

    @cached_property
    def _header_weights(self) -> NDArray:
        """What each labelled row adds to a mean as the headers change, beyond what the class mix explains."""
        evidence, headers = self.evidence, self._headers
        by_classes = evidence.mixture.weights @ headers[evidence.conditions.rows]
        return (evidence.pool.difference(headers) - by_classes) @ self._regression

    def _at_equal_headers(self, signal: NDArray, drag: NDArray) -> Gauge:
        """The signal less those headers' effect. The error in that effect adds to the drag."""
        adjusted = signal - self._headers @ (self._regression @ signal[self.evidence.conditions.rows])
        return Gauge(adjusted, drag + self._header_weights @ self._header_weights)
