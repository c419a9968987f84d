"""Embed the same 2,000 radiographs in each machine's arithmetic, and test them against float32.

    python -m benchmarks.precision [IMAGES]

Products are taken in float32 between values rounded to 16 bits, as hardware does, so any CPU will do.
"""

import sys
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from benchmarks import datasets
from benchmarks.accuracy import print_table
from benchmarks.radiography import pixels
from shiftaudit import Cohort, identify, plan
from shiftaudit.models import describe_encoder, embedding, inference

MACHINES = {"bfloat16, batches of 8": (torch.bfloat16, 8), "float16, batches of 32": (torch.float16, 32)}


def rounded(dtype: torch.dtype, product: Callable, *tensors: torch.Tensor, **options: object) -> torch.Tensor:
    dtype = dtype if torch.is_autocast_enabled("cpu") else torch.float32
    with torch.autocast("cpu", enabled=False):
        return product(*(tensor.to(dtype).float() for tensor in tensors), **options).to(dtype)


def embed(images: list[NDArray], dtype: torch.dtype | None, batch: int) -> NDArray:
    products = {
        name: partial(rounded, dtype or torch.float32, getattr(functional, name))
        for name in ("linear", "scaled_dot_product_attention")
    }
    with (
        patch.multiple(
            embedding, half_precision=lambda _: dtype, load_encoder=embedding.load_encoder.__wrapped__
        ),
        patch.multiple(inference, batch_size=lambda *_: batch),
        patch.multiple(functional, **products),
    ):
        return describe_encoder(plan.Encoder(), None).embed(images, "cpu")


def main(count: int = 2000) -> None:
    names = np.random.default_rng(0).permutation(datasets.columns("chest/index.csv")["file"])
    images = pixels("chest", names[:count])
    exact, rows = embed(images, None, 8), []
    for name, machine in MACHINES.items():
        features = embed(images, *machine)
        finding = identify(*(Cohort(side.astype(np.float16)) for side in (exact, features)))
        moved = np.abs((features - exact).mean(axis=0) / exact.std(axis=0)).max()
        rows.append([name, finding.verdict, f"{finding.p_values['overall']:.2f}", f"{moved:.3f}"])
    print_table("Against float32", ["Arithmetic", "Verdict", "p", "Largest move of a mean, SD"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
