"""The four steps that take a shard of files into a store: read, embed, score and store.

What passes between them holds paths, identifiers and pixels. So those classes print as counts, and are
no dataclasses, which a workflow engine would walk.
"""

import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shiftaudit.imaging import READER_VERSION, Reading, Rejection
from shiftaudit.imaging.files import File
from shiftaudit.imaging.results import HEADER_VERSION, View
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.messages import READ_AS_RESULT, Takers, read_report
from shiftaudit.ingest.pixelless import counting_headers, read_listed
from shiftaudit.ingest.sources import SourceFile
from shiftaudit.models import Encoder, TaskModel
from shiftaudit.pacs import DicomWeb
from shiftaudit.plan import Eligibility
from shiftaudit.results.result import Result
from shiftaudit.store import Store, Workspace
from shiftaudit.store.eligibility import EVERYTHING, exclusions
from shiftaudit.store.erasure import ERASED, Tombstones
from shiftaudit.store.journal import ActKind
from shiftaudit.store.records import image_columns, image_id
from shiftaudit.store.schema import SCHEMAS, Outcome, Relation, first_id
from shiftaudit.store.seen import Known, known_images
from shiftaudit.store.store import Commit

COPY = "The same pixels as another file. If that one was ingested wrongly, withdraw its ingest."
AGAIN = "Read again, since the file's time, the site, the plan or a network changed."

Outputs = Mapping[str, Mapping[int, np.ndarray]]
"""By a network's id, what it made of each image."""


@dataclass(frozen=True, repr=False)
class Job:
    """What all the shards of one source have in common."""

    workspace: Workspace
    store: Store
    place: Path | DicomWeb
    site: str | None
    encoder: Encoder | None
    models: Sequence[TaskModel]
    pixels: bool = True
    """Without them, a header alone counts as an image."""
    run: str = field(default_factory=lambda: secrets.token_hex(8))
    """Lets shards that are stored by different processes join one act."""
    takers: Takers = field(default_factory=dict)

    @property
    def folder(self) -> Path | str:
        """How the id of each of the source's files starts."""
        return self.place if isinstance(self.place, Path) else self.place.url

    def stamp(self, entry: SourceFile) -> int:
        """The hash that stands for a file as it is now. A comparison reuses no older reader's header."""
        reader = () if self.store == self.workspace.store else (HEADER_VERSION,)
        return self.store.key.hash("stamp", entry.id, *entry.version, self.folder, self.site, *reader)

    @property
    def networks(self) -> list[Encoder | TaskModel]:
        return [self.encoder, *self.models] if self.encoder else [*self.models]

    @property
    def makers(self) -> set[str]:
        return {network.id for network in self.networks}

    @property
    def views(self) -> dict[View, int]:
        """Each form in which the networks take an image, and how many values it may hold."""
        return {n.view: math.prod(n.size) * (3 if callable(n.view) else 1) for n in self.networks}

    @property
    def eligibility(self) -> list[Eligibility]:
        """It decides only how a file is counted. A comparison counts its files when it reads the store."""
        return self.store.plan.rules if self.store == self.workspace.store else [EVERYTHING]

    @property
    def rules(self) -> int:
        settings = (one.model_dump_json() for one in (*self.eligibility, *self.takers.values()))
        return self.store.key.hash("rules", *settings, *self.takers, READER_VERSION, HEADER_VERSION)


class Waiting(NamedTuple):
    path: str
    file: File
    stamp: int
    broken_by: str | None
    """The reason for which the file was last recorded as broken."""


class Shard:
    def __init__(self, job: Job, files: Sequence[Waiting]) -> None:
        self.job, self.files = job, files

    def read(self, views: Iterable[View]) -> list[Reading | Rejection]:
        """Each worker makes one request at a time, so a PACS's limit on connections is one on workers."""
        plan, place = self.job.store.plan, self.job.place
        most = place.connections if isinstance(place, DicomWeb) else None
        files = [waiting.file for waiting in self.files]
        results = read_listed(files, views, plan, most)
        if self.job.pixels:
            return results
        names = (waiting.path.removeprefix(str(self.job.folder)) for waiting in self.files)
        key, site = self.job.store.key, self.job.site
        return [counting_headers(one, key, site, name) for one, name in zip(results, names, strict=True)]

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"Shard({len(self)} files)"


class Decoded:
    """A shard's pixels, which are never written to disk."""

    def __init__(self, shard: Shard, results: list[Reading | Rejection]) -> None:
        self.shard, self.results = shard, results
        store, takers = shard.job.store, shard.job.takers
        self.found: list[dict[str, list[Result]]] = []
        """Each product's results, for each structured report."""
        for place, one in enumerate(results):
            if takers and isinstance(one, Rejection) and one.content:
                results[place], found = read_report(one.content, takers)
                self.found.append(found)
        self.readings = {image_id(store.key, r.digest): r for r in results if isinstance(r, Reading)}
        self._known = known_images(store, list(self.readings))

    def __repr__(self) -> str:
        return f"Decoded({len(self.results)} files)"

    def due(self, network: Encoder | TaskModel) -> list[int]:
        """The images on which this network has not been run."""
        return [image for image in self.readings if network.id not in self._known.get(image, Known()).makers]


def read_shard(shard: Shard) -> Decoded:
    """Decode each file once, and prepare it for each network, in the reader's workers."""
    return Decoded(shard, shard.read(shard.job.views))


def embed_shard(decoded: Decoded) -> Outputs:
    encoder = decoded.shard.job.encoder
    return {encoder.id: _apply(encoder, decoded)} if encoder else {}


