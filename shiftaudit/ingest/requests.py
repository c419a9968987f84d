"""Which files a plan or a person asks to have imported."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.class_folders import read_class_folders
from shiftaudit.ingest.pixelless import own_tables
from shiftaudit.results.messages.deliveries import Delivery
from shiftaudit.results.messages.reading import is_message_file
from shiftaudit.results.tables import Kind, NotATable
from shiftaudit.results.tables.grids import SUFFIXES, load


class TableRequest(NamedTuple):
    """One table, or all the messages of one place."""

    kind: Kind
    path: Path
    site: str | None = None
    """Limits the table to the images that were ingested under this site."""
    product: str | None = None
    by_name: bool = False
    """A person named this very file, so all its rows count anew. Otherwise only those that changed do."""
    in_folder: bool = False
    messages: Sequence[Path] | Delivery = ()
    """Files of DICOM SR, JSON or HL7, or what has already been read from some."""

    def is_stray(self, error: ShiftAuditError) -> bool:
        """Whether this failure only shows that a folder of tables holds a note or an empty export too."""
        return self.in_folder and (isinstance(error, NotATable) or self.path.stem.casefold() == "readme")


class NoMessageRead(NotATable):
    """A folder's new messages are all broken, or no results. That is counted, and fails nothing."""


class Stray(NamedTuple):
    """Something in a folder of tables that gave no row."""

    path: Path
    about_messages: str = ""

    @classmethod
    def of(cls, request: TableRequest, error: ShiftAuditError) -> "Stray":
        return cls(request.path, str(error) if isinstance(error, NoMessageRead) else "")


def about_strays(strays: Sequence[Stray]) -> list[str]:
    """Notices that are fit for a log."""
    notices = [stray.about_messages for stray in strays if stray.about_messages]
    if files := len(strays) - len(notices):
        notices.append(f"Files among the tables that hold no rows, and were passed over: {files:,}.")
    return notices


def requests_at(
    place: Path, kind: Kind, site: str | None = None, product: str | None = None, *, by_name: bool = False
) -> list[TableRequest]:
    """For a file, or a folder's files in order of name, without hidden files and Excel's locks."""
    in_folder = place.is_dir()
    files = sorted(path for path in place.rglob("[!.~]*") if path.is_file()) if in_folder else [place]
    messages = {} if kind is Kind.ATTRIBUTES else dict.fromkeys(filter(is_message_file, files))
    tables = [p for p in files if p not in messages and (not in_folder or p.suffix.lower() in SUFFIXES)]
    if in_folder and not tables and not messages and read_class_folders(place):
        tables, in_folder = [place], False
    requests = [
        TableRequest(kind, path, site, product, by_name and not in_folder, in_folder) for path in tables
    ]
    if messages:
        requests.append(TableRequest(kind, place, site, product, by_name, in_folder, [*messages]))
    return requests


def table_content(path: Path) -> bytes:
    """A table's file, or the table that a folder for each class stands for."""
    return read_class_folders(path) or load(path)


def listed_tables(
    tables: plan.Tables, site: str | None = None, product: str | None = None
) -> list[TableRequest]:
    return [
        request
        for kind in (Kind.ATTRIBUTES, Kind.SCORES, Kind.LABELS)
        for place in getattr(tables, kind)
        for request in requests_at(place, kind, site, product)
    ]


def planned_tables(settings: plan.Plan) -> list[TableRequest]:
    """Those of each source, and then those of each product."""
    unnamed = plan.SOLE_PRODUCT if plan.SOLE_PRODUCT in settings.monitored else None
    requests = [
        request
        for feed in settings.sources
        for tables in (own_tables(feed.folder, settings.columns), feed)
        for request in listed_tables(tables, feed.site, feed.product or unnamed)
    ]
    for name, product in settings.monitored.items():
        requests += listed_tables(plan.Tables(scores=product.scores, labels=product.labels), product=name)
    return requests
