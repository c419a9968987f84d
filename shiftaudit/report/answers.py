"""A finding's short answers: what changed, since when, how much, why, and what to do."""

from shiftaudit.report import formats as f
from shiftaudit.report import harm, wording
from shiftaudit.report.model import Entry, Observed, Prevalence
from shiftaudit.report.wording import Phrases


def answers(entry: Entry) -> list[tuple[str, str]]:
    said = wording.phrases(entry)
    meaning = said.meaning
    if entry.new_scanner:
        meaning += " This scanner is new, and has no baseline of its own."
    rows = [
        ("What it means", meaning),
        *harm.answers(entry),
        (
            "Since",
            f"It began in about the week of {f.day(f.monday(entry.onset))} ({entry.onset})."
            if entry.onset
            else "",
        ),
        ("How much", flagging(entry) if wording.level(entry) != "waiting" else _patients(entry)),
        (
            "Prevalence",
            prevalence(entry) if entry.level in wording.URGENT or wording.may_recalibrate(entry) else "",
        ),
        ("Likely cause", _cause(entry)),
        ("Could have missed", detectable(entry) if wording.level(entry) == "clear" else ""),
        ("Missing", " ".join(map(f.sentence, entry.missing))),
        ("What to do", said.action),
    ]
    return [(question, answer) for question, answer in rows if answer]


def at_a_glance(entry: Entry) -> list[tuple[str, str]]:
    """The answers to "How much" and "Since" as bare figures, or nothing without a flag rate."""
    before, after = entry.reference, entry.target
    if not before or not after or before.flag_rate is None or after.flag_rate is None:
        return []
    figures = [
        (
            "Images flagged at an assumed threshold"
            if entry.threshold_assumed
            else "Images flagged by the model",
            f"{f.percent(before.flag_rate)} \u2192 {f.percent(after.flag_rate)}",
        )
    ]
    if volume := after.images_per_week:
        weekly = f"{f.rate(before.flag_rate * volume)} \u2192 {f.rate(after.flag_rate * volume)}"
        figures.append((f"Flagged a week, of {f.rate(volume)} images", weekly))
    if entry.onset:
        figures.append((f"Week it most likely began ({entry.onset[5:]})", f.day(f.monday(entry.onset))))
    return figures if wording.level(entry) != "waiting" else []


def flagging(entry: Entry) -> str:
    """Both rates are applied to today's volume, so that a busier week does not pass for a shift."""
    before, after = entry.reference, entry.target
    if not before or not after or before.flag_rate is None or after.flag_rate is None:
        return ""
    now, then = f.percent(after.flag_rate), f.percent(before.flag_rate)
    who = "An assumed threshold" if entry.threshold_assumed else "The model"
    text = f"{who} flags {now} of images, against {then} before"
    if not (volume := after.images_per_week):
        return f"{text}."
    return (
        f"{text}: about {f.rate(after.flag_rate * volume)} images a week instead of "
        f"{f.rate(before.flag_rate * volume)}, out of {f.rate(volume)}."
    )


def prevalence(entry: Entry) -> str:
    if not (found := entry.prevalence):
        return ""
    if wording.distorted(entry.verdict):
        return "The estimate cannot be trusted: this kind of shift distorts the scores that it comes from."
    if not found.reliable:
        return f"It cannot be estimated reliably. {f.sentence(found.caveat)}".strip()
    moved = most_moved(found)
    return (
        f"Class \u201c{f.name(found.classes[moved])}\u201d is now an estimated "
        f"{f.percent(found.estimate[moved])} "
        f"({f.percent(found.low[moved])} to {f.percent(found.high[moved])}), "
        f"against {f.percent(found.reference[moved])} before."
    )


def most_moved(found: Prevalence) -> int:
    return max(
        wording.shown_classes(found.classes), key=lambda c: abs(found.estimate[c] - found.reference[c])
    )


def detectable(entry: Entry) -> str:
    limits = []
    if entry.prevalence and entry.prevalence.detectable and not wording.distorted(entry.verdict):
        limits.append(f"a change in prevalence under {f.points(min(1, max(entry.prevalence.detectable)))}")
    if entry.detectable_image_shift is not None:
        limits.append(f"an image shift under {f.number(entry.detectable_image_shift, 2)} standard deviations")
    return f.sentence(", or ".join(limits).capitalize())


def concept(observed: Observed) -> Phrases:
    if observed.concept_shift:
        return wording.CONCEPT_SHIFT
    return wording.CONCEPT_UNTESTED if observed.concept_p_value is None else wording.NO_CONCEPT_SHIFT


def label_answers(observed: Observed) -> list[tuple[str, str]]:
    measured = [harm.against(m) for m in observed.metrics]
    return [
        ("What it means", concept(observed).meaning),
        ("Labels", f"{f.count(observed.labelled, 'case')}, or {f.percent(observed.coverage)} of all."),
        *([("Measured", f"{'; '.join(measured)}.")] if measured else []),
        ("What to do", concept(observed).action),
    ]


def _patients(entry: Entry) -> str:
    if not entry.target:
        return ""
    against = f", against {entry.reference.patients:,} to compare with" if entry.reference else ""
    return f"{f.count(entry.target.patients, 'patient')} so far{against}."


def _cause(entry: Entry) -> str:
    if not entry.explanation or not entry.explanation.origin:
        return ""
    text = wording.ORIGINS[entry.explanation.origin]
    for cause in entry.explanation.causes[:1]:
        lead = f.name(cause.name.replace("_", " "))
        before, after = (f.name(side.removesuffix(" in 100%")) for side in (cause.before, cause.after))
        text += f" Top lead: {lead}, from {before} to {after}."
    return text
