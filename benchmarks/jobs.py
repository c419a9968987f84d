"""The commands and flows that read images, on the demonstration's phantoms with the default encoder."""

import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.accuracy import print_table
from benchmarks.timing import measure, shiftaudit

_FLOWS = """
import sys, time, shiftaudit
from prefect.testing.utilities import prefect_test_harness
from flows.compare import compare
from flows.nightly_ingest import nightly_ingest
from flows.weekly_audit import weekly_audit

with prefect_test_harness(server_startup_timeout=120):
    request, workspace = sys.argv[1:]
    for flow, argument in ((compare, request), (nightly_ingest, workspace), (weekly_audit, workspace)):
        start = time.perf_counter()
        flow(argument)
        print(flow.name, time.perf_counter() - start)
"""


def run() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"PREFECT_HOME": scratch, "PREFECT_LOGGING_LEVEL": "ERROR"}
        root = Path(scratch, "demo")
        times = {"`demo`: 1,750 images, compared and monitored": shiftaudit("demo", "--out", root).seconds}
        workspace, reference, target = root / "workspace", root / "images/reference", root / "images/target"
        labels, here = ("--labels", root / "labels.csv"), ("-w", workspace)
        report = json.loads((root / "comparison/report.json").read_text())
        case = report["findings"][0]["explanation"]["typical_cases"][0]
        week = min(path.name for path in (workspace / "reports").iterdir())
        quick = ("--architecture", "resnet18", "--epochs", 1, "--size", 64)
        commands = {
            "`compare`, already embedded": (
                "compare",
                reference,
                target,
                *labels,
                *here,
                "--out",
                root / "a",
            ),
            "`evaluate`, 10 draws": (
                "evaluate",
                reference,
                *labels,
                *here,
                "--model",
                root / "model",
                "--draws",
                10,
                "--out",
                root / "b",
            ),
            "`locate`": ("locate", case, target, *here),
            "`review`": ("review", target, "--week", week, *here, "--out", root / "c.csv"),
            "`recalibrate`": (
                "recalibrate",
                root / "comparison",
                "--name",
                "Room 2",
                "--out",
                root / "d.json",
            ),
            "`train classifier`, 800 images at 64 px, one epoch": (
                "train",
                "classifier",
                reference,
                *labels,
                *quick,
                "--out",
                root / "e",
            ),
            "`train encoder`, the same": ("train", "encoder", reference, *quick, "--out", root / "f"),
        }
        times |= {name: shiftaudit(*arguments).seconds for name, arguments in commands.items()}
        request = {"reference": reference, "target": target, "workspace": workspace, "out": root / "g"}
        lines = [f"{key} = '{path}'" for key, path in request.items()] + ["labels = ['labels.csv']"]
        (root / "request.toml").write_text("\n".join(lines))
        for line in measure(
            sys.executable, "-c", _FLOWS, root / "request.toml", workspace
        ).output.splitlines():
            name, seconds = line.split()
            times[f"The `{name}` flow, no new image, with a server running"] = float(seconds)
    print_table("Jobs", ["Job", "Seconds"], [[name, f"{seconds:.1f}"] for name, seconds in times.items()])
