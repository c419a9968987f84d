"""The public statistical functions on small and large cohorts, beside other packages' MMD tests."""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

from benchmarks.accuracy import print_table
from benchmarks.timing import measure
from shiftaudit import stats

_PEERS = {
    "alibi-detect `MMDDrift`": """
from alibi_detect.cd import MMDDrift
def test(x, y): MMDDrift(x, backend="pytorch", n_permutations=permutations).predict(y)
""",
    "frouros `MMD`": """
from frouros.callbacks import PermutationTestDistanceBased
from frouros.detectors.data_drift import MMD
def test(x, y):
    detector = MMD(callbacks=[PermutationTestDistanceBased(num_permutations=permutations)])
    detector.fit(X=x)
    detector.compare(X=y)
""",
}
_TIMER = """
import numpy, time
x, y = numpy.load(sys.argv[1]).values()
start = time.perf_counter()
test(x, y)
print(time.perf_counter() - start)
"""
PEER_PERMUTATIONS = 100


def cohorts(reference: int, target: int) -> list[stats.Cohort]:
    """384 features with a falling spectrum, three headers, and prevalence going from 30% to 60%."""
    rng, sides = np.random.default_rng(reference), []
    for n, prevalence in ((reference, 0.3), (target, 0.6)):
        labels, features = rng.random(n) < prevalence, rng.standard_normal((n, 384), np.float32)
        features[:, 3] += 1.5 * labels
        scores = 1 / (1 + np.exp(1 - features[:, 3] - rng.normal(0, 0.5, n)))
        headers = {"sex": features[:, 0] > 0, "view": features[:, 1] > 0, "age": 50 + 15 * features[:, 2]}
        sides.append(stats.Cohort(features / np.arange(1, 385) ** 0.6, scores, labels, attributes=headers))
    return sides


def seconds(call: object) -> float:
    return float(np.median(timeit.repeat(call, number=1, repeat=3)))


def run(peer_python: str | None) -> None:
    times: dict[str, list[float]] = {}
    for sizes in ((2000, 1000), (20_000, 10_000)):
        sides = cohorts(*sizes)
        finding = stats.identify(*sides)
        calls = {
            "`identify`": lambda sides=sides: stats.identify(*sides),
            "`recalibrate`": lambda f=finding, sides=sides: stats.recalibrate(f, sides[1].scores),
            "`expected_impact`": lambda f=finding, sides=sides: stats.expected_impact(f, *sides),
            "`review_sample`": lambda sides=sides: stats.review_sample(sides[1], 100),
        }
        tests = [stats.observed_performance, stats.bbsd, stats.classifier_test, stats.means_test]
        if sizes[0] == 2000:  # These are quadratic.
            calls['`identify(method="paper")`'] = lambda sides=sides: stats.identify(*sides, method="paper")
            tests += [stats.mmd, stats.duo]
        calls |= {f"`{test.__name__}`": lambda test=test, sides=sides: test(*sides) for test in tests}
        for name, call in calls.items():
            times.setdefault(name, []).append(seconds(call))
    rows = [
        [name, *(f"{t:.2g}" for t in ts), *([f"{ts[1] / ts[0]:.1f}"] if ts[1:] else ["", ""])]
        for name, ts in times.items()
    ]
    if peer_python:
        with tempfile.TemporaryDirectory() as scratch:
            np.savez(Path(scratch, "sides.npz"), *(side.features[:, :32] for side in cohorts(2000, 1000)))
            for name, code in _PEERS.items():
                program = f"import sys\npermutations = {PEER_PERMUTATIONS}{code}{_TIMER}"
                taken = float(
                    measure(peer_python, "-c", program, Path(scratch, "sides.npz")).output.split()[-1]
                )
                rows.append(
                    [f"{name}, {PEER_PERMUTATIONS} permutations, 32 features", f"{taken:.1f}", "", ""]
                )
    print_table("Statistics, s", ["Function", "2,000 against 1,000", "Ten times that", "Ratio"], rows)
    large = "from benchmarks.functions import *; stats.identify(*cohorts(20_000, 10_000))"
    print(
        f"\nPeak memory of `identify` at ten times: {measure(sys.executable, '-c', large).megabytes:.0f} MB"
    )
