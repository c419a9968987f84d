"""Set baselines, as recorded decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date

import numpy as np

from shiftaudit.archive.archive import Archived, in_force, statement
from shiftaudit.archive.standing import SWITCHED_OFF
from shiftaudit.audit.cohorts import findings_of, require_upright, to_cohort, to_cohorts
from shiftaudit.calendar import monday, parse_week, sunday, this_week, week_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.monitor.back_testing import back_tests
from shiftaudit.monitor.baselines import Baseline, members_hash
from shiftaudit.monitor.history import History
from shiftaudit.monitor.monitoring import record_plan
from shiftaudit.monitor.record import deciding
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.weeks import Budget
from shiftaudit.store import Workspace
from shiftaudit.store.journal import ActKind
from shiftaudit.store.scanners import find_scanner


@dataclass(frozen=True)
class BaselineDecision:
    scanner: str
    images: int
    patients: int
    labelled: int
    weeks_tested: int = 0
    alarms: int = 0
    refusal: str = ""
    hides: tuple[str, ...] = ()
    """The scanner's alarms about the baseline's own weeks."""


def set_baselines(
    workspace: Workspace,
    first_day: date,
    last_day: date,
    *,
    by: str,
    reason: str,
    scanners: Sequence[str] = (),
    progress: Progress = quietly,
) -> list[BaselineDecision]:
    """Freeze the period's images as the baseline of these scanners, or of all, and back-test each."""
    words = statement(by=by, reason=reason)
    with deciding(workspace) as archive, History.now(workspace, progress) as history:
        _require_period(history, first_day, last_day)
        known, refused, chosen = history.snapshot.scanners.values(), [], {}
        reports = in_force(archive.reports())
        named = {scanner.id for scanner in (find_scanner(known, name) for name in scanners)}
        for scanner in known:
            slots = history.snapshot.taken(scanner, first_day, last_day)
            if scanner.id in named or (not named and len(history.admitted(slots))):
                baseline = Baseline("", scanner, first_day, last_day, slots)
                if (decision := _counted(history, baseline)).refusal:
                    refused.append(decision)
                else:
                    decision = replace(decision, hides=_alarms_within(reports, baseline))
                    chosen[replace(baseline, id=baseline.sha256(history.selections.values()))] = decision
        if not chosen:
            raise _nothing_to_freeze(history)

        chosen = _back_tested(history, chosen, progress)
        record_plan(archive, history)
        latest = {
            act.detail["scanner_id"]: {} if history.has_new_model(act.number) else act.detail
            for act in history.snapshot.journal.standing(ActKind.BASELINE)
        }
        with workspace.store.writing() as commit:
            for baseline, decision in chosen.items():
                members, scanner = history.snapshot.images(baseline.slots), baseline.scanner
                detail = asdict(decision) | words | {"first_day": str(first_day), "last_day": str(last_day)}
                detail |= {"scanner_id": scanner.id, "site": scanner.site, "sha256": baseline.id}
                detail |= {"members": members_hash(members)}
                del detail["refusal"], detail["hides"]
                detail |= {"hides": list(decision.hides)} if decision.hides else {}
                # Typing the same command twice is one decision.
                if _is_last_decision(history) and detail.items() <= latest.get(scanner.id, {}).items():
                    continue
                commit.record(
                    ActKind.BASELINE, detail | {"stored_by": history.snapshot.moment.files}, members
                )
    return sorted([*refused, *chosen.values()], key=lambda decision: decision.scanner)


def _alarms_within(reports: Mapping[int, Archived], baseline: Baseline) -> tuple[str, ...]:
    scanner = baseline.scanner
    alarms = {
        (episode.topic, episode.raised): f"{episode.raised}, {episode.line}"
        for week, report in reports.items()
        if week >= week_of(baseline.first_day)
        for episode in report.standing.episodes
        if episode.topic.subject in {scanner.id, *scanner.origins.values()}
        and episode.baseline
        # Late labels raise an alarm weeks after the trouble began.
        and parse_week(episode.onset or episode.raised) <= week_of(baseline.last_day)
        and episode.topic.kind not in SWITCHED_OFF
    }
    return tuple(alarms.values())


def _is_last_decision(history: History) -> bool:
    decisions = [act for act in history.snapshot.journal.acts if act.kind.is_decision]
    return bool(decisions) and decisions[-1].kind is ActKind.BASELINE


def _require_period(history: History, first_day: date, last_day: date) -> None:
    if last_day < first_day:
        raise ShiftAuditError("The period ends before it begins; swap the two dates.")
    if (
        week_of(last_day) > this_week(history.workspace.plan.time_zone)
        and week_of(last_day) not in history.weeks
    ):
        raise ShiftAuditError(f"The period ends in the future, on {last_day}; correct --to.")


def _counted(history: History, baseline: Baseline) -> BaselineDecision:
    each = [selection.cases(baseline.slots, features=False) for selection in history.selections.values()]
    for cases in each:
        require_upright(to_cohorts(cases, findings_of(cases)))
    labelled = {case for cases in each for case in cases.case[to_cohort(cases).labelled]}
    enough = any(len(np.unique(cases.patient)) >= MIN_PATIENTS for cases in each)
    return BaselineDecision(
        baseline.scanner.name,
        len(history.admitted(baseline.slots)),
        len(np.unique(np.concatenate([cases.patient for cases in each]))),
        len(labelled),
        refusal="" if enough else f"Fewer than {MIN_PATIENTS} patients.",
    )


def _back_tested(
    history: History, chosen: dict[Baseline, BaselineDecision], progress: Progress
) -> dict[Baseline, BaselineDecision]:
    pairs = [
        (baseline, product)
        for baseline in chosen
        for product, selection in history.selections.items()
        if len(selection.admitted(baseline.slots)) >= MIN_PATIENTS
    ]
    others = {baseline.scanner.id for baseline in history.baselines} - {one.scanner.id for one in chosen}
    level = Budget(history.workspace.plan.alarms.false_per_year, len(pairs) + len(others), 0).scanner
    tested = dict(chosen)
    for (baseline, _), tests in zip(pairs, back_tests(pairs, history, progress), strict=True):
        for test in tests.values():
            tested[baseline] = replace(
                tested[baseline],
                weeks_tested=max(tested[baseline].weeks_tested, len(test.p_values)),
                alarms=max(tested[baseline].alarms, test.alarms(level)),
            )
    return tested


def _nothing_to_freeze(history: History) -> ShiftAuditError:
    if not history.weeks:
        return ShiftAuditError("The workspace has no dated image; run `shiftaudit ingest` first.")
    return ShiftAuditError(
        f"No scanner has {MIN_PATIENTS} eligible patients in that period; choose a longer one, or check "
        "[eligibility]. "
        f"The weeks with images run from {monday(min(history.weeks))} to {sunday(max(history.weeks))}."
    )
