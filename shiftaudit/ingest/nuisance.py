"""Learn from a sample of labelled images how the encoder answers to harmless processing."""

from dataclasses import replace
from io import BytesIO

import numpy as np

from shiftaudit.durable import lock_file, write_whole
from shiftaudit.imaging import Reading, read_files
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.loading import Loaded
from shiftaudit.stats.nuisance import PROCESSING, SAMPLE, learn_nuisance
from shiftaudit.store import Cases, Workspace

_STEP = "Learning how processing moves the embeddings"
_DIRECTIONS = 192


def with_nuisance(workspace: Workspace, loaded: Loaded, progress: Progress = quietly) -> Cases:
    """The cases with their `nuisance`, if they have pixels and labels. It is learnt once and kept."""
    cases, encoder, plan = loaded.cases, loaded.encoder, workspace.plan
    if encoder is None or cases.labels is None or cases.features is None:
        return cases
    # Cases are in order of a hash, so the first are a random sample, which more images seldom change.
    name = workspace.key.hash("nuisance", encoder.id, *PROCESSING, *cases.digest[:SAMPLE])
    path = workspace.root / "nuisance" / f"{name:016x}.npy"
    if not path.exists():
        progress(_STEP, 0, 1)
        # One at a time, which any PACS allows.
        results = read_files(loaded.files[:SAMPLE], [encoder.size], plan.time_zone, most=1)
        images = [result.images[encoder.size] for result in results if isinstance(result, Reading)]
        if not images:
            return cases
        differences = learn_nuisance(images, lambda stack: encoder.embed(stack, plan.compute.device))
        # The same second moment, in rows that belong to no patient.
        _, lengths, directions = np.linalg.svd(differences, full_matrices=False)
        kept = (lengths[:, None] * directions)[:_DIRECTIONS]
        np.save(content := BytesIO(), (kept * (len(kept) / len(differences)) ** 0.5).astype(np.float32))
        with lock_file(path.with_name("writer.lock")):
            write_whole(path, content.getvalue())
        progress(_STEP, 1, 1)
    return replace(cases, nuisance=np.load(path))
