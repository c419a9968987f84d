"""For each product, the first thing that a reader asks: is it working, and how sure is that?"""

from shiftaudit.report import formats as f
from shiftaudit.report import harm, wording
from shiftaudit.report.document import Banner
from shiftaudit.report.model import Answer, Entry, Level, Report
from shiftaudit.report.performance import STATUSES, Performance
from shiftaudit.report.places import Place, by_product, findings, in_short, places_of

_LOSSES = {
    "sensitivity": "is missing more cases",
    "specificity": "is raising more false flags",
    "PPV": "is wrong in too many of its flags",
}
_Judged = list[tuple[Entry, Performance]]


def answers_of(report: Report) -> list[Answer]:
    """Worst first."""
    places = places_of(report)
    answers = [_answer(report, product, own, places) for product, own in by_product(places).items()]
    return sorted(answers, key=lambda answer: (STATUSES.index(answer.status), wording.rank(answer.level)))


def banner(answer: Answer) -> Banner:
    return Banner(wording.tone(answer.level, answer.status, answer.basis), answer.sentence, answer.how_sure)


def _answer(report: Report, product: str, own: list[Place], places: list[Place]) -> Answer:
    names = {name for place in own for name in (place.name, *(entry.site for entry in place.entries))}
    bearing = [*own, *(place for place in places if place.product is None and place.name in names)]
    levels: list[Level] = [place.level for place in bearing]
    level = wording.worst(levels + ["watch" for place in bearing if place.alarms])
    judged = [(entry, entry.performance) for place in own for entry in place.entries if entry.performance]
    if not judged:
        sentence = f"{f.capital(wording.subject(product))} is not being monitored."
        return Answer(
            product=product, status="unknown", basis="none", level=level, sentence=sentence, how_sure=""
        )
    # Among equals, a measurement says more than an estimate, and an alarm more than a quiet week.
    judged.sort(key=lambda pair: (pair[1].order[0], *harm.order(pair[0]), pair[1].basis != "measured"))
    entry, performance = judged[0]
    if performance.status != "worse" and _is_another_model(own):
        return Answer(
            product=product,
            status="unknown",
            basis="none",
            level=level,
            sentence=f"It is not known whether {wording.subject(product)} is working.",
            how_sure=f"{wording.EVENTS['parity']}, so no figure here is of the model in use.",
        )
    if performance.status == "holding":
        sure, basis = _sure_of_all(report, judged), min((p for _, p in judged), key=lambda p: p.doubt).basis
    else:
        sure, basis = f"{_which(judged)}{in_short(report, entry)}", performance.basis
    return Answer(
        product=product,
        status=performance.status,
        basis=basis,
        level=level,
        sentence=_sentence(product, judged, level, _counted(report)),
        how_sure=" ".join(
            filter(
                None, [sure, _unanswered(report, product, performance), _tally(judged, own, _counted(report))]
            )
        ),
    )


def _is_another_model(own: list[Place]) -> bool:
    return any(alarm.kind == "parity" for place in own for alarm in place.alarms)


def _unanswered(report: Report, product: str, performance: Performance) -> str:
    """Sensitivity and specificity say nothing of the images that got no result."""
    own = [one for one in report.arrivals if one.product == product]
    share = sum(one.failed + one.not_arrived for one in own) / max(sum(one.images for one in own), 1)
    said = performance.ground in ("no_result", "some_no_result")
    return f"It gave no result on {f.percent(share)} of images." * (
        share > performance.tolerance and not said
    )


def _counted(report: Report) -> str:
    """An addendum leaves out the scanners that have too few labels."""
    return "labelled scanners" if report.kind == "addendum" else "scanners"


