"""A folder as pixels in memory, with its labels and patients, for training."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Reading
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.loading import load_folders
from shiftaudit.ingest.shards import Decoded, Shard, store_shard
from shiftaudit.store import Cases, Product, Workspace

MOST_PIXELS = 32_000_000_000
"""A byte each, in memory: 600,000 grey images at 224 px."""


@dataclass(frozen=True, repr=False)
class TrainingSet:
    images: list[np.ndarray]
    """8-bit, one for each case."""
    cases: Cases
    accounting: Accounting

    def labelled(self) -> tuple["TrainingSet", np.ndarray]:
        """The labelled images alone, and their class numbers."""
        labels = self.cases.labels
        if labels is None:
            raise ShiftAuditError("No image has a label; check that the table describes this folder.")
        if self.cases.multi_label:
            raise ShiftAuditError("The classifier learns one class per image; give one `label` column.")
        rows = np.flatnonzero(labels >= 0)
        return replace(self, images=[self.images[row] for row in rows], cases=self.cases.take(rows)), labels[
            rows
        ]


def load_training_set(
    settings: plan.Plan,
    source: plan.Source,
    start: plan.Encoder,
    size: int,
    *,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quietly,
) -> TrainingSet:
    """Read each file once. Duplicates, eligibility, patients and tables are settled as for an audit.

    The joins run on a throwaway store of hashed rows, with no embeddings. `start`, the network to be
    trained, stands in for the encoder, so that a mistake in its name is found before any file is read.
    """
    pixels: dict[Path, np.ndarray] = {}

    def run(shards: Sequence[Shard]) -> Iterator[Accounting]:
        if sum(map(len, shards)) * size**2 > MOST_PIXELS:
            raise ShiftAuditError(
                "The images would need over 32 GB of memory; use fewer, or a smaller --size."
            )
        for shard in shards:
            results = shard.read([(size, size)])
            for file, result in zip(shard.files, results, strict=True):
                if isinstance(result, Reading):
                    pixels[Path(file.path)] = np.rint(255 * result.images.pop((size, size))).astype(np.uint8)
            assert shard.job.encoder
            decoded = Decoded(shard, results)
            yield store_shard(decoded, {shard.job.encoder.id: {}}, {})

    with tempfile.TemporaryDirectory() as scratch:
        workspace = replace(Workspace.create(scratch), plan=settings.model_copy(update={"encoder": start}))
        product = Product(id="", name="", settings=plan.Product(eligibility=settings.eligibility))
        [loaded] = load_folders(workspace, [source], product, columns=columns, progress=progress, run=run)
    return TrainingSet([pixels[path] for path in loaded.paths], loaded.cases, loaded.accounting)
