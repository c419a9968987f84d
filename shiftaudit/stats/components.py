"""Label-free summaries of the embeddings.

All are fitted on reference and target together, so that they treat both sides alike.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats import tuning
from shiftaudit.stats.tuning import MAX_COMPONENTS

_OVERSAMPLING = 64


@dataclass(frozen=True)
class Components:
    """Principal components, each scaled to unit variance."""

    values: NDArray
    variances: NDArray
    loadings: NDArray
    """Takes a difference between embeddings to one between `values`."""

    @classmethod
    def fit(cls, features: NDArray, limit: int = MAX_COMPONENTS) -> Self:
        centred = features - features.mean(axis=0, dtype=float).astype(np.float32)
        scale = max(np.abs(centred).max(initial=0), 1e-30)
        centred /= scale
        subspace = None
        if centred.shape[1] > 2 * MAX_COMPONENTS:
            subspace = _leading_subspace(centred, limit + _OVERSAMPLING)
            centred = centred @ subspace
        variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
        # Below this, a float32 eigenvalue is rounding error.
        keep = np.flatnonzero(variances > 1e-6 * variances.max(initial=0))[::-1][:limit]
        axes = axes[:, keep] / np.sqrt(variances[keep])
        return cls(centred @ axes, variances[keep], (axes if subspace is None else subspace @ axes) / scale)

    def __len__(self) -> int:
        return len(self.variances)

    def ridge(self, rank: int) -> float:
        """The variance at this rank, or at the same relative rank where there are few components."""
        return float(self.variances[min(rank, int(tuning.DEEPEST_RANK * len(self)))])

    def damping(self, rank: int) -> NDArray:
        """Scales that leave the leading `rank` components near one, and fade the later ones."""
        return np.sqrt(self.variances / (self.variances + self.ridge(rank)))

    @cached_property
    def subgroups(self) -> NDArray:
        """Soft membership of the most two-humped directions, such as frontal against portable views.

        This is projection pursuit: at unit variance, the mean of |x| is greatest for two tight clusters.
        """
        leading = np.ascontiguousarray(self.values[:, : tuning.LEADING_WIDTH])
        sample = leading[:: max(1, len(leading) // tuning.SUBGROUP_SAMPLE)]
        axes = np.eye(leading.shape[1], dtype=np.float32)[:, : tuning.SUBGROUP_STARTS]
        for _ in range(tuning.SUBGROUP_STEPS):
            axes = sample.T @ np.tanh(tuning.SUBGROUP_SHARPNESS * (sample @ axes))
            axes = np.linalg.qr(axes[:, np.argsort(-np.linalg.norm(axes, axis=0))])[0]
        best = np.argsort(-np.abs(sample @ axes).mean(axis=0))[: tuning.SUBGROUPS]
        return standardised(np.tanh(tuning.SUBGROUP_SHARPNESS * (leading @ axes[:, best])))

    def similarities(self) -> NDArray:
        """Nyström features of an RBF kernel, which also move when only the spread or shape changes."""
        variances = self.variances[: tuning.LEADING_WIDTH]
        points = self.values[:, : tuning.LEADING_WIDTH] * np.sqrt(variances / variances.sum())
        lengths = np.square(points).sum(axis=1)
        # Chosen by rank and not by row, so that the order of the images does not matter.
        chosen = np.argsort(lengths)[
            np.linspace(0, tuning.LANDMARK_QUANTILE * len(points), tuning.LANDMARKS).astype(int)
        ]
        kernel = np.exp(2 * points @ points[chosen].T - lengths[:, None] - lengths[chosen])
        components = Components.fit(kernel, limit=len(points) // tuning.IMAGES_A_SHAPE)
        return components.values * components.damping(tuning.SHAPE_RANK)


def _leading_subspace(centred: NDArray, width: int) -> NDArray:
    """A randomised range finder (Halko et al., 2011): a full decomposition is cubic in the width."""
    axes = np.random.default_rng(0).standard_normal((centred.shape[1], width), dtype=np.float32)
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return axes


def standardised(values: NDArray) -> NDArray:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)


def patient_folds(patients: NDArray, key: NDArray, count: int = tuning.FOLDS) -> NDArray:
    """Deal patients into folds in the order of a per-image `key`, whatever order the rows are in."""
    order = np.argsort(np.bincount(patients, key), kind="stable")
    return np.argsort(order)[patients] % count


def cross_fit(inputs: NDArray, penalty: NDArray, truth: NDArray, rows: NDArray, folds: NDArray) -> NDArray:
    """Ridge regression of `truth`, known on `rows`. No row's prediction has seen its own fold.

    `penalty` is added to the covariance of the inputs: a matrix, or its diagonal.
    """
    x, y, folds = inputs[rows] - inputs[rows].mean(axis=0), truth - truth.mean(axis=0), folds[rows]
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    grams = np.array([(part := x[i]).T @ part for i in members])
    moments = np.array([x[i].T @ y[i] for i in members])
    slopes = np.linalg.solve(
        grams.sum(axis=0) - grams + len(rows) * (penalty if penalty.ndim == 2 else np.diag(penalty)),
        moments.sum(axis=0) - moments,
    ).astype(inputs.dtype)
    predictions = inputs @ slopes.mean(axis=0)
    for i, slope in zip(members, slopes, strict=True):
        predictions[rows[i]] = inputs[rows[i]] @ slope
    return predictions
