"""Read-only SQL over the documented views."""

from importlib.resources import files
from typing import Any

import duckdb

from shiftaudit.errors import ShiftAuditError
from shiftaudit.store.joins import Moment, join
from shiftaudit.store.store import Store

VIEWS = ("images", "attributes", "scores", "labels", "embeddings", "files")


def run_query(store: Store, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Return the column names and the rows."""
    with join(store, Moment.now(store)) as database:
        database.execute((files("shiftaudit.store") / "views.sql").read_text(encoding="utf-8"))
        try:
            statements = database.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise ShiftAuditError(
                    "A query is one SELECT statement; the store cannot be changed from here."
                )
            result = database.execute(sql)
            return [column[0] for column in result.description], result.fetchall()
        except duckdb.Error as error:
            problem = f"The query failed; the views are {', '.join(VIEWS)}."
            raise ShiftAuditError(problem, str(error).splitlines()[0]) from None
