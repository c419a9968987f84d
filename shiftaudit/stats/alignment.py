"""Performance, and a new threshold, once scores have moved and kept their order.

The share of the target that is flagged names the threshold that flags as much of the baseline, and labels
give the performance there (Roschewitz et al., Nature Communications 14, 6608, 2023). A new class mix also
moves that share, so everything is worked out for each class mix that the data allow.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats.calibration import ScoreScale
from shiftaudit.stats.cohort import Cohort
from shiftaudit.stats.finding import MIN_PATIENTS, Finding, Verdict
from shiftaudit.stats.performance import Metric
from shiftaudit.stats.reviewed import Reviewed

_FEWEST_DISTINCT_SCORES = 20
_Z = 1.96
_RANKING_ERROR = 0.02
"""The standard deviation allowed for a model that ranks cases a little better or worse than it did."""
_MIXES = special.expit(np.linspace(-6, 4, 41))
_SHAPE_LEVELS = np.array([0.05, 0.15, 0.3, 0.45, 0.6, 0.72, 0.82, 0.89, 0.94, 0.97, 0.99])
_STEPS = np.linspace(-1, 1, 9)
_STRETCH, _SLIDE = 0.2, 0.2
_ALLOWED_MISFIT = 4.0
_STRONG_MODEL = 0.55
"""Youden's index, at an AUC of about 0.85. Under it the classes' scores are too alike for shape to tell."""
_MOVED, _SLACK = 1.645, 0.01


@dataclass(frozen=True, repr=False)
class Alignment:
    """The baseline's and the target's scores, and the flagged share of each class at any threshold."""

    finding: Finding
    baseline: Cohort
    target: Cohort
    threshold: float
    cuts: NDArray
    """Thresholds on the baseline's scale, rising."""
    flagged: NDArray
    """At each cut, the flagged share of the baseline, of the negatives and of the positives."""
    patients: NDArray
    """The labelled negatives and positives, as so many equally weighted patients."""
    prevalence: float
    """In the baseline."""

    @classmethod
    def of(
        cls, finding: Finding, baseline: Cohort, target: Cohort, labelled: Cohort, threshold: float
    ) -> Self | None:
        """None unless there are two classes, finely graded scores on both sides, and labels or their like."""
        own = labelled is baseline
        baseline, target = (cohort.take(cohort.scored) for cohort in (baseline, target))
        for cohort in (baseline, target):
            if cohort.scores is None or cohort.scores.shape[1] != 2 or cohort.patients < MIN_PATIENTS:
                return None
            if len(np.unique(cohort.scores[:, 1])) < _FEWEST_DISTINCT_SCORES:
                return None
        assert baseline.scores is not None
        sample = Reviewed.of(labelled, threshold)
        if sample is not None and sample.complete:
            scores, classes = sample.scores[:, 1], np.eye(2)[sample.labels].T * sample.weights
            patients = np.array([sample.effective_patients(weights) for weights in classes])
        elif finding.calibration is not None and finding.prevalence is not None:
            scores, classes = baseline.scores[:, 1], finding.calibration(baseline.scores).T
            patients, own = classes.sum(axis=1), False
        else:
            return None
        if patients.min() < 1:
            return None
        prevalence = classes[1].sum() / classes.sum()
        if not own and finding.prevalence is not None:
            prevalence = finding.prevalence.reference[1]
        cuts = np.unique(np.concatenate([scores, baseline.scores[:, 1], [threshold]]))
        everyone = _flagged(baseline.scores[:, 1], np.ones(len(baseline)), cuts)
        flagged = np.array([everyone, *(_flagged(scores, weights, cuts) for weights in classes)])
        return cls(finding, baseline, target, threshold, cuts, flagged, patients, float(prevalence))

    @property
    def new_threshold(self) -> float:
        """It flags as much of the target as the old one did of the baseline."""
        return float(np.quantile(self._target_scores, 1 - self._before[0]))

    def flag_rates(self, threshold: float) -> tuple[float, float]:
        """The baseline's at the old threshold, and the target's at this one."""
        return float(self._before[0]), float(np.mean(self._target_scores >= threshold))

    def metrics(self) -> tuple[Metric, ...]:
        """Sensitivity, specificity and PPV. AUC is left out, since that it held is the assumption."""
        (low, centre, high), rate = self.mixes, self.flag_rates(self.threshold)[1]
        noise = _Z * self._error(rate)
        estimate, before = self._performance(rate, centre), self._measures(self._before, self.prevalence)
        recalls = estimate[:2].clip(0.02, 0.98)
        labels = _Z * np.sqrt(recalls * (1 - recalls) / self.patients[::-1] + _RANKING_ERROR**2)
        sampled = np.array([self._performance(rate + sign * noise, centre) for sign in (-1, 1)]) - estimate
        mixed = np.array([self._performance(rate, mix) for mix in (low, centre, high)]) - estimate
        # PPV is sensitivity times prevalence over the flagged share.
        labels = np.append(labels, estimate[2] * labels[0] / recalls[0])
        lows, highs = (
            estimate
            + sign * np.sqrt(labels**2 + sum((sign * a).max(axis=0).clip(0) ** 2 for a in (sampled, mixed)))
            for sign in (-1, 1)
        )
        return tuple(
            Metric(
                name,
                float(before[i]),
                float(estimate[i]),
                max(float(lows[i]), 0.0),
                min(float(highs[i]), 1.0),
            )
            for i, name in enumerate(("sensitivity", "specificity", "PPV"))
        )

    def departs(self, threshold: float, errors: float = _MOVED) -> bool:
        """Whether this flags more or less of the target than chance allows, beside the baseline's share."""
        before, now = self.flag_rates(threshold)
        return bool(abs(now - before) > errors * self._error(before))

    @property
    def worst_loss(self) -> float:
        """What the new threshold could cost, were the change a new class mix as far as the data allow."""
        (low, high), (before, now) = self._allowed, self.flag_rates(self.threshold)
        whole = self.prevalence + (now - before) / max(self._before[2] - self._before[1], 1e-3)
        after = self._performance(before, float(np.clip(whole, low, high)))
        return float((self._measures(self._before, self.prevalence) - after)[:2].max())

    @property
    def may_be_unmixed(self) -> bool:
        """Whether the data allow that prevalence is as it was."""
        return self._allowed[0] - _SLACK <= self.prevalence <= self._allowed[1] + _SLACK

    @property
    def mixes(self) -> tuple[float, float, float]:
        """The lowest, the assumed and the highest prevalence in the target."""
        (low, high), centre, found = self._allowed, self.prevalence, self.finding.prevalence
        if found is not None and self.finding.verdict is Verdict.MIXED:
            centre = float(np.clip(centre + found.estimate[1] - found.reference[1], low, high))
        return min(low, centre), centre, max(high, centre)

    @cached_property
    def _allowed(self) -> tuple[float, float]:
        """The prevalences that the data allow.

        The embeddings bound it, since they do not depend on the scores. So does the shape of a strong model's
        scores, if all that moved them was a straight-line map of their logits.
        """
        low, high = 0.0, 1.0
        if (found := self.finding.image_prevalence) is not None:
            low, high = np.clip(self.prevalence - found.reference[1] + [found.low[1], found.high[1]], 0, 1)
        if (self.flagged[2] - self.flagged[1]).max() < _STRONG_MODEL:
            return float(low), float(high)
        mixes = np.append(_MIXES, self.prevalence)
        misfit = self._misfit(mixes)
        # Where no mix fits well, the map is not straight, and the shape is trusted that much less.
        misfit = (misfit - misfit.min()) / max(misfit.min() / (len(_SHAPE_LEVELS) - 3), 1)
        both = mixes[(misfit <= _ALLOWED_MISFIT) & (mixes >= low) & (mixes <= high)]
        return (float(both.min()), float(both.max())) if len(both) else (float(low), float(high))

    def _error(self, share: float) -> float:
        """Of the difference between the two sides' flag rates."""
        spread = max(share * (1 - share), 1 / self.target.patients)
        return float(np.sqrt(spread / self.target.patients + spread / self.baseline.patients))

    def _misfit(self, mixes: NDArray) -> NDArray:
        """Chi-square for the target's quantiles, under each mix's best map."""
        wanted = np.diff(_SHAPE_LEVELS, prepend=0, append=1)
        quantiles = _logits(np.quantile(self._target_scores, _SHAPE_LEVELS), self._target_scores)
        standard = (quantiles - quantiles.mean()) / max(quantiles.std(), 1e-9)
        cuts = _logits(self.cuts, self.cuts)
        misfits = []
        for mix in mixes:
            below = 1 - self._flagged_at(mix)
            own = np.interp(_SHAPE_LEVELS, below, cuts)
            slides, stretches = _SLIDE * _STEPS[:, None, None], 1 + _STRETCH * _STEPS[:, None]
            shares = np.interp(own.mean() + own.std() * (slides + stretches * standard), cuts, below)
            gaps = np.sqrt(np.diff(shares, prepend=0, append=1).clip(0)) - np.sqrt(wanted)
            misfits.append(4 * np.square(gaps).sum(axis=-1).min())
        return np.array(misfits) / (1 / self.target.patients + 1 / self.baseline.patients)

    def _flagged_at(self, prevalence: float) -> NDArray:
        """The share of the baseline flagged at each cut, had it this prevalence."""
        everyone, negatives, positives = self.flagged
        return np.minimum.accumulate(everyone + (prevalence - self.prevalence) * (positives - negatives))

    def _performance(self, flag_rate: float, prevalence: float) -> NDArray:
        cut = np.abs(self._flagged_at(prevalence) - flag_rate).argmin()
        return self._measures(self.flagged[:, cut], prevalence)

    @staticmethod
    def _measures(flagged: NDArray, prevalence: float) -> NDArray:
        hits, false_flags = prevalence * flagged[2], (1 - prevalence) * flagged[1]
        return np.array([flagged[2], 1 - flagged[1], hits / max(hits + false_flags, 1e-12)])

    @property
    def _before(self) -> NDArray:
        return self.flagged[:, np.searchsorted(self.cuts, self.threshold)]

    @property
    def _target_scores(self) -> NDArray:
        assert self.target.scores is not None
        return self.target.scores[:, 1]


def _flagged(scores: NDArray, weights: NDArray, cuts: NDArray) -> NDArray:
    return np.bincount(np.searchsorted(cuts, scores), weights, len(cuts))[::-1].cumsum()[::-1] / weights.sum()


def _logits(values: NDArray, scores: NDArray) -> NDArray:
    """`values` as logits, on the scale that `scores` are given in."""
    return ScoreScale.of(scores[:, None]).logits(np.column_stack([1 - values, values]))[:, 1]
