"""The diseases that labels name behind a product's one "positive"."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from shiftaudit.results.polarity import is_finding, sign
from shiftaudit.store.disclosure import FEWEST_PATIENTS

MOST_DISEASES = 50


def named_diseases(
    cells: Iterable[tuple[int, Mapping[str, Any]]], patients: np.ndarray
) -> dict[str, np.ndarray]:
    """A column for each of the commonest: 1, 0, or NaN where a label says "positive" and no more.

    `cells` pairs an image's row with its label's, oldest first. A name is free text, so it is kept only if
    enough patients share it.
    """
    known, having, names_in = np.zeros(len(patients), bool), defaultdict(list), cache(_names)
    for row, values in dict(cells).items():
        names = names_in(values.get("diseases") or values.get("label", ""))
        known[row] = names is not None
        for name in names or ():
            having[name].append(row)
    counts = {name: len(np.unique(patients[rows])) for name, rows in sorted(having.items())}
    kept = sorted(
        (name for name in counts if counts[name] >= FEWEST_PATIENTS), key=lambda name: -counts[name]
    )
    columns = {name: np.where(known, 0.0, np.nan) for name in kept[:MOST_DISEASES]}
    for name, column in columns.items():
        column[having[name]] = 1
    return columns


def _names(label: str) -> list[str] | None:
    """None where the label leaves them open."""
    names = [word for word in label.split("|") if word and is_finding(word)]
    return names if names or (label and sign(label) is False) else None
