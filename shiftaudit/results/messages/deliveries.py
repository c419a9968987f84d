"""Many files of messages, gathered into tables that are imported as one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Rejection
from shiftaudit.mappings import Reports, Results
from shiftaudit.results.messages.reading import read_reports
from shiftaudit.results.reports.cells import report_labels, unreadable_notices
from shiftaudit.results.result import (
    UNNAMED,
    Labelled,
    Result,
    as_table,
    by_key,
    check_one_product,
    score_tables,
)
from shiftaudit.results.tables import KeyedTable, Kind
from shiftaudit.results.tables.columns import KEYS

_ROUNDING = 0.02
_MANY = 30


@dataclass(repr=False)
class Delivery:
    """What a set of files held for one product. It keeps no report text."""

    results: list[Result] = field(default_factory=list)
    labelled: list[Labelled] = field(default_factory=list)
    unread: Counter[Rejection] = field(default_factory=Counter)
    stamps: list[int] = field(default_factory=list)
    """The hashes of the files that need not be read again."""
    read_before: int = 0
    """The files that were left out, since an earlier import settled them."""

    def __bool__(self) -> bool:
        return bool(self.results or self.labelled)

    def add(self, rows: Sequence[Result | Labelled | Rejection], stamp: int = 0) -> None:
        """Take one file's rows. A file with nothing but a broken message may yet be completed."""
        self.results += [row for row in rows if isinstance(row, Result)]
        self.labelled += [row for row in rows if isinstance(row, Labelled)]
        self.unread.update(row for row in rows if isinstance(row, Rejection))
        if not all(isinstance(row, Rejection) and row.outcome == "broken" for row in rows):
            self.stamps.append(stamp)

    @property
    def notices(self) -> list[str]:
        """Counts and fixed sentences only."""
        words = {"skipped": "passed over", "broken": "broken"}
        notices = [f"Messages {words[one.outcome]}: {n:,}. {one.reason}" for one, n in self.unread.items()]
        if len(self.results) >= _MANY and not any(result.scores for result in self.results):
            notices.append(
                f"None of the {len(self.results):,} results has a score. If the product found something in "
                "any of them, try that one with `shiftaudit preview`, and correct the mapping."
            )
        return notices

    @property
    def sender(self) -> str | None:
        return next((result.sender for result in self.results if result.scores and result.sender), None)

    @property
    def independent_findings(self) -> bool:
        """Whether the results name findings, and not classes whose probabilities add up to 1."""
        named = [result for result in self.results if result.scores and UNNAMED not in result.scores]
        return any(one.rest_negative or abs(sum(one.scores.values()) - 1) > _ROUNDING for one in named)

    def tables(self, mapping: Results) -> list[KeyedTable]:
        """One for each kind of key, the most exact last, so that it counts where two describe one image."""
        check_one_product(
            self.results, sender_named=bool(mapping.sender), missing_named=bool(mapping.missing_finding)
        )
        if len({UNNAMED in result.scores for result in self.results if result.scores}) > 1:
            raise ShiftAuditError(
                "Some results name their findings and others do not; set `finding` under the product's "
                'results in the plan, to "" if all are one score.'
            )
        tables = score_tables(self.results) + [
            as_table(Kind.REPORTS, column, {key: _amended(own) for key, own in rows.items()})
            for column, rows in by_key(self.labelled).items()
        ]
        tables.sort(key=lambda table: KEYS.index(table.key_column), reverse=True)
        notices = (*self.notices, *unreadable_notices(row.labels for row in self.labelled))
        return [*tables[:-1], *(replace(last, notices=notices) for last in tables[-1:])]


def _amended(reports: Sequence[Labelled]) -> dict[str, int]:
    """A whole report replaces those before it, and an addendum only the findings that it names."""
    return {finding: label for report in reports for finding, label in report.labels.items()}


def labelled_reports(
    content: bytes, mapping: Reports, products: Iterable[Results]
) -> Iterator[Labelled | Rejection]:
    """The labels of each report in a file. A product's own words are no report."""
    for row in read_reports(content, mapping, list(products)):
        if isinstance(row, Rejection):
            yield row
        else:
            about = {name: value for name, value in vars(row).items() if name != "text"}
            yield Labelled(**about, labels=report_labels([row.text], mapping.phrases)[0])
