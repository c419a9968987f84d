"""Page one as plain text, so that the terminal says what the report says."""

from collections.abc import Iterator, Sequence

from shiftaudit.report import harm, onboarding, wording
from shiftaudit.report.document import Badge, Banner, Block, Card, Cell, Heading, Link, Paragraph, Table
from shiftaudit.report.model import Report
from shiftaudit.report.overview import overview
from shiftaudit.report.places import places_of, speaks_for_itself

COLUMNS = ("Where", "Verdict", "Status", "Performance")


def rows(report: Report) -> list[tuple[str, str, str, str]]:
    """A row of `COLUMNS` for each finding, worst first."""
    entries = sorted((e for e in report.findings if speaks_for_itself(report, e)), key=harm.order)
    return [
        (wording.where(e), e.verdict.replace("_", " "), wording.level(e), harm.status(e).lower())
        for e in entries
    ]


def paragraphs(report: Report) -> Iterator[str]:
    """The answers come last, where a terminal leaves them in view. An empty line parts the groups."""
    blocks = (overview if report.week else onboarding.overview)(report, places_of(report))
    for block in sorted(blocks, key=lambda block: isinstance(block, Banner)):
        yield from _block(block)


def _block(block: Block) -> Sequence[str]:
    match block:
        case Banner():
            return ["", block.headline, f"  {block.text}"] if block.text else ["", block.headline]
        case Heading():
            return ["", block.text]
        case Paragraph():
            return [block.text]
        case Card():
            facts = (f"  {name}: {text}" for name, text in (*block.figures, *block.facts))
            return [f"- {_cell(block.badge)} {_cell(block.place)} {block.title}.", *facts]
        case Table():
            return [f"- {' '.join(map(_cell, row))}".rstrip() for row in block.rows]
    raise TypeError(f"Page one has no {type(block).__name__}.")


def _cell(cell: Cell) -> str:
    match cell:
        case str():
            return cell
        case Badge():
            return f"{cell.text}:"
        case Link():
            return f"{wording.named(cell.text, cell.aside)}."
    return f"{cell.lead} {cell.text}"
