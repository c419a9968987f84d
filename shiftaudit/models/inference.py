"""Run a network over images, in batches."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from monai.transforms import NormalizeIntensity
from torch import Tensor

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.identity import Images, Preprocessing

LOADING = threading.Lock()
"""Held around a cached loader: functools.cache alone lets two threads both load."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_BATCH = {"cpu": 8, "cuda": 64}
_BATCH_PIXELS = 256 * 256


@dataclass(frozen=True)
class Runner:
    """A loaded network. It always sees `batch_size` images.

    Kernels, and so rounding, are chosen by shape. Filling the last batch keeps an image's numbers
    the same however the images are divided.
    """

    forward: Callable[[Tensor], Tensor]
    preprocessing: Preprocessing
    device: torch.device
    batch_size: int

    def __call__(self, images: Images) -> Tensor:
        """One float32 row per image, on the CPU."""
        # No images still take one blank batch, to learn the output's width.
        batches = (images[i : i + self.batch_size] for i in range(0, len(images) or 1, self.batch_size))
        each = _cores().map if self.device.type == "cpu" else map
        with explained("The network failed on its input; check its size and channels"):
            return torch.cat(list(each(self._run, batches)))[: len(images)].cpu()

    @torch.inference_mode()
    def _run(self, images: Images) -> Tensor:
        blanks = [np.zeros(self.preprocessing.size, np.float32)] * (self.batch_size - len(images))
        pixels = stack([*images, *blanks], self.preprocessing, self.device)
        return self.forward(normalise(pixels, self.preprocessing)).float().reshape(self.batch_size, -1)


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


def batch_size(preprocessing: Preprocessing, device: torch.device) -> int:
    """Fewer of larger images, so that memory stays level."""
    height, width = preprocessing.size
    return max(1, _BATCH[device.type] * _BATCH_PIXELS // max(height * width, _BATCH_PIXELS))


def stack(images: Images, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """(n, C, H, W) in [0, 1]. Grey images keep one channel until `normalise`, which saves copying."""
    size = preprocessing.size
    colour = preprocessing.channels == 3 and any(image.ndim == 3 for image in images)
    batch = torch.empty(len(images), 3 if colour else 1, *size, pin_memory=device.type == "cuda")
    for slot, image in zip(batch.numpy(), images, strict=True):
        if image.shape not in (size, (*size, 3)):
            raise ShiftAuditError(f"An image has shape {image.shape}; resize it to {size}.")
        pixels = image / np.float32(255) if image.dtype == np.uint8 else image
        if image.ndim == 3:
            pixels = pixels.transpose(2, 0, 1) if colour else pixels @ _LUMA
        slot[:] = pixels
    return batch.to(device, non_blocking=True)


def normalise(pixels: Tensor, preprocessing: Preprocessing) -> Tensor:
    mean, std = (torch.tensor(values).view(-1, 1, 1) for values in (preprocessing.mean, preprocessing.std))
    # A plain tensor: every operation on a MetaTensor pays for its metadata.
    return torch.as_tensor(NormalizeIntensity(mean, std)(pixels)).as_subclass(Tensor)


@contextmanager
def explained(problem: str) -> Iterator[None]:
    """Turn whatever a user's file or network raises into one line. Its own text may hold a path."""
    try:
        yield
    except ShiftAuditError:
        raise
    except torch.OutOfMemoryError:
        raise ShiftAuditError("The GPU is out of memory; free it, or set the device to cpu.") from None
    except Exception as error:
        detail = " ".join(str(error).split())[:300]
        raise ShiftAuditError(f"{problem}.", private=f"{type(error).__name__}: {detail}") from None
