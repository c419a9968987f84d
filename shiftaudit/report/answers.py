"""One finding's short answers: what was seen, since when, how much, and why."""

from datetime import timedelta

from shiftaudit.report import formats as f
from shiftaudit.report import harm, wording
from shiftaudit.report.model import Cause, Entry, Prevalence, Proportion, Quartiles
from shiftaudit.report.performance import Measure

_ONSET_SLACK = timedelta(weeks=2)
"""An onset is an estimate, which may be out by this much."""


def title(entry: Entry) -> str:
    """What to call a finding, which depends on the harm and the strength of evidence as well as its kind."""
    performance, verdict = entry.performance, wording.VERDICTS[entry.verdict]
    ground = performance.ground if performance else None
    said = verdict.differs if entry.recommendation else verdict.changed
    if ground in wording.HARMS:
        return wording.HARMS[ground]
    if entry.verdict == "insufficient_data" or entry.level == "waiting":
        compared = entry.reference or ground == "too_few"
        return wording.VERDICTS["insufficient_data"].changed if compared else "Nothing to compare with"
    if entry.level != "watch":
        return said
    if entry.negligible:
        return "A difference too small to matter"
    if performance and performance.status == "holding" and performance.change != "none":
        return said
    if entry.verdict != "none":
        return (
            said if entry.recommendation else f"Weak signs of a {verdict.kind.lower()}, which may be chance"
        )
    if ground == "labels_doubt":
        return "Labels suggest that the model is doing worse"
    if entry.observed and entry.observed.concept_shift:
        return wording.EPISODES["concept"]
    return "Weak signs of change, which may be chance"


def harm_at_a_glance(entry: Entry) -> list[tuple[str, str]]:
    """The figure that decides the status, under its name, if one does."""
    figures, performance = [], entry.performance
    if performance and performance.no_result and performance.ground in ("no_result", "some_no_result"):
        figures.append(
            ("Images with no result", f.change(performance.no_result.reference, performance.no_result.share))
        )
    for metric in harm.leading(entry)[:1] if performance and performance.status != "unknown" else ():
        shown = (harm.value(metric, one) for one in (metric.reference, metric.estimate) if one is not None)
        basis = "measured" if isinstance(metric, Measure) else "estimated"
        figures.append((f"{harm.title(metric)}, {basis}", f.ARROW.join(shown)))
    return figures[:1]


def harm_in_a_line(entry: Entry) -> str:
    """The figure that decides the status, or else the status."""
    if not (performance := entry.performance):
        return ""
    if performance.status != "holding" and (figures := harm_at_a_glance(entry)):
        return " ".join(f"{name}: {figure}." for name, figure in figures)
    reason = f" {performance.reason}" * (
        performance.status == "unknown" and entry.level not in wording.URGENT
    )
    return f"Performance is {harm.status(entry).lower()}.{reason}"


def at_a_glance(entry: Entry) -> list[tuple[str, str]]:
    """Up to three figures, each under its name: the harm first, then the workload and the date."""
    figures, performance = harm_at_a_glance(entry), entry.performance
    if performance and performance.measured and performance.status == "worse":
        figures.append(("Labelled cases that it missed", f"{performance.measured.missed:,}"))
    elif (rates := _flag_rates(entry)) and wording.level(entry) != "waiting":
        flagger = "at an assumed threshold" if entry.threshold_assumed else "by the model"
        figures.append((f"Images flagged {flagger}", f.change(*rates)))
    if entry.onset:
        figures.append(
            (f"Week it most likely began ({f.short_week(entry.onset)})", f.day(f.monday(entry.onset)))
        )
    return figures


