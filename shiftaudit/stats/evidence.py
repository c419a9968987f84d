"""Every test that the default method runs on a pool, before any decision is taken."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from shiftaudit.stats.attributes import Attribute, combine_attributes, shows_in_images
from shiftaudit.stats.calibration import Calibration
from shiftaudit.stats.components import MAX_COMPONENTS, Components, cross_fit, patient_folds, standardised
from shiftaudit.stats.images import FINE_RANK, VIEW_WEIGHTS, ImageEvidence
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import MeanTest, combine

_PROBE_WIDTH = 128
_ATTRIBUTE_WIDTH = 64
# A header that moves gives strong evidence, so it needs less of alpha than the images do.
_COVARIATE_WEIGHTS = {"features": 3.0, "attributes": 1.0}


@dataclass(frozen=True)
class Evidence:
    pool: Pool
    wobble: dict[str, float] = field(default_factory=dict)
    """By test, the squared effect that ordinary variation between weeks adds."""

    @cached_property
    def scores(self) -> NDArray | None:
        return self.pool.stack("scores")

    @cached_property
    def components(self) -> Components | None:
        features = self.pool.stack("features")
        if features is None:
            return None
        patients = sum(cohort.patients for cohort in self.pool.cohorts)
        return Components.fit(features, limit=min(MAX_COMPONENTS, patients // 3)) or None

    @cached_property
    def calibration(self) -> Calibration | None:
        rows = self.pool.labelled
        if self.scores is None or not len(rows):
            return None
        return Calibration.fit(self.scores[rows], self.pool.present[self.pool.labels[rows]])

    @cached_property
    def probe(self) -> Mixture | None:
        """The class mix as the embeddings alone tell it."""
        if self.components is None or not len(self.pool.labelled):
            return None
        return Mixture(self.pool, self._predict(self._indicators, self.pool.labelled))

    @cached_property
    def calibrated(self) -> Mixture | None:
        """The class mix as the scores alone tell it."""
        if self.scores is None or self.calibration is None:
            return None
        shares = self.calibration(self.scores)[:, self.pool.present]
        return Mixture(self.pool, shares / shares.sum(axis=1, keepdims=True))

    @cached_property
    def mixture(self) -> Mixture | None:
        """The class mix as scores and embeddings together tell it. None where they cannot."""
        candidates = [mixture for mixture in [self.calibrated or self.probe] if mixture]
        if self.calibrated and self.probe:
            joint = self._predict(self._indicators, self.pool.labelled, also=self.calibrated.signal[:, 1:])
            candidates.append(Mixture(self.pool, joint))
        # With few labels, a probe adds more noise than signal.
        return max((m for m in candidates if m.is_informative), key=self._separation, default=None)

    @cached_property
    def images(self) -> ImageEvidence | None:
        if self.components is None:
            return None
        return ImageEvidence.gather(
            self.components, self.pool, self.mixture, self.mixture and self.probe, self.wobble
        )

    @cached_property
    def prevalence_tests(self) -> dict[str, MeanTest]:
        return self.with_wobble(self.mixture.tests() if self.mixture else {})

    @cached_property
    def score_tests(self) -> dict[str, MeanTest]:
        """Did the scores change at all, in level or in spread?"""
        tests = {}
        for c, ranks in self._ranks.items():
            tests[f"score {c} level"] = self.pool.mean_test(ranks)
            tests[f"score {c} spread"] = self.pool.mean_test(np.square(ranks))
        return self.with_wobble(tests)

    @cached_property
    def output_tests(self) -> dict[str, MeanTest]:
        """Did the scores change in a way that no class mix explains?

        Their shape must fit a mixture, and they must follow from the embeddings as they did before.
        """
        if self.mixture is None:
            return {}
        tests = {}
        for c, ranks in self._ranks.items():
            columns = {"level": ranks, "spread": ranks * ranks, "tails": ranks * ranks * ranks}
            if self.components is not None:
                everyone = np.arange(len(ranks))
                columns = {"agreement": ranks - self._predict(ranks[:, None], everyone)[:, 0]} | columns
            earlier: list[NDArray] = []
            for name, column in columns.items():
                residual = self.mixture.residual(column)
                residual = residual - residual.mean()
                for other in earlier:
                    residual = residual - other * (other @ residual) / len(other)
                if residual.std() > 1e-3:  # A flag has no shape left once its mean is spent.
                    earlier.append(standardised(residual))
                    tests[f"output {c} {name}"] = self.mixture.residual_test(residual)
        return self.with_wobble(tests)

    @cached_property
    def attributes(self) -> list[Attribute]:
        return Attribute.all_of(self.pool)

    @cached_property
    def attribute_tests(self) -> dict[tuple[str, str], MeanTest]:
        """Tests of the attributes that show in the images, beyond what the class mix explains."""
        if self.components is not None and self.images is not None:
            basis = self.components.values[:, :_ATTRIBUTE_WIDTH]
            displacement = self.images.displacement[:_ATTRIBUTE_WIDTH]
        elif self.mixture is not None and self._ranks:
            basis, displacement = self._ranks_within_class(), None
        else:
            return {}
        tests = {}
        for attribute in self.attributes:
            for level, column in attribute.familiar(self.pool).items():
                if shows_in_images(column, self.pool, basis, displacement) and (test := self.change(column)):
                    tests[attribute.name, level] = test.allowing(
                        self.wobble.get(f"{attribute.name}={level}", 0.0)
                    )
        return tests

    def change(self, column: NDArray) -> MeanTest | None:
        """Test a column beyond the class mix. Changed scores alone must not make it look changed."""
        if self.mixture is None:
            return self.pool.mean_test(column)
        mixtures = [self.mixture] + [m for m in [self.probe] if m and m.is_informative]
        tests = [test for m in mixtures if (test := m.residual_test(m.residual(column)))]
        return min(tests, key=lambda test: abs(test.z), default=None)

    @cached_property
    def p_values(self) -> dict[str, float]:
        p = {}
        if self.images:
            views = [self.images.tests[name].p_value for name in VIEW_WEIGHTS]
            p["features"] = combine(views, list(VIEW_WEIGHTS.values()))
        if self.attribute_tests:
            p["attributes"] = combine_attributes(self.attribute_tests)
        if p:
            p["covariate"] = combine(list(p.values()), [_COVARIATE_WEIGHTS[name] for name in p])
        families = {
            "scores": self.score_tests,
            "prevalence": self.prevalence_tests,
            "outputs": self.output_tests,
        }
        p |= {name: combine([t.p_value for t in tests.values()]) for name, tests in families.items() if tests}
        if self.mixture and not self.pool.borrows and (overshoot := self.mixture.overshoot()) < 1e-3:
            p["outputs"] = min(p.get("outputs", 1.0), 10 * overshoot)
        return p

    @property
    def excess(self) -> dict[str, float]:
        tests = self.prevalence_tests | self.score_tests | self.output_tests
        tests |= {f"{name}={level}": test for (name, level), test in self.attribute_tests.items()}
        views = self.images.tests if self.images else {}
        return {name: t.excess for name, t in tests.items()} | {name: t.excess for name, t in views.items()}

    def with_wobble(self, tests: dict[str, MeanTest] | dict[str, MeanTest | None]) -> dict[str, MeanTest]:
        return {name: test.allowing(self.wobble.get(name, 0.0)) for name, test in tests.items() if test}

    @cached_property
    def _ranks(self) -> dict[int, NDArray]:
        """Each class's scores as ranks from -1 to 1, which makes their scale irrelevant."""
        if self.scores is None:
            return {}
        n, count = self.scores.shape
        return {c: (2 * rankdata(self.scores[:, c]) - 1) / n - 1 for c in range(count == 2, count)}

    def _ranks_within_class(self) -> NDArray:
        ranks = np.column_stack(list(self._ranks.values()))
        ranks[self.pool.labelled] = self.pool.within_class(ranks)
        return standardised(ranks)

    @cached_property
    def _indicators(self) -> NDArray:
        return np.eye(len(self.pool.present), dtype=np.float32)[self.pool.labels[self.pool.labelled]]

    def _separation(self, mixture: Mixture) -> float:
        signal = mixture.signal[self.pool.labelled]
        return float(np.mean(standardised(signal) * standardised(self._indicators)))

    def _predict(self, truth: NDArray, rows: NDArray, also: NDArray | None = None) -> NDArray:
        """A cross-fitted linear probe on the embeddings, and on `also`, which is not penalised."""
        assert self.components is not None
        inputs = self.components.values[:, :_PROBE_WIDTH]
        penalty = self.components.ridge(FINE_RANK) / self.components.variances[:_PROBE_WIDTH]
        # In line with the noise in each slope, so that few labels or few components do not overfit.
        penalty = penalty * min(1.0, 3000 / len(rows)) + inputs.shape[1] / len(rows)
        folds = patient_folds(self.pool.patients, np.abs(inputs[:, 0]))
        if also is not None:
            inputs = np.hstack([inputs, standardised(also)], dtype=np.float32)
            penalty = np.concatenate([penalty, np.full(also.shape[1], 1e-3)], dtype=np.float32)
        return cross_fit(inputs, penalty, truth.astype(np.float32), rows, folds)
