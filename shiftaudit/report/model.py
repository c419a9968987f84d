"""The one model of the findings, from which the JSON, HTML and PDF forms are all made."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from datetime import date, datetime
from typing import Any, Literal

from shiftaudit.plan import SOLE_PRODUCT
from shiftaudit.report.accounts import Arrivals, FileCount, LabelAgreement, Volume
from shiftaudit.report.performance import Basis, Metric, Performance, Recommendation, Status
from shiftaudit.report.record import Record

VerdictName = Literal[
    "none", "prevalence", "covariate", "mixed", "outputs", "undetermined", "insufficient_data"
]
Level = Literal["alarm", "ongoing", "watch", "clear", "waiting"]
"""`alarm` opens an episode and `ongoing` continues it. `watch` is weak evidence, or a harmless change.
`waiting` is too little data, or no baseline."""
EventKind = Literal[
    "silent_scanner",
    "new_scanner",
    "software_upgrade",
    "new_model_version",
    "new_encoder",
    "broken_files",
    "missing_scores",
    "new_threshold",
    "new_finding",
    "overwritten",
    "parity",
    "not_assessed",
]


class Sample(Record):
    """One side of a comparison."""

    images: int
    patients: int
    first_day: date | None = None
    last_day: date | None = None
    flag_rate: float | None = None
    """The share of scored images that the model flags. In schema version 1, that of patients."""
    images_per_week: float | None = None
    patients_per_week: float | None = None
    score_shares: dict[str, list[float]] = {}
    """For each class, the share of images in equal bins from 0 to 1."""


class Test(Record):
    name: str
    question: str
    p_value: float
    threshold: float | None = None
    """The p-value below which this test bears on the verdict. Absent for a part of a combined test."""
    effect_size: float | None = None
    """In standard deviations."""


class Prevalence(Record):
    """Lists hold one value per class."""

    classes: list[str]
    reference: list[float]
    estimate: list[float]
    low: list[float]
    high: list[float]
    detectable: list[float]
    """The smallest change that this much data finds four times in five."""
    reliable: bool
    caveat: str = ""
    """Why the estimate is not reliable."""
    resolved: bool | None = None
    """False where the data show no change, but could have missed one that matters."""


class Proportion(Record):
    """How many of one side's images have a header's value."""

    value: str
    share: float


class Quartiles(Record):
    low: float
    median: float
    high: float


class Cause(Record):
    """A header attribute or a plain image property that changed."""

    name: str
    kind: Literal["population", "acquisition", "image"]
    before: str
    after: str
    p_value: float
    effect_size: float
    explained: float | None = None
    """A header's share of the image shift. Absent for an image property, and where there are no pixels."""
    reference: Proportion | Quartiles | None = None
    target: Proportion | Quartiles | None = None
    """What `before` and `after` put in words."""
    on_every_image: bool = False
    """The header changed on all images at once. Its share is then what the other headers leave."""


class Explanation(Record):
    origin: Literal["population", "acquisition", "both", "unknown"] | None = None
    """Absent where the images did not change."""
    causes: list[Cause] = []
    """Most explanatory first."""
    unexplained: float | None = None
    typical_cases: list[str] = []
    """Opaque ids that `shiftaudit locate` turns back into files."""


class Map(Record):
    """A sample of the embeddings in two dimensions. The first runs along the shift."""

    reference: list[tuple[float, float]]
    target: list[tuple[float, float]]


class Week(Record):
    week: str
    images: int
    verdict: VerdictName
    level: Level
    flag_rate: float | None = None
    prevalence: list[float] | None = None
    image_shift: float | None = None
    """In standard deviations."""
    upgraded: bool = False
    status: Status | None = None
    sensitivity: float | None = None
    """On the labels pooled that week, as is the specificity."""
    specificity: float | None = None


class Impact(Record):
    """Performance expected on the target, without its labels."""

    weighting: Literal["prevalence", "importance", "alignment"]
    metrics: list[Metric] = []
    overlap: float | None = None
    effective_size: float | None = None
    refusal: str = ""
    """Why there are no numbers."""
    assumption: str = ""
    """What the numbers rest on."""
    labels_needed: int | None = None
    """In schema version 1 only. Later reports have `performance.cases_to_read`."""


class Correction(Record):
    """Whether recalibration or a new threshold is recommended. `refusal` is empty when it is."""

    kind: Literal["prevalence", "realignment"] = "prevalence"
    """A realignment undoes a change of processing, and is provisional until labels confirm it."""
    refusal: str = ""
    threshold: float | None = None
    """On corrected scores, the threshold that flags the same images as today's."""
    raw_threshold: float | None = None
    """On the model's own scores, the threshold that flags at the same risk as before the shift, or that
    restores the operating point."""
    flagged_now: float | None = None
    """The share of images that today's threshold flags."""
    flagged_after: float | None = None
    """The share that `raw_threshold` would flag."""
    more_patients_a_week: float | None = None
    """How many more patients `raw_threshold` would flag. Negative for fewer."""
    parameters: dict[str, str | float | list[float]] = {}
    """The formula and its numbers, enough to apply the correction elsewhere."""


