"""List the images and structured reports in a PACS."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial

from shiftaudit.errors import NotAnImage, ShiftAuditError, UnsupportedImage
from shiftaudit.imaging import reasons
from shiftaudit.ingest.sources.bookmarks import Bookmark, Position
from shiftaudit.ingest.sources.entries import Listing, Refused, SourceFile
from shiftaudit.ingest.sources.server import Instance, Record, Server
from shiftaudit.ingest.sources.studies import Study, list_studies, value
from shiftaudit.pacs import DicomWeb

MAY_BE_CUT = (
    "The PACS may have held studies back: too many share a day, a time and a patient id for its searches "
    "to tell apart. Raise its cap on results."
)
NOT_LISTED = "The PACS would not list the images of {count:,} studies; the next run will ask again."

_PROJECTIONS = {"CR", "DX", "DR", "MG", "OP"}
_SLICES_AND_VIDEOS = {"CT", "MR", "PT", "NM", "US", "XA", "RF", "ES", "SM", "OCT", "OPT", "IVUS"}
"""Most of a PACS by size. They are fetched only where `modalities` names them."""
_REPORT = "SR"
_SERIES, _INSTANCE, _MODALITY, _FRAMES = "0020000E", "00080018", "00080060", "00280008"


def list_pacs(
    settings: DicomWeb, bookmark: Bookmark | None = None, *, only: Callable[[str], bool] = bool
) -> Listing:
    """List the files of each study in the period.

    Args:
        settings: The service and the period.
        bookmark: Where the last listing left off. Studies that it shows to be settled are left out.
        only: Whether a study is wanted, by its UID.
    """
    server, last = Server.from_settings(settings), bookmark.resume() if bookmark else Position()
    found, complete = list_studies(
        server.studies, max(settings.since or date.min, last.start), settings.until
    )
    studies = [study for study in found if only(study.uid) and _holds_wanted(study, settings.modalities)]

    def stamp(study: Study) -> int:
        whole = SourceFile(f"{server.url}/{study.uid}", (study.instances or 0,), b"")
        return bookmark.stamp(whole) if bookmark else 0

    # A study's count of instances is what shows that a late image or result has joined it.
    settled = {s: last.studies[stamp(s)] for s in studies if s.instances and stamp(s) in last.studies}
    waiting = [study for study in studies if study not in settled]
    with ThreadPoolExecutor(settings.connections) as threads:
        files = list(threads.map(partial(_entries, server, settings.modalities), waiting))

    if bookmark:
        listed = {
            study: bookmark.listed(study.day, entries) for study, entries in zip(waiting, files, strict=True)
        }
        start = _next_start(found, last.start, settings.look_back_days) if complete else last.start
        bookmark.keep(Position(start=start, studies={stamp(s): one for s, one in (settled | listed).items()}))

    doubts = [] if complete else [MAY_BE_CUT]
    doubts += [NOT_LISTED.format(count=files.count(None))] if None in files else []
    return Listing(
        [entry for entries in files for entry in entries or ()],
        settled=sum(len(study.files or ()) for study in settled.values()),
        doubt=ShiftAuditError(" ".join(doubts), server.url) if doubts else None,
    )


def _next_start(studies: list[Study], start: date, look_back_days: int) -> date:
    """Counted from the newest study and not from today, so that a feed that stalls loses nothing."""
    days = [study.day.toordinal() for study in studies if study.day and study.day <= date.today()]
    return date.fromordinal(max(max(days) - look_back_days, 1)) if days else start


def _holds_wanted(study: Study, modalities: tuple[str, ...]) -> bool:
    """Decided here, since a server that searches by a key that it does not index silently loses studies."""
    held = study.modalities - {_REPORT}
    if modalities:
        return not held or bool(held.intersection(modalities))
    return bool(held & _PROJECTIONS) or not held & _SLICES_AND_VIDEOS


def _entries(server: Server, modalities: tuple[str, ...], study: Study) -> list[SourceFile] | None:
    try:
        records = server.instances(study.uid)
        if len({value(record, _INSTANCE) for record in records}) != study.instances:
            records = server.headers(study.uid)
    except ShiftAuditError:
        server.check()
        return None
    entries = {value(record, _INSTANCE): _entry(server, modalities, study, record) for record in records}
    return [entries[uid] for uid in sorted(entries)]


def _entry(server: Server, modalities: tuple[str, ...], study: Study, record: Record) -> SourceFile:
    uids = study.uid, value(record, _SERIES), value(record, _INSTANCE)
    place = "/".join((server.url, *uids))
    modality, frames = value(record, _MODALITY).upper(), value(record, _FRAMES)
    wanted = modality in (*modalities, _REPORT, "") if modalities else modality not in _SLICES_AND_VIDEOS
    if not wanted:  # Under a version of its own, so that it is fetched once its modality is named.
        return SourceFile(place, (0,), Refused(NotAnImage, reasons.NOT_ASKED_FOR))
    if frames.isdecimal() and int(frames) > 1:
        return SourceFile(place, (), Refused(UnsupportedImage, reasons.VOLUME))
    return SourceFile(place, (), Instance(server, uids))
