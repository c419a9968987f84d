"""Who should act, and how. Pages, the terminal and notifications all quote this one instruction."""

from typing import NamedTuple

from shiftaudit.report import answers, wording
from shiftaudit.report import formats as f
from shiftaudit.report.model import Correction, Entry, VerdictName


class Instruction(NamedTuple):
    who: str
    """Empty where no one need act."""
    how: str

    def __str__(self) -> str:
        return f"{self.who}: {self.how}" if self.who else self.how


_LEAD, _CLINIC, _PHYSICS, _VENDOR, _PACS = (
    "Safety lead",
    "Clinical lead",
    "Medical physics",
    "Vendor",
    "PACS team",
)
EVENTS = {
    "silent_scanner": Instruction(_PACS, "Check that the scanner is in use and that its export works."),
    "new_scanner": Instruction(_LEAD, "Check that the model is meant for it, then set its baseline."),
    "software_upgrade": Instruction(_PHYSICS, "Find out what the upgrade changed."),
    "new_model_version": Instruction(_LEAD, "Confirm that the update was approved, then set new baselines."),
    "new_encoder": Instruction(_LEAD, "Restore the earlier encoder, or set new baselines with this one."),
    "broken_files": Instruction(_PACS, "Check the export."),
    "missing_scores": Instruction(_PACS, "Check that the model is running and that its results arrive."),
    "new_threshold": Instruction(_LEAD, "Ask the vendor why. If the change is accepted, set a new baseline."),
    "new_finding": Instruction(
        _LEAD, "Confirm that the update was approved, then set new baselines to monitor the finding."
    ),
    "overwritten": Instruction(
        _LEAD, "Withdraw whichever import is wrong. If the new values are right, sign this report."
    ),
    "parity": Instruction(
        _LEAD,
        "Correct it until \u201cshiftaudit parity\u201d agrees, or remove its path from the plan.",
    ),
    "not_assessed": Instruction(
        _LEAD,
        "Correct the plan or the baseline, or supply the scores. "
        "If it was meant to stop, run \u201cshiftaudit retire\u201d.",
    ),
}
SCANNER_MIX = Instruction(_CLINIC, "Find out why patients are sent to other scanners than before.")
UNSEEN = Instruction(
    _LEAD, "Follow up the earlier alarm. It stays open until later weeks show that it is over."
)
_NOTHING = Instruction("", "Nothing.")
_EQUIPMENT = "the scanner, its software and the protocol"
_CHECKS: dict[VerdictName, tuple[str, str]] = {
    "prevalence": (_CLINIC, "the referrals, and who is being imaged"),
    "covariate": (_PHYSICS, _EQUIPMENT),
    "mixed": (_PHYSICS, f"{_EQUIPMENT}, and then referrals"),
    "outputs": (_VENDOR, "the model's version and how it prepares images"),
    "undetermined": (_PHYSICS, "the scanner, and then referrals"),
}
"""Who checks what."""
_ASKED = {_CLINIC: "the clinical lead", _PHYSICS: "medical physics", _VENDOR: "the vendor"}


def instruction(entry: Entry) -> Instruction:
    """What to do about one finding."""
    first = _on_harm(entry) or _on_shift(entry)
    steps = [first.how if first else "", _reading(entry), _on_threshold(entry)]
    if not any(steps):
        return (
            Instruction("", "Nothing yet. Look again as more data arrives.")
            if _unsettled(entry)
            else _NOTHING
        )
    return Instruction(first.who if first else _CLINIC, " ".join(filter(None, steps)))


def new_threshold(correction: Correction) -> str:
    """The threshold on offer, always with its cost."""
    text = f"A threshold of {correction.raw_threshold:.2g} would flag {f.percent(correction.flagged_after)}"
    text += f" of images instead of {f.percent(correction.flagged_now)}"
    if (more := correction.more_patients_a_week) is None:
        return f"{text}."
    return f"{text}, or about {f.rate(abs(more))} {'fewer' if more < 0 else 'more'} patients a week."


def _on_harm(entry: Entry) -> Instruction | None:
    ground = entry.performance.ground if entry.performance else None
    if ground in ("labels_show_loss", "not_yet_recovered"):
        today = (
            "Do not go live." if entry.recommendation else "Warn readers today not to rely on the model here."
        )
        return Instruction(
            _LEAD, f"{today} Tell the vendor. Have the disagreements read again, to rule out wrong labels."
        )
    if ground in ("no_result", "some_no_result"):
        return Instruction(_VENDOR, "Find out why results are missing. Those images must be read without it.")
    if ground in ("reference_useless", "baseline_under_validation", "baseline_unlike_validation"):
        return Instruction(
            _LEAD,
            "Do not rely on the model here yet. Check that the threshold is the product's and on the scores' "
            "scale, and that the labels are right. If they are, tell the vendor.",
        )
    if ground == "reference_under_floor":
        return Instruction(
            _LEAD, "Review the threshold and the floor: the reference does not meet it either."
        )
    return None


def _on_shift(entry: Entry) -> Instruction | None:
    performance, level = entry.performance, wording.level(entry)
    ground = performance.ground if performance else None
    if entry.verdict == "insufficient_data" and level not in wording.URGENT:
        if entry.reference or ground == "too_few":
            return None
        return Instruction(_LEAD, "Choose a period of normal running, and set it as the baseline.")
    if level in wording.URGENT:
        case_mix = performance and performance.change == "case_mix"
        who, what = _CHECKS.get("prevalence" if case_mix else entry.verdict, _CHECKS["undetermined"])
        if answers.upgrade_at_onset(entry):
            who, what = _PHYSICS, "what the scanner's software upgrade changed, with the product's vendor"
        if performance and performance.status == "at_risk" and not entry.recommendation:
            return Instruction(
                _LEAD, f"Warn readers that the model may be wrong here. Ask {_ASKED[who]} to check {what}."
            )
        return Instruction(who, f"Check {what}.")
    if ground == "no_reference":
        return Instruction(_LEAD, "Supply labels for the images that these are compared with.")
    if ground == "no_scores":
        return Instruction(_LEAD, "Supply the model's scores, or the model.")
    if performance and (performance.status, performance.change) == ("holding", "processing"):
        return None if entry.recommendation else Instruction(_LEAD, "Set a new baseline for this scanner.")
    return None


def _reading(entry: Entry) -> str:
    if not (performance := entry.performance):
        return ""
    if not (cases := performance.cases_to_read):
        wanted = entry.recommendation == "check_first" and performance.ground not in (
            "no_reference",
            "no_scores",
        )
        return f"Have {'more ' * bool(performance.measured)}cases read before going live." * wanted
    return f"Have {f.count(cases, 'case')} read{' before going live' if entry.recommendation else ''}."


def _on_threshold(entry: Entry) -> str:
    """Said of scanners alone, so that a site cannot contradict one of its own."""
    if entry.scope != "scanner":
        return ""
    correction, urgent = entry.correction, entry.level in wording.URGENT
    if correction is None or correction.refusal:
        return "Do not recalibrate." if urgent else ""
    cost = "" if correction.raw_threshold is None else f" {new_threshold(correction)}"
    if correction.kind == "realignment":
        return f"A provisional new threshold is an option, until labels confirm it.{cost}"
    return f"Recalibration is an option.{cost}"


def _unsettled(entry: Entry) -> bool:
    harmless = entry.negligible or (entry.performance and entry.performance.ground == "case_mix_holds")
    return wording.level(entry) != "clear" and not harmless
