"""Give a report and its standing what each needs of the other, so that every output says the same."""

from collections.abc import Iterator

from shiftaudit.archive.standing import Episode, FleetStanding, MeasuredFinding
from shiftaudit.report import advice, wording
from shiftaudit.report.model import Alarm, Entry, Event, Report
from shiftaudit.report.places import measured_together, places_of, scanners_behind
from shiftaudit.report.products import answers_of


def brief(report: Report, standing: FleetStanding) -> tuple[Report, FleetStanding]:
    """The report gains its open alarms and each product's answer. The standing gains what the index shows."""
    # A product's findings on one scanner share the instruction of the worst, as they share one review.
    places = places_of(report)
    worst = {(p.scope, p.name, p.product): p.entries[0] for p in places if p.entries}
    events: dict[tuple[str, str | None], Event] = {
        (event.kind, event.product): event for event in report.events
    }
    alarms, episodes = [], []
    for episode in standing.episodes:
        kind, subject, product, label = episode.topic
        scope, name = standing.place(episode)
        product = product and standing.products.get(product, product)
        action = str(_instruction(episode, worst.get((scope, name, product))))
        if not subject and (kind, product) in events:
            name = events[kind, product].name
        episodes.append(episode.model_copy(update={"action": action}))
        alarms.append(
            Alarm(
                kind=kind,
                scope=scope,
                name=name,
                product=product,
                label=label,
                level=episode.level,
                raised=episode.raised,
                onset=episode.onset,
                what=episode.what,
                action=action,
            )
        )
    report = report.model_copy(update={"alarms": alarms})
    report = report.model_copy(update={"answers": answers_of(report)})
    weakest = {(p.name, p.product): p.weakest for p in places if p.scope == "scanner" and p.weakest}
    upgraded = {event.name for event in report.events if event.kind == "software_upgrade"}
    return report, standing.model_copy(
        update={
            "episodes": episodes,
            "answers": report.answers,
            "upgraded": [key for key, scanner in standing.scanners.items() if scanner.name in upgraded],
            "unproven": [pair for pair, one in weakest.items() if one.status != "holding"],
            "measured": [
                pair for pair, one in weakest.items() if (one.status, one.basis) == ("holding", "measured")
            ],
            "readings": list(_readings(report)),
        }
    )


def _instruction(episode: Episode, entry: Entry | None) -> advice.Instruction:
    if episode.topic.kind in advice.EVENTS:
        return advice.EVENTS[episode.topic.kind]
    if episode.level not in wording.URGENT:
        return advice.UNSEEN
    if episode.topic.kind == "scanner_mix":
        return advice.SCANNER_MIX
    return advice.instruction(entry) if entry else advice.UNSEEN


def _readings(report: Report) -> Iterator[MeasuredFinding]:
    """Of a product with many findings, a scanner's are kept only where labels show a loss."""
    for entry in [*measured_together(report), *(e for e in report.findings if e.scope == "scanner")]:
        performance = entry.performance
        if not performance or not (measured := performance.measured) or not measured.complete:
            continue
        if entry.scope != "scanner" or not entry.label or measured.failures:
            metrics = [m for m in measured.metrics if m.name in ("sensitivity", "specificity")]
            yield MeasuredFinding(
                product=entry.product,
                label=entry.label,
                scanner=entry.name if entry.scope == "scanner" else None,
                week=str(measured.last_week or report.week),
                scanners=scanners_behind(report, entry),
                worse=bool(measured.failures),
                shares={m.name: round(m.estimate, 4) for m in metrics if not m.of_class},
            )
