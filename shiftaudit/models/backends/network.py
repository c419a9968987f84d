"""What every back end gives."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import torch

Forward = Callable[[np.ndarray], np.ndarray]
"""From a float32 batch, (n, channels, H, W), to one row for each image."""

ANY_BATCH = range(1, sys.maxsize)


@dataclass(frozen=True)
class Network:
    """A loaded network, which accepts the batch sizes in `batches`.

    It is on `device` only inside `ready()`. Between turns it waits in main memory, so a GPU holds one
    network at a time however many products and processes there are.
    """

    ready: Callable[[], AbstractContextManager[Forward]]
    device: torch.device
    batches: range = ANY_BATCH
    takes_bytes: bool = False