def why(entry: Entry) -> str:
    """The kind of shift, and its likeliest cause."""
    if entry.verdict == "insufficient_data":
        return f.sentence(entry.rule)
    if entry.verdict == "none":
        harmed = entry.performance and entry.performance.status == "worse"
        return "Not known. Only the labels show it, and no shift was found in the images." if harmed else ""
    parts = [wording.VERDICTS[entry.verdict].meaning]
    if _by_headers_alone(entry):
        parts = [f"{wording.VERDICTS[entry.verdict].kind}, as far as headers and scores show without pixels."]
    if entry.explanation and entry.explanation.origin:
        origin, causes = entry.explanation.origin, entry.explanation.causes
        parts.append(_lead(causes[0]) if causes and origin != "unknown" else wording.ORIGINS[origin])
    if upgrade := upgrade_at_onset(entry):
        parts.append(f"The scanner's software was upgraded in the week of {f.week_start(upgrade)}.")
    if entry.verdict == "prevalence":
        parts.append(prevalence(entry))
    elif (
        entry.verdict in ("covariate", "outputs") and entry.prevalence and entry.prevalence.resolved is False
    ):
        parts.append("The share with the condition may differ too.")
    return " ".join(filter(None, parts))


def upgrade_at_onset(entry: Entry) -> str | None:
    """The week of a software upgrade at the start of a shift that the images do not account for."""
    if not entry.onset or entry.verdict not in ("outputs", "undetermined"):
        return None
    near = (w for w in entry.trend if abs(f.monday(w.week) - f.monday(entry.onset)) <= _ONSET_SLACK)
    return next((week.week for week in near if week.upgraded), None)


def workload(entry: Entry) -> str:
    """Both rates are applied to today's volume, so that a busier week does not pass for a shift."""
    if not (rates := _flag_rates(entry)) or not entry.target or not (volume := entry.target.images_per_week):
        return ""
    before, after = (f.rate(rate * volume) for rate in rates)
    return f"About {after} of {f.rate(volume)} images a week are flagged, instead of {before}."


def prevalence(entry: Entry) -> str:
    if not (found := entry.prevalence):
        return ""
    if wording.distorted(entry.verdict):
        return "It cannot be estimated from the scores, which this kind of shift distorts."
    if not found.reliable:
        return f"That share cannot be estimated reliably. {f.sentence(found.caveat)}".strip()
    c = most_moved(found)
    likely = f.between(found.low[c], found.high[c])
    return (
        f"An estimated {f.percent(found.estimate[c])}{f' (likely {likely})' * bool(likely)} have "
        f"{condition(entry, found.classes, c)}, against {f.percent(found.reference[c])}."
    )


def condition(entry: Entry, classes: list[str], c: int) -> str:
    """Of two classes, one with no name of its own is simply the condition."""
    name = entry.label or classes[c]
    return (
        "the condition" if len(classes) == 2 and name in ("1", "positive") else f"\u201c{f.name(name)}\u201d"
    )


def most_moved(found: Prevalence) -> int:
    return max(
        wording.shown_classes(found.classes), key=lambda c: abs(found.estimate[c] - found.reference[c])
    )


def detectable(entry: Entry) -> str:
    if not entry.prevalence or not entry.prevalence.detectable or wording.distorted(entry.verdict):
        return ""
    limit = f.points(min(1, max(entry.prevalence.detectable)))
    return f"A change in the share with the condition of under {limit}."


def _flag_rates(entry: Entry) -> tuple[float, float] | None:
    before, after = entry.reference, entry.target
    if not before or not after or before.flag_rate is None or after.flag_rate is None:
        return None
    return before.flag_rate, after.flag_rate


def sides(cause: Cause) -> tuple[str, str]:
    """What an attribute is in the reference, and what it is here."""

    def said(side: Proportion | Quartiles | None, text: str) -> str:
        if isinstance(side, Proportion):
            return f"\u201c{f.name(side.value)}\u201d on {f.percent(side.share)} of images"
        return f"typically {side.median:.3g}" if side else f.name(text)

    return said(cause.reference, cause.before), said(cause.target, cause.after)


def _by_headers_alone(entry: Entry) -> bool:
    return bool(entry.target) and entry.detectable_image_shift is None and entry.map is None


def _lead(cause: Cause) -> str:
    name = f.name(cause.name.replace("_", " "))
    if (
        cause.on_every_image
        and isinstance(cause.reference, Proportion)
        and isinstance(cause.target, Proportion)
    ):
        before, after = f.name(cause.reference.value), f.name(cause.target.value)
        return f"On every image, {name} is {after} instead of {before}."
    before, after = sides(cause)
    return f"The best lead is {name}, which is {after}, against {before}."
