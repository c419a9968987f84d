"""The four steps that take a shard of files into a store: read, embed, score and store.

What passes between them holds paths, identifiers and pixels. So those classes print as counts, and are
no dataclasses, which a workflow engine would walk.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shiftaudit.imaging import READER_VERSION, Reading, Rejection, read_files
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.models import Encoder, TaskModel
from shiftaudit.store import Store
from shiftaudit.store.records import image_columns, image_id
from shiftaudit.store.schema import FILES, Outcome
from shiftaudit.store.seen import Known, known_images

COPY = "The same UID and pixels as another file."
AGAIN = "Read again, since the file's time, the site, the plan or a network changed."


@dataclass(frozen=True, repr=False)
class Job:
    """What all the shards of one folder have in common."""

    store: Store
    folder: Path
    site: str | None
    encoder: Encoder
    model: TaskModel | None

    @property
    def makers(self) -> tuple[str, str | None]:
        return self.encoder.id, self.model.id if self.model else None

    @property
    def sizes(self) -> set[tuple[int, int]]:
        return {network.size for network in (self.encoder, self.model) if network}

    @property
    def rules(self) -> int:
        return self.store.key.hash("rules", self.store.plan.eligibility.model_dump_json(), READER_VERSION)


class Waiting(NamedTuple):
    path: str
    stamp: int
    broken_by: str | None
    """The reason for which the file was last recorded as broken."""


class Shard:
    def __init__(self, job: Job, files: Sequence[Waiting]) -> None:
        self.job, self.files = job, files

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"Shard({len(self)} files)"


class Decoded:
    """A shard's pixels, which are never written to disk, and which of its images each network lacks."""

    def __init__(self, shard: Shard, results: list[Reading | Rejection]) -> None:
        self.shard, self.results = shard, results
        store = shard.job.store
        readings = {image_id(store.key, result): result for result in results if isinstance(result, Reading)}
        self.images = list(readings)
        known = known_images(store, self.images, *shard.job.makers)
        self.to_embed = {
            i: reading for i, reading in readings.items() if not (i in known and known[i].embedded)
        }
        self.to_score = {
            i: reading for i, reading in readings.items() if not (i in known and known[i].scored)
        }

    def __repr__(self) -> str:
        return f"Decoded({len(self.results)} files)"


def read_shard(shard: Shard) -> Decoded:
    """Decode each file once, at the sizes of both networks."""
    plan, paths = shard.job.store.plan, [file.path for file in shard.files]
    results = read_files(
        paths, shard.job.sizes, plan.eligibility, plan.time_zone, workers=plan.compute.workers
    )
    return Decoded(shard, results)


def embed_shard(decoded: Decoded) -> np.ndarray:
    """One row for each image that the store has no embedding for."""
    encoder = decoded.shard.job.encoder
    return _apply(encoder.embed, encoder.size, decoded.to_embed, decoded.shard.job).astype(np.float16)


def score_shard(decoded: Decoded) -> np.ndarray:
    """One row for each image that the store has no scores for, and none if there is no model."""
    model = decoded.shard.job.model
    return _apply(model.score, model.size, decoded.to_score, decoded.shard.job) if model else np.empty((0, 0))


def store_shard(decoded: Decoded, features: np.ndarray, scores: np.ndarray) -> Accounting:
    """Write one Parquet file, whole or not at all. Any number of processes may do so at once."""
    job = decoded.shard.job
    encoder_id, model_id = job.makers
    embedded = dict(zip(decoded.to_embed, features, strict=True))
    scored = dict(zip(decoded.to_score, scores, strict=True)) if job.model else {}
    rows = [_row(job, *pair) for pair in zip(decoded.shard.files, decoded.results, strict=True)]

    # Under the lock, since another process may have stored the same image since it was read.
    with job.store.files.lock():
        known = known_images(job.store, decoded.images, encoder_id, model_id)
        for row in rows:
            if (image := row.get("image")) is None:
                continue
            before = known.get(image, Known([], embedded=False, scored=False))
            if not before.originals:
                row |= {"outcome": Outcome.INGESTED, "reason": ""}
            elif row["file"] in before.originals:
                row |= {"outcome": Outcome.ALREADY_SEEN, "reason": AGAIN}
            else:
                row |= {"outcome": Outcome.DUPLICATE, "reason": COPY}
            if not before.embedded:
                row |= {"encoder": encoder_id, "embedding": embedded[image]}
            if job.model and not before.scored:
                row |= {"model": model_id, "scores": scored[image]}
                row |= {"classes": job.model.classes, "multi_label": job.model.multi_label}
            known[image] = Known(before.originals or [row["file"]], embedded=True, scored=True)
        # A file that is as broken as it was last night is no news.
        news = [
            row
            for row, file in zip(rows, decoded.shard.files, strict=True)
            if row["reason"] != file.broken_by
        ]
        same = {
            "time": datetime.now(UTC).replace(tzinfo=None),
            "rules": job.rules,
            "reader": str(READER_VERSION),
        }
        if news:
            placed = [row | same | {"position": position} for position, row in enumerate(news)]
            job.store.files.append(pa.Table.from_pylist(placed, FILES))
    outcomes = zip(decoded.shard.files, rows, strict=True)
    return Accounting((file.path, row["outcome"], row["reason"]) for file, row in outcomes)


def _apply(
    network: Callable[[list[np.ndarray], str], np.ndarray],
    size: tuple[int, int],
    readings: dict[int, Reading],
    job: Job,
) -> np.ndarray:
    images = [reading.images[size] for reading in readings.values()]
    return network(images, job.store.plan.compute.device) if images else np.empty((0, 0))


def _row(job: Job, file: Waiting, result: Reading | Rejection) -> dict[str, Any]:
    key = job.store.key
    row = {"site": job.site, "file": key.hash("file", file.path), "stamp": file.stamp}
    if isinstance(result, Rejection):
        return row | {"outcome": Outcome(result.outcome), "reason": result.reason}
    return row | image_columns(key, result, job.folder, file.path)
