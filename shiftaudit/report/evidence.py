"""The evidence behind one finding."""

from shiftaudit.report import answers, charts, harm, wording
from shiftaudit.report import formats as f
from shiftaudit.report.charts import Sides
from shiftaudit.report.document import Block, Bullets, Facts, Figure, Figures, Heading, Paragraph, Table
from shiftaudit.report.model import Entry, Report
from shiftaudit.report.performance import Metric

_MOST_CLASSES = 6


def evidence(report: Report, entry: Entry) -> list[Block]:
    own_baseline = report.kind != "comparison" and not entry.new_scanner
    sides = ("Baseline" if own_baseline else "Reference", "Target" if report.kind == "comparison" else "Now")
    rows = (
        _snapshots(entry, report.threshold if entry.threshold is None else entry.threshold, sides),
        _trends(entry),
    )
    if entry.label and wording.level(entry) == "clear":
        # Charts for every quiet label of every scanner would bury the rest.
        rows = ([], [])
    return [
        *([Bullets(entry.notices)] if entry.notices else []),
        *harm.evidence(entry),
        *_observed(entry),
        *_samples(entry, sides),
        *(Figures(figures) for figures in rows if figures),
        *_prevalence(entry, sides),
        *_causes(entry, sides),
        *_impact(entry),
        *_tests(entry),
    ]


def _samples(entry: Entry, sides: Sides) -> list[Block]:
    rows = [
        (side, f.days(s.first_day, s.last_day), f"{s.images:,}", f"{s.patients:,}", f.percent(s.flag_rate))
        for side, s in zip(sides, (entry.reference, entry.target), strict=True)
        if s
    ]
    return [Table(("Data", "Dates", "Images", "Patients", "Flagged"), rows, "stnnn")] if rows else []


def _snapshots(entry: Entry, threshold: float, sides: Sides) -> list[Figure]:
    figures = []
    if entry.reference and entry.target and wording.level(entry) != "waiting":
        before, after = entry.reference.score_shares, entry.target.score_shares
        classes = [name for name in before if name in after]
        for name in [classes[c] for c in wording.shown_classes(classes)][:_MOST_CLASSES]:
            chart = charts.scores(before[name], after[name], threshold if len(classes) <= 2 else None, sides)
            line = (
                f" Dashed: {'an assumed' if entry.threshold_assumed else 'the operating'} threshold."
                if len(classes) <= 2
                else ""
            )
            figures.append(
                Figure(
                    f"Scores for \u201c{f.name(name)}\u201d", chart, f"Share of images at each score.{line}"
                )
            )
    if (found := entry.prevalence) and wording.trusted_prevalence(entry):
        for c in wording.shown_classes(found.classes)[:_MOST_CLASSES]:
            chart = charts.interval(found.reference[c], found.estimate[c], found.low[c], found.high[c], sides)
            caption = (
                f"Estimated, with its interval: {f.percent(found.low[c])} to {f.percent(found.high[c])}."
            )
            figures.append(Figure(f"Prevalence of \u201c{f.name(found.classes[c])}\u201d", chart, caption))
    if entry.map:
        caption = "Like images lie close. Any shift runs across; a slight one appears by chance."
        figures.append(Figure("Map of the images", charts.scatter(entry.map, sides), caption))
    return figures


def _trends(entry: Entry) -> list[Figure]:
    upgrades = [week.week for week in entry.trend if week.upgraded]
    figures = []

    def add(
        title: str, caption: str, values: list[float | None], baseline: float | None, shares: bool
    ) -> None:
        if sum(value is not None for value in values) > 1:
            by_week = {week.week: value for week, value in zip(entry.trend, values, strict=True)}
            chart = charts.trend(
                by_week, shares=shares, baseline=baseline, onset=entry.onset, upgrades=upgrades
            )
            figures.append(Figure(title, chart, caption))

    usual = entry.reference.flag_rate if entry.reference else None
    add("Flag rate by week", "Share of images flagged.", [w.flag_rate for w in entry.trend], usual, True)
    add("Image shift by week", "In standard deviations.", [w.image_shift for w in entry.trend], None, False)
    if (found := entry.prevalence) and wording.trusted_prevalence(entry):
        c = answers.most_moved(found)
        values = [
            week.prevalence[c]
            if len(week.prevalence or ()) == len(found.classes)
            and week.prevalence
            and week.verdict in ("none", "prevalence")
            else None
            for week in entry.trend
        ]
        caption = f"Of \u201c{f.name(found.classes[c])}\u201d, in weeks with no other shift."
        add("Estimated prevalence by week", caption, values, found.reference[c], True)
    return figures


def _prevalence(entry: Entry, sides: Sides) -> list[Block]:
    found = entry.prevalence
    if not found or (wording.trusted_prevalence(entry) and len(found.classes) <= _MOST_CLASSES):
        return []
    blocks: list[Block] = [Heading("Prevalence", minor=True)]
    if wording.distorted(entry.verdict):
        return [*blocks, Paragraph(answers.prevalence(entry))]
    if not found.reliable:
        blocks.append(Paragraph(f"{answers.prevalence(entry)} Take the range as a rough guide only."))
    rows = [
        (
            f.name(found.classes[c]),
            f.percent(found.reference[c]),
            f"{f.percent(found.low[c])} to {f.percent(found.high[c])}",
        )
        for c in wording.shown_classes(found.classes)
    ]
    return [*blocks, Table(("Class", sides[0], "Interval" if found.reliable else "Rough range"), rows, "tnn")]


