"""Run a network over prepared images, in batches."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import torch

from shiftaudit.models.backends.network import Forward, Network
from shiftaudit.models.devices import exclusive
from shiftaudit.models.failures import explained

LOADING = threading.Lock()
"""Held around a cached loader: functools.cache alone lets two threads both load."""

# Shards hold a multiple of 32 images, so neither leaves a batch part-filled.
_BATCH = {"cpu": 8, "cuda": 32}
_BATCH_PIXELS = 256 * 256


def run(network: Network, images: Sequence[np.ndarray]) -> np.ndarray:
    """One float32 row of outputs for each image, (channels, H, W). There must be at least one.

    Kernels, and so rounding, are chosen by shape. Filling the last batch keeps an image's numbers the
    same however the images are divided. Where preprocessing gives images of many shapes, each runs alone.
    """
    by_shape = defaultdict(list)
    for place, image in enumerate(images):
        by_shape[image.shape].append(place)
    size = batch_size(network, images[0].shape) if len(by_shape) == 1 else network.batches.start
    batches = [places[i : i + size] for places in by_shape.values() for i in range(0, len(places), size)]

    each = _cores().map if network.device.type == "cpu" else map
    with (
        explained(f"The network failed on an input of shape {images[0].shape}; check its size and channels"),
        exclusive(network.device),
        network.ready() as forward,
    ):
        filled = ([images[place] for place in batch] for batch in batches)
        outputs = np.concatenate(list(each(partial(_run_batch, forward, size), filled)))
    return outputs[np.argsort(np.concatenate(batches))]


def batch_size(network: Network, shape: tuple[int, ...]) -> int:
    """Fewer of larger images, so that memory stays level. A power of two, unless the network objects."""
    fitting = _BATCH[network.device.type] * _BATCH_PIXELS // max(shape[-2] * shape[-1], _BATCH_PIXELS)
    size = 1 << max(fitting.bit_length() - 1, 0)
    return min(max(size, network.batches.start), network.batches[-1])


def _run_batch(forward: Forward, size: int, images: list[np.ndarray]) -> np.ndarray:
    batch = np.stack(images + images[-1:] * (size - len(images)))
    return forward(batch).astype(np.float32, copy=False).reshape(size, -1)[: len(images)]


@cache
def _cores() -> ThreadPoolExecutor:
    """A batch to a core. Threads that share one batch wait on each other, and crawl on a busy machine."""
    count = torch.get_num_threads()
    pool, ready = ThreadPoolExecutor(count), threading.Barrier(count)

    def narrow(_: int) -> None:
        torch.get_num_threads()  # A thread's first call takes the default, which would undo the next line.
        torch.set_num_threads(1)
        ready.wait()

    list(pool.map(narrow, range(count)))
    torch.set_num_threads(count)  # That call also sets the default for threads yet to start.
    return pool