def score_shard(decoded: Decoded) -> Outputs:
    return {model.id: _apply(model, decoded) for model in decoded.shard.job.models}


def store_shard(decoded: Decoded, features: Outputs, scores: Outputs) -> Accounting:
    """Store the shard whole or not at all. Any number of processes may do so at once."""
    job, files = decoded.shard.job, decoded.shard.files
    rows = [_row(job, *pair) for pair in zip(files, decoded.results, strict=True)]

    # Under the lock, since another process may have stored an image or erased its patient meanwhile.
    with job.store.writing() as commit:
        tombstones = Tombstones.of(job.workspace)
        for place, row in enumerate(rows):
            if "image" in row and tombstones.cover(
                row["image"], row["patient"], row["site"] or row["institution"]
            ):
                rows[place] = {
                    "site": job.site,
                    "stamp": row["stamp"],
                    "outcome": Outcome.SKIPPED,
                    "reason": ERASED,
                }
        known = known_images(job.store, list(decoded.readings))
        _decide_outcomes(job, [row for row in rows if "image" in row], known)
        # A file that is as broken as it was last night is no news.
        due = [row for place, row in enumerate(rows) if row["reason"] != files[place].broken_by]
        if news := [row for row in due if row["reason"] != READ_AS_RESULT]:
            _commit(commit, job, news, known, {**features, **scores})
    accounting = Accounting(
        (file.path, row["outcome"], row["reason"]) for file, row in zip(files, rows, strict=True)
    )
    accounting.receipts = [row for row in rows if row["reason"] == READ_AS_RESULT]
    for found in decoded.found:
        for product, results in found.items():
            accounting.results.setdefault(product, []).extend(results)
    return accounting


def store_receipts(job: Job, rows: Sequence[dict[str, Any]]) -> None:
    """Record files that gave no image."""
    with job.store.writing() as commit:
        _commit(commit, job, rows, {}, {maker: {} for maker in job.makers})


def _apply(network: Encoder | TaskModel, decoded: Decoded) -> dict[int, np.ndarray]:
    images, device = decoded.due(network), decoded.shard.job.store.plan.compute.device
    if not images:
        return {}
    inputs = [decoded.readings[image].images[network.view] for image in images]
    if isinstance(network, Encoder):
        return dict(zip(images, network.embed(inputs, device).astype(np.float16), strict=True))
    return dict(zip(images, network.score(inputs, device), strict=True))


def _row(job: Job, file: Waiting, result: Reading | Rejection) -> dict[str, Any]:
    key = job.store.key
    row = {"site": job.site, "file": key.hash("file", file.path), "stamp": file.stamp}
    if isinstance(result, Rejection):
        return row | {"outcome": Outcome(result.outcome), "reason": result.reason}
    return row | image_columns(key, result, job.folder, file.path)


def _decide_outcomes(job: Job, rows: Sequence[dict[str, Any]], known: Mapping[int, Known]) -> None:
    originals = {image: before.originals for image, before in known.items()}
    reasons = exclusions(pa.Table.from_pylist(rows, SCHEMAS[Relation.IMAGES]), job.eligibility)
    for row, ineligible in zip(rows, reasons, strict=True):
        if ineligible:
            row |= {"outcome": Outcome.SKIPPED, "reason": ineligible}
        elif not originals.get(row["image"]):
            row |= {"outcome": Outcome.INGESTED, "reason": ""}
            originals[row["image"]] = [row["file"]]
        elif row["file"] in originals[row["image"]]:
            row |= {"outcome": Outcome.ALREADY_SEEN, "reason": AGAIN}
        else:
            row |= {"outcome": Outcome.DUPLICATE, "reason": COPY}


def _commit(
    commit: Commit, job: Job, rows: Sequence[dict[str, Any]], known: Mapping[int, Known], outputs: Outputs
) -> None:
    same = {"act": _act(commit, job), "time": datetime.now(UTC).replace(tzinfo=None), "rules": job.rules}
    commit.manifest.files += 1
    start = first_id(commit.manifest.files)

    def add(relation: Relation, rows: Sequence[dict[str, Any]]) -> None:
        numbered = [row | same | {"id": start + place} for place, row in enumerate(rows)]
        commit.add(relation, pa.Table.from_pylist(numbered, SCHEMAS[relation]))

    def made(network: Encoder | TaskModel, column: str, **about: object) -> list[dict[str, Any]]:
        return [
            {"image": image, "reader": str(READER_VERSION), column: values, **about}
            for image, values in outputs[network.id].items()
            if image in kept and network.id not in known.get(image, Known()).makers
        ]

    kept = {row.get("image") for row in rows}
    add(Relation.RECEIPTS, [row | {"site": row["site"] or row.get("institution")} for row in rows])
    add(Relation.IMAGES, [row for row in rows if "image" in row])
    if job.encoder:
        add(Relation.EMBEDDINGS, made(job.encoder, "embedding", encoder=job.encoder.id))
    add(
        Relation.SCORES, [row for m in job.models for row in made(m, "scores", model=m.id, classes=m.classes)]
    )


def _act(commit: Commit, job: Job) -> int:
    """An ingest that stores nothing leaves no act."""
    for act in reversed(job.store.journal(commit.manifest).acts):
        if act.detail.get("run") == job.run:
            return act.number
    folder = job.store.key.hash("folder", job.folder)
    return commit.record(ActKind.INGEST, {"site": job.site, "folder": folder, "run": job.run})
