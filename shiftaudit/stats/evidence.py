"""Every test that the default method runs on one product, before any decision is taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats import outputs, tuning
from shiftaudit.stats.attributes import EncodedAttribute, combine_attributes, is_case_mix, shows_in_images
from shiftaudit.stats.components import Components, standardised
from shiftaudit.stats.conditions import Conditions
from shiftaudit.stats.images import ImageEvidence
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.signals import Probe, Scores, Signals
from shiftaudit.stats.significance import MeanTest, combine

Key = TypeVar("Key")


@dataclass(frozen=True)
class Evidence:
    """What a product's findings share. Each test that concerns one finding is run for all at once."""

    conditions: Conditions
    tables: Sequence[NDArray | None]
    """Each finding's scores on the pool's rows."""
    wobble: Mapping[str, float]
    """By test, the squared effect that ordinary variation between weeks adds."""

    @property
    def pool(self) -> Pool:
        return self.conditions.pool

    @cached_property
    def components(self) -> Components | None:
        features = self.pool.stack("features")
        if features is None:
            return None
        return Components.fit(features, self.pool.most_components) or None

    @cached_property
    def probe(self) -> Probe | None:
        return None if self.components is None else Probe(self.components, self.pool.patients)

    @cached_property
    def scores(self) -> Scores:
        return Scores.of(self.conditions, self.tables)

    @cached_property
    def signals(self) -> Signals:
        return Signals.of(self.conditions, self.scores, self.probe)

    @cached_property
    def mixture(self) -> Mixture:
        """The class mix as scores and embeddings together tell it."""
        return Mixture.fit(self.signals.conditions, self.signals.best)

    @cached_property
    def image_mixture(self) -> Mixture | None:
        """The class mix as the embeddings alone tell it."""
        if self.signals.embeddings is None:
            return None
        seen = tuple(condition for condition in self.mixture.moved if self.seen_in_images[condition])
        return Mixture(self.signals.conditions, self.signals.embeddings, seen)

    @cached_property
    def seen_in_images(self) -> NDArray:
        """By condition, whether the embeddings tell its classes apart."""
        if self.signals.embeddings is None:
            return np.zeros(len(self.conditions), bool)
        return self.signals.conditions.separation(self.signals.embeddings) > 0

    @cached_property
    def images(self) -> ImageEvidence | None:
        if self.components is None or self.signals.embeddings is None:
            return None
        return ImageEvidence.gather(self.components, self.mixture, self.signals.embeddings, self.wobble)

    @cached_property
    def score_tests(self) -> outputs.Tests:
        return outputs.score_tests(self._ranks, self.mixture)

    @cached_property
    def output_tests(self) -> outputs.Tests:
        if not (self.signals.labelled[self.conditions.owner] & self.scores.given).any():
            return {}
        return outputs.output_tests(self._ranks, self.mixture, self.probe)

    @cached_property
    def attributes(self) -> list[EncodedAttribute]:
        return EncodedAttribute.all_of(self.pool)

    @cached_property
    def attribute_tests(self) -> dict[tuple[str, str], MeanTest]:
        """Tests of the attributes that show in the images, beyond what the class mix explains.

        Without pixels, those are the case mix and whatever shows in the scores.
        """
        if self.components is not None and self.images is not None:
            basis = self.components.values[:, : tuning.HEADER_WIDTH]
            displacement = self.images.displacement[: tuning.HEADER_WIDTH]
        else:
            basis, displacement = self._ranks_within_class(), None
        columns = {
            (attribute.name, level): column
            for attribute in self.attributes
            for level, column in attribute.familiar(self.pool).items()
            if (self.images is None and is_case_mix(attribute.name))
            or shows_in_images(column, self.pool, basis, displacement)
        }
        return {
            key: test.allowing(self.wobble.get(_header_test(*key), 0.0))
            for key, test in self.changes(columns).items()
        }

    def changes(self, columns: Mapping[Key, NDArray]) -> dict[Key, MeanTest]:
        """Test columns beyond the class mix. Changed scores alone must not make one look changed."""
        if not columns:
            return {}
        keys, values = list(columns), np.column_stack(list(columns.values()))
        mixtures = [self.mixture] + [m for m in [self.image_mixture] if m and m.moved]
        first, *others = (self.pool.mean_tests(m.net(values), m.allowance) for m in mixtures)
        return {
            keys[i]: min([test, *(other[i] for other in others if i in other)], key=lambda t: abs(t.z))
            for i, test in first.items()
        }

    @cached_property
    def p_values(self) -> dict[str, float]:
        """Of the image question, which is asked once."""
        p = {"features": self.images.p_value} if self.images else {}
        if self.attribute_tests:
            p["attributes"] = combine_attributes(self.attribute_tests)
        if p:
            p["covariate"] = combine(p.values())
        return p

    @cached_property
    def excess(self) -> dict[str, float]:
        views = self.images.tests if self.images else {}
        headers = {_header_test(*key): test.excess for key, test in self.attribute_tests.items()}
        return headers | {name: test.excess for name, test in views.items()}

    @cached_property
    def _ranks(self) -> NDArray:
        return outputs.ranks_of(self.scores.raw)

    def _ranks_within_class(self) -> NDArray:
        """Uncorrelated summaries of the scores, free of the class mix where there are labels."""
        ranks = np.nan_to_num(self._ranks[:, self.scores.given])
        if self.signals.labelled.any():
            ranks[self.conditions.rows] = self.mixture.within(ranks)
        return standardised(Components.fit(ranks, tuning.HEADER_WIDTH).values)


