"""Whether a product still works, in words and tables."""

from shiftaudit.report import formats as f
from shiftaudit.report import wording
from shiftaudit.report.document import Block, Heading, Paragraph, Table
from shiftaudit.report.model import Entry
from shiftaudit.report.performance import Measure, Measured, Metric, NoResult, Readings

ASSUMED_THRESHOLD = (
    "No threshold was given, so flags, sensitivity and specificity are at an assumed one, "
    "which may not be the product's."
)
_MOST_NAMED, _MOST_CASES = 3, 20


def answers(entry: Entry) -> list[tuple[str, str]]:
    """Questions, each with an answer that may be empty."""
    if not (performance := entry.performance):
        return []
    recommended = entry.recommendation and wording.RECOMMENDATIONS[entry.recommendation]
    reason = "" if performance.ground in wording.HARMS else performance.reason
    held = entry.recommendation_reason * (entry.recommendation_reason != performance.reason)
    return [
        ("Recommendation", f"{recommended}. {held}".strip() if recommended else ""),
        (
            "Performance",
            " ".join(filter(None, [f"{wording.STATUSES[performance.status]}.", gist(entry), reason])),
        ),
        ("Two readings", readings(performance.readings) if performance.readings else ""),
        (
            "Cases to read",
            f"{performance.cases_to_read:,} would settle it." if performance.cases_to_read else "",
        ),
        ("Threshold", ASSUMED_THRESHOLD * entry.threshold_assumed),
    ]


def gist(entry: Entry) -> str:
    """The figures behind the status, if there are any."""
    if not (performance := entry.performance):
        return ""
    if performance.no_result and performance.ground in ("no_result", "some_no_result"):
        return no_result(performance.no_result)
    measured = performance.measured
    if measured and (performance.basis == "measured" or performance.ground == "labels_doubt"):
        overall = [measure for measure in measured.failures if not measure.attribute]
        shown = (overall or measured.failures or measured.metrics[:2])[:_MOST_NAMED]
        missed = f"{measured.missed:,} missed among {f.count(measured.labelled, 'labelled case')}"
        return f"{'; '.join([*map(against, shown), missed])}."
    if entry.impact and entry.impact.metrics:
        return f"{'; '.join(f'Estimated {against(metric).lower()}' for metric in entry.impact.metrics[:2])}."
    return ""


def against(metric: Metric) -> str:
    """Such as "Sensitivity 59% (was 91%)"."""
    bars = [] if metric.reference is None else [f"was {value(metric.name, metric.reference)}"]
    if isinstance(metric, Measure) and metric.floor is not None:
        bars.append(f"floor {value(metric.name, metric.floor)}")
    text = f"{title(metric)} {value(metric.name, metric.estimate)}"
    return f"{text} ({', '.join(bars)})" if bars else text


def title(metric: Metric) -> str:
    text = metric.name[:1].upper() + metric.name[1:]
    text = text.upper() if text in ("Auc", "Ppv", "Npv") else text
    if isinstance(metric, Measure):
        text += f" for {f.name(metric.of_class)}" * bool(metric.of_class)
        text += f" where {_subgroup(metric.attribute, metric.value)}" * bool(metric.attribute)
    return text


def value(name: str, number: float | None) -> str:
    """AUC and the Brier score are not shares of patients."""
    return f.number(number, 2) if name.lower().startswith(("auc", "brier")) else f.percent(number)


def readings(found: Readings) -> str:
    def moved(before: float, now: float) -> str:
        return f"from {f.percent(before)} to {f.percent(now)}"

    return (
        f"Flagged images went {moved(found.flagged_before, found.flagged_now)}. "
        f"Either prevalence went {moved(found.prevalence_before, found.prevalence)}, "
        f"or {found.metric} fell {moved(found.metric_before, found.metric_now)}."
    )


def no_result(found: NoResult) -> str:
    text = f"No result on {f.percent(found.share)} of images, against {f.percent(found.reference)} before"
    if not found.attribute:
        return f"{text}."
    return (
        f"{text}, and on {f.percent(found.subgroup_share)} where {_subgroup(found.attribute, found.value)}."
    )


def evidence(entry: Entry) -> list[Block]:
    if not (performance := entry.performance):
        return []
    blocks = _measured("Performance measured on labels", performance.measured)
    return blocks or _measured("Performance on the reference's labels", performance.on_reference)


def _measured(heading: str, measured: Measured | None) -> list[Block]:
    if measured is None:
        return []
    rows = [
        (
            title(m),
            value(m.name, m.reference),
            value(m.name, m.estimate),
            f"{value(m.name, m.low)} to {value(m.name, m.high)}",
            f"{m.cases:,}",
            "Worse" if m.worse else "Under the rest" if m.differs else "",
        )
        for m in measured.metrics + measured.subgroups
    ]
    weeks = " to ".join(dict.fromkeys(filter(None, (measured.first_week, measured.last_week))))
    notes = [
        f"From {f.count(measured.labelled, 'labelled case')}{f' of {weeks}' if weeks else ''}: "
        f"{measured.missed:,} missed, and {measured.false_flags:,} flagged wrongly."
    ]
    if not measured.complete:
        notes.append("Labels reach only some scores, so sensitivity and specificity are at best as shown.")
    if measured.disagreements:
        cases = ", ".join(measured.disagreements[:_MOST_CASES])
        notes.append(f"To read again, for \u201cshiftaudit locate\u201d on site: {cases}")
    table = Table(("Measure", "Reference", "Measured", "Interval", "Cases", "Note"), rows, "tnnnns")
    return [Heading(heading, minor=True), *([table] if rows else []), Paragraph(" ".join(notes), quiet=True)]


def _subgroup(attribute: str, name: str) -> str:
    return f"{attribute.replace('_', ' ')} is {f.name(name)}"
