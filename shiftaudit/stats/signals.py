"""Class signals: for each image and condition, a number that is higher where the condition is present."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats import tuning
from shiftaudit.stats.calibration import Calibration, ScoreScale, fit_logistic
from shiftaudit.stats.components import Components, cross_fit, patient_folds
from shiftaudit.stats.conditions import Conditions


@dataclass(frozen=True)
class Scores:
    """A product's scores on the pool's rows, in the conditions' columns."""

    raw: NDArray
    """NaN where there is no score."""
    unit: NDArray
    """On a scale from 0 to 1. Here and in `risk`, a missing score counts as the column's mean."""
    risk: NDArray
    """Calibrated on the labels."""
    calibrations: dict[int, Calibration]
    """By finding."""

    @classmethod
    def of(cls, conditions: Conditions, tables: Sequence[NDArray | None]) -> "Scores":
        """`tables` holds each finding's scores, with one column for each class."""
        rows, labels = conditions.rows, conditions.labels
        raw, unit, log_odds, risk = np.full((4, len(conditions.owner), len(conditions.pool)), np.nan)
        scales, calibrations = {}, {}
        for finding, table in enumerate(tables):
            if table is None:
                continue
            columns = conditions.columns[finding]
            raw[columns] = table.T[-len(columns) :]
            source = table[conditions.pool.source]
            scale = ScoreScale.of(table if np.isnan(source).all() else source)
            unit[columns] = scale.unit(raw[columns])
            usable = conditions.known[:, columns[0]] & ~np.isnan(raw[columns[0], rows])
            if usable.any() and len(columns) == 1:
                scales[finding], log_odds[columns] = scale, scale.log_odds(table)
            elif usable.any():
                truth = labels[usable][:, columns].argmax(axis=1)
                calibrations[finding] = Calibration.fit(table[rows[usable]], truth)
                risk[columns] = calibrations[finding](table).T * (conditions.shares[columns, None] > 0)
        binary = [conditions.columns[finding][0] for finding in scales]
        slopes, biases = fit_logistic(log_odds[binary][:, rows].T, labels[:, binary])
        risk[binary] = special.expit(slopes[:, None] * log_odds[binary] + biases[:, None])
        for (finding, scale), slope, bias in zip(scales.items(), slopes, biases, strict=True):
            calibrations[finding] = Calibration(scale, np.array([slope, slope]), np.array([-bias, bias]) / 2)
        return cls(raw.T, _filled(unit.clip(0, 1)).T, _filled(risk).T, calibrations)

    @cached_property
    def given(self) -> NDArray:
        """Which columns have scores."""
        return ~np.isnan(self.raw).all(axis=0)


def _filled(columns: NDArray) -> NDArray:
    missing = np.isnan(columns)
    columns = np.where(missing, 0, columns).astype(np.float32)
    means = columns.sum(axis=1) / np.maximum((~missing).sum(axis=1), 1)
    return columns + missing * means.astype(np.float32)[:, None]


@dataclass(frozen=True)
class Probe:
    """Cross-fitted ridge regression on the embeddings' leading components."""

    components: Components
    patients: NDArray

    @cached_property
    def inputs(self) -> NDArray:
        return np.ascontiguousarray(self.components.values[:, : tuning.PROBE_WIDTH])

    @cached_property
    def ridge(self) -> NDArray:
        return self.components.ridge(tuning.PROBE_RANK) / self.components.variances[: tuning.PROBE_WIDTH]

    def predict(self, truth: NDArray, rows: NDArray, disregarding: NDArray | float = 0.0) -> NDArray:
        """Predict `truth`, known on `rows`, for every image. `disregarding` is covariance to add."""
        # In line with the noise in each slope, so that few labels or few components do not overfit.
        ridge = self.ridge * min(1.0, tuning.PROBE_LABELS / len(rows)) + self.inputs.shape[1] / len(rows)
        penalty = (np.diag(ridge) + disregarding).astype(np.float32)
        return cross_fit(self.inputs, penalty, truth.astype(np.float32), rows, self._folds)

    @cached_property
    def _folds(self) -> NDArray:
        return patient_folds(self.patients, np.abs(self.inputs[:, 0]))


@dataclass(frozen=True)
class Signals:
    conditions: Conditions
    """Where a finding's labels are missing or no signal tells them apart, its scores stand in for them."""
    labelled: NDArray
    """By condition, whether its own labels are in use."""
    best: NDArray
    """From the scores, the embeddings or both, whichever parts the classes best."""
    embeddings: NDArray | None
    """From the embeddings alone."""

    @classmethod
    def of(cls, conditions: Conditions, scores: Scores, probe: Probe | None) -> "Signals":
        owner, rows = conditions.owner, conditions.rows
        by_scores = conditions.separation(scores.risk)
        best = np.where(by_scores[owner] > 0, scores.risk, scores.unit)
        labelled, embeddings = by_scores > 0, None
        if probe is not None:
            truth = np.hstack([conditions.centred, best[rows]])
            embeddings, mimicked = np.hsplit(probe.predict(truth, rows), 2)
            # The scores join the probe unpenalised, by what the embeddings do not know of them.
            own, centred = best - mimicked, best[rows] - best[rows].mean(axis=0)
            variance = np.einsum("ij,ij->j", centred, own[rows])
            slope = np.einsum("ij,ij->j", centred, conditions.centred - embeddings[rows])
            joint = embeddings + own * np.where(variance > 1e-6, slope / np.maximum(variance, 1e-6), 0)
            # With few labels, a probe adds more noise than signal.
            better = conditions.separation(joint) > by_scores
            best, labelled = np.where(better[owner], joint, best), labelled | better
            embeddings = np.where(labelled[owner], embeddings, mimicked)
        return cls(conditions.standing_in(scores.unit, ~labelled[owner]), labelled, best, embeddings)
