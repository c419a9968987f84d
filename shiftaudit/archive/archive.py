"""A workspace's sealed archive: its reports, and the ledger of reports, decisions and sign-offs."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from shiftaudit.archive import ledger
from shiftaudit.archive.ledger import REPORT_ID, REPORTS, Kind, LedgerEntry
from shiftaudit.archive.seal import SUMS, digest, folder_faults, sealed
from shiftaudit.archive.standing import EpisodeSpan, FleetStanding, renamed, spans
from shiftaudit.calendar import parse_week
from shiftaudit.durable import write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.report.model import Report
from shiftaudit.store.joins import Moment

STATES = "states"
"""The folder for what the audit keeps beside each report. An inspector has no need of it."""
Part = Literal["standing", "carried"]
_LONGEST_TEXT, _STANDINGS_KEPT = 4000, 1024


@dataclass(frozen=True)
class Archived:
    id: str
    kind: Literal["weekly", "addendum"]
    week: str
    folder: Path
    hash: str
    """The SHA-256 of the report's SHA256SUMS."""
    state: dict[str, Any]
    """The store's moment, and the hash of each part of the report's state."""

    def path(self, part: Part) -> Path:
        return state_path(self.folder.parents[1], self.id, part)

    def read(self, part: Part) -> bytes:
        content = self.path(part).read_bytes() if self.path(part).is_file() else b""
        if not content or digest(content) != self.state.get(f"{part}_hash", digest(content)):
            raise ShiftAuditError(
                f"{STATES}/{self.path(part).name} is missing or changed; restore it from a backup."
            )
        return content

    @cached_property
    def standing(self) -> FleetStanding:
        return _parsed(self.read("standing"))

    @property
    def moment(self) -> Moment:
        """Of the store, when the report was made."""
        return Moment.parse(self.state["sources"]["as_of"])


@lru_cache(maxsize=_STANDINGS_KEPT)
def _parsed(standing: bytes) -> FleetStanding:
    """Each report that is sealed draws the index again, from the standing of every week."""
    return FleetStanding.model_validate(json.loads(standing))


def state_path(root: Path, report_id: str, part: Part) -> Path:
    return root / STATES / f"{report_id}.{part}.json"


def encode(record: BaseModel) -> bytes:
    return json.dumps(record.model_dump(exclude_defaults=True), default=str).encode()


def in_force(reports: Sequence[Archived], kind: str = "weekly") -> dict[int, Archived]:
    """The last report on each week, in order of week."""
    return dict(
        sorted({parse_week(report.week): report for report in reports if report.kind == kind}.items())
    )


def reports_in(root: Path, entries: Sequence[LedgerEntry]) -> list[Archived]:
    """Oldest first."""
    return [
        Archived(c["id"], c["kind"], c["week"], root / REPORTS / c["id"], c["hash"], c["state"])
        for c in (entry.content for entry in entries if entry.kind == "report")
    ]


def episodes(reports: Sequence[Archived], entries: Sequence[LedgerEntry] = ()) -> list[EpisodeSpan]:
    """Every alarm that the reports in force hold, each once. All counts of alarms come from here.

    A retirement among `entries` closes its alarms at once, before any report can say so.
    """
    weekly, addenda = (list(in_force(reports, kind).values()) for kind in ("weekly", "addendum"))
    chosen = {report.id for report in weekly + addenda}
    ids = renamed(report.standing for report in reports if report.id in chosen)
    found = spans(((report.week, report.id, report.standing) for report in weekly + addenda), ids)
    newest = [episode for report in weekly[-1:] + addenda[-1:] for episode in report.standing.episodes]
    still_open, retired = (
        {(e.topic, e.raised) for e in newest},
        _retired(entries, weekly[-1]) if weekly else set(),
    )
    for span in found:
        about = {
            (scanner, product)
            for scanner in (span.topic.subject, None)
            for product in (span.topic.product, None)
        }
        span.open = (span.now.topic, span.now.raised) in still_open and not about & retired
    return found


def _retired(entries: Sequence[LedgerEntry], last: Archived) -> set[tuple[str | None, str | None]]:
    """The ids of each scanner and product whose retirement the last report does not reflect."""
    pending, undone, later = set(), set(), True
    for said, kind in ((entry.content, entry.kind) for entry in reversed(entries)):
        later = later and said.get("id") != last.id
        if said.get("number", 0) in undone:
            continue
        if kind == "withdrawal":
            undone.add(said.get("withdraws"))
        elif kind == "retirement" and (later or said["from_week"] > parse_week(last.week)):
            pending.add((said["scanner_id"], said["product_id"]))
    return pending


