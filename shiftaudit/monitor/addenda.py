"""Late labels. They add a report to a week, and never change one."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

from shiftaudit.archive.standing import Standing, Topic
from shiftaudit.audit.cohorts import findings_of
from shiftaudit.audit.entries import FEWEST_LABELS, Sides
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import sha256_of
from shiftaudit.monitor.coverage import Pair
from shiftaudit.monitor.episodes import Episodes, Sign
from shiftaudit.monitor.reporting import Written
from shiftaudit.monitor.state import Marks, State
from shiftaudit.monitor.weekly import FleetWeek
from shiftaudit.report import wording
from shiftaudit.report.model import Level, Observed, Report
from shiftaudit.store import Cases, Product


def label_inputs(fleet: FleetWeek) -> str | None:
    """Changes when the week's labels or scores do. None until some scanner has enough of both."""
    tallies = map(fleet.coverage.tally, _reviewed(fleet))
    marks = sorted((tally.fingerprint, tally.label_fingerprint) for tally in tallies)
    return sha256_of(marks) if marks else None


def addendum(fleet: FleetWeek, weekly: Report, previous: Standing | None, map_jobs: Map = in_turn) -> Written:
    history, pairs, baselines = fleet.history, _reviewed(fleet), fleet.coverage.baselines

    def jobs() -> Iterator[partial[dict[str, Observed | None]]]:
        for scanner, product in pairs:
            selection, baseline = history.selections[product], baselines[scanner]
            sides = (
                selection.cases(baseline.slots),
                selection.cases(history.taken(baseline.scanner, fleet.week)),
            )
            yield partial(
                _observe, *sides, selection.product, history.validation(product), fleet.budget.other
            )

    ids = {scanner: baseline.id for scanner, baseline in baselines.items()}
    episodes, findings = Episodes(str(weekly.week), previous.episodes if previous else [], ids), []
    for pair, observed in zip(pairs, map_jobs(jobs()), strict=True):
        place = "scanner", history.scanners[pair.scanner].name, history.products[pair.product].name
        for entry in weekly.findings:
            if (entry.scope, entry.name, entry.product) == place and (
                seen := observed.get(entry.label or "")
            ):
                untested = seen.concept_p_value is None
                level: Level = "alarm" if seen.concept_shift else "waiting" if untested else "clear"
                episodes.judge(
                    Sign(Topic("concept", *pair, entry.label), level, wording.where(entry), lingers=untested)
                )
                findings.append(entry.model_copy(update={"observed": seen, "trend": [], "map": None}))
    for scanner in baselines.keys() - {pair.scanner for pair in pairs}:
        episodes.hold(scanner, history.products)
    report = Report(
        kind="addendum",
        created=datetime.now(UTC),
        week=weekly.week,
        threshold=weekly.threshold,
        findings=findings,
        provenance=fleet.provenance().model_copy(update={"addendum_to": weekly.id}),
    )
    state = State(sources=history.sources, marks=Marks(inputs=label_inputs(fleet) or ""))
    return Written(report, Standing(episodes=episodes.open), state)


def _reviewed(fleet: FleetWeek) -> list[Pair]:
    tallies = {pair: fleet.coverage.tally(pair) for pair in fleet.coverage.pairs}
    return [pair for pair, tally in tallies.items() if min(tally.labelled, tally.scored) >= FEWEST_LABELS]


def _observe(
    reference: Cases, week: Cases, product: Product, validation: Cases | None, alpha: float
) -> dict[str, Observed | None]:
    findings = findings_of(reference)
    return {
        name: Sides(reference, week, label, product, validation).observed(alpha / len(findings))
        for name, label in findings.items()
    }
