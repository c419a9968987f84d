"""Read-only SQL over the documented views."""

from importlib.resources import files
from typing import Any

import duckdb

from shiftaudit.errors import ShiftAuditError
from shiftaudit.store.eligibility import exclusion
from shiftaudit.store.products import products
from shiftaudit.store.snapshot import Snapshot
from shiftaudit.store.store import Store

VIEWS = ("images", "attributes", "scores", "results", "labels", "report_labels", "embeddings", "files")


def run_query(store: Store, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Return the column names and the rows."""
    with Snapshot(store) as snapshot:
        database, names = snapshot.database, {p.id: p.name for p in products(store.plan, snapshot.journal)}
        database.execute("SET VARIABLE products = map(?::TEXT[], ?::TEXT[])", [[*names], [*names.values()]])
        views = (files("shiftaudit.store") / "views.sql").read_text(encoding="utf-8")
        database.execute(views.format(exclusion=exclusion(store.plan.rules)))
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