def _which(judged: _Judged) -> str:
    """Names the finding that the figures or the reason are about, if they do not hold for all its like."""
    (entry, performance), alike = judged[0], _worst(judged)
    grounds = {one.performance.ground for one in alike if one.performance}
    if len(alike) == 1 or (performance.status, len(grounds)) == ("unknown", 1):
        return ""
    label, adjective = f.name(entry.label or ""), "weakest" if performance.status == "holding" else "worst"
    named = wording.named(entry.name, label) if len({e.name for e in alike}) > 1 else label
    return f"The {adjective} is {named}. "


def _worst(judged: _Judged) -> list[Entry]:
    """Those with the worst status. If some of them are in alarm, the sentence is about those."""
    status = judged[0][1].status
    alike = [entry for entry, performance in judged if performance.status == status]
    return [entry for entry in alike if entry.level in wording.URGENT and status != "holding"] or alike


def _sentence(product: str, judged: _Judged, level: Level, counted: str) -> str:
    (entry, performance), subject = judged[0], f.capital(wording.subject(product))
    where = _where(judged, counted)
    if performance.status == "unknown" and entry.level in wording.URGENT:
        return (
            f"An alarm is open {where}, and it is not known whether {wording.subject(product)} works there."
        )
    if performance.status == "unknown":
        return f"{f.capital(where)}, it is not known whether {wording.subject(product)} is working."
    if performance.status == "holding":
        measured = all(one.basis == "measured" for _, one in judged)
        verb = "is" if measured else "is estimated to be"
        if level in wording.URGENT:  # Its cause, such as a new threshold, may lie outside what was measured.
            return (
                f"An alarm is open on {wording.subject(product)}, though performance {verb} holding {where}."
            )
        return f"{subject} {verb} working {where}."
    if performance.ground == "no_result":
        return f"{subject} gives no result on too many images {where}."
    if performance.status == "at_risk":
        return f"{subject} may be failing {where}."
    if performance.ground == "not_yet_recovered":
        return f"{subject} did worse {where}, and is not known to have recovered."
    failure = next((metric.name for metric in harm.leading(entry)), "")
    return f"{subject} {_LOSSES.get(failure, 'is doing worse')} {where}."


def _where(judged: _Judged, counted: str) -> str:
    worst = _worst(judged)
    scanners = {entry.name for entry, _ in judged if entry.scope == "scanner"}
    names = list(dict.fromkeys(entry.name for entry in worst if entry.scope == "scanner"))
    if not names:
        text = "across the fleet" if worst[0].scope == "overall" else f"across {f.name(worst[0].name)}"
    elif len(names) == 1:
        text = f"on {f.name(names[0])}"
    elif len(names) == len(scanners):
        text = f"on both {counted}" if len(names) == 2 else f"on all {len(names):,} {counted}"
    else:
        text = f"on {len(names):,} of {len(scanners):,} {counted}"
    labels = list(dict.fromkeys(f.name(entry.label) for entry in worst if entry.label))
    if len(labels) < len({entry.label for entry, _ in judged if entry.label}) and labels:
        text += f" (for {findings(labels)})"
    return text


def _sure_of_all(report: Report, judged: _Judged) -> str:
    measured = sum(performance.basis == "measured" for _, performance in judged)
    if len(judged) in (1, measured):
        return f"{_which(judged)}{in_short(report, judged[0][0])}"
    blind = "A loss that leaves the scores looking the same shows only in labels."
    if measured:
        return (
            f"Labels show it for {measured:,} of {len(judged):,} results, and the rest are estimates. {blind}"
        )
    return f"This is not a measurement: nothing in the images or the scores points to a loss. {blind}"


def _tally(judged: _Judged, own: list[Place], counted: str) -> str:
    """Each scanner counts once, by its weakest finding. Nothing, if the sentence is about them all."""
    scanners = {place.name: place.weakest for place in own if place.scope == "scanner" and place.weakest}
    if scanners.keys() <= {entry.name for entry in _worst(judged)}:
        return ""
    return f"Of {len(scanners):,} {counted}: {wording.tally(scanners.values())}."
