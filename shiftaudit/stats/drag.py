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
from shiftaudit.stats.significance import MeanTest


@dataclass(frozen=True)
class Reading:
    """A class signal, and for each column the variance that changed images may add to its standard mean."""

    signal: NDArray
    drag: NDArray


@dataclass(frozen=True)
class Drag:
    evidence: Evidence

    @cached_property
    def steadiest(self) -> Reading:
        """For each condition, the reading that gives its prevalence most precisely despite the drag."""
        conditions = self.evidence.signals.conditions
        readings = [r for r in (self._of_best, self.of_images, self._of_scores) if r is not None]
        noise = 1 / conditions.pool.effective_patients
        precision = [
            np.square(conditions.separation(r.signal)) / np.bincount(conditions.owner, noise + r.drag)
            for r in readings
        ]
        chosen = np.argmax(precision, axis=0)[conditions.owner]
        return Reading(
            np.choose(chosen, [r.signal for r in readings]), np.choose(chosen, [r.drag for r in readings])
        )

    @cached_property
    def of_images(self) -> Reading | None:
        """From a probe that also disregards the target's own spread, and with it any partial update."""
        evidence, probe = self.evidence, self.evidence.probe
        if probe is None:
            return None
        conditions, target = evidence.signals.conditions, probe.inputs[evidence.pool.target]
        target = target - target.mean(axis=0)
        disregarded = 2 * probe.processing + target.T @ target / len(target) + np.diag(probe.ridge)
        signal = self._at_equal_case_mix(probe.predict(conditions.centred, conditions.rows, disregarded))
        return Reading(signal, np.full(signal.shape[1], self._spill(probe.processing)))

    @cached_property
    def _of_best(self) -> Reading:
        """From the main signal, whose scores nothing has made steady."""
        evidence = self.evidence
        misfit, p_values = np.zeros((2, len(evidence.conditions.owner)))
        p_values += 1
        for tests in evidence.output_tests.values():
            for column, test in tests.items():
                misfit[column] += max(test.excess, 0) / len(evidence.output_tests)
                p_values[column] = min(p_values[column], test.p_value * len(evidence.output_tests))
        drag = np.maximum(misfit * (p_values < tuning.MISFIT_LEVEL), self._spill(0.0))
        return Reading(self._at_equal_case_mix(evidence.signals.best), drag)

    @cached_property
    def _of_scores(self) -> Reading:
        """Where the model parts the classes well, its own scores show how far they were dragged.

        A drag moves every logit, and a new class mix only changes how many lie in each hump. With a weak
        model the two look alike, the allowance is large, and another reading is chosen.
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
                drag[c] = 2 * seen * (on_signal[c] / on_residual[c]) ** 2
        return Reading(risk, np.where(self.evidence.conditions.spread > 0, drag, 0))

    def _spill(self, processing: NDArray | float) -> float:
        """The shift's squared size in a typical direction that a probe could use.

        A shift that moves every other direction moves the signal's too, and by about as much.
        """
        images, probe = self.evidence.images, self.evidence.probe
        if images is None or probe is None:
            return 0.0
        width = len(probe.ridge)
        whitener = np.linalg.inv(np.linalg.cholesky(np.diag(1.0 + probe.ridge) + processing))
        basis = orthonormal(images.class_directions[:, :width] @ whitener.T)
        whitener -= basis @ (basis.T @ whitener)
        weights = np.square(whitener).sum(axis=0)
        size = np.square(whitener @ self._left_over[:width]).sum() - weights @ images.noise[:width]
        return tuning.DRAG_WEIGHT * max(float(size), 0) / max(float(weights.sum()), 1)

    @cached_property
    def _case_mix(self) -> NDArray:
        """Columns for what moved: headers that show in the images or else the embeddings' own subgroups."""
        evidence = self.evidence
        columns = {attribute.name: attribute.columns for attribute in evidence.attributes}
        moved = [columns[name][level] for (name, level), t in evidence.attribute_tests.items() if _moved(t)]
        if not moved and evidence.components:
            subgroups = dict(enumerate(evidence.components.subgroups.T))
            moved = [subgroups[i] for i, test in evidence.changes(subgroups).items() if _moved(test)]
        if not moved:
            return np.empty((len(evidence.pool), 0), np.float32)
        design = np.column_stack(moved)
        return np.nan_to_num(design - np.nanmean(design, axis=0)).astype(np.float32)

    @cached_property
    def _regression(self) -> NDArray:
        return np.linalg.pinv(self.evidence.mixture.within(self._case_mix), rcond=1e-4)

    def _at_equal_case_mix(self, signal: NDArray) -> NDArray:
        """The signal less the effect, within each class, of what moved."""
        return signal - self._case_mix @ (self._regression @ signal[self.evidence.conditions.rows])

    @cached_property
    def _left_over(self) -> NDArray:
        """The image shift that the case mix does not account for."""
        evidence, rows = self.evidence, self.evidence.conditions.rows
        assert evidence.images is not None
        assert evidence.components is not None
        change = evidence.pool.difference(self._case_mix) - evidence.mixture.weights @ self._case_mix[rows]
        return evidence.images.displacement - change @ self._regression @ evidence.components.values[rows]


def _moved(test: MeanTest) -> bool:
    """A move of over one standard deviation leaves the range in which its effect can be learnt."""
    return test.p_value < tuning.ADJUSTED_LEVEL and abs(test.difference) < 1
