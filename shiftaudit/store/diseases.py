"""The diseases that labels name behind a product's one "positive"."""

from collections import defaultdict

import numpy as np

from shiftaudit.results.polarity import is_finding, sign
from shiftaudit.store.disclosure import FEWEST_PATIENTS
from shiftaudit.store.table_rows import TableRows

MOST_DISEASES = 50


def named_diseases(cells: TableRows, patients: np.ndarray) -> dict[str, np.ndarray]:
    """A column for each of the commonest: 1, 0, or NaN where a label says "positive" and no more.

    A name is free text, so it is kept only if enough patients share it.
    """
    newest, known = cells.newest(), np.zeros(len(patients), bool)
    names = [_names(values.get("diseases") or values.get("label", "")) for values in cells.distinct]
    known[newest.images] = np.array([one is not None for one in names], bool)[newest.codes]
    codes = defaultdict(list)
    for code, own in enumerate(names):
        for name in own or ():
            codes[name].append(code)
    having = {name: newest.images[np.isin(newest.codes, own)] for name, own in codes.items()}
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
