"""Set up the relations of joins.sql over a store as it was at one moment."""

import re
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple, Self

import duckdb
import pyarrow as pa

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import READER_VERSION
from shiftaudit.plan import Plan
from shiftaudit.store.database import connect, define_view, reading
from shiftaudit.store.durable import numbered
from shiftaudit.store.schema import CASE_LENGTH, TABLES

if TYPE_CHECKING:
    from shiftaudit.store.store import Store


class Moment(NamedTuple):
    """How many batches of files and of tables there were, and which reader made the rows that count."""

    files: int
    tables: int
    reader: str

    @classmethod
    def now(cls, store: "Store") -> Self:
        return cls(store.files.last(), store.tables.last(), str(READER_VERSION))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"f(\d{1,7})-t(\d{1,7})-r(.+)", text)):
            raise ShiftAuditError("That is not a moment of the store; copy one from a report's provenance.")
        return cls(int(match[1]), int(match[2]), match[3])

    def __str__(self) -> str:
        return f"f{self.files}-t{self.tables}-r{self.reader}"


class Pending(NamedTuple):
    """Table rows that are joined as if they had just been imported, to one part or to all."""

    rows: pa.Table
    part: int | None = None


def join(
    store: "Store",
    moment: Moment,
    *,
    encoder_id: str | None = None,
    model_id: str | None = None,
    pending: Sequence[Pending] = (),
    only: pa.Table | None = None,
) -> duckdb.DuckDBPyConnection:
    """`only` narrows the images to some files, with the columns `stamp` and `part`."""
    database = connect(store.root)
    define_view(database, "stored_files", store.files, 1, moment.files)
    define_view(database, "stored_tables", store.tables, 1, moment.tables)

    extra = [
        numbered(rows, batch).append_column("part", pa.repeat(pa.scalar(part, pa.int32()), len(rows)))
        for batch, (rows, part) in enumerate([*pending, Pending(TABLES.empty_table())], moment.tables + 1)
    ]
    database.register("pending", pa.concat_tables(extra))
    database.execute(
        "CREATE VIEW table_rows AS SELECT *, NULL::INT AS part FROM stored_tables UNION ALL FROM pending"
    )
    if only is None:
        database.execute("CREATE VIEW readable AS SELECT *, 0 AS part FROM stored_files WHERE image NOT NULL")
    else:
        # Other files stay, with no part: an image's embedding may have come from a copy of it.
        database.register("chosen", only)
        database.execute(
            "CREATE VIEW readable AS FROM stored_files LEFT JOIN chosen USING (stamp) WHERE image NOT NULL"
        )

    _set_plan(database, store.plan)
    for name, value in {"encoder": encoder_id, "model": model_id, "reader": moment.reader}.items():
        database.execute(f"SET VARIABLE {name} = ?::TEXT", [value])
    with reading():
        by_file = bool(
            database.execute("SELECT 1 FROM table_rows WHERE key_column = 'file' LIMIT 1").fetchall()
        )
        script = (files("shiftaudit.store") / "joins.sql").read_text(encoding="utf-8")
        database.execute(script.format(case_length=CASE_LENGTH, by_file=by_file))
    return database


def _set_plan(database: duckdb.DuckDBPyConnection, plan: Plan) -> None:
    aliases, rules = {name.lower(): alias for name, alias in plan.aliases.items()}, plan.eligibility
    database.execute(
        "SET VARIABLE aliases = map(?::TEXT[], ?::TEXT[])", [list(aliases), list(aliases.values())]
    )
    for name in ("min_age", "max_age"):
        database.execute(f"SET VARIABLE {name} = ?::DOUBLE", [getattr(rules, name)])
    for name in ("modalities", "views", "body_parts"):
        allowed = [_term(word, name) for word in getattr(rules, name)]
        database.execute(f"SET VARIABLE {name} = ?::TEXT[]", [allowed])


def _term(word: str, field: str) -> str | None:
    from shiftaudit.imaging import vocabulary  # It brings pydicom, which most plans do not need here.

    return vocabulary.term(word, getattr(vocabulary, field.upper()))
