"""The default method's decision: from the evidence to a verdict. docs/method.md gives the reasoning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from numpy.typing import NDArray
from scipy import special

from shiftaudit.stats import caveats, tuning
from shiftaudit.stats.causes import explain, layout
from shiftaudit.stats.drag import Drag, Gauge
from shiftaudit.stats.evidence import Evidence, FindingEvidence
from shiftaudit.stats.finding import Explanation, Finding, Prevalence, Verdict
from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.prevalence import Estimates
from shiftaudit.stats.significance import combine

RULES = {
    Verdict.NONE: "The tests together found no more difference than chance gives.",
    Verdict.PREVALENCE: "The class signal moved, and a new class mix accounts for all that changed.",
    Verdict.COVARIATE: "The images changed beyond any class mix, and the class signal moved no further than "
    "that could account for.",
    Verdict.MIXED: "The images changed beyond any class mix, and the class signal moved further than that "
    "accounts for.",
    Verdict.OUTPUTS: "The scores changed in a way that no class mix explains, and no image change was seen.",
    Verdict.UNDETERMINED: "Something changed, but these data cannot tell a new class mix from other causes.",
}
RULES_WITHOUT_PIXELS = RULES | {
    Verdict.COVARIATE: "The headers changed beyond any class mix, and the scores moved no further than that "
    "could account for.",
    Verdict.MIXED: "The headers changed beyond any class mix, and the scores moved further than that "
    "accounts for.",
    Verdict.OUTPUTS: "The scores changed in a way that no class mix explains. Without pixels, the cause may "
    "lie in the model or in the images.",
}
_DRAGGED = (Verdict.COVARIATE, Verdict.MIXED, Verdict.OUTPUTS)
# In a Cauchy combination, this p-value takes a share of alpha and adds no evidence.
_NEUTRAL = 0.5


@dataclass(frozen=True)
class _Answer:
    """What one finding's own tests say, before the product's findings are brought into line."""

    verdict: Verdict
    """`covariate` stands for `mixed` too."""
    p_values: dict[str, float]
    thresholds: dict[str, float]
    images_changed: bool = False


@dataclass(frozen=True)
class Judgement:
    evidence: Evidence
    each: Sequence[FindingEvidence]
    alpha: float
    nuisance: NDArray | None = None

    def findings(self) -> list[Finding]:
        return [self._finding(own, answer) for own, answer in zip(self.each, self._answers, strict=True)]

    @cached_property
    def _answers(self) -> list[_Answer]:
        return [self._answer(own) for own in self.each]

    @cached_property
    def _image_change(self) -> float | None:
        """The overall p-value at which the images were found to have changed, if they were."""
        return min((a.p_values["overall"] for a in self._answers if a.images_changed), default=None)

    def _shares(self, own: FindingEvidence) -> dict[str, float]:
        """Of alpha, for each of a finding's questions. All findings' together add up to one."""
        labelled = self.evidence.signals.labelled.any()
        covariate = tuning.COVARIATE_SHARE if labelled else tuning.COVARIATE_SHARE_UNLABELLED
        shares = {"covariate": covariate} if "covariate" in own.p_values else {}
        weights = tuning.OWN_WEIGHTS if own.labelled else {"scores": 1.0}
        weights = {name: weight for name, weight in weights.items() if name in own.p_values}
        each = (1 - sum(shares.values())) / len(self.each)
        return shares | {name: each * weight / sum(weights.values()) for name, weight in weights.items()}

    def _level(self, patients: float, loosest: float) -> float:
        """Follow-up levels ignore alpha: a strict alarm budget must not make `prevalence` easier to reach.

        They tighten as data grow, since a second shift that matters would by then be far past them.
        """
        return min(max(patients / self.evidence.pool.effective_patients, tuning.STRICTEST), loosest)

    def _answer(self, own: FindingEvidence) -> _Answer:
        p, shares, thresholds = dict(own.p_values), self._shares(own), {"overall": self.alpha}
        others = 1 - sum(shares.values()) if len(self.each) > 1 else 0.0
        p["overall"] = (
            combine([*(p[name] for name in shares), _NEUTRAL], [*shares.values(), others]) if shares else 1.0
        )
        if p["overall"] >= self.alpha:
            return _Answer(Verdict.NONE, p, thresholds)
        level = self._level(tuning.SECOND_SHIFT_PATIENTS, tuning.SECOND_SHIFT_LOOSEST)
        if not own.labelled:
            return _Answer(
                Verdict.UNDETERMINED,
                p,
                thresholds,
                p.get("covariate", 1) < level or _strongest(p, shares) == "covariate",
            )
        checks = {name: share for name, share in shares.items() if name != "prevalence"}
        if checks:
            p["unexplained"] = combine([p[name] for name in checks], checks.values())
            z = tuning.SECOND_SHIFT_PROPORTION * special.ndtri(p.get("prevalence", 1) / 2)
            thresholds["unexplained"] = min(level, max(2 * float(special.ndtr(z)), tuning.STRICTEST))
        if not checks or (
            _strongest(p, shares) == "prevalence" and p["unexplained"] >= thresholds["unexplained"]
        ):
            checkable = p.keys() & {"features", "outputs"}
            return _Answer(Verdict.PREVALENCE if checkable else Verdict.UNDETERMINED, p, thresholds)
        if _strongest(p, checks) == "outputs":
            # The images must differ on their own evidence. At a looser level, a changed model would now and
            # then be blamed on them, and raise an alarm for each of the product's other findings.
            thresholds["covariate"] = min(level, self.alpha * shares.get("covariate", 1))
            if p.get("covariate", 1) >= thresholds["covariate"]:
                return _Answer(Verdict.OUTPUTS, p, thresholds)
        return _Answer(Verdict.COVARIATE, p, thresholds, images_changed=True)

    def _finding(self, own: FindingEvidence, answer: _Answer) -> Finding:
        verdict, p, thresholds = answer.verdict, dict(answer.p_values), dict(answer.thresholds)
        if self._image_change is not None:
            # The image question is asked once, so its answer holds for every finding.
            p["overall"] = min(p["overall"], self._image_change)
            verdict = Verdict.COVARIATE if own.labelled else Verdict.UNDETERMINED
        if verdict is Verdict.COVARIATE:
            despite = combine(test.p_value for test in own.own(self._despite_images.tests).values())
            p["prevalence_despite_images"], thresholds["prevalence_despite_images"] = (
                despite,
                self._mixed_level,
            )
            verdict = Verdict.MIXED if despite < self._mixed_level else verdict
        image_prevalence = None
        if own.labelled and self.evidence.seen_in_images[own.finding]:
            image_prevalence = self._by_images.of(own.finding)
            p["image_prevalence"] = combine(test.p_value for test in own.own(self._by_images.tests).values())
        prevalence, sizes, images = (
            self._prevalence(own, verdict),
            caveats.effect_sizes(own),
            self.evidence.images,
        )
        explanation, notices = self._explained
        return Finding(
            verdict,
            (RULES if images else RULES_WITHOUT_PIXELS)[verdict],
            p_values=p,
            thresholds=thresholds,
            effect_sizes=sizes,
            prevalence=prevalence,
            image_prevalence=image_prevalence,
            negligible=verdict.is_shift and caveats.is_negligible(own, verdict, sizes, prevalence),
            detectable_image_shift=images.tests["coarse"].detectable ** 0.5 if images else None,
            explanation=explanation,
            missing=caveats.missing(own, verdict, prevalence),
            notices=notices + caveats.diseases(own, verdict),
            calibration=self.evidence.scores.calibrations.get(own.finding),
            layout=self._layout,
            excess=own.excess,
        )

    def _prevalence(self, own: FindingEvidence, verdict: Verdict) -> Prevalence | None:
        if not own.labelled:
            return None
        estimates = self._despite_images if verdict in _DRAGGED else self._plain
        return estimates.of(own.finding, caveats.against_recalibration(own, verdict))

    @cached_property
    def _plain(self) -> Estimates:
        share = tuning.OWN_WEIGHTS["prevalence"] / len(self.each)
        return Estimates(self.evidence.mixture, self.alpha * share)

    @cached_property
    def _despite_images(self) -> Estimates:
        return self._estimates(self._drag.steadiest)

    @cached_property
    def _by_images(self) -> Estimates:
        if self._image_change is not None and self._drag.of_images is not None:
            return self._estimates(self._drag.of_images)
        assert self.evidence.image_mixture is not None
        return replace(self._plain, mixture=self.evidence.image_mixture)

    def _estimates(self, gauge: Gauge) -> Estimates:
        mixture = Mixture.fit(self.evidence.signals.conditions, gauge.signal, gauge.drag)
        return Estimates(mixture, self._mixed_level, gauge.drag)

    @cached_property
    def _mixed_level(self) -> float:
        return self._level(tuning.MIXED_PATIENTS, tuning.MIXED_LOOSEST) / len(self.each)

    @cached_property
    def _drag(self) -> Drag:
        return Drag(self.evidence, self.nuisance)

    @cached_property
    def _explained(self) -> tuple[Explanation, tuple[str, ...]]:
        return explain(self.evidence, images_changed=self._image_change is not None)

    @cached_property
    def _layout(self) -> tuple[NDArray, NDArray] | None:
        return layout(self.evidence)


def _strongest(p: dict[str, float], shares: dict[str, float]) -> str:
    return min(shares, key=lambda name: p[name] / shares[name])