class Archive:
    """Every write is safe to repeat: one that says what the ledger last said adds nothing."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @property
    def head(self) -> str:
        """The hash of the last entry. Kept elsewhere, it proves later that nothing was cut off."""
        with self._open() as entries:
            return ledger.head(entries)

    def entries(self, kind: Kind | None = None) -> list[LedgerEntry]:
        """Oldest first."""
        with self._open() as entries:
            return [entry for entry in entries if kind in (None, entry.kind)]

    def reports(self) -> list[Archived]:
        """Oldest first."""
        return reports_in(self.root, self.entries())

    def read(self, report_id: str) -> Report:
        return read_archived(self._find(report_id))

    def add(self, report: Report, as_of: str, standing: FleetStanding, carried: BaseModel) -> str:
        """Seal a weekly report or an addendum, filling in its id and the report that it follows.

        One that says what the last report on its week said is not sealed, and that report's id is returned.
        """
        from shiftaudit.archive.briefing import brief
        from shiftaudit.archive.links import surroundings
        from shiftaudit.report.overview import outcome
        from shiftaudit.report.render import render_report

        if report.kind == "comparison" or not REPORT_ID.fullmatch(f"{report.week}-r1"):
            raise ShiftAuditError("Only a report on a week, such as 2026-W14, can enter the archive.")
        report, standing = brief(report, standing)
        unsealed = report.model_dump(exclude={"id": True, "created": True, "provenance": {"supersedes"}})
        parts: dict[Part, bytes] = {"standing": encode(standing), "carried": encode(carried)}
        findings = digest(json.dumps(unsealed, default=str).encode() + parts["standing"])
        with self._open() as entries:
            same_week = [
                e.content for e in entries if e.kind == "report" and e.content["week"] == report.week
            ]
            earlier = [content for content in same_week if content["kind"] == report.kind]
            if earlier and earlier[-1]["findings"] == findings:
                return str(earlier[-1]["id"])
            report = _numbered(report, same_week)
            if os.path.lexists(self.root / REPORTS / str(report.id)):
                raise ShiftAuditError(
                    f"{REPORTS}/{report.id} exists but is not in the ledger; move it out of the archive."
                )
            files = sealed(
                render_report(report, surroundings(report, standing, reports_in(self.root, entries)))
            )
            content = {
                "id": report.id,
                "kind": report.kind,
                "week": report.week,
                "hash": digest(files[SUMS]),
                "supersedes": report.provenance.supersedes,
                "outcome": outcome(report),
                "findings": findings,
                "state": {"sources": {"as_of": as_of}} | {f"{p}_hash": digest(c) for p, c in parts.items()},
            }
            for part, state in parts.items():
                write_whole(state_path(self.root, str(report.id), part), state)
            self._append(entries, ledger.draft(entries, "report", content), files)
            return str(report.id)

    def file_summary(self, first: date, last: date, headline: str, forms: Mapping[str, bytes]) -> Path:
        """Seal a summary's three forms beside the reports, and return its folder."""
        with self._open() as entries:
            period = [first.isoformat(), last.isoformat()]
            earlier = sum(e.kind == "summary" and e.content["period"] == period for e in entries)
            name, files = f"summary-{first}-to-{last}" + f"-r{earlier + 1}" * bool(earlier), sealed(forms)
            if os.path.lexists(self.root / REPORTS / name):
                raise ShiftAuditError(
                    f"{REPORTS}/{name} exists but is not in the ledger; move it out of the archive."
                )
            content = {"id": name, "period": period, "hash": digest(files[SUMS]), "headline": headline}
            self._append(entries, ledger.draft(entries, "summary", content), files)
            return self.root / REPORTS / name

    def record(self, kind: Kind, content: Mapping[str, Any]) -> LedgerEntry:
        return self._note(kind, content, subject="scanner")

    def sign(self, report_id: str, by: str, meaning: str, decision: str) -> LedgerEntry:
        """Record a sign-off, bound to the report's hash. Nothing proves who `by` is."""
        words = statement(by=by, meaning=meaning, decision=decision)
        report = self._find(report_id)
        _require_intact(report)
        return self._note("sign-off", {"report": report.id, "hash": report.hash, **words}, subject="report")

    @contextmanager
    def _open(self) -> Iterator[list[LedgerEntry]]:
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        with ledger.locked(self.root):
            yield ledger.read(self.root)

    def _find(self, report_id: str) -> Archived:
        reports = self.reports()
        for report in reports:
            if report.id.lower() == report_id.strip().lower():
                return report
        remedy = f"the latest is {reports[-1].id}" if reports else "run `shiftaudit audit` first"
        raise ShiftAuditError(f"The archive has no such report; {remedy}.", report_id)

    def _note(self, kind: Kind, content: Mapping[str, Any], subject: str) -> LedgerEntry:
        with self._open() as entries:
            entry = ledger.draft(entries, kind, content)
            alike = [e for e in entries if e.kind == kind and e.content.get(subject) == content.get(subject)]
            if alike and alike[-1].content == entry.content:
                return alike[-1]
            return self._append(entries, entry, {})

    def _append(self, entries: list[LedgerEntry], entry: LedgerEntry, files: dict[str, bytes]) -> LedgerEntry:
        from shiftaudit.archive.index import index_page

        return ledger.append(self.root, entry, index_page(self.root, [*entries, entry]), files)


def statement(**words: str) -> dict[str, str]:
    """What a person typed for the ledger."""
    for name, text in words.items():
        if not 0 < len(text.strip()) <= _LONGEST_TEXT:
            raise ShiftAuditError(
                f"Say who decides and why: give --{name}, of 1 to {_LONGEST_TEXT:,} characters."
            )
    return {name: text.strip() for name, text in words.items()}


def read_archived(report: Archived) -> Report:
    from shiftaudit.report.render import read_report

    _require_intact(report)
    return read_report(report.folder)


def _require_intact(report: Archived) -> None:
    if not report.folder.is_dir() or folder_faults(report.folder, report.hash, strangers=False):
        raise ShiftAuditError(
            f"Report {report.id} is not as it was sealed; "
            "run `shiftaudit verify` and restore it from a backup."
        )


def _numbered(report: Report, same_week: list[dict[str, Any]]) -> Report:
    weekly = [content["id"] for content in same_week if content["kind"] == "weekly"]
    latest = weekly[-1] if weekly else None
    if report.kind == "addendum":
        addenda = [content["id"] for content in same_week if content["kind"] == "addendum"]
        suffix = f"-a{len(addenda) + 1}"
        link = {"addendum_to": report.provenance.addendum_to or latest}
        link["supersedes"] = addenda[-1] if addenda else None
    else:
        suffix = f"-r{len(weekly) + 1}" if weekly else ""
        link = {"supersedes": latest}
    provenance = report.provenance.model_copy(update=link)
    return report.model_copy(update={"id": f"{report.week}{suffix}", "provenance": provenance})
