"""The evidence on each place. Trouble is set out in full, and a quiet finding takes a line."""

from collections.abc import Iterator, Sequence

from shiftaudit.report import advice, answers, cards, harm, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import (
    Block,
    Cell,
    Facts,
    Heading,
    Link,
    Paragraph,
    Row,
    Section,
    Table,
)
from shiftaudit.report.evidence import evidence
from shiftaudit.report.model import Entry, Report
from shiftaudit.report.performance import Measured
from shiftaudit.report.places import Place, agreement_of, by_product, how_sure, measured_together

_MOST_IN_FULL = 2
"""Of one place's findings, and only if they differ: when a scanner changes, all say much the same."""
_MOST_PLACES_PRINTED, _MOST_LINES_PRINTED = 12, 300


def sections(report: Report, places: list[Place]) -> list[Block]:
    """By product, worst first."""
    shown = [place for place in places if place.entries]
    loud = [place for place in shown if _is_loud(place.entries[0])][:_MOST_PLACES_PRINTED]
    few = sum(len(place.entries) for place in shown if len(place.entries) > 1) <= _MOST_LINES_PRINTED
    blocks: list[Block] = []
    for product, own in by_product(shown).items():
        named = wording.product_name(product)
        blocks.append(Heading(f"Evidence on {f.name(named)}" if named else "Evidence"))
        blocks += _pooled(report, product)
        for place in own:
            opened = place in loud or len(shown) == 1
            blocks.append(
                Section(
                    anchor=place.anchor,
                    title=f.name(place.name),
                    aside="whole site" * (place.scope == "site"),
                    gist=_gist(place),
                    badge=place.badge,
                    blocks=list(_contents(report, place)),
                    folded=not opened,
                    printed=opened or (few and len(place.entries) > 1),
                )
            )
    return blocks


def pooled_row(measured: Measured) -> list[Cell]:
    """Labelled images, missed cases, and sensitivity and specificity with their likely ranges."""
    overall = {m.name: m for m in measured.metrics if not m.of_class}
    bound = "" if measured.complete else "at most "
    shares: list[Cell] = [
        Link(f"{bound}{f.percent(m.estimate)}", "", harm.likely(m)) if (m := overall.get(name)) else f.ABSENT
        for name in ("sensitivity", "specificity")
    ]
    return [f"{measured.labelled:,}", f"{measured.missed:,}", *shares]


def _is_loud(entry: Entry) -> bool:
    return entry.level in wording.URGENT or entry.recommendation == "hold"


def _gist(place: Place) -> str:
    entry = place.entries[0]
    cases = entry.performance and entry.performance.cases_to_read
    to_read = f"; {f.count(cases, 'case')} to read" if cases else ""
    if len(place.entries) == 1:
        return f"Performance: {harm.status(entry).lower()}{to_read}"
    return f"Findings: {wording.tally(place.performances)}{to_read}"


def _contents(report: Report, place: Place) -> Iterator[Block]:
    steps = (
        cards.instructions(place) if _is_loud(place.entries[0]) else [advice.instruction(place.entries[0])]
    )
    # The newest weekly report knows more than an addendum, and a comparison advises site by site.
    if report.kind != "addendum" and (report.kind, place.scope) != ("comparison", "overall"):
        yield Facts([("What to do", " ".join(map(str, steps)))])
    if len(place.entries) == 1:
        yield from _in_full(report, place.entries[0])
        return
    rows: list[Row] = [
        (
            f.name(e.label or ""),
            wording.badge(wording.level(e), *wording.claim(e.performance)),
            harm.status(e),
            *_flag_rates(e),
        )
        for e in place.entries
    ]
    before = "reference" if report.kind == "comparison" else "baseline"
    table = Table(("Finding", "Status", "Performance", f"Flagged in {before}", "Flagged"), rows, "tssnn")
    unlike = {(e.verdict, harm.status(e)): e for e in reversed(place.entries) if _is_loud(e)}
    in_full = sorted(unlike.values(), key=harm.order)[:_MOST_IN_FULL]
    for entry in in_full:
        yield Heading(f"Finding: {f.name(entry.label or '')}", minor=True)
        yield from _in_full(report, entry)
    yield from [Heading("Every finding", minor=True)] * bool(in_full)
    yield table
    if not in_full:
        yield Paragraph(f"Compared with: {f.sentence(place.entries[0].compared_with)}", quiet=True)


def _flag_rates(entry: Entry) -> Iterator[str]:
    return (f.percent(side.flag_rate if side else None) for side in (entry.reference, entry.target))


def _in_full(report: Report, entry: Entry) -> list[Block]:
    on_labels = harm.evidence(entry, agreement_of(report, entry))
    status = f"{harm.status(entry)}. {how_sure(report, entry)}" if entry.performance else ""
    if report.kind == "addendum":  # The evidence of a shift is in the week's report.
        return [Facts([("Performance", status)]), *on_labels]
    urgent, quiet = entry.level in wording.URGENT, entry.verdict == "none" and not _is_loud(entry)
    refusal = entry.correction.refusal if entry.correction and urgent and entry.scope == "scanner" else ""
    facts = [
        ("What was found", f"{answers.title(entry)}."),
        ("Performance", status),
        ("Why", answers.why(entry)),
        ("Workload", answers.workload(entry) if urgent else ""),
        (
            "Prevalence",
            answers.prevalence(entry) if wording.distorted(entry.verdict) and not entry.observed else "",
        ),
        ("Why not recalibrate", f.sentence(refusal)),
        ("Could have missed", answers.detectable(entry) if quiet else ""),
        ("Would help", " ".join(map(f.sentence, entry.missing))),
        ("New scanner", "It has no baseline or reference of its own." * entry.new_scanner),
    ]
    return [Facts([fact for fact in facts if fact[1]]), *on_labels, *evidence(report, entry)]


def _pooled(report: Report, product: str) -> list[Block]:
    """What labels show when a week's scanners are taken together."""
    together = [entry for entry in measured_together(report) if entry.product == product and report.week]
    sites = [e for e in report.findings if (e.scope, e.product, e.label) == ("site", product, None)]
    wide = together + sites if any(entry.scope == "overall" for entry in together) else together
    return measured_table(wide)


def measured_table(entries: Sequence[Entry]) -> list[Block]:
    """A line for each of these findings that has labels."""
    rows: list[Row] = [
        (
            Link(f.name(e.name), "", wording.aside(e.scope, e.product, e.label)),
            f.week_span(m.first_week, m.last_week),
            *pooled_row(m),
        )
        for e in entries
        if e.performance and (m := e.performance.measured)
    ]
    columns = ("Labels from", "Weeks", "Labelled", "Missed", "Sensitivity", "Specificity")
    return [Table(columns, rows, "tsnnnn")] if rows else []
