"""Each of a baseline's weeks tested against the others, kept until its inputs change."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from shiftaudit.audit.cohorts import findings_of, to_cohorts
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import package_versions, sha256_of
from shiftaudit.calendar import weeks_of
from shiftaudit.durable import lock_file, write_whole
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.monitor.history import History
from shiftaudit.stats.weeks import BackTest, back_test_each
from shiftaudit.store import Cases


def back_tests(
    pairs: Sequence[tuple[Baseline, str]],
    history: History,
    progress: Progress = quietly,
    map_jobs: Map = in_turn,
) -> list[dict[str, BackTest]]:
    """For each pair of a baseline and a product's id, a back-test by finding."""
    folder, made_with = history.workspace.root / "back-tests", [history.sources.sha256, package_versions()]
    paths = [
        folder / f"{sha256_of([product, history.selections[product].tally(baseline.slots), made_with])}.json"
        for baseline, product in pairs
    ]
    due = [(path, *pair) for path, pair in zip(paths, pairs, strict=True) if not path.exists()]
    jobs = (
        partial(_back_test, history.selections[product].cases(baseline.slots), history.validation(product))
        for _, baseline, product in due
    )
    for done, ((path, *_), tests) in enumerate(zip(due, map_jobs(jobs), strict=True), start=1):
        with lock_file(folder / "writer.lock"):
            write_whole(path, json.dumps({name: asdict(test) for name, test in tests.items()}).encode())
        progress("Back-testing baselines", done, len(due))
    return [
        {name: BackTest(**test) for name, test in json.loads(path.read_bytes()).items()} for path in paths
    ]


def _back_test(cases: Cases, validation: Cases | None) -> dict[str, BackTest]:
    findings = findings_of(cases)
    labelled = to_cohorts(validation, findings) if validation else {}
    return back_test_each(to_cohorts(cases, findings), weeks_of(cases.day), labelled)
