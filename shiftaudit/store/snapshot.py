"""A store as it was at one moment, joined once and then asked many times."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from shiftaudit.plan import Eligibility
from shiftaudit.store.database import define_view, reading
from shiftaudit.store.details import Details
from shiftaudit.store.disclosure import Disclosure
from shiftaudit.store.eligibility import exclusion
from shiftaudit.store.joins import RESULTS, Moment, Pending, join, joined_before, numbered, open_relations
from shiftaudit.store.journal import ActKind
from shiftaudit.store.products import imports
from shiftaudit.store.scanners import Origin, Scanner, name_scanners
from shiftaudit.store.schema import Relation, first_id
from shiftaudit.store.store import Store

_BULKY = {
    Relation.IMAGES: ("digest", "attributes", "properties", "flags", "second"),
    Relation.EMBEDDINGS: ("embedding",),
    Relation.SCORES: ("scores",),
    Relation.ROWS: ("classes", "scores", "cells"),
}
_MAKERS = {Relation.EMBEDDINGS: "encoder", Relation.SCORES: "model"}
LOSSY_COPY = "The same image as another file, and one of the two is lossily compressed."
# A file counts once for each outcome, when that was first stored.
_OUTCOMES = f"""
    CREATE VIEW outcomes AS
    SELECT min(time) AS time, renamed(coalesce(site, 'Unknown site')) AS site,
        if(copy, 'duplicate', outcome) AS outcome, if(copy, '{LOSSY_COPY}', reason) AS reason,
        min(image) AS image
    FROM (
        SELECT *, outcome = 'ingested' AND image IN (SELECT image FROM lossy_copies) AS copy
        FROM stored_receipts ANTI JOIN withdrawn_acts USING (act) WHERE outcome <> 'already_seen'
    ) r GROUP BY stamp, r.site, r.outcome, r.reason, copy"""


class FileTally(NamedTuple):
    site: str
    outcome: str
    reason: str
    files: int


class Snapshot:
    """Use in a `with` statement. `str(moment)` is the short text that opens the same rows again.

    `pending` tables are joined as if they had been imported. `only` narrows the images to some files.
    `joined_afresh` makes every relation of joins.sql available, and not just its results.
    """

    def __init__(
        self,
        store: Store,
        as_of: str | None = None,
        *,
        pending: Sequence[Pending] = (),
        only: pa.Table | None = None,
        joined_afresh: bool = False,
    ) -> None:
        self.store, self._turn = store, threading.RLock()
        self._details: dict[Relation, Details] = {}
        self._made: dict[tuple[Relation, str | None], np.ndarray] = {}
        with ExitStack() as held:
            self._manifest = held.enter_context(store.reading())
            now = Moment.of(self._manifest)
            self.moment = Moment.parse(as_of) if as_of else now
            self.journal = store.journal(self._manifest).until(self.moment.tables)
            self.imports = [*imports(self.journal), *(one.about for one in pending)]
            self._pending = numbered(pending, self.moment.tables)
            self.database = held.enter_context(
                open_relations(store, self._manifest, self.moment, self.journal, self._pending, only)
            )
            plain = self.moment == now and not pending and only is None and not joined_afresh
            if folder := plain and joined_before(store, self._manifest):
                for name in RESULTS:
                    define_view(self.database, name, [folder / name])
            else:
                join(self.database)
            self.origins = [Origin(*row) for row in self.rows("SELECT origin, site, unit FROM origins")]
            sites = (act.detail["site"] for act in self.journal.acts if act.kind is ActKind.INGEST)
            self.disclosure = Disclosure(self.rows, store.key, store.plan, sites, self.imports)
            self.scanners = name_scanners(self.origins, store.plan.aliases, store.key, self.disclosure)
            self.database.register("scanners", _by_origin(list(self.scanners.values())))
            self.database.execute(
                f"CREATE VIEW applied AS FROM matches WHERE status = 'matched'; {_OUTCOMES}"
            )
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def origins_admitted(self, rules: Eligibility) -> set[int]:
        """Those with any image that the rules admit."""
        return {
            n
            for (n,) in self.rows(f"SELECT DISTINCT origin FROM catalogue WHERE {exclusion([rules])} IS NULL")
        }

    def days(self, rules: Sequence[Eligibility]) -> dict[date | None, int]:
        """How many of each day's images any of these sets of rules admits."""
        return dict(
            self.rows(f"SELECT day, count(*) FROM catalogue WHERE {exclusion(rules)} IS NULL GROUP BY day")
        )

    def file_counts(
        self,
        start: datetime | None = None,
        end: datetime | None = None,
        days: tuple[date, date] | None = None,
    ) -> list[FileTally]:
        """Files by when they were stored, from `start` up to but not including `end`.

        With `days`, a first and a last, a file whose image has a date goes by that date instead.
        """
        bounds = [time and time.astimezone(UTC).replace(tzinfo=None) for time in (start, end)]
        query = f"""
            SELECT site, outcome, reason, sum(files)::BIGINT FROM {self._outcome_times}
            WHERE coalesce(day BETWEEN ? AND ?, coalesce(time >= ?, true) AND coalesce(time < ?, true))
            GROUP BY ALL ORDER BY ALL"""
        counts = self.rows(query, *(days or (None, None)), *bounds)
        return [FileTally(self.disclosure.show(site), *rest) for site, *rest in counts]

    @cached_property
    def catalogue(self) -> pa.Table:
        """One light row for each image. A row's place in it is the image's slot."""
        rows = self.table("""
            SELECT id, image, part, origin, day, patient, no_patient, reused_uid, scanner_model
            FROM catalogue ORDER BY slot""")
        codes = rows["patient"].combine_chunks().dictionary_encode().indices
        return rows.drop_columns("patient").append_column("patient", codes).combine_chunks()

    def taken(
        self, scanner: Scanner | None = None, first_day: date | None = None, last_day: date | None = None
    ) -> np.ndarray:
        """The slots of the images that meet every condition. Both days count, and leave out the undated."""
        slots = (
            np.arange(len(self.catalogue))
            if scanner is None
            else self._by_scanner.get(scanner.id, np.empty(0, int))
        )
        if first_day:
            slots = slots[self.day[slots] >= np.datetime64(first_day)]
        return slots[self.day[slots] <= np.datetime64(last_day)] if last_day else slots

    def holding(self, images: np.ndarray) -> np.ndarray:
        """The slots of those of these images that still count."""
        ids, slots = self._by_image
        places = np.searchsorted(ids, images)
        inside = places < len(ids)
        return np.sort(slots[places[inside][ids[places[inside]] == images[inside]]])

    def images(self, slots: np.ndarray) -> np.ndarray:
        """The lasting ids of the images in these slots."""
        return self.catalogue["image"].to_numpy()[slots]

    def digests(self, slots: np.ndarray) -> list[str]:
        return self.fetch(Relation.IMAGES, self.catalogue["id"].to_numpy()[slots])["digest"].to_pylist()

    @cached_property
    def day(self) -> np.ndarray:
        """By slot, NaT where undated."""
        return self.catalogue["day"].to_numpy().astype("datetime64[D]")

    @cached_property
    def scanner(self) -> np.ndarray:
        """By slot, the scanner's place in `scanners`."""
        places = np.zeros(len(self.origins) + 1, np.int32)
        for place, scanner in enumerate(self.scanners.values()):
            places[list(scanner.origins)] = place
        return places[self.catalogue["origin"].to_numpy()]

    def made_by(self, relation: Relation, maker: str | None) -> np.ndarray:
        """By slot, the id of an encoder's embedding or a model's scores, or 0 where there is none."""
        if (relation, maker) not in self._made:
            # What a withdrawn ingest computed still serves for a copy that came later.
            query = f"""
                SELECT slot, coalesce(min(made.id) FILTER (withdrawn_acts.act IS NULL), min(made.id)) AS id
                FROM stored_{relation} made JOIN catalogue USING (image) LEFT JOIN withdrawn_acts USING (act)
                WHERE {_MAKERS[relation]} = ? AND reader = ? GROUP BY slot"""
            found = self.table(query, maker, self.moment.reader)
            self._made[relation, maker] = ids = np.zeros(len(self.catalogue), np.int64)
            ids[found["slot"].to_numpy()] = found["id"].to_numpy()
        return self._made[relation, maker]

    def fetch(self, relation: Relation, ids: np.ndarray) -> pa.Table:
        """The bulky columns of the rows with these ids, which must be in order if any is pending."""
        with self._turn:
            if relation not in self._details:
                details = Details(self.store.root, relation, self._manifest.of(relation), _BULKY[relation])
                self._details[relation] = details
                self._held.callback(details.close)
            if relation is not Relation.ROWS or self._pending is None:
                return self._details[relation].fetch(ids)
            stored = ids < first_id(self.moment.tables + 1)
            places = np.searchsorted(self._pending["id"].to_numpy(), ids[~stored])
            pending = self._pending.select(_BULKY[relation]).take(places)
            return pa.concat_tables([self._details[relation].fetch(ids[stored]), pending])

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        """Ask `catalogue`, `matches`, `applied`, `scanners` and the relations of `open_relations`."""
        with self._turn, reading():
            return self.database.execute(query, parameters).fetchall()

    def table(self, query: str, *parameters: object) -> pa.Table:
        with self._turn, reading():
            return self.database.sql(query, params=parameters).to_arrow_table()

    @cached_property
    def _by_scanner(self) -> dict[str, np.ndarray]:
        return {scanner: np.flatnonzero(self.scanner == place) for place, scanner in enumerate(self.scanners)}

    @cached_property
    def _by_image(self) -> tuple[np.ndarray, np.ndarray]:
        images = self.catalogue["image"].to_numpy()
        order = np.argsort(images)
        return images[order], order

    @cached_property
    def _outcome_times(self) -> str:
        self.rows("""
            CREATE TABLE outcome_times AS
            SELECT time, site, outcome, reason, coalesce(counted.day, stored.day) AS day, count(*) AS files
            FROM outcomes
            LEFT JOIN (SELECT image, day FROM catalogue) counted USING (image)
            LEFT JOIN (
                SELECT image, min(day) AS day FROM stored_images
                WHERE image NOT IN (SELECT image FROM catalogue WHERE day NOT NULL) GROUP BY image
            ) stored USING (image)
            GROUP BY ALL""")
        return "outcome_times"


def _by_origin(scanners: Sequence[Scanner]) -> pa.Table:
    """For `shiftaudit query`, which prints to the operator's terminal."""
    schema = pa.schema({"origin": "int32", "scanner_id": "string", "scanner": "string", "site": "string"})
    rows = [
        {
            "origin": origin,
            "scanner_id": scanner.id,
            "scanner": scanner.private[1],
            "site": scanner.private[0],
        }
        for scanner in scanners
        for origin in scanner.origins
    ]
    return pa.Table.from_pylist(rows, schema)
