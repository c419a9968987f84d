"""A product's stored rows as arrays: its scores, why some are missing, and what it sent beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shiftaudit.results.status import Status
from shiftaudit.results.tables.classes import Classes

Cells = Sequence[tuple[int, Mapping[str, Any]]]
"""The row of Cases that each table row describes, and its cells, oldest import first."""

_CLOCK_SLACK = 5
"""Minutes by which a result may seem to come before its image, since two machines' clocks differ."""


@dataclass(frozen=True, repr=False)
class Outputs:
    """See the fields of Cases."""

    scores: np.ndarray | None
    stated: np.ndarray | None
    thresholds_sent: np.ndarray | None


def table_outputs(rows: pa.Table, cells: Cells, classes: Classes, silent: np.ndarray) -> Outputs:
    """Read rows of scores. A negative, stated or under the mask `silent`, scores the bottom of the scale."""
    count, width = len(silent), len(classes.score_columns)
    stated = np.where(silent, Status.NEGATIVE.value, "").astype(object)
    rest_negative, since = silent.copy(), np.zeros(count, int)
    for place, (row, values) in enumerate(cells):
        stated[row] = values.get("status", "")
        if "status" in values or "rest" in values:  # It speaks for every finding, so no earlier row counts.
            since[row] = place
        rest_negative[row] = Status.NEGATIVE in (stated[row], values.get("rest"))
    statuses = stated if any(stated) else None
    if not width or not (len(rows) or silent.any()):
        return Outputs(None, statuses, None)

    given = _newest_scores(rows, np.array([row for row, _ in cells], int), since, classes)
    given[np.isnan(given) & rest_negative[:, None]] = np.nanmin(given, initial=0)
    if not classes.multi_label:
        given[np.isnan(given).any(axis=1)] = np.nan
    scores = np.hstack([1 - given if classes.unit_scale else -given, given]) if width == 1 else given
    return Outputs(scores, statuses, _thresholds(cells, classes, scores.shape))


def delays(cells: Cells, days: np.ndarray, seconds: Sequence[int | None], zone: tzinfo) -> np.ndarray | None:
    """Minutes from each image to its result, NaN where either time is unknown. None if all are."""
    minutes = np.full(len(days), np.nan)
    for row, values in cells:
        if "result_time" in values and (second := seconds[row]) is not None and not np.isnat(days[row]):
            taken = datetime.combine(days[row].item(), time(), zone) + timedelta(seconds=second)
            sent = datetime.fromisoformat(values["result_time"])
            minutes[row] = (sent.replace(tzinfo=sent.tzinfo or zone).timestamp() - taken.timestamp()) / 60
    minutes[minutes < -_CLOCK_SLACK] = np.nan
    return None if np.isnan(minutes).all() else minutes.clip(0)


def _newest_scores(rows: pa.Table, places: np.ndarray, since: np.ndarray, classes: Classes) -> np.ndarray:
    """For each image and column, the newest row that has the column counts."""
    width, lengths = len(classes.score_columns), pc.list_value_length(rows["classes"]).to_numpy()
    names = pa.array(classes.score_columns, pa.string())
    columns = pc.index_in(pc.list_flatten(rows["classes"]), names).fill_null(width).to_numpy()
    current = np.repeat(np.arange(len(places)) >= since[places], lengths)
    cells = (np.repeat(places, lengths) * (width + 1) + columns)[current]
    cells, newest = np.unique(cells[::-1], return_index=True)
    given = np.full((len(since), width + 1), np.nan)
    given.flat[cells] = pc.list_flatten(rows["scores"]).to_numpy()[current][::-1][newest]
    return given[:, :width]


def _thresholds(cells: Cells, classes: Classes, shape: tuple[int, ...]) -> np.ndarray | None:
    names = [column.replace("score", "threshold", 1) for column in classes.score_columns]
    sent = np.full(shape, np.nan)
    for row, values in cells:
        if any(name.startswith("threshold") for name in values):
            sent[row, -len(names) :] = [values.get(name, values.get("threshold", np.nan)) for name in names]
    return None if np.isnan(sent).all() else sent
