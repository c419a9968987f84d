"""One place's trouble as a card, which answers in full, or as a line of a table."""

from collections.abc import Sequence

from shiftaudit.report import advice, answers, harm, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import Badge, Card, Link, Statement
from shiftaudit.report.model import Entry, Event, Report
from shiftaudit.report.places import Place, how_sure


def card(report: Report, place: Place, also: Sequence[Event] = ()) -> Card:
    """`also` is what else happened to the scanner."""
    entry = _leading(place)
    events = [*place.events, *also]
    facts = [("How sure", _how_sure(report, entry)), ("Why", answers.why(entry))] if entry else []
    facts.append(("Also" if entry else "What was seen", " ".join(f.sentence(e.detail) for e in events)))
    if place.mix:
        facts.append(("Share of images", "{1}, against {0} usually.".format(*answers.sides(place.mix))))
    steps = instructions(place)
    facts += [
        ("Who should act", f.series(list(dict.fromkeys(step.who for step in steps if step.who)))),
        ("What to do", " ".join(step.how for step in steps)),
    ]
    return Card(
        place.badge,
        link(place),
        title(place),
        answers.at_a_glance(entry) if entry else _since(place),
        [fact for fact in facts if fact[1]],
    )


def line(place: Place, also: Sequence[Event] = ()) -> tuple[Badge, Link, Statement]:
    """Status, where, and what with its instruction."""
    entry, lead = _leading(place), f"{title(place)}."
    said = [answers.harm_in_a_line(entry)] if entry else []
    if entry and entry.performance and wording.level(entry) == "clear":  # The badge says "No shift".
        lead, said = f"Performance is {harm.status(entry).lower()}.", [entry.performance.reason]
    if entry and entry.onset:
        said.insert(0, f"Since about {f.week_start(entry.onset)}.")
    said += [f.sentence(event.detail) for event in (*place.events, *also)]
    said += [str(step) for step in instructions(place) if step.who]
    return place.badge, link(place), Statement(lead, " ".join(said))


def link(place: Place) -> Link:
    """It names the findings that are as bad as the worst."""
    entry = _leading(place)
    urgent = [e for e in place.entries if e.level in wording.URGENT]
    alike = urgent or [e for e in place.entries if entry and wording.level(e) == wording.level(entry)]
    labels = [f.name(e.label) for e in alike if e.label]
    return place.link(labels if urgent or len(labels) < len(place.entries) else [])


def title(place: Place) -> str:
    if entry := _leading(place):
        return answers.title(entry)
    if place.mix:
        return wording.EPISODES["scanner_mix"]
    if place.events:
        return wording.EVENTS[place.events[0].kind]
    return f"{place.alarms[0].what}: still open, though this week alone is no alarm"


def instructions(place: Place) -> list[advice.Instruction]:
    entry = _leading(place)
    steps = [advice.instruction(entry)] if entry else [advice.SCANNER_MIX] * bool(place.mix)
    steps += [advice.EVENTS[e.kind] for e in place.events if e.level in wording.URGENT or not entry]
    return list(dict.fromkeys(steps)) or [advice.EVENTS.get(place.alarms[0].kind, advice.UNSEEN)]


def _how_sure(report: Report, entry: Entry) -> str:
    unknown = entry.performance and entry.performance.status == "unknown"
    return f"Performance is not known. {how_sure(report, entry)}" if unknown else how_sure(report, entry)


def _leading(place: Place) -> Entry | None:
    """The worst finding, unless an event or an earlier alarm is what matters here."""
    if not place.entries:
        return None
    if place.entries[0].level in wording.URGENT:
        return place.entries[0]
    entry = min(place.entries, key=lambda entry: wording.rank(wording.level(entry)))
    outranked = any(wording.rank(event.level) < wording.rank(wording.level(entry)) for event in place.events)
    if outranked or place.alarms:
        return None
    return place.entries[0] if wording.level(entry) == "clear" else entry


def _since(place: Place) -> list[tuple[str, str]]:
    raised = min((alarm.raised for alarm in place.alarms if alarm.level != "alarm"), default=None)
    return [(f"Week it was raised ({f.short_week(raised)})", f.day(f.monday(raised)))] if raised else []
