"""The format on disk. docs/store.md explains each column; a change here needs a new FORMAT.

Every row has an `id` that it keeps for life, wherever compaction puts it. Ids rise in the order written.
"""

from enum import StrEnum

import pyarrow as pa

FORMAT = 2
CASE_LENGTH = 12
"""A case id is the start of the pixel digest, so it is the same in every workspace."""


class Outcome(StrEnum):
    INGESTED = "ingested"
    ALREADY_SEEN = "already_seen"
    DUPLICATE = "duplicate"
    SKIPPED = "skipped"
    BROKEN = "broken"


class Relation(StrEnum):
    RECEIPTS = "receipts"
    IMAGES = "images"
    EMBEDDINGS = "embeddings"
    SCORES = "scores"
    ROWS = "rows"
    ACTS = "acts"


def first_id(batch: int) -> int:
    """A batch is one commit. Its rows' ids count up from this one."""
    return batch << 32


HASH = pa.uint64()
_ROW = {"id": pa.int64(), "act": pa.int32()}

SCHEMAS = {
    Relation.RECEIPTS: pa.schema(
        _ROW
        | {
            "time": pa.timestamp("us"),
            "site": pa.string(),
            "file": HASH,
            "stamp": HASH,
            "rules": HASH,
            "outcome": pa.string(),
            "reason": pa.string(),
            "image": HASH,
        }
    ),
    Relation.IMAGES: pa.schema(
        _ROW
        | {
            "image": HASH,
            "digest": pa.string(),
            "tie_break": pa.uint16(),
            "site": pa.string(),
            "file": HASH,
            "stamp": HASH,
            "folder": HASH,
            "names": pa.list_(HASH),
            "depth": pa.int16(),
            "sop_instance_uid": HASH,
            "series_instance_uid": HASH,
            "study_instance_uid": HASH,
            "accession_number": HASH,
            "patient": HASH,
            "institution": pa.string(),
            "scanner_model": pa.string(),
            "device": pa.string(),
            "day": pa.date32(),
            "second": pa.int32(),
            "modality": pa.string(),
            "view": pa.string(),
            "body_part": pa.string(),
            "age": pa.float64(),
            "lossy": pa.bool_(),
            "flags": pa.list_(pa.string()),
            "attributes": pa.string(),
            "properties": pa.string(),
        }
    ),
    Relation.EMBEDDINGS: pa.schema(
        _ROW
        | {"image": HASH, "reader": pa.string(), "encoder": pa.string(), "embedding": pa.list_(pa.float16())}
    ),
    Relation.SCORES: pa.schema(
        _ROW
        | {
            "image": HASH,
            "reader": pa.string(),
            "model": pa.string(),
            "classes": pa.list_(pa.string()),
            "scores": pa.list_(pa.float32()),
        }
    ),
    Relation.ROWS: pa.schema(
        _ROW
        | {
            "line": pa.int32(),
            "kind": pa.string(),
            "product": pa.string(),
            "site": pa.string(),
            "key_column": pa.string(),
            "key": HASH,
            "tails": pa.list_(HASH),
            "mark": HASH,
            "classes": pa.list_(pa.string()),
            "scores": pa.list_(pa.float64()),
            "cells": pa.string(),
        }
    ),
    Relation.ACTS: pa.schema(
        {
            "id": pa.int64(),
            "batch": pa.int32(),
            "time": pa.timestamp("us", "UTC"),
            "kind": pa.string(),
            "detail": pa.string(),
            "members": pa.list_(HASH),
        }
    ),
}
