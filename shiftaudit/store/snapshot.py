"""A store as it was at one moment, joined once and then asked scanner by scanner."""

import json
import threading
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import pyarrow as pa

from shiftaudit.results.tables.classes import Classes, line_up
from shiftaudit.store import arrays
from shiftaudit.store.cases import Cases
from shiftaudit.store.database import reading
from shiftaudit.store.details import Details
from shiftaudit.store.joins import Moment, Pending, join

if TYPE_CHECKING:
    from shiftaudit.store.store import Store

_ORDER = "ORDER BY case_id, tie_break, part, site, scanner, day, image"
_PER_IMAGE = """
    SELECT d.*, embedding_address NOT NULL AS embedded, coalesce(labelled, false) AS labelled, told, taught,
        if(getvariable('model') IS NULL, coalesce(tabled, false), score_address NOT NULL) AS scored
    FROM described d LEFT JOIN (
        SELECT part, image, bool_or(kind = 'labels') AS labelled, bool_or(kind = 'scores') AS tabled,
            sum(md5_number_lower(concat(batch, cells))) FILTER (kind <> 'labels') AS told,
            sum(md5_number_lower(concat(batch, cells))) FILTER (kind = 'labels') AS taught
        FROM applied GROUP BY ALL
    ) USING (part, image)
"""


class ScannerWeek(NamedTuple):
    site: str
    scanner: str
    week: str
    """The ISO week of acquisition, such as 2026-W14."""
    images: int
    embedded: int
    scored: int
    labelled: int
    fingerprint: int
    """Changes when the week's images, or its tables of scores or attributes, do."""
    label_fingerprint: int


class FileCount(NamedTuple):
    site: str
    outcome: str
    reason: str
    files: int


