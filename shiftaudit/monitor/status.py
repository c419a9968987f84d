"""A workspace at a glance. Quick: it reads the ledger, the last standing and a little of the store."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from shiftaudit.archive.archive import Archived, in_force
from shiftaudit.archive.standing import SWITCHED_OFF
from shiftaudit.calendar import parse_week, sunday, week_name, week_of
from shiftaudit.ingest.runs import PATIENCE, LastRun, last_run
from shiftaudit.monitor.notices import plan_mistakes, unaudited_images
from shiftaudit.monitor.record import open_record
from shiftaudit.store import Snapshot, Workspace
from shiftaudit.store.eligibility import unknown_terms
from shiftaudit.store.journal import Act, ActKind
from shiftaudit.store.products import products
from shiftaudit.store.retirements import Retirements


@dataclass(frozen=True)
class WorkspaceStatus:
    images: int
    baselines: list[dict[str, Any]]
    """The latest decision for each scanner that is not retired."""
    reports: int
    latest: dict[str, str] | None
    """The id, level and headline of the last week's report."""
    alarms: list[str]
    """Those that are open."""
    off: list[str]
    """What was being monitored, and no longer is."""
    unaudited: list[str]
    """The weeks after a baseline that are over and have images, but no report."""
    behind: bool
    """Whether one of them should have had its report by now, so that the last report is old news."""
    notices: list[str]
    ingest: LastRun
    audit: LastRun

    @property
    def stale(self) -> bool:
        return self.ingest.stale or self.audit.stale

    @property
    def healthy(self) -> bool:
        """Whether the monitoring itself works, whatever it has found."""
        return not (self.stale or self.behind or self.off or self.ingest.failure or self.audit.failure)


def status(workspace: Workspace) -> WorkspaceStatus:
    archive, plan = open_record(workspace), workspace.plan
    reports, outcomes = (
        archive.reports(),
        {e.content["id"]: e.content["outcome"] for e in archive.entries("report")},
    )
    last = next(reversed(in_force(reports).values()), None)
    with Snapshot(workspace.store) as snapshot:
        journal, days = snapshot.journal, snapshot.days(plan.rules)
        retired = Retirements.of(journal)
        decisions = list(journal.standing(ActKind.BASELINE))
        names = {
            key: scanner.name for scanner in snapshot.scanners.values() for key in scanner.origins.values()
        }
        latest = {names.get(act.detail["scanner_id"], act.detail["scanner"]): act.detail for act in decisions}
        first = min((date.fromisoformat(act.detail["first_day"]) for act in decisions), default=None)
        week = parse_week(last.week) if last else 0
        standing = last.standing.episodes if last else []
        seen = last.moment.tables if last else 0
        since = Retirements([act for act in retired.acts if act.batch > seen])
        episodes = [e for e in standing if not since.cover([e.topic.subject], e.topic.product, week)]
        today = datetime.now(plan.time_zone).date()
        unaudited = _unaudited_weeks(days, decisions, in_force(reports), today)
        return WorkspaceStatus(
            unaudited=list(map(week_name, unaudited)),
            behind=bool(last and unaudited) and today - sunday(unaudited[0]) > PATIENCE["audit"],
            images=sum(days.values()),
            baselines=[
                d | {"scanner": n} for n, d in latest.items() if not retired.ever([d["scanner_id"]], None)
            ],
            reports=len(reports),
            latest={"id": last.id, **outcomes[last.id]} if last else None,
            alarms=[f"{episode.raised}, {episode.line}" for episode in episodes],
            off=list(
                dict.fromkeys(
                    [
                        *(e.line for e in episodes if e.topic.kind in SWITCHED_OFF),
                        *(_stopped_since(last, snapshot, retired) if last else ()),
                    ]
                )
            ),
            notices=[
                *unaudited_images(days, first, today),
                *dict.fromkeys(notice for rules in plan.rules for notice in unknown_terms(rules)),
                *plan_mistakes(snapshot),
                *_unaudited_corrections(snapshot, last_run(workspace, "audit").time if last else None),
            ],
            ingest=last_run(workspace, "ingest"),
            audit=last_run(workspace, "audit", decisions[0].time if decisions else None),
        )


def _unaudited_weeks(
    days: Iterable[date | None], baselines: Sequence[Act], reported: Collection[int], today: date
) -> list[int]:
    ends = [week_of(date.fromisoformat(act.detail["last_day"])) for act in baselines]
    weeks = {week_of(day) for day in days if day} - set(reported)
    return sorted(week for week in weeks if ends and min(ends) < week < week_of(today))


def _stopped_since(last: Archived, snapshot: Snapshot, retired: Retirements) -> list[str]:
    """What the plan or a withdrawal has switched off, whether or not an audit has run since."""
    planned, stopped = {p.id: p for p in products(snapshot.store.plan, snapshot.journal)}, []
    for key, name in last.standing.products.items():
        if key not in planned and not retired.ever([], key):
            stopped.append(f"The product {name} is no longer in the plan, and has not been retired.")
    for key, product in planned.items():
        admitted = snapshot.origins_admitted(product.settings.eligibility)
        for scanner in snapshot.scanners.values():
            was = last.standing.scanners.get(scanner.id)
            if (
                was
                and key in was.levels
                and not admitted & scanner.origins.keys()
                and not retired.ever([scanner.id], key)
            ):
                stopped.append(
                    f"The rules of eligibility of {product.name} admit no image from {scanner.name}."
                )
    journal = snapshot.journal
    ever = {act.detail["scanner_id"] for act in journal.acts if act.kind is ActKind.BASELINE}
    still = {act.detail["scanner_id"] for act in journal.standing(ActKind.BASELINE)}
    for scanner in snapshot.scanners.values():
        ids = set(scanner.origins.values())
        if ids & ever and not ids & still and not retired.ever(ids, None):
            stopped.append(f"The baseline of {scanner.name} was withdrawn; set another, or retire it.")
    return stopped


def _unaudited_corrections(snapshot: Snapshot, audited: datetime | None) -> list[str]:
    kinds = ActKind.WITHDRAWAL, ActKind.RETIREMENT, ActKind.ERASURE, ActKind.LOSS
    overwrites = (act for act in snapshot.journal.standing(ActKind.IMPORT) if act.detail.get("changed"))
    corrections = (*snapshot.journal.standing(*kinds), *overwrites)
    due = audited and any(act.time.replace(microsecond=0) > audited for act in corrections)
    return (
        ["The reports predate a correction; `shiftaudit audit` supersedes those that it changes."]
        if due
        else []
    )
