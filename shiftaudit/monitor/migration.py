"""Give a format 1 ledger's baselines their lists of members, and its reports their typed states.

No sealed file is touched. After this, the audit reads those weeks as it reads any other.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from shiftaudit.archive.archive import Archive, Archived, encode, in_force, read_archived, state_path
from shiftaudit.archive.ledger import LedgerEntry
from shiftaudit.archive.standing import FleetStanding, ScannerStanding, Topic
from shiftaudit.audit.provenance import aliases_mark, plan_settings
from shiftaudit.calendar import monday, parse_week, sunday
from shiftaudit.durable import lock_file, write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor.alarms import TOLD, mark_of
from shiftaudit.monitor.baselines import members_hash
from shiftaudit.monitor.episodes import Episodes, Sign
from shiftaudit.monitor.history import History
from shiftaudit.monitor.record import baselines_without_act, reports_without_state
from shiftaudit.monitor.state import Carried, Marks, Period, Sources, State
from shiftaudit.monitor.weekly import Earlier, FleetWeek
from shiftaudit.plan import SOLE_PRODUCT, Plan
from shiftaudit.report import wording
from shiftaudit.report.model import Level, Report, Week
from shiftaudit.results.tables import Kind
from shiftaudit.stats.monitor import Track
from shiftaudit.stats.weeks import Memory
from shiftaudit.store import Product, Snapshot, Workspace
from shiftaudit.store.joins import Moment
from shiftaudit.store.journal import ActKind
from shiftaudit.store.schema import first_id

_SHARED_EVENTS = ("silent_scanner", "new_scanner", "software_upgrade", "new_encoder", "broken_files")


def adopt(workspace: Workspace, archive: Archive) -> None:
    entries = archive.entries()
    if due := baselines_without_act(workspace.store.journal(), entries):
        with Snapshot(workspace.store) as snapshot, workspace.store.writing() as commit:
            for entry in due:
                commit.record(ActKind.BASELINE, *_listed(entry, snapshot), time=entry.time)
    if reports_without_state(workspace, entries):
        _Reports(workspace, archive).convert()


def _listed(entry: LedgerEntry, snapshot: Snapshot) -> tuple[dict[str, Any], np.ndarray]:
    decision, scanners = dict(entry.content), snapshot.scanners.values()
    query = "SELECT scanner_id FROM catalogue JOIN scanners USING (origin) WHERE case_id = ?"
    ids = [*(key for (key,) in snapshot.rows(query, decision.pop("case", ""))), decision.get("scanner_id")]
    found = [s for s in scanners if s.id in ids] or [s for s in scanners if s.name == decision["scanner"]]
    members = np.empty(0, np.uint64)
    if found:
        slots = snapshot.taken(
            found[0], *(date.fromisoformat(decision[day]) for day in ("first_day", "last_day"))
        )
        members = snapshot.images(
            slots[snapshot.catalogue["id"].to_numpy()[slots] < first_id(decision["stored_by"] + 1)]
        )
    place = (
        {"scanner_id": found[0].id, "site": found[0].site}
        if found
        else {"scanner_id": decision["scanner"], "site": "Unknown site"}
    )
    decision.pop("number", None)
    return decision | place | {"entry": entry.number, "members": members_hash(members)}, members


class _Reports:
    def __init__(self, workspace: Workspace, archive: Archive) -> None:
        self.workspace, self.archive = workspace, archive
        self.acts = {a.detail["entry"]: a for a in workspace.store.journal().acts if "entry" in a.detail}
        self.told_as: dict[str, Topic] = {}

    def convert(self) -> None:
        numbers = {e.content["id"]: e.number for e in self.archive.entries("report")}
        old = [report for report in self.archive.reports() if "inputs" in report.state]
        with Snapshot(self.workspace.store) as self.snapshot:
            converted: dict[str, Earlier] = {}
            for place, report in enumerate(old):
                sources = self._sources(report, numbers[report.id])
                earlier = [
                    r
                    for week, r in in_force(old[:place], report.kind).items()
                    if week < parse_week(report.week)
                ]
                before = converted[earlier[-1].id].standing if earlier else FleetStanding()
                converted[report.id] = self._convert(report, sources, before)
        self._mark(old, converted)
        self._rewrite_told()
        for report in old:
            for part, record in zip(("carried", "standing"), converted[report.id][::-1], strict=True):
                write_whole(state_path(self.workspace.root, report.id, part), encode(record))  # type: ignore[arg-type]

    def _sources(self, report: Archived, entry: int) -> Sources:
        old = report.state["sources"]
        plan = Plan.model_validate(old["plan"])
        settings, model = plan.monitored[SOLE_PRODUCT], old["model"]
        if (
            all(product.threshold is None for product in self.workspace.plan.monitored.values())
            and settings.threshold == 0.5
        ):
            settings = settings.model_copy(update={"threshold": None})  # Format 1 wrote the default out.
        classes = self.snapshot.rows("SELECT classes FROM stored_scores WHERE model = ? LIMIT 1", model)
        product = Product(
            id=SOLE_PRODUCT,
            name=SOLE_PRODUCT,
            settings=settings,
            model=model,
            model_classes=classes[0][0] if classes else (),
            model_multi_label=bool(model) and any("\n" in key for key in report.state.get("trend", ())),
        )
        return Sources(
            as_of=old["as_of"],
            plan=plan_settings(plan),
            products=[product],
            encoder=old["encoder"],
            encoder_name=old["encoder_name"],
            validation={SOLE_PRODUCT: old["validation"]} if old["validation"] else {},
            baselines=[act.number for number, act in self.acts.items() if number < entry],
        )

    def _convert(self, archived: Archived, sources: Sources, before: FleetStanding) -> Earlier:
        old, aliases = archived.state, sources.plan["aliases"]
        named = {
            origin.names(aliases)[1]: origin.number for origin in sorted(self.snapshot.origins, reverse=True)
        }
        by_origin = {number: s.id for s in self.snapshot.scanners.values() for number in s.origins}
        ids = {name: by_origin[number] for name, number in named.items()}
        standing, carried, trend = FleetStanding(products={SOLE_PRODUCT: SOLE_PRODUCT}), {}, dict[str, Any]()
        for key, point in old.get("trend", {}).items():
            name, _, label = key.partition("\n")
            trend.setdefault(ids.get(name, name), {SOLE_PRODUCT: {}})[SOLE_PRODUCT][label] = Week(**point)
        with suppress(ShiftAuditError):  # A damaged report is for `verify`, and must not hold up the rest.
            report = read_archived(archived)
            decided = {act.detail["sha256"]: act.detail["scanner_id"] for act in self.acts.values()}
            ids |= {name: decided[sha] for name, sha in report.provenance.baselines.items() if sha in decided}
            standing = standing_in(report, before, ids)
            for (kind, name, label), sign in _signs(report, ids):
                self.told_as[json.dumps([kind, report.provenance.baselines.get(name, name), label])] = (
                    sign.topic
                )
            for name, sha256 in report.provenance.baselines.items():
                if kept := old.get("carried", {}).get(sha256):
                    labels = [
                        e.label or "" for e in report.findings if (e.scope, e.name) == ("scanner", name)
                    ]
                    tracks = {
                        label: _track(own) for label, own in zip(labels, kept["memories"], strict=False)
                    }
                    own = Carried(tracks=tracks, software=kept["software"], silent_weeks=kept["silent_weeks"])
                    carried[sha256] = {SOLE_PRODUCT: own}
        files = Period(start=old["files"][0], end=old["files"][1]) if "files" in old else None
        return Earlier(
            standing, State(sources=sources, marks=Marks(), files=files, carried=carried, trend=trend)
        )

    def _mark(self, old: Sequence[Archived], converted: dict[str, Earlier]) -> None:
        """A report whose week has had no data since it was sealed is up to date."""
        sources = converted[old[-1].id].state.sources
        mark = aliases_mark(replace(self.workspace, plan=Plan.model_validate(sources.plan)))
        sources = sources.model_copy(update={"as_of": None, "aliases_mark": mark})
        earlier = {week: converted[report.id] for week, report in in_force(old).items()}
        with History(self.workspace, sources) as history:
            selection, ids = history.selections[SOLE_PRODUCT], history.snapshot.catalogue["id"].to_numpy()
            for report in [*in_force(old).values(), *in_force(old, "addendum").values()]:
                week, (standing, state) = parse_week(report.week), converted[report.id]
                moment = Moment.parse(str(state.sources.as_of))
                slots = history.snapshot.taken(None, monday(week), sunday(week))
                kinds = set(Kind) - ({Kind.LABELS} if report.kind == "weekly" else set())
                if ids[slots].max(initial=0) >> 32 <= moment.files and all(
                    selection.newest(kind, slots) >> 32 <= moment.tables for kind in kinds
                ):
                    fleet = FleetWeek(history, week, earlier)
                    # Format 1 reports were made without testing the labels.
                    marks = fleet.marks.model_copy(update={"recent_labels": ""})
                    if report.kind == "addendum":
                        marks = Marks(inputs=fleet.labels_mark)
                    converted[report.id] = Earlier(standing, state.model_copy(update={"marks": marks}))

    def _rewrite_told(self) -> None:
        old = self.workspace.root / "notified" / "told.json"
        if old.exists():
            told = {
                recipient: [
                    mark_of(self.told_as[about], week) for about, week in marks if about in self.told_as
                ]
                for recipient, marks in json.loads(old.read_bytes()).items()
            }
            with lock_file(old.with_name("writer.lock")):
                write_whole(old.with_name(TOLD), json.dumps(told).encode())
                old.unlink()


def _track(old: dict[str, Any]) -> Track:
    """The weeks that wait for more patients are now worked out from the store."""
    return Track(Memory(tuple(old["run"]), old["evidence"], old["onset"], tuple(old["questions"])))


def standing_in(report: Report, before: FleetStanding, ids: dict[str, str]) -> FleetStanding:
    """The standing that a format 1 report implies. `ids` has each scanner's id, by its name at the time."""
    baselines = {ids.get(name, name): sha256 for name, sha256 in report.provenance.baselines.items()}
    episodes, scanners = Episodes(str(report.week), before.episodes, baselines), {}
    for _, sign in _signs(report, ids):
        episodes.judge(sign)
    for entry in sorted(report.findings, key=lambda entry: -wording.rank(entry.level)):
        if entry.scope == "scanner" and report.kind == "weekly":
            key = ids.get(entry.name, entry.name)
            levels = {SOLE_PRODUCT: entry.level} if key in baselines else {}
            scanners[key] = ScannerStanding(
                name=entry.name, site=entry.site or "", baseline=baselines.get(key), levels=levels
            )
    seen = [
        *(entry.name for entry in report.findings if entry.observed),
        *(v.scanner for v in report.volumes),
    ]
    for subject in {e.topic.subject for e in before.episodes} & {*ids.values()} - {ids.get(n) for n in seen}:
        episodes.hold(subject, [SOLE_PRODUCT])
        if subject in before.scanners:
            scanners.setdefault(subject, before.scanners[subject])
    return FleetStanding(scanners=scanners, products={SOLE_PRODUCT: SOLE_PRODUCT}, episodes=episodes.open)


