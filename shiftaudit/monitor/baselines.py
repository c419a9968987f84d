"""Baselines: frozen sets of a scanner's own images, set only by a recorded decision."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial
from typing import Self

import numpy as np

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.ledger import LedgerEntry
from shiftaudit.audit.cohorts import labels_of, to_cohort
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import package_versions, sha256_of
from shiftaudit.calendar import monday, sunday, week_of, weeks_of
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.monitor.history import History
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.weeks import BackTest, Budget, back_test
from shiftaudit.store import Cases, Workspace
from shiftaudit.store.durable import lock_file, write_whole


@dataclass(frozen=True)
class Baseline:
    id: str
    """A hash of its images."""
    scanner: str
    first_day: date
    last_day: date
    stored_by: int
    """Images that arrive after this batch never join, even if they were taken in the period."""

    @classmethod
    def from_ledger(cls, entry: LedgerEntry, history: History) -> Self:
        decision = entry.content
        return cls(
            decision["sha256"],
            history.snapshot.scanner_of(decision["case"]) or decision["scanner"],
            date.fromisoformat(decision["first_day"]),
            date.fromisoformat(decision["last_day"]),
            decision["stored_by"],
        )

    def cases(self, history: History) -> Cases:
        return history.snapshot.cases(
            scanner=self.scanner, first_day=self.first_day, last_day=self.last_day, stored_by=self.stored_by
        )

    def contents(self, history: History) -> str:
        """Changes with the baseline's scores and labels, and with what it is tested by."""
        weeks = range(week_of(self.first_day), week_of(self.last_day) + 1)
        held = [history.scanner_weeks.get((self.scanner, week), ())[3:] for week in weeks]
        return sha256_of([self.id, held, history.sources.context])

    def weekly_counts(self, cases: Cases) -> np.ndarray:
        """Images in each whole week, from the first that the scanner worked."""
        weeks = weeks_of(cases.day)
        whole = (
            [w for w in range(weeks.min(), week_of(self.last_day) + 1) if self._covers(w)]
            if len(cases)
            else []
        )
        return np.array([(weeks == week).sum() for week in whole or np.unique(weeks)])

    def _covers(self, week: int) -> bool:
        return self.first_day <= monday(week) and (self.last_day - monday(week)).days >= 4


def in_force(baselines: Iterable[Baseline], week: int) -> dict[str, Baseline]:
    """For each scanner, the latest decision whose period was over when the week began."""
    return {baseline.scanner: baseline for baseline in baselines if baseline.last_day < monday(week)}


@dataclass(frozen=True)
class Decision:
    scanner: str
    images: int
    patients: int
    labelled: int
    weeks_tested: int = 0
    alarms: int = 0
    refusal: str = ""


def set_baselines(
    workspace: Workspace,
    first_day: date,
    last_day: date,
    *,
    by: str,
    reason: str,
    scanners: Sequence[str] = (),
    progress: Progress = quietly,
) -> list[Decision]:
    """Freeze the period's images as the baseline of these scanners, or of all, and back-test each."""
    if not by.strip() or not reason.strip():
        raise ShiftAuditError("A baseline is a recorded decision; say who takes it and why.")
    if last_day < first_day:
        raise ShiftAuditError("The period ends before it begins; swap the two dates.")
    archive, decisions, chosen = Archive(workspace.root), [], []
    with workspace.lock("audit"), History.now(workspace, progress) as history:
        period = range(week_of(first_day), week_of(last_day) + 1)
        for scanner in _named(scanners, history) or sorted(
            {s for s, w in history.scanner_weeks if w in period}
        ):
            cases = history.snapshot.cases(scanner=scanner, first_day=first_day, last_day=last_day)
            counts = (
                len(cases),
                len(np.unique(cases.patient)),
                int(to_cohort(cases).labelled.sum()),
            )
            if counts[1] < MIN_PATIENTS:
                decisions.append(Decision(scanner, *counts, refusal=f"Fewer than {MIN_PATIENTS} patients."))
                continue
            identity = sha256_of([cases.digest.tolist(), first_day, last_day])
            baseline = Baseline(identity, scanner, first_day, last_day, history.snapshot.moment.files)
            chosen.append((baseline, counts, cases.case[0]))
        if not chosen:
            raise _nothing_to_freeze(history)

        fleet = {e.content["scanner"] for e in archive.entries("baseline")} | {b.scanner for b, *_ in chosen}
        level = Budget(workspace.plan.alarms.false_per_year, len(fleet), 0).scanner
        tested = back_tests([baseline for baseline, *_ in chosen], history, progress)
        history.record_plan(archive)
        for baseline, counts, case in chosen:
            tests = tested[baseline.id]
            weeks, alarms = len(tests[0].p_values), max(test.alarms(level / len(tests)) for test in tests)
            decisions.append(Decision(baseline.scanner, *counts, weeks, alarms))
            record = asdict(baseline) | asdict(decisions[-1]) | {"by": by.strip(), "reason": reason.strip()}
            del record["id"], record["refusal"]
            archive.record("baseline", record | {"sha256": baseline.id, "case": case})
    return sorted(decisions, key=lambda decision: decision.scanner)


def back_tests(
    baselines: Sequence[Baseline], history: History, progress: Progress = quietly, map_jobs: Map = in_turn
) -> dict[str, list[BackTest]]:
    """By baseline id, one back-test for each label. Each is kept until its inputs change."""
    folder = history.workspace.root / "back-tests"
    paths = {b: folder / f"{sha256_of([b.contents(history), package_versions()])}.json" for b in baselines}
    due = [baseline for baseline, path in paths.items() if not path.exists()]
    jobs = (partial(_back_test, baseline.cases(history), history.validation) for baseline in due)
    for done, (baseline, tests) in enumerate(zip(due, map_jobs(jobs), strict=True), start=1):
        with lock_file(folder / "writer.lock"):
            write_whole(paths[baseline], json.dumps(list(map(asdict, tests))).encode())
        progress("Back-testing baselines", done, len(due))
    return {b.id: [BackTest(**test) for test in json.loads(path.read_bytes())] for b, path in paths.items()}


def _back_test(cases: Cases, validation: Cases | None) -> list[BackTest]:
    return [
        back_test(
            to_cohort(cases, label), weeks_of(cases.day), to_cohort(validation, label) if validation else None
        )
        for label in labels_of(cases)
    ]


def _named(names: Sequence[str], history: History) -> list[str]:
    """Scanners by whole name, or by any part of it that only one has."""
    known, found = sorted(history.sites), []
    for name in (name.strip().casefold() for name in names):
        matches = [s for s in known if s.casefold() == name] or [s for s in known if name in s.casefold()]
        if len(matches) != 1:
            problem = "Several scanners match" if matches else "No scanner with dated images matches"
            raise ShiftAuditError(f"{problem} that name; choose one of these.", "; ".join(matches or known))
        found += matches
    return sorted(set(found))


def _nothing_to_freeze(history: History) -> ShiftAuditError:
    if not history.weeks:
        return ShiftAuditError("The workspace has no dated image; run `shiftaudit ingest` first.")
    return ShiftAuditError(
        f"No scanner has {MIN_PATIENTS} patients in that period; choose a longer one. "
        f"The weeks with images run from {monday(min(history.weeks))} to {sunday(max(history.weeks))}."
    )
