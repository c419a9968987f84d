"""Put a mistake right, on the record."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

import numpy as np

from shiftaudit.archive.archive import Archive, in_force, statement
from shiftaudit.archive.decisions import describe
from shiftaudit.archive.losses import carry_on_without, store_faults
from shiftaudit.calendar import parse_week, week_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.locating import case_id
from shiftaudit.monitor.record import deciding, open_record
from shiftaudit.report import formats
from shiftaudit.results.tables import Kind
from shiftaudit.store import Product, Scanner, Selection, Snapshot, Workspace
from shiftaudit.store.compaction import tidy_up
from shiftaudit.store.erasure import find_patient
from shiftaudit.store.journal import Act, ActKind, Journal
from shiftaudit.store.products import choose, products
from shiftaudit.store.scanners import find_scanner


@dataclass(frozen=True)
class Step:
    """One line of a workspace's history."""

    number: int
    time: datetime
    kind: ActKind
    what: str
    by: str | None
    withdrawn_by: int | None


def history(workspace: Workspace) -> list[Step]:
    """Every ingest, import and decision, oldest first."""
    open_record(workspace)
    with Snapshot(workspace.store) as snapshot:
        journal, stored = snapshot.journal, _stored(snapshot) | _matched(snapshot)
    return [
        Step(
            act.number,
            act.time,
            act.kind,
            _what(act, stored, journal),
            act.detail.get("by"),
            journal.withdrawn.get(act.number),
        )
        for act in journal.acts
    ]


def withdraw(workspace: Workspace, number: int, *, by: str, reason: str) -> int:
    """Make an ingest, an import or a decision count no more. Its rows stay, so past reports reproduce."""
    words = statement(by=by, reason=reason)
    with deciding(workspace):
        journal = workspace.store.journal()
        act = next((act for act in journal.acts if act.number == number), None)
        if act is None:
            raise ShiftAuditError(f"Nothing has the number {number}; `shiftaudit history` lists the numbers.")
        if number in journal.withdrawn:
            undoing = journal.withdrawn[number]
            raise ShiftAuditError(f"Number {number} is withdrawn already. To restore it, withdraw {undoing}.")
        if act.kind in (ActKind.ERASURE, ActKind.LOSS):
            raise ShiftAuditError(f"Number {number} cannot be undone: the data are gone.")
        what = f"{act.kind} {number}" + (f" ({act.detail['kind']})" if act.kind is ActKind.IMPORT else "")
        return _decide(workspace, ActKind.WITHDRAWAL, words | {"withdraws": number, "what": what})


def withdraw_cases(workspace: Workspace, cases: Sequence[str], *, by: str, reason: str) -> int:
    """Make single images count no more, with every copy of them."""
    words, wanted = statement(by=by, reason=reason), sorted(set(map(case_id, cases)))
    with deciding(workspace):
        with Snapshot(workspace.store, joined_afresh=True) as snapshot:
            query = "SELECT case_id, pixels FROM catalogue JOIN received USING (image) WHERE case_id IN ?"
            found = snapshot.rows(query, wanted)
        if lost := set(wanted) - {case for case, _ in found}:
            raise ShiftAuditError(
                "No image that counts has that case id; copy it from a report.", ", ".join(lost)
            )
        detail = words | {"what": formats.count(len(wanted), "image")}
        return _decide(workspace, ActKind.WITHDRAWAL, detail, [image for _, image in found])


def retire(workspace: Workspace, scanner: str | None, product: str | None, *, by: str, reason: str) -> int:
    """Stop monitoring a scanner, a product, or a product on one scanner.

    It holds from the week after the scanner's last image, or the product's last result, so that what was
    measured until then stays on the record. A product's never reaches back beyond the last report.
    """
    words = statement(by=by, reason=reason)
    with deciding(workspace) as archive, Snapshot(workspace.store) as snapshot:
        last = list(in_force(archive.reports()).values())[-1:]
        listed = {p.id: p for p in products(workspace.plan, snapshot.journal)}
        scanners = dict(snapshot.scanners)
        for standing in (report.standing for report in last):  # They may be gone from the plan, or the store.
            listed = {key: Product(id=key, name=name) for key, name in standing.products.items()} | listed
            names = {one.name for one in scanners.values()}
            scanners |= {
                k: Scanner(k, s.name, s.site, {})
                for k, s in standing.scanners.items()
                if k not in scanners and s.name not in names
            }
        where = find_scanner(scanners.values(), scanner) if scanner else None
        what = choose(list(listed.values()), product) if product else None
        week = parse_week(last[0].week) if last else 0
        slots = snapshot.taken(where, last_day=datetime.now(workspace.plan.time_zone).date())
        if not what:
            week = _week_after(snapshot, slots)
        elif any(what.id in s.levels for report in last for s in report.standing.scanners.values()):
            scored = Selection(snapshot, what).links[Kind.SCORES].slots
            week = max(
                week, _week_after(snapshot, slots if what.settings.path else np.intersect1d(slots, scored))
            )
        detail: dict[str, Any] = {
            "scanner": where and where.name,
            "scanner_id": where and where.id,
            "from_week": week,
        }
        detail |= {"product": what and what.name, "product_id": what and what.id}
        return _decide(workspace, ActKind.RETIREMENT, words | detail)


