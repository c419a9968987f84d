"""Whether a product still works on one scanner or site, in words and in tables."""

from collections.abc import Sequence

from shiftaudit.report import charts, wording
from shiftaudit.report import formats as f
from shiftaudit.report.accounts import LabelAgreement
from shiftaudit.report.document import Block, Figure, Figures, Heading, Paragraph, Table
from shiftaudit.report.model import Entry
from shiftaudit.report.performance import Measure, Measured, Metric, NoResult, Performance, Readings

_MOST_NAMED, _MOST_CASES = 2, 20
_SELF_EVIDENT = ("labels_show_loss", "labels_hold", "estimated_loss", "no_result")
"""The grounds whose figures need no reason beside them."""
_ON_LABELS = ("labels_show_loss", "not_yet_recovered", "labels_doubt", "labels_hold")


def order(entry: Entry) -> tuple[object, ...]:
    """Sorts the most urgent first, and among those the worst harm."""
    level = wording.level(entry)
    return (
        level not in wording.URGENT,
        entry.performance.order if entry.performance else (),
        wording.rank(level),
    )


def status(entry: Entry) -> str:
    """Such as "Holding (estimated)"."""
    performance = entry.performance
    return wording.status(performance.status, performance.basis) if performance else f.ABSENT


def leading(entry: Entry) -> Sequence[Metric]:
    """The measured or estimated figures behind the status, the most telling first."""
    if not (performance := entry.performance):
        return []
    measured = performance.measured
    if performance.reference_flaws:
        return performance.reference_flaws
    if measured and performance.ground in _ON_LABELS:
        overall = [measure for measure in measured.failures if not measure.attribute]
        return (overall or measured.failures or measured.metrics)[:_MOST_NAMED]
    # An estimate that settles nothing is left to the evidence.
    expected = entry.impact.metrics[:_MOST_NAMED] if entry.impact and performance.status != "unknown" else []
    in_order = sorted(expected, key=lambda metric: metric.estimate - (metric.reference or 0))
    return in_order if performance.status == "holding" else in_order[:1]


def how_sure(entry: Entry, *, by_reports: bool = False) -> str:
    """What the status rests on, with its figures. `by_reports` says that report text gave labels."""
    if not (performance := entry.performance):
        return ""
    said = figures(entry, by_reports=by_reports) or _so_far(entry, by_reports=by_reports)
    return said if said and performance.ground in _SELF_EVIDENT else f"{_reason(performance)} {said}".strip()


def in_short(entry: Entry, *, by_reports: bool = False) -> str:
    """One figure where figures decide the status, and otherwise the reason."""
    if not (performance := entry.performance):
        return ""
    decisive = performance.ground in _SELF_EVIDENT
    return (decisive and figures(entry, by_reports=by_reports, most=1)) or _reason(performance)


def figures(entry: Entry, *, by_reports: bool = False, most: int = _MOST_NAMED) -> str:
    """The numbers behind the status as a sentence, if there are any."""
    if not (performance := entry.performance):
        return ""
    if performance.no_result and performance.ground in ("no_result", "some_no_result"):
        return no_result(performance.no_result)
    shown = leading(entry)[:most]
    stated = "; ".join(map(_stated, shown))
    if performance.reference_flaws:
        return f"On its labels, {stated}."
    if shown and performance.measured and isinstance(shown[0], Measure):
        return f"{source(performance.measured, by_reports=by_reports)}: {stated}."
    if shown:
        return f"Estimated without labels: {stated}."
    return readings(performance.readings) * (most > 1)


def source(measured: Measured, *, by_reports: bool = False) -> str:
    weeks = f" from {f.week_days(measured.first_week, measured.last_week)}" if measured.first_week else ""
    if by_reports:
        return f"Agreement with reports, on {f.count(measured.labelled, 'model-labelled image')}{weeks}"
    return f"Measured on {f.count(measured.labelled, 'labelled image')}{weeks}"


def title(metric: Metric, *, capital: bool = True) -> str:
    """Such as "Sensitivity where view is PA"."""
    text = metric.name
    if isinstance(metric, Measure):
        text += f" for {f.name(metric.of_class)}" * bool(metric.of_class)
        text += f" where {_subgroup(metric.attribute, metric.value)}" * bool(metric.attribute)
    return f.capital(text) if capital else text


def value(metric: Metric, number: float | None) -> str:
    return f.percent(number) if metric.is_share else f.number(number, 2)


def likely(metric: Metric) -> str:
    return f.between(metric.low, metric.high, lambda end: value(metric, end))


def readings(found: Readings | None) -> str:
    if found is None:
        return ""
    return (
        f"Either the share with the condition went from {f.percent(found.prevalence_before)} to "
        f"{f.percent(found.prevalence)}, or {found.metric} fell from {f.percent(found.metric_before)} to "
        f"{f.percent(found.metric_now)}."
    )


def no_result(found: NoResult) -> str:
    text = f"No result on {f.percent(found.share)} of images, against {f.percent(found.reference)} usually"
    if not found.attribute:
        return f"{text}."
    return (
        f"{text}, and on {f.percent(found.subgroup_share)} where {_subgroup(found.attribute, found.value)}."
    )


def evidence(entry: Entry, agreement: LabelAgreement | None) -> list[Block]:
    """All that labels and estimates say of one finding's performance."""
    performance, blocks = entry.performance, list[Block]()
    if performance and performance.measured:
        heading = "Agreement with reports" if agreement else "Performance measured on labels"
        blocks += [Heading(heading, minor=True), *_measured(performance.measured, agreement)]
        if performance.ground not in _ON_LABELS:
            blocks.append(Paragraph("These labels alone do not settle the status.", quiet=True))
    elif performance and performance.on_reference and not (entry.impact and entry.impact.metrics):
        heading = "Performance on the reference's labels"
        blocks += [Heading(heading, minor=True), *_measured(performance.on_reference, None)]
    return blocks + _observed(entry) + _expected(entry)


