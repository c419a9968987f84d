"""What `identify` returns."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.calibration import Calibration
from shiftaudit.stats.tuning import RESOLVED_POINTS, RESOLVED_PROPORTION

MIN_PATIENTS = 25


class Verdict(StrEnum):
    NONE = "none"
    PREVALENCE = "prevalence"
    COVARIATE = "covariate"
    MIXED = "mixed"
    OUTPUTS = "outputs"
    UNDETERMINED = "undetermined"
    INSUFFICIENT_DATA = "insufficient_data"

    @property
    def is_shift(self) -> bool:
        return self not in (Verdict.NONE, Verdict.INSUFFICIENT_DATA)


@dataclass(frozen=True)
class Prevalence:
    """The target's class mix. Arrays hold one value per class, and the interval is at 95%."""

    classes: tuple[str, ...]
    reference: NDArray
    estimate: NDArray
    low: NDArray
    high: NDArray
    detectable: NDArray
    """The smallest change that this much data finds four times in five."""
    caveat: str = ""
    """Why the estimate must not be used to recalibrate."""

    @property
    def reliable(self) -> bool:
        return not self.caveat

    @property
    def resolved(self) -> bool:
        """Whether the data show a change, or would have shown any that matters. If not, it is left open."""
        moved = (self.low > self.reference) | (self.high < self.reference)
        matters = np.minimum(RESOLVED_POINTS, RESOLVED_PROPORTION * self.reference)
        return bool(moved.any() or (self.detectable <= matters).all())


@dataclass(frozen=True)
class Proportion:
    """How many of one side's images have a header's value."""

    value: str
    share: float

    def __str__(self) -> str:
        return f"{self.value} in {self.share:.0%}"


@dataclass(frozen=True)
class Quartiles:
    low: float
    median: float
    high: float

    def __str__(self) -> str:
        return f"median {self.median:.4g} (middle half {self.low:.4g} to {self.high:.4g})"


@dataclass(frozen=True)
class Cause:
    """A header attribute or a plain image property that changed."""

    name: str
    kind: Literal["population", "acquisition", "image"]
    reference: Proportion | Quartiles
    target: Proportion | Quartiles
    p_value: float
    effect_size: float
    """In standard deviations."""
    explained: float | None = None
    """A header's share of the image shift. None for an image property, and where there are no pixels."""
    on_every_image: bool = False
    """The header changed on all images at once. Its share is then what the other headers leave."""

    @property
    def before(self) -> str:
        return str(self.reference)

    @property
    def after(self) -> str:
        return str(self.target)


@dataclass(frozen=True)
class Explanation:
    causes: tuple[Cause, ...] = ()
    """Most explanatory first."""
    origin: Literal["population", "acquisition", "both", "unknown"] | None = None
    """None where the images did not change."""
    unexplained: float | None = None
    """The share of the image shift that no header accounts for."""
    typical_cases: tuple[int, ...] = ()
    """Rows of the target that lie furthest along the shift."""


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    rule: str
    """How the tests became the verdict."""
    p_values: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    """The level to which each deciding p-value was held."""
    effect_sizes: dict[str, float] = field(default_factory=dict)
    """In standard deviations."""
    prevalence: Prevalence | None = None
    image_prevalence: Prevalence | None = None
    """The class mix as the embeddings alone tell it. Its test is `p_values["image_prevalence"]`."""
    negligible: bool = False
    """The shift is significant, but too small to matter."""
    detectable_image_shift: float | None = None
    explanation: Explanation = field(default_factory=Explanation)
    missing: tuple[str, ...] = ()
    """What would sharpen the verdict."""
    notices: tuple[str, ...] = ()
    calibration: Calibration | None = field(default=None, repr=False)
    layout: tuple[NDArray, NDArray] | None = field(default=None, repr=False)
    """Reference and target embeddings in two dimensions, the first along the shift."""
    excess: dict[str, float] = field(default_factory=dict, repr=False)
    """Each single test's squared effect beyond sampling, from which weekly wobble is learnt."""
