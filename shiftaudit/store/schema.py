"""The format on disk. docs/store.md explains each column; a change here needs a new FORMAT."""

from enum import StrEnum

import pyarrow as pa

FORMAT = 1
CASE_LENGTH = 12
"""A case id is the start of the pixel digest, so it is the same in every workspace."""


class Outcome(StrEnum):
    INGESTED = "ingested"
    ALREADY_SEEN = "already_seen"
    DUPLICATE = "duplicate"
    SKIPPED = "skipped"
    BROKEN = "broken"


HASH = pa.uint64()

FILES = pa.schema(
    {
        "batch": pa.int32(),
        "position": pa.int32(),
        "time": pa.timestamp("us"),
        "site": pa.string(),
        "file": HASH,
        "stamp": HASH,
        "rules": HASH,
        "outcome": pa.string(),
        "reason": pa.string(),
        "reader": pa.string(),
        # The rest is null unless the file held an eligible image.
        "image": HASH,
        "digest": pa.string(),
        "tie_break": pa.uint16(),
        "folder": HASH,
        "names": pa.list_(HASH),
        "depth": pa.int16(),
        "sop_instance_uid": HASH,
        "study_instance_uid": HASH,
        "accession_number": HASH,
        "patient": HASH,
        "institution": pa.string(),
        "scanner_model": pa.string(),
        "device": pa.string(),
        "day": pa.date32(),
        "modality": pa.string(),
        "view": pa.string(),
        "body_part": pa.string(),
        "age": pa.float64(),
        "attributes": pa.string(),
        "properties": pa.string(),
        "flags": pa.list_(pa.string()),
        "encoder": pa.string(),
        "embedding": pa.list_(pa.float16()),
        "model": pa.string(),
        "classes": pa.list_(pa.string()),
        "multi_label": pa.bool_(),
        "scores": pa.list_(pa.float32()),
    }
)

TABLES = pa.schema(
    {
        "batch": pa.int32(),
        "line": pa.int32(),
        "time": pa.timestamp("us"),
        "site": pa.string(),
        "origin": HASH,
        "content": HASH,
        "kind": pa.string(),
        "key_column": pa.string(),
        "key": HASH,
        "tails": pa.list_(HASH),
        "cells": pa.string(),
    }
)
