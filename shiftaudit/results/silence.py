"""Tell the silence of a product that sends nothing for negatives from a feed that has stopped."""

from math import lgamma, log

import numpy as np

RARE = 1e-4
"""The chance below which a run of days with no result is put down to the feed, not to the patients."""


def silent_negatives(
    heard: np.ndarray, scanner: np.ndarray, patient: np.ndarray, day: np.ndarray
) -> np.ndarray:
    """Which images may be taken for negative because the product said nothing about them.

    All are, except on a scanner that the product has never answered, and in a run of days that is too long
    to be chance, on one scanner or on all together.

    Args:
        heard: Whether the product sent anything about each image.
        scanner: Each image's scanner, as a number.
        patient: Each image's patient, as a number.
        day: When each was taken, NaT where that is not known.
    """
    return ~heard & np.isin(scanner, scanner[heard]) & ~in_outages(heard, scanner, patient, day)


def in_outages(heard: np.ndarray, scanner: np.ndarray, patient: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Which images lie in a run of days with no result that is too long to be chance."""
    served, out = np.unique(scanner[heard]), np.zeros(len(heard), bool)
    dated = np.isin(scanner, served) & ~np.isnat(day)
    groups = [(dated, RARE), *((dated & (scanner == one), RARE / len(served)) for one in served)]
    for members, rare in groups:
        out[members] |= _in_outage(heard[members], patient[members], day[members].astype(np.int64), rare)
    return out


def _in_outage(heard: np.ndarray, patient: np.ndarray, day: np.ndarray, rare: float) -> np.ndarray:
    # The images of one patient's day are answered together or not at all, so they count once.
    days, day_of = np.unique(day, return_inverse=True)
    visit = patient.astype(np.int64) * len(days) + day_of
    visits, answered = (
        np.bincount(np.unique(some) % max(len(days), 1), minlength=len(days))
        for some in (visit, visit[heard])
    )
    run_of = np.cumsum(answered > 0)
    lengths = np.bincount(run_of, visits * (answered == 0))
    total, results = int(visits.sum()), int(answered.sum())
    too_long = np.array([_log_chance(int(length), results, total) < log(rare) for length in lengths], bool)
    return (too_long[run_of] & (answered == 0))[day_of]


def _log_chance(length: int, results: int, total: int) -> float:
    """That none of the results falls on `length` given visits, were they spread evenly (Fisher's test)."""
    return (
        lgamma(total - length + 1)
        + lgamma(total - results + 1)
        - lgamma(total - length - results + 1)
        - lgamma(total + 1)
    )
