"""The evidence of a shift in one finding: the samples, the charts, the causes and the tests."""

from shiftaudit.report import answers, charts, wording
from shiftaudit.report import formats as f
from shiftaudit.report.charts import Legend
from shiftaudit.report.document import Block, Bullets, Figure, Figures, Heading, Paragraph, Table
from shiftaudit.report.model import Entry, Report

_MOST_CLASSES = 6
_QUESTIONS = {
    "overall": "Is there strong evidence of a shift?",
    "prevalence": "Does the share with the condition differ?",
    "unexplained": "Is there a difference that disease rates do not explain?",
    "covariate": "Do the images differ?",
    "features": "Do the images look different?",
    "outputs": "Do the scores differ in a way that disease rates do not explain?",
    "prevalence_despite_images": "Does the share with the condition differ too?",
    "adjusted_features": "Do the images look different, allowing for disease rates?",
}
"""For the tests whose own question is in a statistician's words."""


def evidence(report: Report, entry: Entry) -> list[Block]:
    own_baseline = report.kind != "comparison" and not entry.new_scanner
    legend = ("Baseline" if own_baseline else "Reference", "Here" if report.kind == "comparison" else "Now")
    figures = _snapshots(entry, legend) + _trends(entry)
    return [
        *_samples(entry, legend),
        *([Bullets(entry.notices)] if entry.notices else []),
        *([Figures(figures)] if figures else []),
        *_prevalence(entry, legend),
        *_causes(entry, legend),
        *_tests(entry),
    ]


def _samples(entry: Entry, legend: Legend) -> list[Block]:
    if not entry.reference or not entry.target:
        return []
    days = entry.target.first_day and f.days(entry.target.first_day, entry.target.last_day)
    rows = [
        (side, which, f"{s.images:,}", f"{s.patients:,}", f.percent(s.flag_rate))
        for side, which, s in zip(
            legend, (entry.compared_with, days or ""), (entry.reference, entry.target), strict=True
        )
    ]
    table = Table(("Data", "Which", "Images", "Patients", "Flagged"), rows, "stnnn")
    return [Heading("What was compared", minor=True), table]


def _snapshots(entry: Entry, legend: Legend) -> list[Figure]:
    figures = []
    if entry.reference and entry.target and entry.verdict != "insufficient_data":
        before, after = entry.reference.score_shares, entry.target.score_shares
        classes = [name for name in before if name in after]
        threshold = entry.threshold if len(classes) <= 2 else None
        caption = "The share of images at each score."
        if threshold is not None:
            caption += (
                f" The dashed line is the {'assumed ' * entry.threshold_assumed}threshold, {threshold:.3g}."
            )
        for c in wording.shown_classes(classes)[:_MOST_CLASSES]:
            chart = charts.scores(before[classes[c]], after[classes[c]], threshold, legend)
            figures.append(Figure(f"Scores for {answers.condition(entry, classes, c)}", chart, caption))
    if (found := entry.prevalence) and wording.trusted_prevalence(entry):
        for c in wording.shown_classes(found.classes)[:_MOST_CLASSES]:
            chart = charts.interval(
                found.reference[c], found.estimate[c], found.low[c], found.high[c], legend
            )
            likely = f.between(found.low[c], found.high[c])
            caption = "Estimated from the scores." + f" Likely {likely}." * bool(likely)
            figures.append(Figure(f"Share with {answers.condition(entry, found.classes, c)}", chart, caption))
    if entry.map and entry.verdict != "none":
        caption = "Each mark is an image. The further the two clouds lie apart, the more the images differ."
        figures.append(Figure("Map of the images", charts.scatter(entry.map, legend), caption))
    return figures


