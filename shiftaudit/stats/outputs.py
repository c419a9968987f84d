"""Tests on a product's scores. They use ranks, which makes the scores' scale irrelevant."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from shiftaudit.stats.mixture import Mixture
from shiftaudit.stats.signals import Probe
from shiftaudit.stats.significance import MeanTest

Tests = dict[str, dict[int, MeanTest]]
"""By the aspect of the scores that is tested, and then by column."""


def ranks_of(scores: NDArray) -> NDArray:
    """Each column's ranks, from -1 to 1. NaN stays NaN."""
    missing = np.isnan(scores)
    ranks = rankdata(np.where(missing, np.inf, scores).T, axis=1).T
    return np.where(missing, np.nan, (2 * ranks - 1) / np.maximum((~missing).sum(axis=0), 1) - 1).astype(
        np.float32
    )


def score_tests(ranks: NDArray, mixture: Mixture) -> Tests:
    """Did the scores change, in level or in spread, beyond what other findings' prevalence explains?"""
    pool, plain = mixture.conditions.pool, np.isin(mixture.conditions.owner, mixture.moved)
    return {
        aspect: pool.mean_tests(np.where(plain, values, mixture.net(values)), ~plain * mixture.allowance)
        for aspect, values in {"level": ranks, "spread": ranks * ranks}.items()
    }


def output_tests(ranks: NDArray, mixture: Mixture, probe: Probe | None) -> Tests:
    """Did the scores change in a way that no class mix explains?

    Their shape must fit a mixture, and they must follow from the embeddings as they did before.
    """
    pool, missing = mixture.conditions.pool, np.isnan(ranks)
    aspects = {"level": ranks, "spread": ranks * ranks, "tails": ranks * ranks * ranks}
    if probe is not None:
        mimicked = probe.predict(np.where(missing, 0, ranks), np.arange(len(ranks)))
        aspects = {"agreement": ranks - mimicked} | aspects
    counts = np.maximum((~missing).sum(axis=0), 1).astype(np.float32)
    tests, earlier = {}, list[NDArray]()
    for aspect, values in aspects.items():
        residual = np.where(missing, 0, mixture.residual(values))
        residual -= ~missing * (residual.sum(axis=0) / counts)
        for other in earlier:
            residual -= other * (np.einsum("ij,ij->j", other, residual) / counts)
        spread = np.sqrt(np.einsum("ij,ij->j", residual, residual) / counts)
        # A flag has no shape left once its mean is spent.
        earlier.append(residual * ((spread > 1e-3) / np.maximum(spread, 1e-3)))
        tests[aspect] = pool.mean_tests(np.where(missing, np.nan, earlier[-1]), mixture.residual_allowance)
    return tests
