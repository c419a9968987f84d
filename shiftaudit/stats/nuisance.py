"""How embeddings move under processing that changes no diagnosis, for `identify(nuisance=...)`."""

from collections.abc import Callable, Iterable, Mapping
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Processing = Callable[[NDArray, float, np.random.Generator], NDArray]
"""From an image with values from 0 to 1, and a strength from 0.5 to 1."""

SAMPLE = 60
"""Images that are enough to learn from."""
_KINDS_AN_IMAGE = 5
_AT_ONCE = 16
"""With their versions, these fill whole batches of 32."""


def _blur(image: NDArray, radius: float) -> NDArray:
    return ndimage.gaussian_filter(image, radius, axes=(0, 1))


def _unsharp(radius: float, amount: float) -> Processing:
    return lambda x, strength, _: x + strength * amount * (x - _blur(x, radius))


PROCESSING: dict[str, Processing] = {
    "blur": lambda x, strength, _: _blur(x, 1.2 * strength),
    "denoise": lambda x, strength, _: x + strength * (ndimage.median_filter(x, 3, axes=(0, 1)) - x),
    "noise": lambda x, strength, rng: x + 0.012 * strength**2 * rng.standard_normal(x.shape),
    "darker": lambda x, strength, _: x ** (1 + 0.4 * strength),
    "lighter": lambda x, strength, _: x ** (1 / (1 + 0.4 * strength)),
    "more contrast": lambda x, strength, _: 0.5 + (x - 0.5) * (1 + 0.3 * strength),
    "less contrast": lambda x, strength, _: 0.5 + (x - 0.5) / (1 + 0.3 * strength),
    "fine unsharp mask": _unsharp(0.8, 1.0),
    "medium unsharp mask": _unsharp(2.5, 0.6),
    "broad unsharp mask": _unsharp(10, 0.5),
}


def learn_nuisance(
    images: Iterable[NDArray],
    embed: Callable[[list[NDArray]], NDArray],
    *,
    processing: Mapping[str, Processing] = PROCESSING,
) -> NDArray:
    """Embed images again after mild changes of processing, and return the differences, (k, d).

    images: of one size, with values from 0 to 1. Sixty are enough. Each is embedded six times.
    embed: from a list of images to their embeddings, as for the cohorts that will be audited.
    processing: the kinds of change, which the images take in turn.
    """
    rng, kinds, differences = np.random.default_rng(0), cycle(processing.values()), []
    images = list(images)
    for start in range(0, len(images), _AT_ONCE):
        versions = [
            [image, *(kind(image, rng.uniform(0.5, 1), rng) for kind in islice(kinds, _KINDS_AN_IMAGE))]
            for image in images[start : start + _AT_ONCE]
        ]
        features = embed([np.clip(one, 0, 1).astype(np.float32) for each in versions for one in each])
        features = features.reshape(len(versions), 1 + _KINDS_AN_IMAGE, -1)
        differences.extend(features[:, 1:] - features[:, :1])
    return np.concatenate(differences, dtype=np.float32)
