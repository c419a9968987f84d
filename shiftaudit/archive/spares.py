"""A spare copy of each decision, beside the ledger, so that a store that loses one can have it back.

The ledger cannot serve: it does not hold a decision's members, such as the hashes that an erasure keeps out.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shiftaudit.archive.archive import STATES
from shiftaudit.durable import write_whole
from shiftaudit.store.journal import Act
from shiftaudit.store.schema import SCHEMAS, Relation
from shiftaudit.store.store import act_row


def spare_path(root: Path, number: int) -> Path:
    return root / STATES / f"decision-{number}.parquet"


def keep_spare(root: Path, act: Act) -> None:
    row = act_row(act.number, act.batch, act.time, act.kind, act.detail, act.members)
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist([row], SCHEMAS[Relation.ACTS]), sink, write_page_checksum=True)
    write_whole(spare_path(root, act.number), sink.getvalue())


def read_spare(root: Path, number: int) -> pa.Table | None:
    """The decision as a row of `acts`, unless its copy is lost too."""
    try:
        rows = pq.read_table(spare_path(root, number), page_checksum_verification=True)
    except (OSError, pa.ArrowException):
        return None
    return rows.cast(SCHEMAS[Relation.ACTS])