def _signs(report: Report, ids: dict[str, str]) -> Iterator[tuple[tuple[str, str, str | None], Sign]]:
    """What a format 1 report says, each with the kind, name and label by which format 1 noted it as told."""
    for entry in report.findings:
        scanner, where = ids.get(entry.name, entry.name), wording.where(entry)
        if report.kind == "addendum" and entry.observed:
            untested = entry.observed.concept_p_value is None
            level: Level = "alarm" if entry.observed.concept_shift else "waiting" if untested else "clear"
            topic = Topic("concept", scanner, SOLE_PRODUCT, entry.label)
            yield ("concept", entry.name, entry.label), Sign(topic, level, where, lingers=untested)
        elif entry.scope == "scanner":
            topic = Topic("shift", scanner, SOLE_PRODUCT, entry.label)
            news, lingers = entry.level == "alarm", entry.level != "clear"
            sign = Sign(topic, entry.level, where, entry.onset, entry.verdict, news=news, lingers=lingers)
            yield ("scanner", entry.name, entry.label), sign
        elif entry.explanation:
            yield (
                ("site", entry.name, entry.label),
                Sign(Topic("scanner_mix", entry.name), entry.level, where),
            )
    for event in report.events:
        subject = event.name if event.kind == "broken_files" else ids.get(event.name, event.name)
        topic = Topic(event.kind, subject, None if event.kind in _SHARED_EVENTS else SOLE_PRODUCT)
        yield (event.kind, event.name, None), Sign(topic, event.level, event.name)