class Snapshot:
    """Use in a `with` statement. `as_of` is the short string that opens the same rows again."""

    def __init__(
        self,
        store: "Store",
        encoder_id: str | None,
        model_id: str | None,
        as_of: str | None = None,
        *,
        pending: Sequence[Pending] = (),
        only: pa.Table | None = None,
        model_classes: tuple[Sequence[str], bool] | None = None,
    ) -> None:
        """`model_classes` are the model's classes and `multi_label`, for when it has scored nothing yet."""
        self._model_classes = model_classes
        self.moment = Moment.parse(as_of) if as_of else Moment.now(store)
        self.as_of = str(self.moment)
        self._model_id, self._multi_label = model_id, store.plan.model.multi_label
        self._database = join(
            store, self.moment, encoder_id=encoder_id, model_id=model_id, pending=pending, only=only
        )
        self._details = Details(store.files)
        self._turn = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()
        self._details.close()

    def count_images(self) -> int:
        return self.rows("SELECT count(*) FROM described")[0][0]

    def count_undated(self) -> int:
        return self.rows("SELECT count(*) FROM described WHERE day IS NULL")[0][0]

    def weeks(self) -> list[ScannerWeek]:
        """Each week in which a scanner took images, in order of site, scanner and week."""
        rows = self.rows(f"""
            SELECT site, scanner, strftime(monday, '%G-W%V'), * EXCLUDE (site, scanner, monday) FROM (
                SELECT site, scanner, date_trunc('week', day) AS monday, count(*),
                    count(*) FILTER (embedded), count(*) FILTER (scored), count(*) FILTER (labelled),
                    bit_xor(md5_number_lower(concat_ws(',', image, told))),
                    coalesce(bit_xor(md5_number_lower(image || ',' || taught)), 0)
                FROM ({_PER_IMAGE}) WHERE day NOT NULL GROUP BY ALL
            ) ORDER BY ALL""")
        return [ScannerWeek(*row) for row in rows]

    def file_counts(self, start: datetime | None = None, end: datetime | None = None) -> list[FileCount]:
        """Files by when they were stored, from `start` up to but not including `end`."""
        bounds = [time and time.astimezone(UTC).replace(tzinfo=None) for time in (start, end)]
        query = """
            SELECT site, outcome, reason, count(*) FROM outcome_times
            WHERE coalesce(time >= ?, true) AND coalesce(time < ?, true) GROUP BY ALL ORDER BY ALL"""
        self.rows("CREATE TABLE IF NOT EXISTS outcome_times AS FROM outcomes")
        return [FileCount(*row) for row in self.rows(query, *bounds)]

    def catalogue(self) -> pa.Table:
        """One light row per image."""
        columns = 'case_id AS "case", site, scanner, scanner_model, day, embedded, scored, labelled'
        return self._table(f"SELECT {columns} FROM ({_PER_IMAGE}) {_ORDER}")

    def cases(
        self,
        *,
        site: str | None = None,
        scanner: str | None = None,
        first_day: date | None = None,
        last_day: date | None = None,
        stored_by: int | None = None,
    ) -> Cases:
        """The images that meet every condition given. Both days count; either leaves undated images out.

        `stored_by` is the `files` of an earlier moment, and leaves out images that came after it.
        """
        asked: dict[str, object] = {
            "site = ?": site,
            "scanner = ?": scanner,
            "day >= ?": first_day,
            "day <= ?": last_day,
        }
        asked["address >> 32 <= ?"] = stored_by
        conditions = {condition: value for condition, value in asked.items() if value is not None}
        with self._turn:
            self.rows(
                f"""CREATE OR REPLACE TABLE picked AS SELECT *, row_number() OVER ({_ORDER}) - 1 AS number
                FROM catalogue WHERE {" AND ".join(conditions) or "true"}""",
                *conditions.values(),
            )
            told = self.rows(
                """SELECT if(status = 'matched', kind, 'doubtful'), number, cells
                FROM matches JOIN picked USING (part, image) ORDER BY batch"""
            )
            picked = self._table("FROM picked ORDER BY number")
            return arrays.to_cases(picked, told, self._details, self.classes, self._model_id)

    def case_ids(self, first_day: date, last_day: date) -> list[str]:
        query = "SELECT case_id FROM described WHERE day BETWEEN ? AND ? ORDER BY case_id"
        return [case for (case,) in self.rows(query, first_day, last_day)]

    def scanner_of(self, case: str) -> str | None:
        """The scanner's name today, which an alias may have changed."""
        return self.rows("SELECT min(scanner) FROM described WHERE case_id = ?", case)[0][0]

    def origins(self) -> pa.Table:
        """The `part` and `image` of each row of `cases()`."""
        return self._table(f"SELECT part, image FROM described {_ORDER}")

    @cached_property
    def classes(self) -> Classes:
        """Settled over the whole snapshot, so that every scanner's columns mean the same."""
        labels = "FROM (SELECT DISTINCT cells FROM applied WHERE kind = 'labels')"
        words = [word for (word,) in self.rows(f"SELECT DISTINCT cells ->> 'label' {labels}") if word]
        columns = [name for (name,) in self.rows(f"SELECT DISTINCT unnest(json_keys(cells)) {labels}")]
        if self._model_id:
            made = "SELECT classes, multi_label FROM stored_files WHERE model = ? LIMIT 1"
            names, multi_label = self._model_classes or next(
                iter(self.rows(made, self._model_id)), ((), False)
            )
            return line_up(words, columns, model_classes=names, multi_label=multi_label)
        scores = "FROM applied WHERE kind = 'scores'"
        newest = self.rows(f"SELECT arg_max(cells, batch) {scores}")[0][0]
        scored = [name for name in json.loads(newest or "{}") if name.startswith("score")]
        beyond = len(scored) == 1 and self.rows(
            f"""SELECT 1 FROM (
                SELECT arg_max((cells ->> ?)::DOUBLE, batch) AS score {scores} GROUP BY part, image
            ) WHERE score NOT BETWEEN 0 AND 1 LIMIT 1""",
            scored[0],
        )
        return line_up(
            words, columns, score_columns=scored, multi_label=self._multi_label, unit_scale=not beyond
        )

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Ask the relations of joins.sql."""
        with self._turn, reading():
            return self._database.execute(query, parameters).fetchall()

    def _table(self, query: str) -> pa.Table:
        with self._turn, reading():
            return self._database.sql(query).to_arrow_table()
