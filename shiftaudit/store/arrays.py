"""Turn the picked rows of a snapshot into Cases."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from shiftaudit.results.tables.classes import Classes
from shiftaudit.store.cases import Cases
from shiftaudit.store.details import Details

Cells = list[tuple[int, dict[str, Any]]]
"""The row of Cases that each table row describes, and its cells, oldest import first."""

_IDENTITY = frozenset({"site", "scanner", "scanner_model", "patient", "date"})


def to_cases(
    picked: pa.Table,
    told: Sequence[tuple[str, int, str]],
    details: Details,
    classes: Classes,
    model_id: str | None,
) -> Cases:
    count, addresses = len(picked), picked["address"].to_numpy()
    cells: dict[str, Cells] = {"attributes": [], "labels": [], "scores": [], "doubtful": []}
    for (kind, row, _), values in zip(told, _parse(text.encode() for *_, text in told), strict=True):
        cells[kind].append((row, values))

    attributes = _parse(details.fetch("attributes", addresses))
    for row, values in cells["attributes"]:
        attributes[row] |= {name: value for name, value in values.items() if name not in _IDENTITY}
    features = _vectors(details, "embedding", picked["embedding_address"], np.float16)
    if model_id:
        scores = _vectors(details, "scores", picked["score_address"], np.float32)
        source = np.where(_present(scores, count), model_id, "").astype(object)
    else:
        scores, source = _table_scores(cells["scores"], classes, count)
    labels, weights = _labels(cells["labels"], classes, count)

    def text(column: str) -> np.ndarray:
        return picked[column].to_numpy().astype(object)

    return Cases(
        case=text("case_id"),
        digest=np.array([digest.decode() for digest in details.fetch("digest", addresses)], object),
        patient=picked["patient"].combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64),
        site=text("site"),
        scanner=text("scanner"),
        scanner_model=text("scanner_model"),
        day=picked["day"].to_numpy().astype("datetime64[D]"),
        attributes=_columns(attributes),
        properties=_columns(_parse(details.fetch("properties", addresses))),
        features=features,
        embedded=_present(features, count),
        scores=None if scores is None else scores.astype(float),
        score_source=source,
        labels=labels,
        label_weights=weights,
        classes=classes.names,
        multi_label=classes.multi_label,
        notices=(*_notices(picked, cells, classes), *(classes.notices if cells["labels"] else ())),
    )


def _parse(documents: Iterable[bytes]) -> list[dict[str, Any]]:
    return json.loads(b"[" + b",".join(documents) + b"]")


def _present(matrix: np.ndarray | None, count: int) -> np.ndarray:
    return np.zeros(count, bool) if matrix is None else np.isfinite(matrix).all(axis=1)


def _columns(rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    columns = {}
    for name in sorted(set().union(*rows)):
        values = [row.get(name) for row in rows]
        kinds = set(map(type, values)) - {type(None)}
        if len(kinds) > 1 and str in kinds:
            values = [f"{value:g}" if isinstance(value, int | float) else value for value in values]
        if kinds:
            columns[name] = np.array(values, object if str in kinds else float)
    return columns


def _vectors(details: Details, column: str, addresses: pa.ChunkedArray, dtype: type) -> np.ndarray | None:
    known = addresses.is_valid().to_numpy()
    if not known.any():
        return None
    stored: np.ndarray = np.frombuffer(
        b"".join(details.fetch(column, addresses.drop_null().to_numpy())), dtype
    )
    matrix = np.full((len(known), len(stored) // known.sum()), np.nan, np.float32)
    matrix[known] = stored.reshape(known.sum(), -1)
    matrix[~_present(matrix, len(known))] = np.nan
    return matrix


def _table_scores(cells: Cells, classes: Classes, count: int) -> tuple[np.ndarray | None, np.ndarray]:
    source = np.full(count, "", object)
    if not cells:
        return None, source
    given = np.full((count, len(classes.score_columns)), np.nan)
    for row, values in cells:
        given[row] = [values.get(column, np.nan) for column in classes.score_columns]
        source[row] = values.get("model_version", "")
    given[~_present(given, count)] = np.nan
    if given.shape[1] == 1:
        given = np.hstack([1 - given if classes.unit_scale else -given, given])
    return given, source


def _labels(cells: Cells, classes: Classes, count: int) -> tuple[np.ndarray | None, np.ndarray | None]:
    labels = np.full((count, len(classes.names)) if classes.multi_label else count, -1)
    weights = np.ones(count)
    for row, values in cells:
        weights[row] = values.get("weight", 1)
        if classes.multi_label:
            for finding, present in classes.findings_in(values).items():
                labels[row, finding] = present
        else:
            labels[row] = classes.class_in(values)
    weighted = any("weight" in values for _, values in cells)
    return (labels, weights if weighted else None) if (labels >= 0).any() else (None, None)


def _notices(picked: pa.Table, cells: dict[str, Cells], classes: Classes) -> Iterable[str]:
    if count := picked["no_patient"].to_numpy().sum():
        yield (
            f"{count:,} images have no patient id, or a placeholder that many studies share. "
            "Each study, or else each image, counts as a patient."
        )
    if count := picked["reused_uid"].to_numpy().sum():
        yield f"{count:,} images share a SOP Instance UID with an image of other pixels. All were kept."
    flags = Counter(flag for raised in picked["flags"].drop_null().to_pylist() for flag in raised.split("|"))
    for flag, count in sorted(flags.items()):
        yield f"{count:,} of {len(picked):,} images are flagged: {flag}."
    wanted = set(classes.score_columns)
    if count := sum(not wanted <= values.keys() for values in dict(cells["scores"]).values()):
        yield f"{count:,} images count as unscored: the newest scores table has other classes."
    if count := len(dict(cells["doubtful"])):
        yield f"{count:,} images have table rows that conflict or fit other images too, and were not used."
