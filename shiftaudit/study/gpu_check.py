"""Run the same images on the CPU and on a GPU, to learn whether moving between them would read as a shift."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shiftaudit import plan
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Reading, read_files
from shiftaudit.imaging.results import View
from shiftaudit.ingest.sources import list_files
from shiftaudit.models import TaskModel, describe_encoder
from shiftaudit.stats import Cohort, Verdict, identify

FEWEST_IMAGES = 32
SCORE_TOLERANCE = 0.001
# In standard deviations between images. It would take some 3,000 images a side to see a move of this size.
FEATURE_TOLERANCE = 0.05


@dataclass(frozen=True)
class NetworkCheck:
    """`difference` is the largest of any score, or for the encoder the largest move of a feature's mean."""

    name: str
    difference: float
    tolerance: float
    cpu_per_second: float
    gpu_per_second: float


@dataclass(frozen=True)
class GpuCheck:
    """`verdict` is that of an audit with the CPU's features as reference and the GPU's as target."""

    gpu: str
    images: int
    verdict: Verdict
    networks: tuple[NetworkCheck, ...]

    @property
    def passed(self) -> bool:
        return self.verdict == Verdict.NONE and all(
            each.difference <= each.tolerance for each in self.networks
        )


def check_gpu(
    folder: Path, settings: plan.Plan, models: dict[str, TaskModel], *, device: str = "cuda", most: int = 256
) -> GpuCheck:
    """Compare the encoder's features, and each model's scores, between the CPU and `device`.

    Args:
        folder: Images like those that will be monitored.
        settings: Names the encoder.
        models: The task models, by name.
        device: The GPU.
        most: How many images to use.
    """
    from shiftaudit.models.devices import gpu_name

    gpu = gpu_name(device)
    encoder = describe_encoder(settings.encoder, next(iter(models.values()), None))
    readings = _sample(folder, settings, {encoder.view, *(model.view for model in models.values())}, most)

    def on_both(run: Callable[..., np.ndarray], view: View) -> Iterable[tuple[np.ndarray, float]]:
        return map(partial(_timed, run, [reading.images[view] for reading in readings]), ("cpu", device))

    (here, cpu_rate), (there, gpu_rate) = on_both(encoder.embed, encoder.view)
    verdict = identify(Cohort(here.astype(np.float16)), Cohort(there.astype(np.float16))).verdict
    checks = [NetworkCheck("encoder", _largest_move(here, there), FEATURE_TOLERANCE, cpu_rate, gpu_rate)]
    for name, model in models.items():
        (here, cpu_rate), (there, gpu_rate) = on_both(model.score, model.view)
        if np.isnan(here).all():
            raise ShiftAuditError(
                "A model's preprocessing failed on every image; choose images that it takes."
            )
        checks.append(
            NetworkCheck(name, float(np.nanmax(abs(there - here))), SCORE_TOLERANCE, cpu_rate, gpu_rate)
        )
    return GpuCheck(gpu, len(readings), verdict, tuple(checks))


def _sample(folder: Path, settings: plan.Plan, views: set[View], most: int) -> list[Reading]:
    entries, readings = list_files(folder).entries, list[Reading]()
    order = np.random.default_rng(0).permutation(len(entries)).tolist()
    while order and (wanted := most - len(readings)):
        files, order = [entries[place].file for place in order[:wanted]], order[wanted:]
        results = read_files(files, views, settings.time_zone, workers=settings.compute.workers)
        readings += [result for result in results if isinstance(result, Reading)]
    if len(readings) < FEWEST_IMAGES:
        raise ShiftAuditError(
            f"The check needs {FEWEST_IMAGES} images, and the folder has {len(readings)}; add more."
        )
    return readings


def _timed(run: Callable[..., np.ndarray], images: Sequence[object], device: str) -> tuple[np.ndarray, float]:
    """The outputs, and images a second once the network is loaded."""
    run(images[:1], device)
    start = time.perf_counter()
    return run(images, device), len(images) / (time.perf_counter() - start)


def _largest_move(here: np.ndarray, there: np.ndarray) -> float:
    spread = here.std(axis=0)
    # A feature that hardly varies would make any rounding look large.
    return float(np.max(abs((there - here).mean(axis=0)) / np.maximum(spread, spread.mean() / 100 or 1)))
