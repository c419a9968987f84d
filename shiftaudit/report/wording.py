"""The plain clinical English for verdicts, actions, events and limitations, shared by every form."""

from dataclasses import dataclass, replace

from shiftaudit.plan import SOLE_PRODUCT
from shiftaudit.report import formats
from shiftaudit.report.document import Badge
from shiftaudit.report.model import Entry, Event, Level, VerdictName, Week
from shiftaudit.report.performance import Ground, Recommendation, Status

LEVELS: dict[Level, str] = {
    "alarm": "Alarm",
    "ongoing": "Ongoing",
    "watch": "Watch",
    "waiting": "Not assessed",
    "clear": "No shift",
}
"""Worst first."""
URGENT = ("alarm", "ongoing")


@dataclass(frozen=True)
class Phrases:
    title: str
    meaning: str
    action: str


VERDICTS: dict[VerdictName, Phrases] = {
    "none": Phrases("No shift found", "No change was found in the data that was compared.", "Nothing."),
    "prevalence": Phrases(
        "The share of patients with the condition has changed",
        "Each class of patient looks as before, but their proportions differ (prevalence shift).",
        "Ask the clinical lead whether referrals or the service have changed.",
    ),
    "covariate": Phrases(
        "The images have changed",
        "The images differ in a way that no change in disease rates explains (covariate shift), "
        "so the model's accuracy may have changed.",
        "Ask the lead radiographer or medical physics to check the scanner, the protocol and who is being "
        "imaged. Have a sample of cases read. Do not recalibrate.",
    ),
    "mixed": Phrases(
        "Both the images and the share with the condition have changed",
        "The images differ, and so do the proportions of the classes (mixed shift). "
        "The model's accuracy may have changed.",
        "Ask the lead radiographer or medical physics to check the scanner, the protocol and who is being "
        "imaged, then look at referrals. Have a sample of cases read. Do not recalibrate.",
    ),
    "outputs": Phrases(
        "The model's scores have changed",
        "The scores differ in a way that no change in disease rates explains, and no change was seen in "
        "the images (output shift).",
        "Ask the vendor whether the model's version or its preprocessing has changed. Do not recalibrate.",
    ),
    "undetermined": Phrases(
        "Something has changed, of a kind not yet known",
        "There is a change, but the data cannot tell whether it lies in the images or in disease rates.",
        "Check the scanner and referrals, and supply what is missing. Do not recalibrate.",
    ),
    "insufficient_data": Phrases(
        "Too little data to tell",
        "There are too few patients for a test. This is not an all-clear.",
        "Wait for more patients.",
    ),
}
KINDS: dict[VerdictName, str] = {
    "none": "No shift",
    "prevalence": "Prevalence shift",
    "covariate": "Covariate shift",
    "mixed": "Mixed shift",
    "outputs": "Output shift",
    "undetermined": "Undetermined shift",
    "insufficient_data": "Too little data",
}
EVENTS = {
    "silent_scanner": (
        "No images have arrived",
        "Check that the scanner is in use and that its export works.",
    ),
    "new_scanner": (
        "A new scanner has appeared",
        "Check that the model is meant for it, then set its baseline.",
    ),
    "software_upgrade": (
        "The scanner's software was upgraded",
        "Ask what the upgrade changed, and follow the next weeks' results.",
    ),
    "new_model_version": (
        "The model's version has changed",
        "Confirm that the update was approved, then set new baselines.",
    ),
    "new_encoder": (
        "The monitor's image encoder has changed",
        "Restore the earlier encoder, or set new baselines with this one.",
    ),
    "broken_files": ("More files than usual are broken", "Ask the PACS team to check the export."),
    "new_threshold": (
        "The product's threshold changed",
        "Ask the vendor why, and set a new baseline once the change is accepted.",
    ),
    "missing_scores": (
        "More images than usual have no score",
        "Check that the model is running and that its scores are imported.",
    ),
    "new_finding": (
        "The product reports a new finding",
        "Confirm that the update was approved, then set new baselines so that the finding is monitored.",
    ),
    "parity": (
        "The monitor's copy of the model does not give the deployed model's scores",
        "Correct it until `shiftaudit parity` agrees, or remove its `path` to audit the imported scores.",
    ),
    "not_assessed": (
        "Monitoring has stopped",
        "Correct the plan or the baseline. If it was meant to stop, record that with `shiftaudit retire`.",
    ),
}
_READ_AGAIN = (
    "Tell the clinical lead and the vendor today, and warn readers not to rely on the model here. "
    "Have the disagreements read again, to rule out wrong labels. Do not recalibrate."
)
HARMS: dict[Ground, Phrases] = {
    "labels_show_loss": Phrases("The model is doing worse, on labelled cases", "", _READ_AGAIN),
    "not_yet_recovered": Phrases(
        "The model did worse, and has not been shown to have recovered", "", _READ_AGAIN
    ),
    "no_result": Phrases(
        "The model gives no result on too many images",
        "",
        "Ask the vendor why, and have those images read without it.",
    ),
}
"""The grounds that say more than any verdict does. Their meaning is the performance's own reason."""
STATUSES: dict[Status, str] = {
    "worse": "Worse",
    "at_risk": "At risk",
    "unknown": "Not known",
    "holding": "Holding",
}
RECOMMENDATIONS: dict[Recommendation, str] = {
    "hold": "Do not go live",
    "check_first": "Have cases read before going live",
    "proceed": "It may go live",
}
EPISODES = {
    "scanner_mix": "The mix of scanners changed",
    "concept": "Scores and diagnoses no longer agree as before (concept shift)",
}
ORIGINS = {
    "population": "The patients differ.",
    "acquisition": "The equipment or its settings differ.",
    "both": "Both the patients and the equipment differ.",
    "unknown": "Nothing in the headers accounts for it.",
}
CONCEPT_SHIFT = Phrases(
    "Scores and diagnoses no longer agree as before",
    "The relation between score and label has changed by more than disease rates explain (concept shift).",
    "Ask whether diagnostic criteria or labelling have changed, and have a sample of cases read again.",
)
NO_CONCEPT_SHIFT = Phrases(
    "Scores and diagnoses agree as before",
    "No change was found in the relation between score and label.",
    "Check that the measured performance is acceptable.",
)
CONCEPT_UNTESTED = Phrases(
    "Too few labels to test for concept shift",
    "The relation between score and label was not tested. This is not an all-clear.",
    "Label more cases, chosen at random.",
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

_NO_BASELINE = Phrases(
    "Nothing to compare with",
    "There is no baseline that this data can be compared with. This is not an all-clear.",
    "Choose a period of normal running, and set it as the baseline.",
)
_KEEP_WATCHING = "Nothing yet. Look again as more data arrives."


def level(entry: Entry | Week) -> Level:
    return "waiting" if (entry.verdict, entry.level) == ("insufficient_data", "clear") else entry.level


def badge(of: Level) -> Badge:
    return Badge(of, LEVELS[of])


def rank(of: Level) -> int:
    return list(LEVELS).index(of)


def phrases(entry: Entry) -> Phrases:
    """What to say of a finding, which depends on the strength of the evidence as well as on its kind."""
    said, kind = VERDICTS[entry.verdict], KINDS[entry.verdict].lower()
    performance = entry.performance
    if performance and performance.ground in HARMS:
        return replace(HARMS[performance.ground], meaning=performance.reason)
    if entry.verdict == "insufficient_data" or entry.level == "waiting":
        return VERDICTS["insufficient_data"] if entry.reference else _NO_BASELINE
    if entry.level == "watch" and entry.negligible:
        return Phrases(
            "A negligible change", "A change was found, but it is too small to matter.", "Nothing."
        )
    if (
        performance
        and performance.status == "holding"
        and performance.change != "none"
        and entry.level == "watch"
    ):
        return Phrases(
            f"{said.title}, and the model's performance is holding", said.meaning, _harmless(entry)
        )
    if (
        performance
        and performance.ground == "labels_doubt"
        and entry.verdict == "none"
        and entry.level == "watch"
    ):
        return Phrases(
            "Labels suggest that the model is doing worse", performance.reason, "Have more cases read."
        )
    if entry.level == "watch":
        title = "Weak signs of change" if entry.verdict in ("none", "undetermined") else f"Possible {kind}"
        return Phrases(title, "The evidence is too weak for an alarm, and may be chance.", _KEEP_WATCHING)
    if entry.verdict == "prevalence":
        advice = "Recalibration is an option." if may_recalibrate(entry) else "Do not recalibrate yet."
        return Phrases(said.title, said.meaning, f"{said.action} {advice}")
    if entry.correction and entry.correction.kind == "realignment" and not entry.correction.refusal:
        return replace(said, action=f"{said.action} A provisional new threshold is on offer.")
    return said


def _harmless(entry: Entry) -> str:
    if entry.performance and entry.performance.change == "processing":
        return "Set a new baseline, so that a further change can be seen."
    return "Nothing is needed." + " Recalibration is an option." * may_recalibrate(entry)


def may_recalibrate(entry: Entry) -> bool:
    return trusted_prevalence(entry) and not (entry.correction and entry.correction.refusal)


def distorted(verdict: VerdictName) -> bool:
    """Whether the shift moves the scores from which prevalence is estimated."""
    return verdict in ("covariate", "mixed", "outputs")


def trusted_prevalence(entry: Entry) -> bool:
    return bool(entry.prevalence and entry.prevalence.reliable and not distorted(entry.verdict))


def shown_classes(classes: list[str]) -> list[int]:
    """Of two classes, the first only mirrors the second."""
    return [1] if len(classes) == 2 else list(range(len(classes)))


def place(entry: Entry) -> tuple[str, str]:
    """The entry's name, and what else tells it from the others."""
    title = "All images" if entry.scope == "overall" else formats.name(entry.name)
    site = entry.site if entry.scope == "scanner" and entry.site and entry.site not in entry.name else None
    asides = ["whole site" if entry.scope == "site" else site, product_name(entry.product), entry.label]
    return title, ", ".join(formats.name(aside) for aside in asides if aside)


def product_name(name: str | None) -> str | None:
    """The only product of a plan that gives it no name goes without saying."""
    return None if name == SOLE_PRODUCT else name


def event_place(event: Event) -> str:
    product = product_name(event.product)
    return formats.name(event.name) + (f" ({product})" if product else "")


def where(entry: Entry) -> str:
    title, aside = place(entry)
    return f"{title} ({aside})" if aside else title
