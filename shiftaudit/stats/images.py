"""The covariate question: did the embeddings move in a way that no class mix explains?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats import tuning
from shiftaudit.stats.components import Components, standardised
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.significance import LengthTest, combine, length_test

_MOST_LEVERAGE = 0.5


@dataclass(frozen=True)
class Displacement:
    """The target's mean less the mean that the reference would have at the target's class mix."""

    vector: NDArray
    terms: NDArray
    """Each patient's independent contribution to the sampling error of `vector`."""
    class_directions: NDArray

    @classmethod
    def of(cls, values: NDArray, mixture: Mixture) -> Self:
        pool, rows = mixture.conditions.pool, mixture.conditions.rows
        reference, target = values[pool.reference], values[pool.target]
        expected, patients = reference.mean(axis=0), pool.cohorts[0].patients
        terms = np.zeros_like(values)
        # Each term is enlarged for the spread that is lost by centring on the sample's own means.
        terms[pool.reference] = (expected - reference) * (patients / (patients - 1)) ** 0.5 / len(reference)
        lost = np.minimum(
            np.bincount(pool.patients[rows], mixture.leverage)[pool.patients[rows]], _MOST_LEVERAGE
        )
        terms[rows] -= (mixture.weights / np.sqrt(1 - lost, dtype=np.float32))[:, None] * mixture.within(
            values
        )
        expected = expected + mixture.weights @ values[rows]
        # Centred as the null hypothesis has it, which keeps the test honest on a small target.
        terms[pool.target] = (target - expected) / len(target)
        return cls(target.mean(axis=0) - expected, pool.per_patient(terms), mixture.slopes(values))

    def test(self, scales: NDArray, wobble: float) -> LengthTest:
        """Test the leading columns at these scales, with the directions between classes taken out."""
        width = len(scales)
        basis = orthonormal(self.class_directions[:, :width] * scales)
        terms = self.terms[:, :width] * scales
        terms -= (terms @ basis) @ basis.T
        vector = self.vector[:width] * scales
        lengths = np.einsum("ij,ij->i", terms, terms).astype(float)
        return length_test(
            vector - basis @ (basis.T @ vector), terms.T @ terms, float(lengths @ lengths), wobble=wobble
        )


def orthonormal(directions: NDArray) -> NDArray:
    """Columns that span these rows."""
    _, lengths, basis = np.linalg.svd(directions, full_matrices=False)
    return basis[lengths > 1e-4 * lengths.max(initial=0)].T


@dataclass(frozen=True)
class ImageEvidence:
    tests: dict[str, LengthTest]
    displacement: NDArray
    """Along each principal component."""
    noise: NDArray
    """The sampling variance of each of those."""
    class_directions: NDArray

    @classmethod
    def gather(
        cls, components: Components, mixture: Mixture, probe: NDArray, wobble: Mapping[str, float]
    ) -> Self:
        """Test each view. `probe` is the class signal of the embeddings alone, which pins the class mix.

        Scores stay out of the views, or a changed model would look like changed images.
        """
        pins = standardised(probe[:, mixture.columns])
        count = pins.shape[1]

        def displace(values: NDArray) -> Displacement:
            return Displacement.of(np.hstack([pins, values], dtype=np.float32), mixture)

        def scales(values: NDArray) -> NDArray:
            return np.concatenate([np.ones(count), values], dtype=np.float32)

        linear = displace(components.values)
        views = {
            "coarse": (linear, components.damping(tuning.COARSE_RANK)[: tuning.COARSE_WIDTH]),
            "fine": (linear, components.damping(tuning.FINE_RANK)),
        }
        for name, values in (("subgroups", components.subgroups), ("shape", components.similarities())):
            views[name] = (displace(values), np.ones(values.shape[1]))
        tests = {name: view.test(scales(s), wobble.get(name, 0.0)) for name, (view, s) in views.items()}
        noise = np.einsum("ij,ij->j", linear.terms, linear.terms)
        return cls(tests, linear.vector[count:], noise[count:], linear.class_directions[:, count:])

    @property
    def p_value(self) -> float:
        return combine(
            [self.tests[name].p_value for name in tuning.VIEW_WEIGHTS], tuning.VIEW_WEIGHTS.values()
        )

    @property
    def size(self) -> float:
        """The length of the shift, in standard deviations."""
        return max(self.tests["coarse"].excess, self.tests["fine"].excess, 0.0) ** 0.5
