"""The workspace commands, on stores written directly, since a million real images would take a day.

python -m benchmarks.commands [--fleet NAME]
"""

import argparse
import json
import tempfile
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.accuracy import print_table
from benchmarks.timing import Measured, shiftaudit
from shiftaudit.imaging import READER_VERSION
from shiftaudit.models import describe_encoder
from shiftaudit.store import Workspace
from shiftaudit.store.schema import SCHEMAS
from shiftaudit.store.workspace import PLAN

START = date(2025, 1, 6)
FLEETS = {
    "Small": (5, 10, 100),
    "10x scanners": (50, 10, 100),
    "10x images": (5, 10, 1000),
    "10x weeks": (5, 100, 100),
    "A million": (50, 52, 385),
}
"""Scanners, weeks, and images a week on each scanner."""

# Format 1 had the columns of the other relations in one, and these. Opening it times the migration too.
FILES = pa.schema(
    {
        field.name: field.type
        for name in ("receipts", "images", "embeddings", "scores")
        for field in SCHEMAS[name]
    }
    | {"batch": pa.int32(), "position": pa.int32()}
)


def fill(workspace: Workspace, scanners: int, weeks: int, images: int) -> Path:
    """Write a format 1 store, in shards of 256 by date. Return a table of the last ten weeks' scores."""
    rng, store, total = np.random.default_rng(0), workspace.store, scanners * weeks * images
    encoder, lines = describe_encoder(workspace.plan.encoder, None).id, ["sop_instance_uid,score,label"]
    (store.root / "files").mkdir(parents=True)
    for batch, start in enumerate(range(0, total, 256), 1):
        number = np.arange(start, min(start + 256, total))
        n, week, ill = len(number), number // (scanners * images), rng.random(len(number)) < 0.3
        features = rng.standard_normal((n, 384), np.float32)
        features[:, 3] += 1.5 * ill
        scores = 1 / (1 + np.exp(1 - features[:, 3]))
        lines += [
            f"1.2.{i},{s:.4f},{y:d}"
            for i, s, y, w in zip(number, scores, ill, week, strict=True)
            if w >= weeks - 10
        ]
        headers = [
            {"sex": "FM"[int(x[0] > 0)], "age": round(50 + 10 * float(x[1])), "view": "PA"} for x in features
        ]
        flat = (features / np.arange(1, 385) ** 0.6).astype(np.float16).ravel()
        columns = dict.fromkeys(("file", "stamp", "image", "patient", "study_instance_uid"), number) | {
            "position": range(n),
            "site": [f"Site {i % scanners % 3}" for i in number],
            "device": [f"{i % scanners}" for i in number],
            "digest": [rng.bytes(16).hex() for _ in number],
            "sop_instance_uid": [store.key.identifier("sop_instance_uid", f"1.2.{i}") for i in number],
            "day": np.datetime64(START) + 7 * week + number % 5,
            "attributes": list(map(json.dumps, headers)),
            "embedding": pa.ListArray.from_arrays(np.arange(n + 1) * 384, flat),
        }
        same = {
            "batch": batch,
            "time": datetime.now() - timedelta(days=1),
            "outcome": "ingested",
            "reason": "",
            "reader": str(READER_VERSION),
        }
        same |= {"scanner_model": "Phantom", "properties": "{}", "encoder": encoder}
        table = pa.table({f.name: columns.get(f.name, [same.get(f.name)] * n) for f in FILES}, FILES)
        pq.write_table(table, store.root / "files" / f"{batch:08d}.parquet", compression="zstd")
    (workspace.root / "scores.csv").write_text("\n".join(lines))
    return workspace.root / "scores.csv"


def _create(root: Path) -> Workspace:
    """No image is embedded, so the encoder only has to have a name, and needs no download."""
    (Workspace.create(root).root / PLAN).write_text('[encoder]\nname = "test_resnet"\nweights = "random"\n')
    return Workspace.open(root)


def _cost(result: Measured) -> str:
    return f"{result.seconds:.2f} ({result.megabytes:,.0f} MB)"


def run(fleets: dict[str, tuple[int, int, int]] = FLEETS) -> None:
    results: dict[str, list[str]] = {}
    for scanners, weeks, images in fleets.values():
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch, "workspace")
            table = fill(_create(root), scanners, weeks, images)
            last = START + timedelta(weeks=weeks - 1)
            week, before = f"{last:%G-W%V}", last - timedelta(weeks=1)
            period = "--from", before - timedelta(weeks=8), "--to", before - timedelta(days=1)
            results.setdefault("status, which migrates", []).append(_cost(shiftaudit("status", "-w", root)))
            commands = {
                "import scores": (table,),
                "import labels": (table,),
                "baseline set": (*period, "--by", "Benchmark", "--reason", "Timing"),
                "audit --week": (f"{before:%G-W%V}",),
                "audit": (),
                "reproduce": (week,),
                "sign": (week, "--by", "Benchmark", "--decision", "None"),
                "summary": (
                    "--from",
                    START,
                    "--to",
                    last + timedelta(days=6),
                    "--out",
                    Path(scratch, "summary"),
                ),
                "status": (),
                "query": ("SELECT scanner, avg(score) FROM images JOIN scores USING (case_id) GROUP BY ALL",),
                "history": (),
            }
            for name, arguments in commands.items():
                results.setdefault(name, []).append(_cost(shiftaudit(*name.split(), *arguments, "-w", root)))
            results.setdefault("verify", []).append(_cost(shiftaudit("verify", root)))
    print_table(
        "Workspace commands, s", ["Command", *fleets], [[f"`{name}`", *row] for name, row in results.items()]
    )
    print(f"\n`--help`: {np.median([shiftaudit('--help').seconds for _ in range(5)]):.2f} s")


def nothing_new(files: int = 100_000) -> None:
    """A second ingest of a folder of small files. They hold no image, so the first is quick too."""
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(files):
            (folder := Path(scratch, "export", str(number // 500))).mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").write_text("text")
        shiftaudit("init", Path(scratch, "workspace"))
        *_, again = (shiftaudit("ingest", folder.parent, "-w", Path(scratch, "workspace")) for _ in range(2))
    print(f"\n`ingest` with nothing new among {files:,} files: {again.seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fleet", choices=FLEETS, action="append")
    run({name: FLEETS[name] for name in parser.parse_args().fleet or FLEETS})