def label_origin(agreement: LabelAgreement) -> str:
    text = (
        f"{f.count(agreement.from_reports, 'label')} are model-labelled, from report text. The radiologist "
        "may have seen the product's result, so this is agreement with reports, and not accuracy."
    )
    agreed = agreement.both_positive + agreement.both_negative
    return text + f" They agree with people in {agreed:,} of {agreement.compared:,}." * bool(
        agreement.compared
    )


def _so_far(entry: Entry, *, by_reports: bool) -> str:
    """What labels show while they settle nothing, unless some are from before the change."""
    measured = (
        entry.performance.measured if entry.performance and entry.performance.status == "unknown" else None
    )
    if not measured or not measured.metrics or (measured.first_week or "") < (entry.onset or ""):
        return ""
    stated = "; ".join(map(_stated, measured.metrics[:_MOST_NAMED]))
    return f"The labels so far do not settle it. {source(measured, by_reports=by_reports)}: {stated}."


def _reason(performance: Performance) -> str:
    measured = performance.measured
    if performance.ground == "earlier_labels_hold" and measured and measured.last_week:
        return f"{performance.reason} The newest labels are from {f.week_days(measured.last_week)}."
    return performance.reason


def _stated(metric: Metric) -> str:
    measure = metric if isinstance(metric, Measure) else None
    bars = []
    if metric.reference is not None:
        where = f" in the {measure.against}" if measure and measure.against else ""
        bars.append(f"{value(metric, metric.reference)}{where}")
    if measure and measure.floor is not None:
        bars.append(f"a floor of {value(metric, measure.floor)}")
    text = f"{title(metric, capital=False)} is {'' if measure else 'about '}{value(metric, metric.estimate)}"
    text += f" (likely {likely(metric)})" * bool(likely(metric))
    return f"{text}, against {f.series(bars)}" if bars else text


def _figures(metric: Metric) -> tuple[str, ...]:
    shown = value(metric, metric.reference), value(metric, metric.estimate)
    return title(metric), *shown, likely(metric) or "Not known"


def _measured(measured: Measured, agreement: LabelAgreement | None) -> list[Block]:
    rows = [
        (*_figures(m), f"{m.cases:,}", "Worse" if m.worse else "Under the rest" if m.differs else "")
        for m in measured.metrics + measured.subgroups
    ]
    note = (
        f"{source(measured, by_reports=bool(agreement))}. The model missed {measured.missed:,}, "
        f"and flagged {measured.false_flags:,} wrongly."
    )
    if not measured.complete:
        note += " Labels reach only some scores, so sensitivity and specificity are at best as shown."
    blocks: list[Block] = [Paragraph(f"{note} {label_origin(agreement)}" if agreement else note)]
    if rows:
        blocks.append(
            Table(("Measure", "Reference", "Measured", "Likely range", "Images", "Note"), rows, "tnnnns")
        )
    if measured.failures and measured.disagreements:
        cases = ", ".join(measured.disagreements[:_MOST_CASES])
        blocks.append(
            Paragraph(f"Cases to read again, for \u201cshiftaudit locate\u201d: {cases}", quiet=True)
        )
    return blocks


def _metrics(metrics: Sequence[Metric], column: str) -> list[Block]:
    rows = list(map(_figures, metrics))
    return [Table(("Measure", "Reference", column, "Likely range"), rows, "tnnn")] if rows else []


def _observed(entry: Entry) -> list[Block]:
    if not (seen := entry.observed):
        return []
    whose = "the" if entry.recommendation else "this week's"
    note = f"{seen.labelled:,} of {whose} images, or {f.percent(seen.coverage)}, have a label. "
    if seen.concept_shift:
        note += "A score does not mean what it meant in the reference (concept shift). "
        note += "Ask whether diagnostic criteria or labelling differ."
    elif seen.concept_p_value is None:
        note += "They are too few to tell whether a score means what it meant in the reference."
    elif not entry.performance or entry.performance.status != "worse":
        note += "They show no change in what a score means."
    blocks: list[Block] = [Heading("Scores against diagnoses", minor=True), Paragraph(note)]
    measured = entry.performance and entry.performance.measured
    if not measured or measured.first_week != measured.last_week:  # Else it is on these very labels.
        shown = [metric for metric in seen.metrics if metric.is_share]
        blocks += _metrics(shown, "Measured" if entry.recommendation else "This week alone")
    if seen.calibration:
        caption = "The share with the condition at each score. Larger dots hold more cases."
        blocks.append(Figures([Figure("Calibration", charts.calibration(seen.calibration), caption)]))
    return blocks


def _expected(entry: Entry) -> list[Block]:
    if not (impact := entry.impact):
        return []
    blocks: list[Block] = [Heading("Performance estimated without labels", minor=True)]
    if impact.refusal:
        return [*blocks, Paragraph(f"No figures can be given. {f.sentence(impact.refusal)}")]
    note = "These figures are not measured."
    if impact.assumption:
        note += f" They hold only if this is true: {f.sentence(impact.assumption)}"
    if impact.overlap is not None and impact.weighting == "importance":
        note += f" {f.percent(impact.overlap)} of these images resemble some in the reference."
    blocks += [Paragraph(note), *_metrics(impact.metrics, "Estimated")]
    if (found := entry.performance and entry.performance.readings) and leading(entry):
        blocks.append(Paragraph(f"The share of flags alone has two readings. {readings(found)}", quiet=True))
    return blocks


def _subgroup(attribute: str, name: str) -> str:
    return f"{attribute.replace('_', ' ')} is {f.name(name)}"