class Observed(Record):
    """Performance measured on labels that arrived later."""

    labelled: int
    coverage: float
    weighting: str
    metrics: list[Metric]
    calibration: list[tuple[float, float, int]] = []
    """Mean score, observed share of positives and count, for each bin."""
    concept_p_value: float | None = None
    concept_shift: bool = False


class Entry(Record):
    """The finding for one scanner, one site, or everything."""

    scope: Literal["overall", "site", "scanner"]
    name: str
    site: str | None = None
    product: str = SOLE_PRODUCT
    label: str | None = None
    """Which of a multi-label model's findings this is about."""
    verdict: VerdictName
    level: Level
    rule: str
    """How the tests became the verdict."""
    threshold: float | None = None
    """The operating threshold, on the 0 to 1 scale."""
    threshold_assumed: bool = False
    """No threshold was given, so flags, sensitivity and specificity are at a default one."""
    performance: Performance | None = None
    """Absent in schema version 1 only."""
    recommendation: Recommendation | None = None
    """In a comparison: whether the product may go live here."""
    recommendation_reason: str = ""
    compared_with: str = ""
    own_alarm: bool = False
    """A site's or the fleet's pooled labels show a loss that none of its scanners' show alone."""
    new_scanner: bool = False
    negligible: bool = False
    missing: list[str] = []
    """What would sharpen the verdict."""
    notices: list[str] = []
    onset: str | None = None
    """The week in which the change most likely began."""
    reference: Sample | None = None
    target: Sample | None = None
    tests: list[Test] = []
    detectable_image_shift: float | None = None
    prevalence: Prevalence | None = None
    explanation: Explanation | None = None
    map: Map | None = None
    trend: list[Week] = []
    """Oldest first, ending with this report's week."""
    impact: Impact | None = None
    correction: Correction | None = None
    observed: Observed | None = None

    def asking_for(self, cases: int | None) -> "Entry":
        """With another number of cases to read, if it has a performance."""
        performance = self.performance and self.performance.model_copy(update={"cases_to_read": cases})
        return self.model_copy(update={"performance": performance})


class Event(Record):
    """Something that happened to a scanner or to the data feed, other than a shift."""

    kind: EventKind
    name: str
    """The scanner or site."""
    product: str | None = None
    """Absent where it bears on every product."""
    level: Level
    detail: str


class Alarm(Record):
    """An alarm that is open in a report's week. Every page, message and summary counts these."""

    kind: str
    """`shift` for a finding's own, `pooled_labels`, `scanner_mix`, or the kind of an event."""
    scope: Literal["overall", "site", "scanner"]
    name: str
    product: str | None = None
    label: str | None = None
    level: Level
    """`alarm` in the week that raised it, then `ongoing`, or a lower level while it is not seen."""
    raised: str
    onset: str | None = None
    what: str
    action: str
    """Who should act, and how."""


class Answer(Record):
    """Whether one product is working, over all its scanners and findings."""

    product: str
    status: Status
    basis: Basis | None = None
    """What the status rests on. `holding` is `measured` only if labels show it for every finding."""
    level: Level
    sentence: str
    how_sure: str


class Provenance(Record):
    plan: str
    """SHA-256, as are the baselines, manifest, models and encoder."""
    baselines: dict[str, str] = {}
    manifest: str
    models: list[str] = []
    model_name: str = ""
    """In a comparison, what the model is called, where that is known."""
    encoder: str
    encoder_name: str
    packages: dict[str, str]
    method: str
    alpha: float
    seed: int
    threshold: float = 0.5
    """The operating threshold as it was given."""
    settings: dict[str, Any] = {}
    """In a comparison, the product's settings."""
    supersedes: str | None = None
    addendum_to: str | None = None


class Report(Record):
    schema_version: Literal[1, 2] = 2
    kind: Literal["comparison", "weekly", "addendum"]
    id: str | None = None
    """The report's name in the archive, which fills it in."""
    created: datetime
    week: str | None = None
    threshold: float
    """The first finding's operating threshold, on the 0 to 1 scale."""
    answers: list[Answer] = []
    """In an archive, one for each product, worst first."""
    alarms: list[Alarm] = []
    """In a weekly report, those that are open."""
    findings: list[Entry]
    events: list[Event] = []
    volumes: list[Volume] = []
    arrivals: list[Arrivals] = []
    label_agreement: list[LabelAgreement] = []
    """For each finding with labels from reports. Its measured performance is then agreement with reports."""
    files: list[FileCount] = []
    notices: list[str] = []
    provenance: Provenance
