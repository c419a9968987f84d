"""A product's stored rows as arrays: its scores, why some are missing, and what it sent beside them."""

from dataclasses import dataclass
from datetime import datetime, time, timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shiftaudit.results.flags import as_flagged
from shiftaudit.results.status import ResultStatus
from shiftaudit.results.tables.classes import Classes
from shiftaudit.store.products import Product
from shiftaudit.store.table_rows import TableRows

_CLOCK_SLACK = 5
"""Minutes by which a result may seem to come before its image, since two machines' clocks differ."""


@dataclass(frozen=True, repr=False)
class ProductOutputs:
    """See the fields of Cases."""

    scores: np.ndarray | None
    stated: np.ndarray | None = None
    thresholds_sent: np.ndarray | None = None
    overruled: np.ndarray | None = None

    @property
    def notices(self) -> list[str]:
        count = 0 if self.overruled is None else self.overruled.sum()
        return [
            f"{count:,} results say normal with a score at or above the threshold, or abnormal with one "
            "below it. They count as the product said. Check that the threshold is the product's own."
        ] * bool(count)


def table_outputs(
    rows: pa.Table, cells: TableRows, classes: Classes, product: Product, silent: np.ndarray
) -> ProductOutputs:
    """Read rows of scores. A negative, stated or under the mask `silent`, scores the bottom of the scale."""
    count, width = len(silent), len(classes.score_columns)
    stated = np.where(silent, ResultStatus.NEGATIVE.value, "").astype(object)
    rest_negative, since = silent.copy(), np.zeros(count, int)
    stated[cells.images] = cells.each(lambda values: values.get("status", ""), object)
    rest_negative[cells.images] = cells.each(
        lambda values: ResultStatus.NEGATIVE in (values.get("status"), values.get("rest")), bool
    )
    # Such a row speaks for every finding, so no earlier one counts.
    whole = cells.each(lambda values: "status" in values or "rest" in values, bool)
    since[cells.images[whole]] = np.flatnonzero(whole)
    statuses = stated if any(stated) else None
    if not width or not (len(rows) or silent.any()):
        return ProductOutputs(None, statuses)

    given, origins = _newest_scores(rows, cells.images, since, classes)
    given[np.isnan(given) & rest_negative[:, None]] = np.nanmin(given, initial=0)
    if not classes.multi_label:
        given[np.isnan(given).any(axis=1)] = np.nan
    scores = np.hstack([1 - given if classes.unit_scale else -given, given]) if width == 1 else given
    sent = _thresholds(cells, classes, scores.shape)
    if (flags := _flags(cells, classes, origins)) is None:
        return ProductOutputs(scores, statuses, sent)
    planned = np.array([product.threshold(name) for name in classes.names], float)
    thresholds = planned if sent is None else np.where(np.isnan(sent), planned, sent)
    shown = as_flagged(scores, flags, np.broadcast_to(thresholds, scores.shape), classes)
    return ProductOutputs(shown, statuses, sent, (np.abs(shown - scores) > 0).any(axis=1))


def delays(cells: TableRows, days: np.ndarray, seconds: pa.ChunkedArray, zone: tzinfo) -> np.ndarray | None:
    """Minutes from each image to its result, NaN where either time is unknown. None if all are."""
    minutes = np.full(len(days), np.nan)
    timed = cells.having("result_time")
    for (row, values), second in zip(timed, seconds.take(timed.images).to_pylist(), strict=True):
        if second is not None and not np.isnat(days[row]):
            taken = datetime.combine(days[row].item(), time(), zone) + timedelta(seconds=second)
            sent = datetime.fromisoformat(values["result_time"])
            minutes[row] = (sent.replace(tzinfo=sent.tzinfo or zone).timestamp() - taken.timestamp()) / 60
    minutes[minutes < -_CLOCK_SLACK] = np.nan
    return None if np.isnan(minutes).all() else minutes.clip(0)


def _newest_scores(
    rows: pa.Table, places: np.ndarray, since: np.ndarray, classes: Classes
) -> tuple[np.ndarray, np.ndarray]:
    """For each image and column, the score of the newest row that has it, and that row's place or -1."""
    width, lengths = len(classes.score_columns), pc.list_value_length(rows["classes"]).to_numpy()
    names = pa.array(classes.score_columns, pa.string())
    columns = pc.index_in(pc.list_flatten(rows["classes"]), names).fill_null(width).to_numpy()
    current = np.repeat(np.arange(len(places)) >= since[places], lengths)
    cells = (np.repeat(places, lengths) * (width + 1) + columns)[current]
    cells, newest = np.unique(cells[::-1], return_index=True)
    given = np.full((len(since), width + 1), np.nan)
    given.flat[cells] = pc.list_flatten(rows["scores"]).to_numpy()[current][::-1][newest]
    origins = np.full(given.shape, -1)
    origins.flat[cells] = np.repeat(np.arange(len(places)), lengths)[current][::-1][newest]
    return given[:, :width], origins[:, :width]


def _flags(cells: TableRows, classes: Classes, origins: np.ndarray) -> np.ndarray | None:
    """The word that came with each score, as 1, 0 or NaN. None if none came."""
    said = np.vstack([_by_finding(cells, classes, "flag"), np.full(origins.shape[1], np.nan)])
    return None if np.isnan(said).all() else np.take_along_axis(said, origins, axis=0)


def _thresholds(cells: TableRows, classes: Classes, shape: tuple[int, ...]) -> np.ndarray | None:
    sent, giving = np.full(shape, np.nan), cells.having("threshold")
    sent[giving.images, -len(classes.score_columns) :] = _by_finding(giving, classes, "threshold")
    return None if np.isnan(sent).all() else sent


def _by_finding(cells: TableRows, classes: Classes, what: str) -> np.ndarray:
    """For each row and column of scores, that finding's own cell, or else the one for all, or NaN."""
    names = [column.replace("score", what, 1) for column in classes.score_columns]
    found = cells.each(lambda values: [values.get(name, values.get(what, np.nan)) for name in names], float)
    return found.reshape(len(cells), len(names))
