"""A whole report, in reading order: page one, the fleet by week, the evidence, and the record."""

from collections.abc import Sequence
from dataclasses import dataclass

from shiftaudit.report import formats as f
from shiftaudit.report import onboarding, wording
from shiftaudit.report.accounts import Arrivals
from shiftaudit.report.document import Block, Bullets, Document, Facts, Heading, Link, Paragraph, Row, Table
from shiftaudit.report.model import Report
from shiftaudit.report.overview import overview
from shiftaudit.report.places import places_of
from shiftaudit.report.sections import sections

_KINDS = {"comparison": "Comparison", "weekly": "Weekly report", "addendum": "Addendum on late labels"}
_OUTCOMES = {
    "ingested": "Ingested",
    "already_seen": "Already seen",
    "duplicate": "Duplicate",
    "skipped": "Skipped",
    "broken": "Broken",
}


@dataclass(frozen=True)
class Surroundings:
    """What a report in an archive shows of the other reports."""

    links: Sequence[Link] = ()
    weeks: Sequence[Block] = ()
    notices: Sequence[str] = ()


def report_document(report: Report, surroundings: Surroundings | None = None) -> Document:
    surroundings, places, made = surroundings or Surroundings(), places_of(report), report.provenance
    if report.week:
        title, first = f"Week of {f.week_days(report.week)}", overview(report, places)
        about = [f"Report {report.id or report.week}"]
        about += [f"supersedes {made.supersedes}"] * bool(made.supersedes)
        about += [f"adds to {made.addendum_to}"] * bool(made.addendum_to)
    else:
        title, first = onboarding.question(report), onboarding.overview(report, places)
        about, places = [_sizes(report)], onboarding.distinct(places)
    assumed = [wording.ASSUMED_THRESHOLD] * any(entry.threshold_assumed for entry in report.findings)
    notices = [*surroundings.notices, *assumed, *report.notices]
    blocks: list[Block] = [
        *first,
        *((Heading("Notices"), Bullets(notices)) if notices else ()),
        *surroundings.weeks,
        *sections(report, places),
        *coverage(report.arrivals),
        *_accounting(report),
        Heading("How to read this report"),
        Facts(wording.GLOSSARY),
        Heading("Limitations", minor=True),
        Bullets(wording.LIMITATIONS),
        Heading("Provenance"),
        *_provenance(report),
        Paragraph(wording.STANDING, quiet=True),
    ]
    subtitle = " \u00b7 ".join([*about, f"written {f.moment(report.created)}"])
    return Document(_KINDS[report.kind], title, subtitle, report.created, blocks, surroundings.links)


def coverage(arrivals: Sequence[Arrivals]) -> list[Block]:
    """On how many images each product gave an answer."""
    if not arrivals:
        return []
    timed = any(one.median_delay is not None for one in arrivals)
    rows: list[Row] = [
        (
            Link(f.name(one.scanner), "", wording.aside("scanner", one.product)),
            f.percent(one.coverage),
            *(f"{n:,}" for n in (one.scored, one.negative, one.failed, one.out_of_scope, one.not_arrived)),
            *[f.minutes(one.median_delay)] * timed,
        )
        for one in sorted(arrivals, key=lambda one: one.coverage)
    ]
    columns = ["Scanner", "Answered", "Scored", "Negative", "Failed", "Out of scope", "Not arrived"]
    columns += ["Usual delay"] * timed
    note = "An image is answered if it has a score, or is negative: the product found nothing to score."
    return [
        Heading("Coverage"),
        Table(columns, rows, "t" + "n" * (len(columns) - 1)),
        Paragraph(note, quiet=True),
    ]


def _sizes(report: Report) -> str:
    whole = report.findings[0]
    target, reference = (side.patients if side else 0 for side in (whole.target, whole.reference))
    return f"{f.count(target, 'patient')}, against {reference:,} in the reference"


def _accounting(report: Report) -> list[Block]:
    blocks: list[Block] = []
    if report.volumes:
        volumes = [
            (f.name(v.scanner), f.name(v.site), f"{v.images:,}", f"{v.patients:,}") for v in report.volumes
        ]
        blocks += [Heading("Volumes"), Table(("Scanner", "Site", "Images", "Patients"), volumes, "ttnn")]
    if report.files:
        files = [(f.name(c.source), _OUTCOMES[c.outcome], c.reason, f"{c.files:,}") for c in report.files]
        files.append(("All", "", "", f"{sum(count.files for count in report.files):,}"))
        blocks += [
            Heading("What became of this week's files" if report.week else "What became of every file"),
            Table(("Source", "Outcome", "Reason", "Files"), files, "sstn"),
        ]
        if report.week and any(count.outcome in ("skipped", "broken") for count in report.files):
            note = "A skipped or broken file has no date, and counts in the newest report when it arrived."
            blocks.append(Paragraph(note, quiet=True))
    return blocks


def _provenance(report: Report) -> list[Block]:
    made = report.provenance
    if report.week:
        chance = (
            f"{f.chance(made.alpha)} a week for each product on each scanner. The plan sets the fleet's total"
        )
    else:
        chance = (
            f"{f.chance(made.alpha)} for the whole, and as much for all sites together and for all scanners"
        )
    tolerances = sorted({e.performance.tolerance for e in report.findings if e.performance and e.reference})
    settings = [
        ("Method", f"{made.method}, with seed {made.seed}"),
        ("False alarms", f"{chance}. Each test gets a part of that chance, which is its limit."),
        *(("Tolerance", f"A loss of up to {f.points(loss)} counts as holding.") for loss in tolerances),
        ("Encoder", made.encoder_name),
        ("Packages", ", ".join(f"{name} {version}" for name, version in made.packages.items())),
        ("Written", report.created.isoformat(timespec="seconds")),
    ]
    hashes = [
        ("Plan", made.plan),
        ("Input manifest", made.manifest),
        *(("Model", model) for model in made.models),
        ("Encoder", made.encoder),
        *(
            (f"Baseline of {f.name(name)}" if report.week else name, value)
            for name, value in made.baselines.items()
        ),
    ]
    return [Facts(settings), Heading("SHA-256 hashes", minor=True), Facts(hashes, code=True)]