def _week_after(snapshot: Snapshot, slots: np.ndarray) -> int:
    return week_of(snapshot.day[slots].max().item()) + 1 if len(slots) else 0


def erase(workspace: Workspace, patient: str, site: str, *, by: str, reason: str) -> int:
    """Remove a patient's rows from every file of the workspace, and keep them out. Sealed reports stay."""
    words = statement(by=by, reason=reason)
    if re.search(rf"(?<![0-9]){re.escape(patient.strip())}(?![0-9])", f"{by} {reason}", re.IGNORECASE):
        raise ShiftAuditError(
            "The ledger cannot be edited, so leave the patient's id out of --by and --reason."
        )
    with workspace.lock("tables"), deciding(workspace):
        traces = find_patient(workspace, patient, site.strip())
        if not traces.images:
            with Snapshot(workspace.store) as snapshot:
                sites = ", ".join(sorted({scanner.private[0] for scanner in snapshot.scanners.values()}))
            raise ShiftAuditError(
                "No image is of that patient at that site; check the id, its leading zeros and --site.",
                f"the sites are {sites or 'none'}",
            )
        with workspace.store.writing() as commit:
            number = commit.record(ActKind.ERASURE, words | {"images": traces.images}, traces.hashes)
    tidy_up(workspace.store)
    return number


def accept_loss(workspace: Workspace, *, by: str, reason: str) -> Act:
    """Carry on with what is left of a store that has lost data. The decision says what was lost."""
    words = statement(by=by, reason=reason)
    with workspace.lock("audit"):
        entries = Archive(workspace.root).entries()
        if not (lost := store_faults(workspace.store, entries, thorough=True)):
            raise ShiftAuditError("The store has lost nothing.")
        number = carry_on_without(workspace.store, entries, words | {"lost": lost})
    open_record(workspace)
    tidy_up(workspace.store)
    return next(act for act in workspace.store.journal().acts if act.number == number)


def _decide(
    workspace: Workspace, kind: ActKind, detail: Mapping[str, Any], members: Sequence[int] = ()
) -> int:
    with workspace.store.writing() as commit:
        number = commit.record(kind, detail, np.array(members, np.uint64))
    tidy_up(workspace.store)
    return number


def _stored(snapshot: Snapshot) -> dict[int, str]:
    """What each ingest stored."""
    query = """
        SELECT act, files, coalesce(images, 0), first_day, last_day
        FROM (SELECT act, count(*) AS files FROM stored_receipts GROUP BY act) LEFT JOIN (
            SELECT act, count(*) AS images, min(day) AS first_day, max(day) AS last_day
            FROM stored_images GROUP BY act
        ) USING (act)"""
    return {
        act: f"{formats.count(files, 'file')}, {_images(images, first, last)}"
        for act, files, images, first, last in snapshot.rows(query)
    }


def _matched(snapshot: Snapshot) -> dict[int, str]:
    """The images that each import describes, unless it is withdrawn."""
    query = """
        SELECT row >> 32, count(DISTINCT slot), min(day), max(day)
        FROM applied JOIN catalogue USING (slot) GROUP BY ALL"""
    spans = {batch: _images(*rest) for batch, *rest in snapshot.rows(query)}
    return {act.number: spans.get(act.batch, "no image") for act in snapshot.journal.standing(ActKind.IMPORT)}


def _images(count: int, first: date | None, last: date | None) -> str:
    return formats.count(count, "image") + (f" taken {first} to {last}" if first else "")


def _what(act: Act, stored: Mapping[int, str], journal: Journal) -> str:
    if act.kind.is_decision:
        return describe(act.kind, act.detail)
    site = f", for the site {act.detail['site']}" if act.detail["site"] else ""
    if act.kind is ActKind.INGEST:
        return f"{stored.get(act.number, 'No file')}{site}."
    product = f" of {act.detail['product_name']}" if act.detail["product_name"] else ""
    about = f", about {stored[act.number]}" if act.number in stored else ""
    said = f"{formats.count(act.detail['rows'], 'row')} of {act.detail['kind']}{product}{site}{about}."
    if changed := act.detail.get("changed"):
        said += f" It changed the values of {formats.count(changed, 'image')}."
    origin = act.detail["origin"]
    first = next(one.number for one in journal.acts if one.detail.get("origin") == origin)
    return said + f" From the same place as number {first}." * (first != act.number)