def _causes(entry: Entry, sides: Sides) -> list[Block]:
    if not (found := entry.explanation) or not (found.causes or found.origin):
        return []
    rows = [
        (
            f"{f.name(cause.name.replace('_', ' '))} ({cause.kind})",
            f.name(cause.before),
            f.name(cause.after),
            f.number(cause.effect_size, 2),
            f.p_value(cause.p_value),
            f.percent(cause.explained),
        )
        for cause in found.causes
    ]
    blocks: list[Block] = [
        Heading("Likely causes" if found.origin else "Attributes that changed", minor=True)
    ]
    if rows:
        blocks.append(Table(("Attribute", *sides, "Effect", "p-value", "Explains"), rows, "tttnnn"))
    if found.unexplained is not None:
        text = f"{f.percent(found.unexplained)} of the image shift is unexplained."
        if any(cause.explained is None for cause in found.causes):
            text += " That may be due to a cause with no figure, whose share cannot be measured."
        blocks.append(Paragraph(text, quiet=True))
    if found.typical_cases:
        cases = ", ".join(found.typical_cases)
        blocks.append(
            Paragraph(f"Typical cases, for \u201cshiftaudit locate\u201d on site: {cases}", quiet=True)
        )
    return blocks if len(blocks) > 1 else []


def _metrics(metrics: list[Metric], before: str, after: str) -> list[Block]:
    rows = [
        (
            harm.title(m),
            harm.value(m.name, m.reference),
            harm.value(m.name, m.estimate),
            f"{harm.value(m.name, m.low)} to {harm.value(m.name, m.high)}",
        )
        for m in metrics
    ]
    return [Table(("Measure", before, after, "Interval"), rows, "tnnn")] if rows else []


def _impact(entry: Entry) -> list[Block]:
    blocks: list[Block] = []
    if impact := entry.impact:
        blocks.append(Heading("Expected performance, without labels", minor=True))
        if impact.refusal:
            blocks.append(Paragraph(f"No figures can be given. {f.sentence(impact.refusal)}"))
        else:
            blocks += _metrics(impact.metrics, "Reference", "Expected")
        notes = (
            []
            if impact.refusal
            else [
                f"It assumes this: {impact.assumption}"
                if impact.assumption
                else "From the labelled reference."
            ]
        )
        if impact.overlap is not None:
            notes.append(f"Overlap with the reference: {f.percent(impact.overlap)}.")
        if impact.effective_size is not None:
            notes.append(f"Effective sample size: {f.number(impact.effective_size)}.")
        if impact.labels_needed:
            notes.append(f"About {f.count(impact.labels_needed, 'labelled case')} would settle it.")
        blocks.append(Paragraph(" ".join(notes), quiet=not impact.refusal))
    if correction := entry.correction:
        text = f"Not recommended. {f.sentence(correction.refusal)}"
        if not correction.refusal and correction.kind == "realignment":
            text = (
                f"A threshold of {correction.raw_threshold:.3g} would restore the validated operating point. "
                "It is provisional until labels confirm it. The model itself has not been altered."
            )
        elif not correction.refusal:
            text = (
                "The scores can be corrected for the new prevalence. The model itself has not been altered."
            )
            if correction.threshold is not None:
                text += f" On corrected scores, a threshold of {correction.threshold:.3g}"
                text += " flags the same images as today."
            if correction.raw_threshold is not None:
                text += f" On the model's own scores, {correction.raw_threshold:.3g}"
                text += " flags at the same risk as before."
        if correction.flagged_after is not None:
            after, now = f.percent(correction.flagged_after), f.percent(correction.flagged_now)
            text += f" It would flag {after} of images, against {now} now."
        if more := correction.more_patients_a_week:
            text += f" That is about {f.rate(abs(more))} {'more' if more > 0 else 'fewer'} patients a week."
        blocks += [Heading("Recalibration", minor=True), Paragraph(text)]
    return blocks


def _observed(entry: Entry) -> list[Block]:
    if not (seen := entry.observed):
        return []
    note = f"From {f.count(seen.labelled, 'labelled case')}, {f.percent(seen.coverage)} of all. "
    note += f"Weighting: {f.sentence(seen.weighting)} {answers.concept(seen).meaning}"
    if seen.concept_p_value is not None:
        note += f" The test's p-value is {f.p_value(seen.concept_p_value)}."
    blocks = [
        Heading("Scores against diagnoses", minor=True),
        *([] if entry.performance else _metrics(seen.metrics, "Reference", "Measured")),
        Paragraph(note, quiet=True),
    ]
    if seen.calibration:
        caption = "Share truly positive at each score. Larger dots hold more cases."
        blocks.append(Figures([Figure("Calibration", charts.calibration(seen.calibration), caption)]))
    return blocks


def _tests(entry: Entry) -> list[Block]:
    rows = [
        (
            f"{test.question} ({test.name})",
            f.number(test.effect_size, 2),
            f.p_value(test.p_value),
            f.p_value(test.threshold),
            "Part" if test.threshold is None else "Yes" if test.p_value <= test.threshold else "No",
        )
        for test in entry.tests
    ]
    facts = [
        ("Rule", f.sentence(entry.rule)),
        ("Compared with", f.sentence(entry.compared_with)),
        ("Could have missed", answers.detectable(entry) if wording.level(entry) != "clear" else ""),
    ]
    return [
        Heading("How the verdict was reached", minor=True),
        *([Table(("Test", "Effect (SD)", "p-value", "Limit", "Below limit"), rows, "tnnnn")] if rows else []),
        Facts([fact for fact in facts if fact[1]]),
    ]
