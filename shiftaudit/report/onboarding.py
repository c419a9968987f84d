"""Page one of a comparison: may the model go live at each site, and if not, why, and who should act."""

from dataclasses import replace

from shiftaudit.report import advice, answers, cards, harm, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import Badge, Banner, Block, Heading, Paragraph, Statement, Table
from shiftaudit.report.model import Entry, Report
from shiftaudit.report.performance import RECOMMENDATIONS
from shiftaudit.report.places import Place, in_short, places_of

_MOST_SITES_NAMED = 2


def question(report: Report) -> str:
    """The comparison's title."""
    sites = [_site(name) for name in dict.fromkeys(e.name for e in report.findings if e.scope == "site")]
    where = f.series(sites) if len(sites) <= _MOST_SITES_NAMED else f"{len(sites):,} sites"
    return f"Can {f.name(report.provenance.model_name) or 'the model'} go live at {where}?"


def distinct(places: list[Place]) -> list[Place]:
    """Without a site that is all one scanner, or a whole that is all one site: their evidence is the same."""
    sites = [place for place in places if place.scope == "site"]
    return [
        place
        for place in places
        if place.scope == "scanner"
        or len(sites if place.scope == "overall" else _scanners(place, places)) > 1
    ]


def banners(report: Report) -> list[Banner]:
    """The recommendation for each site, worst first."""
    places = places_of(report)
    sites = sorted((place for place in places if place.scope == "site"), key=_rank)
    return [_banner(report, site, places) for site in sites]


def overview(report: Report, places: list[Place]) -> list[Block]:
    blocks: list[Block] = [*banners(report)]
    whole, sites = ([place for place in places if place.scope == scope] for scope in ("overall", "site"))
    if _rank(whole[0]) < min(map(_rank, sites)):
        entry = _deciding(whole[0])
        together = f"With all sites' images taken together, performance is {harm.status(entry).lower()}."
        blocks.append(Paragraph(f"{together} {in_short(report, entry)} One site alone may account for that."))
    parts = sorted((p for p in places if p.scope == "scanner"), key=lambda p: _order(_deciding(p)))
    # A loss may show in a site's images together, and in none of its scanners' alone.
    worst = min([parts[0], *sites], key=_rank)
    if _deciding(worst).recommendation != "proceed" or worst.level != "clear":
        deciding = replace(worst, entries=sorted(worst.entries, key=_order))
        blocks += [Heading("The main reason"), cards.card(report, deciding)]
    rows = [(_badge(p), p.link(), _gist(p)) for p in parts]
    if len(rows) > 1:
        columns = ("Advice", "Scanner", "What was found, and what to do")
        blocks += [Heading("Each scanner"), Table(columns, rows, "sst")]
    return blocks


def _site(name: str) -> str:
    return "the unnamed site" if name == "Unknown site" else f.name(name)


def _order(entry: Entry) -> tuple[object, ...]:
    return RECOMMENDATIONS.index(entry.recommendation or "check_first"), *harm.order(entry)


def _rank(place: Place) -> int:
    return RECOMMENDATIONS.index(_deciding(place).recommendation or "check_first")


def _deciding(place: Place) -> Entry:
    return min(place.entries, key=_order)


def _scanners(site: Place, places: list[Place]) -> list[Place]:
    return [place for place in places if place.scope == "scanner" and place.entries[0].site == site.name]


def _badge(place: Place) -> Badge:
    """Coloured by the level, and green only for a scanner that may go live."""
    recommendation = _deciding(place).recommendation or "check_first"
    weakest = place.weakest if recommendation == "proceed" else None
    tone = wording.tone(place.level, *wording.claim(weakest))
    return Badge(tone, wording.RECOMMENDATIONS[recommendation])


def _banner(report: Report, place: Place, places: list[Place]) -> Banner:
    entry, name = _deciding(place), _site(place.name)
    performance = entry.performance
    cases = f.count(performance.cases_to_read, "case") if performance and performance.cases_to_read else None
    advised = {
        "hold": f"do not go live at {name}",
        "check_first": f"have {cases} read before going live at {name}"
        if cases
        else f"it is not known whether it works at {name}",
        "proceed": f"it can go live at {name}",
    }[entry.recommendation or "check_first"]
    # The site's own figures would blend a failing scanner's with the others'.
    scanners = _scanners(place, places)
    held = [_deciding(one) for one in scanners if _deciding(one).recommendation == "hold"]
    cause = min(held, key=_order) if held and len(scanners) > 1 else entry
    own = not cause.performance or cause.recommendation_reason == cause.performance.reason
    reason = in_short(report, cause) if own else cause.recommendation_reason
    if cause is not entry:
        reason = f"It is held for {wording.named(cause.name, f.name(cause.label or ''))}. {reason}"
    elif entry.label and entry.recommendation != "proceed":
        reason = f"For {f.name(entry.label)}: {reason}"
    badge = _badge(place)
    urgent = [one.level for one in scanners if one.level in wording.URGENT]
    level = wording.worst(urgent) if urgent else badge.level
    return Banner(level, f"{badge.text}: {advised}.", reason)


def _gist(place: Place) -> Statement:
    entry = _deciding(place)
    label = f" ({f.name(entry.label)})" if entry.label and entry.recommendation != "proceed" else ""
    step = advice.instruction(entry)
    said = answers.harm_in_a_line(entry) + f" {step}" * bool(step.who)
    return Statement(f"{answers.title(entry)}{label}.", said)
