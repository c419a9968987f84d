"""The covariate question: did the embeddings move in a way that no class mix explains?"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.components import Components, standardised
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import LengthTest, length_test

# A change of population shows in the leading components, and a change of processing in the later ones.
VIEW_WEIGHTS = {"coarse": 3.0, "fine": 2.5, "subgroups": 2.5, "shape": 1.0}
COARSE_RANK, FINE_RANK = 8, 96


@dataclass(frozen=True)
class Displacement:
    """The target's mean less the mean that the reference would have at the target's class mix."""

    vector: NDArray
    terms: NDArray
    """Each patient's independent contribution to the sampling error of `vector`."""
    class_directions: NDArray

    @classmethod
    def of(cls, values: NDArray, pool: Pool, mixture: Mixture | None) -> Self:
        reference, target = values[pool.reference], values[pool.target]
        expected = reference.mean(axis=0)
        terms = np.zeros_like(values)
        terms[pool.reference] = (expected - reference) * _unbiased(len(reference), pool.cohorts[0].patients)
        directions = np.empty((0, values.shape[1]), values.dtype)
        if mixture is not None:
            means, labels = pool.class_means(values), pool.labels[pool.labelled]
            weights = (mixture.change * _unbiased(pool.class_sizes, pool.class_patients)).astype(values.dtype)
            terms[pool.labelled] -= weights[labels, None] * (values[pool.labelled] - means[labels])
            expected = expected + mixture.change.astype(values.dtype) @ means
            directions = means[1:] - means[0]
        # Centred as the null hypothesis has it, which keeps the test honest on a small target.
        terms[pool.target] = (target - expected) / len(target)
        return cls(target.mean(axis=0) - expected, pool.per_patient(terms), directions)

    def test(self, scales: NDArray, wobble: float) -> LengthTest:
        """Test the leading columns at these scales, with the directions between classes taken out."""
        width = len(scales)
        basis = np.linalg.qr((self.class_directions[:, :width] * scales).T)[0]
        terms = self.terms[:, :width] * scales
        terms -= (terms @ basis) @ basis.T
        vector = self.vector[:width] * scales
        lengths = np.einsum("ij,ij->i", terms, terms).astype(float)
        return length_test(
            vector - basis @ (basis.T @ vector), terms.T @ terms, float(lengths @ lengths), wobble=wobble
        )


def _unbiased(images: NDArray | int, patients: NDArray | int) -> NDArray:
    """1 / images, enlarged for the spread that is lost by centring on the sample's own mean."""
    return np.sqrt(patients / np.maximum(np.subtract(patients, 1), 0.5)) / images


@dataclass(frozen=True)
class ImageEvidence:
    tests: dict[str, LengthTest]
    displacement: NDArray
    """Along each principal component."""
    noise: NDArray
    """The sampling variance of each of those."""

    @classmethod
    def gather(
        cls,
        components: Components,
        pool: Pool,
        mixture: Mixture | None,
        probe: Mixture | None,
        wobble: dict[str, float],
    ) -> Self:
        """Test each view. `probe` is the class signal of the embeddings alone, which pins the class mix.

        Scores stay out of the views, or a changed model would look like changed images.
        """
        pins = np.empty((len(pool.labels), 0)) if probe is None else standardised(probe.signal[:, 1:])
        count = pins.shape[1]

        def displace(values: NDArray) -> Displacement:
            return Displacement.of(np.hstack([pins, values], dtype=np.float32), pool, mixture)

        def scales(values: NDArray) -> NDArray:
            return np.concatenate([np.ones(count), values], dtype=np.float32)

        linear = displace(components.values)
        views = {
            "coarse": (linear, components.damping(COARSE_RANK)[: 8 * COARSE_RANK]),
            "fine": (linear, components.damping(FINE_RANK)),
        }
        for name, values in (("subgroups", components.subgroups), ("shape", components.similarities())):
            views[name] = (displace(values), np.ones(values.shape[1]))
        tests = {name: view.test(scales(s), wobble.get(name, 0.0)) for name, (view, s) in views.items()}
        return cls(tests, linear.vector[count:], np.einsum("ij,ij->j", linear.terms, linear.terms)[count:])

    @property
    def size(self) -> float:
        """The length of the shift, in standard deviations."""
        return max(self.tests["coarse"].excess, self.tests["fine"].excess, 0.0) ** 0.5

    def spill(self, components: Components, signal: NDArray) -> float:
        """The variance that this shift may add to the standardised mean of a class signal.

        A shift that moves every other direction moves the signal's too. Two guesses at how far are added:
        the shift's size per direction, and its size in the components on which the signal leans. Their
        weights trade false `mixed` verdicts against missed ones, and were set by simulation.
        """
        loadings = np.square(components.values.T @ standardised(signal).astype(np.float32) / len(signal))
        fine = self.tests["fine"]
        anywhere = max(fine.excess, 0) / max(fine.noise, 1e-12) * self.noise.mean()
        nearby = max(float(loadings @ (np.square(self.displacement) - self.noise)), 0)
        return float(anywhere / 2 + nearby / 10)