def _trends(entry: Entry) -> list[Figure]:
    upgrades = [week.week for week in entry.trend if week.upgraded]
    figures = []

    def add(
        title: str, caption: str, values: list[float | None], baseline: float | None, *, shares: bool = True
    ) -> None:
        if sum(value is not None for value in values) > 1:
            by_week = {week.week: value for week, value in zip(entry.trend, values, strict=True)}
            chart = charts.trend(
                by_week, shares=shares, baseline=baseline, onset=entry.onset, upgrades=upgrades
            )
            figures.append(Figure(title, chart, caption))

    measured = entry.performance and entry.performance.measured
    held_to = {m.name: m.reference for m in measured.metrics} if measured else {}
    caption = "On the labels that each week's report had."
    add("Sensitivity by week", caption, [w.sensitivity for w in entry.trend], held_to.get("sensitivity"))
    usual = entry.reference.flag_rate if entry.reference else None
    add("Images flagged by week", "As a share of those scored.", [w.flag_rate for w in entry.trend], usual)
    caption = "How far the images have moved. At 1, it is as far as they usually vary."
    add("Image shift by week", caption, [w.image_shift for w in entry.trend], None, shares=False)
    if (found := entry.prevalence) and wording.trusted_prevalence(entry):
        c = answers.most_moved(found)
        values = [
            week.prevalence[c]
            if week.prevalence
            and len(week.prevalence) == len(found.classes)
            and week.verdict in ("none", "prevalence")
            else None
            for week in entry.trend
        ]
        title = f"Share with {answers.condition(entry, found.classes, c)} by week"
        add(title, "Estimated, in weeks with no other shift.", values, found.reference[c])
    return figures


def _prevalence(entry: Entry, legend: Legend) -> list[Block]:
    found = entry.prevalence
    charted = wording.trusted_prevalence(entry) and found and len(found.classes) <= _MOST_CLASSES
    if not found or charted or entry.verdict == "none" or wording.distorted(entry.verdict):
        return []
    blocks: list[Block] = [Heading("Share with the condition (prevalence)", minor=True)]
    if not found.reliable:
        blocks.append(Paragraph(f"{answers.prevalence(entry)} Take the range as a rough guide only."))
    rows = [
        (
            f.capital(answers.condition(entry, found.classes, c)),
            f.percent(found.reference[c]),
            f.between(found.low[c], found.high[c]) or "Not known",
        )
        for c in wording.shown_classes(found.classes)
    ]
    return [
        *blocks,
        Table(("Class", legend[0], "Likely range" if found.reliable else "Rough range"), rows, "tnn"),
    ]


def _causes(entry: Entry, legend: Legend) -> list[Block]:
    if not (found := entry.explanation) or not (found.causes or found.typical_cases):
        return []
    rows = [
        (
            f.capital(f.name(c.name.replace("_", " "))),
            *answers.sides(c),
            f.percent(c.explained),
        )
        for c in found.causes
    ]
    blocks: list[Block] = [Heading("Likely causes" if found.origin else "What else differs", minor=True)]
    if rows:
        blocks.append(Table(("Attribute", *legend, "Explains"), rows, "tttn"))
    notes = []
    if found.unexplained and any(cause.explained for cause in found.causes):
        notes.append(f"That leaves {f.percent(found.unexplained)} of the image shift unexplained.")
    elif found.unexplained:
        notes.append("No header accounts for the image shift.")
    if any(cause.on_every_image and cause.explained is not None for cause in found.causes):
        notes.append("A header that changed on every image is given the share that the others leave.")
    if any(cause.kind == "image" for cause in found.causes):
        notes.append("Properties of the pixels show how the images differ, not why, and so have no share.")
    if found.typical_cases:
        notes.append(f"Typical cases, for \u201cshiftaudit locate\u201d: {', '.join(found.typical_cases)}")
    return [*blocks, Paragraph(" ".join(notes), quiet=True)] if notes else blocks


def _tests(entry: Entry) -> list[Block]:
    rows = [
        (
            _QUESTIONS.get(test.name, test.question),
            "Yes" if test.p_value <= test.threshold else "No",
            f.chance(test.p_value),
            f.chance(test.threshold),
        )
        for test in entry.tests
        if test.threshold is not None
    ]
    if not rows:
        return []
    return [
        Heading("Tests for a shift", minor=True),
        Table(("Question", "Answer", "By chance", "Limit"), rows, "tsnn"),
        Paragraph(
            "\u201cBy chance\u201d is how often such a difference would appear if nothing had changed (the "
            "p-value). The answer is yes when that is rarer than the limit.",
            quiet=True,
        ),
    ]
