"""A whole report, in reading order: page one, the evidence, the files, the limitations, the provenance."""

from shiftaudit.report import answers, wording
from shiftaudit.report import formats as f
from shiftaudit.report.document import (
    Block,
    Bullets,
    Document,
    Facts,
    Heading,
    Link,
    Paragraph,
    Section,
    Table,
)
from shiftaudit.report.evidence import evidence
from shiftaudit.report.model import Entry, Report
from shiftaudit.report.overview import carded, level_in, overview, ranked

_KINDS = {"comparison": "Comparison", "weekly": "Weekly report", "addendum": "Addendum on late labels"}
_OUTCOMES = {
    "ingested": "Ingested",
    "already_seen": "Already seen",
    "duplicate": "Duplicate",
    "skipped": "Skipped",
    "broken": "Broken",
}


def report_document(report: Report) -> Document:
    answered = [item.place for item in carded(report)]
    sections = [_section(report, link, entry, link in answered) for link, entry in ranked(report)]
    blocks: list[Block] = [
        *overview(report),
        *((Heading("Notices"), Bullets(report.notices)) if report.notices else ()),
        *([Heading("Evidence")] if sections else []),
        *sections,
        *_accounting(report),
        Heading("Limitations"),
        Bullets(wording.LIMITATIONS),
        Heading("Provenance"),
        *_provenance(report),
        Paragraph(wording.STANDING, quiet=True),
    ]
    made = report.provenance
    subtitle = [
        f"Report {report.id or report.week}" if report.week else "",
        f"supersedes {made.supersedes}" if made.supersedes else "",
        f"adds to {made.addendum_to}" if made.addendum_to else "",
        f"{'written' if report.week else 'Written'} {f.moment(report.created)}",
    ]
    title = f"Week of {f.week_days(report.week)}" if report.week else "The target against the reference"
    return Document(
        _KINDS[report.kind], title, " \u00b7 ".join(filter(None, subtitle)), report.created, blocks
    )


def _section(report: Report, link: Link, entry: Entry, answered: bool) -> Section:
    level = level_in(report, entry)
    blocks = evidence(report, entry)
    if not answered and report.kind != "addendum":
        blocks.insert(0, Facts([("Finding", f"{wording.phrases(entry).title}."), *answers.answers(entry)]))
    badge = wording.badge(level)
    return Section(
        link.to[1:], link.text, link.aside, badge, blocks, folded=not answered and level != "alarm"
    )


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
            Heading("What became of every file"),
            Table(("Source", "Outcome", "Reason", "Files"), files, "sstn"),
        ]
    return blocks


def _provenance(report: Report) -> list[Block]:
    made = report.provenance
    settings = [
        ("Method", f"{made.method}, with alpha {made.alpha:.3g} and seed {made.seed}"),
        (
            "Threshold",
            f"{report.threshold:g}" + ", assumed" * any(e.threshold_assumed for e in report.findings[:1]),
        ),
        ("Encoder", made.encoder_name),
        ("Packages", ", ".join(f"{name} {version}" for name, version in made.packages.items())),
        ("Written", report.created.isoformat(timespec="seconds")),
        ("Supersedes", made.supersedes or "No earlier report"),
    ]
    hashes = [
        ("Plan", made.plan),
        ("Input manifest", made.manifest),
        *(("Model", model) for model in made.models),
        ("Encoder", made.encoder),
        *((f"Baseline of {f.name(name)}", value) for name, value in made.baselines.items()),
    ]
    return [Facts(settings), Heading("SHA-256 hashes", minor=True), Facts(hashes, code=True)]
