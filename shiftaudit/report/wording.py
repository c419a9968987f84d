"""The plain English for levels, verdicts, events and places, shared by every form."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from shiftaudit.plan import SOLE_PRODUCT
from shiftaudit.report import formats
from shiftaudit.report.document import Badge, Tone
from shiftaudit.report.model import Entry, Event, Level, VerdictName, Week
from shiftaudit.report.performance import Basis, Ground, Performance, Recommendation, Status

LEVELS: dict[Level, str] = {
    "alarm": "Alarm",
    "ongoing": "Ongoing",
    "watch": "Watch",
    "waiting": "Not assessed",
    "clear": "No shift",
}
"""Worst first."""
MARKS: dict[Tone, str] = {
    **{level: said for level, said in LEVELS.items() if level != "clear"},
    "unproven": "No shift, performance not known",
    "estimated": "No shift, holding by an estimate",
    "clear": "No shift, holding on labels",
}
"""The key to the grid, worst first."""
URGENT = ("alarm", "ongoing")
STATUSES: dict[Status, str] = {
    "worse": "Worse",
    "at_risk": "At risk",
    "unknown": "Not known",
    "holding": "Holding",
}
RECOMMENDATIONS: dict[Recommendation, str] = {
    "hold": "Hold",
    "check_first": "Check first",
    "proceed": "Proceed",
}


class VerdictWords(NamedTuple):
    kind: str
    changed: str
    """As said of a scanner in use."""
    differs: str
    """As said of a hospital that is not yet live."""
    meaning: str


VERDICTS: dict[VerdictName, VerdictWords] = {
    "none": VerdictWords("No shift", "No shift found", "No shift found", ""),
    "prevalence": VerdictWords(
        "Prevalence shift",
        "The share of patients with the condition has changed",
        "The share of patients with the condition differs",
        "Patients with and without the condition look the same, in other proportions (prevalence shift).",
    ),
    "covariate": VerdictWords(
        "Covariate shift",
        "The images have changed",
        "The images differ",
        "The images differ in a way that disease rates do not explain (covariate shift).",
    ),
    "mixed": VerdictWords(
        "Mixed shift",
        "Both the images and the share with the condition have changed",
        "Both the images and the share with the condition differ",
        "The images differ, and so does the share of patients with the condition (mixed shift).",
    ),
    "outputs": VerdictWords(
        "Output shift",
        "The model's scores have changed",
        "The model's scores differ",
        "The images look the same, but the scores differ in a way that disease rates do not explain "
        "(output shift).",
    ),
    "undetermined": VerdictWords(
        "Undetermined shift",
        "Something has changed, of a kind not yet known",
        "Something differs, of a kind not yet known",
        "The data cannot tell whether the difference lies in the images or in disease rates.",
    ),
    "insufficient_data": VerdictWords(
        "Too little data", "Too little data to tell", "Too little data to tell", ""
    ),
}
HARMS: dict[Ground, str] = {
    "labels_show_loss": "The model is doing worse, on labelled cases",
    "not_yet_recovered": "The model did worse, and has not been shown to have recovered",
    "no_result": "The model gives no result on too many images",
    "reference_useless": "The model's flags are little better than chance, even on the reference",
    "baseline_under_validation": "The model already did worse here than in its validation",
}
"""The grounds that say more than any verdict does."""
EVENTS = {
    "silent_scanner": "No images have arrived",
    "new_scanner": "A new scanner has appeared",
    "software_upgrade": "The scanner's software was upgraded",
    "new_model_version": "The model's version has changed",
    "new_encoder": "The monitor's image encoder has changed",
    "broken_files": "More files than usual are broken",
    "missing_scores": "More images than usual have no score",
    "new_threshold": "The product's threshold has changed",
    "new_finding": "The product reports a new finding",
    "overwritten": "An import overwrote earlier labels or scores",
    "parity": "The monitor's copy of the model does not give the deployed model's scores",
    "not_assessed": "Monitoring has stopped",
}
EPISODES = {
    "scanner_mix": "The mix of scanners changed",
    "concept": "Scores and diagnoses no longer agree as before (concept shift)",
}
Ending = Literal["baseline", "retirement"]
_ENDINGS: dict[Ending | None, str] = {
    "baseline": "Closed by a new baseline, which takes the change as normal",
    "retirement": "Closed by a retirement",
    None: "Closed",
}
ORIGINS = {
    "population": "The patients differ.",
    "acquisition": "The equipment or its settings differ.",
    "both": "Both the patients and the equipment differ.",
    "unknown": "Nothing in the image headers accounts for it.",
}
ASSUMED_THRESHOLD = (
    "No threshold was given, so flags, sensitivity and specificity are at an assumed one, "
    "which may not be the product's."
)
GLOSSARY = (
    ("Flagged", "The model's score reached its threshold."),
    ("Label", "The diagnosis that a reader or a report gave an image."),
    ("Sensitivity", "Of the images with the condition, the share that the model flags."),
    ("Specificity", "Of the images without it, the share that the model leaves unflagged."),
    ("PPV", "Of the flagged images, the share with the condition (positive predictive value)."),
    ("AUC", "How well the scores tell the two apart, at any threshold: 1 is perfect, and 0.5 is a guess."),
    ("Likely range", "The 95% interval: where the true value lies, given this many patients."),
    ("Holding", "No loss beyond the tolerance, either measured on labels or estimated without them."),
    ("Baseline", "A scanner's own steady weeks, with which its later weeks are compared."),
)
LIMITATIONS = (
    "A shift is a change in the data, not proof that the model is wrong. Only labels measure accuracy.",
    "A change in what a diagnosis means, or in how it relates to the image (concept shift), "
    "cannot be seen without labels.",
    "\u201cNo shift\u201d means that none was found. A small one can be missed, above all in few patients.",
    "Causes are attributes that changed along with the images. They are leads to follow up, not proof.",
    "Prevalence and expected performance are estimated from the model's scores and the labelled reference.",
)
STANDING = (
    "This report supports post-market record keeping. It does not establish compliance with any regulation "
    "or standard, and it is not advice on the care of any patient."
)


def level(entry: Entry | Week) -> Level:
    return "waiting" if (entry.verdict, entry.level) == ("insufficient_data", "clear") else entry.level


def badge(of: Level, status: Status | None = None, basis: Basis | None = None) -> Badge:
    return Badge(tone(of, status, basis), LEVELS[of])


def alarm_badge(of: Level) -> Badge:
    """An alarm that is open is never green, even in a week that does not show it."""
    return badge(of) if of in URGENT else Badge("watch", "Still open")


def tone(of: Level, status: Status | None, basis: Basis | None) -> Tone:
    """How a level looks. Green needs a performance that is holding, and a tick needs labels that show it."""
    if of != "clear":
        return of
    if status != "holding":
        return "unproven"
    return "clear" if basis == "measured" else "estimated"


def claim(performance: Performance | None) -> tuple[Status | None, Basis | None]:
    """What `tone` and `badge` need of a performance."""
    return (performance.status, performance.basis) if performance else (None, None)


def status(of: Status, basis: Basis | None) -> str:
    """An estimate is always called one."""
    if basis == "estimated" or of == "holding":
        return f"{STATUSES[of]} ({basis or 'estimated'})"
    return STATUSES[of]


def tally(performances: Iterable[Performance]) -> str:
    """Such as "1 worse and 2 holding (estimated)"."""
    in_order = sorted(performances, key=lambda performance: performance.doubt)
    counts = Counter(status(performance.status, performance.basis).lower() for performance in in_order)
    return formats.series([f"{count:,} {said}" for said, count in counts.items()])


def rank(of: Level) -> int:
    return list(LEVELS).index(of)


def worst(levels: Iterable[Level]) -> Level:
    """Nothing at all is no all-clear."""
    return min(levels, key=rank, default="waiting")


def open_alarms(levels: Iterable[Level]) -> str:
    """The one way in which every page counts them."""
    listed = list(levels)
    if not listed:
        return "No open alarm"
    new, text = listed.count("alarm"), formats.count(len(listed), "open alarm")
    if new == len(listed):
        return f"{text}, {'new' if new == 1 else 'all new'} this week"
    return f"{text}, {new:,} of them new this week" if new else text


def continuing(raised: str | None) -> str:
    return f"It continues the alarm of {raised}, which got worse." if raised else ""


def ending(continued_as: str | None, ended_by: Ending | None) -> str:
    """What became of an alarm that is no longer open."""
    if continued_as:
        return f"Got worse, and became the alarm of {continued_as}"
    return _ENDINGS[ended_by]


def distorted(verdict: VerdictName) -> bool:
    """Whether the shift moves the scores from which prevalence is estimated."""
    return verdict in ("covariate", "mixed", "outputs")


def trusted_prevalence(entry: Entry) -> bool:
    return bool(entry.prevalence and entry.prevalence.reliable and not distorted(entry.verdict))


def shown_classes(classes: list[str]) -> list[int]:
    """Of two classes, the first only mirrors the second."""
    return [1] if len(classes) == 2 else list(range(len(classes)))


def anchor(scope: str, name: str, product: str) -> str:
    """Where a report keeps one product's evidence on one scanner or site. Other pages link to it."""
    return f"at-{hashlib.sha256(ascii((scope, name, product)).encode()).hexdigest()[:10]}"


def product_name(name: str | None) -> str | None:
    """The only product of a plan that gives it no name goes without saying."""
    return None if name == SOLE_PRODUCT else name


def subject(product: str) -> str:
    """A product as a sentence names it."""
    return f"the {formats.name(product)} product" if product_name(product) else "the model"


def aside(scope: str, product: str | None, *more: str | None) -> str:
    """What tells a place from others of its name."""
    parts = ["whole site" if scope == "site" else None, product_name(product), *more]
    return ", ".join(formats.name(part) for part in parts if part)


def named(name: str, *asides: str) -> str:
    said = ", ".join(filter(None, asides))
    return f"{formats.name(name)} ({said})" if said else formats.name(name)


def event_place(event: Event) -> str:
    return named(event.name, aside("event", event.product))


def where(entry: Entry) -> str:
    site = entry.site if entry.scope == "scanner" and entry.site and entry.site not in entry.name else ""
    return named(entry.name, formats.name(site), aside(entry.scope, entry.product, entry.label))
