"""The row that records one file, with every identifier and path hashed."""

import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftaudit.imaging import Reading
from shiftaudit.store.hashing import Key


def image_id(key: Key, digest: str) -> int:
    """The same pixels are the same image, whatever the header says."""
    return key.hash("image", digest)


def image_columns(key: Key, reading: Reading, folder: Path | str, path: str) -> dict[str, Any]:
    header = reading.header
    return {
        "image": image_id(key, reading.digest),
        "digest": reading.digest,
        # Orders the copies of an image alike under any key, and is too short to identify a UID.
        "tie_break": zlib.crc32((header.sop_instance_uid or "").encode(errors="replace")) & 0xFFF,
        "folder": key.hash("folder", folder),
        "names": key.path_endings(path),
        "depth": len(key.path_endings(path.removeprefix(str(folder)))),
        "sop_instance_uid": key.identifier("sop_instance_uid", header.sop_instance_uid),
        "series_instance_uid": key.identifier("series_instance_uid", header.series_instance_uid),
        "study_instance_uid": key.identifier("study_instance_uid", header.study_instance_uid),
        "accession_number": key.identifier("accession_number", header.accession_number),
        "patient": key.identifier("patient", header.patient_id),
        "institution": header.institution,
        "scanner_model": header.scanner_model,
        "device": header.device,
        "day": header.day,
        "second": header.second,
        **{name: header.attributes.get(name) for name in ("modality", "view", "body_part", "age")},
        "lossy": header.attributes.get("lossy") == "yes",
        "attributes": _as_json(header.attributes),
        "properties": _as_json(reading.properties),
        "flags": header.flags,
    }


def _as_json(values: Mapping[str, str | float | None]) -> str:
    present = {
        name: value
        for name, value in values.items()
        if isinstance(value, str) or (value is not None and math.isfinite(value))
    }
    return json.dumps(present, separators=(",", ":"), default=float)