def _header_test(name: str, level: str) -> str:
    return f"{name}={level}"


@dataclass(frozen=True)
class FindingEvidence:
    """One finding's part of the evidence. Tests are keyed by the names that `wobble` and `excess` use."""

    shared: Evidence
    finding: int
    wobble: Mapping[str, float]
    target_labelled: bool = False
    """Whether most of the target's images have a label. No test uses them."""

    @property
    def columns(self) -> range:
        return self.shared.conditions.columns[self.finding]

    @property
    def labelled(self) -> bool:
        """Whether some signal tells its labelled classes apart, so that its class mix can be estimated."""
        return bool(self.shared.signals.labelled[self.finding])

    def own(self, tests: Mapping[int, MeanTest], family: str = "class") -> dict[str, MeanTest]:
        """This finding's tests from among all columns', with wobble allowed for."""
        named = {f"{family} {i}": tests[c] for i, c in enumerate(self.columns) if c in tests}
        return self._with_wobble(named)

    @cached_property
    def disease_tests(self) -> dict[str, MeanTest]:
        """By disease."""
        conditions, tests = self.shared.conditions, self.shared.mixture.tests
        return self._with_wobble(
            {
                name: tests[column]
                for condition, name in enumerate(conditions.diseases, conditions.findings)
                for column in conditions.columns[condition]
                if column in tests and self.labelled and self.shared.signals.labelled[condition]
            }
        )

    @cached_property
    def families(self) -> dict[str, dict[str, MeanTest]]:
        """The tests behind each of this finding's questions."""
        families = {"scores": self._aspects(self.shared.score_tests, "score")}
        if self.labelled:
            families["prevalence"] = self.own(self.shared.mixture.tests)
            families["outputs"] = self._aspects(self.shared.output_tests, "output")
        return {name: tests for name, tests in families.items() if tests}

    @cached_property
    def p_values(self) -> dict[str, float]:
        p = {name: combine(t.p_value for t in tests.values()) for name, tests in self.families.items()}
        if self.disease_tests and "prevalence" in p:
            diseases = combine(test.p_value for test in self.disease_tests.values())
            p["prevalence"] = combine([p["prevalence"], diseases], [1, tuning.DISEASES_WEIGHT])
        if self.labelled and not self.shared.pool.borrows:
            overshoot = float(self.shared.mixture.overshoot[self.columns].min())
            if overshoot < tuning.OVERSHOOT_LEVEL:
                p["outputs"] = min(p.get("outputs", 1.0), tuning.OVERSHOOT_TESTS * overshoot)
        return self.shared.p_values | p

    @property
    def excess(self) -> dict[str, float]:
        families = [*self.families.values(), self.disease_tests]
        return self.shared.excess | {name: test.excess for tests in families for name, test in tests.items()}

    def _aspects(self, tests: outputs.Tests, family: str) -> dict[str, MeanTest]:
        return {
            name: test
            for aspect, by_column in tests.items()
            for name, test in self.own(by_column, f"{family} {aspect}").items()
        }

    def _with_wobble(self, tests: dict[str, MeanTest]) -> dict[str, MeanTest]:
        return {
            name: t.allowing(self.wobble[name]) if name in self.wobble else t for name, t in tests.items()
        }
