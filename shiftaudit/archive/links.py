"""How a report leads to the rest of its archive.

A sealed page never changes, so it links back to what was in force when it was written, and to the index for
all that came later. Addresses are relative, and hold in any copy of the folder of reports.
"""

from collections.abc import Sequence

from shiftaudit.archive import fleet
from shiftaudit.archive.archive import Archived, in_force
from shiftaudit.archive.ledger import INDEX
from shiftaudit.archive.standing import FleetStanding
from shiftaudit.report import wording
from shiftaudit.report.document import Link
from shiftaudit.report.model import Report
from shiftaudit.report.pages import Surroundings

TO_INDEX = Link("All reports", f"../{INDEX}")


def to_report(report_id: str) -> str:
    """From any other sealed page."""
    return f"../{report_id}/report.html"


def surroundings(report: Report, standing: FleetStanding, sealed: Sequence[Archived]) -> Surroundings:
    week, made = str(report.week), report.provenance
    earlier = [one for one in in_force(sealed).values() if one.week < week][1 - fleet.MOST_WEEKS :]
    others = [
        ("The week's report", made.addendum_to),
        ("Week before", earlier[-1].id if earlier else None),
        ("Superseded report", made.supersedes),
    ]
    links = [
        TO_INDEX,
        *(Link(text, to_report(name), name) for text, name in others if name),
        Link("PDF", "report.pdf"),
    ]
    if report.kind != "weekly":
        return Surroundings(links)
    late = [one for one in in_force(sealed, "addendum").values() if earlier and one.week >= earlier[0].week]
    pages, addenda = (
        [fleet.WeekPage(r.week, to_report(r.id), r.standing) for r in own] for own in (earlier, late)
    )
    notices = [_replaces(one) for one in sealed if one.id == made.supersedes]
    return Surroundings(links, fleet.grid([*pages, fleet.WeekPage(week, "", standing)], addenda), notices)


def _replaces(earlier: Archived) -> str:
    standing = earlier.standing
    said = [f"{wording.open_alarms(episode.level for episode in standing.episodes)}."]
    said += [answer.sentence for answer in standing.answers]
    return (
        f"This report supersedes {earlier.id}, because its data, labels or settings have changed since. "
        f"That one said: \u201c{' '.join(said)}\u201d"
    )
