"""Cases kept whole under their own hash, so that a report can be recomputed once the files are gone."""

import hashlib
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shiftaudit.durable import lock_file, write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store.cases import Cases

_GROUPS = ("attributes", "properties", "diseases")
_POINTER = ".erased"


def freeze(root: Path, cases: Cases) -> str:
    """Keep the cases in this workspace, and return the SHA-256 that `thaw` takes."""
    columns = {name: value for name, value in vars(cases).items() if isinstance(value, np.ndarray)}
    columns |= {f"{group}.{name}": v for group in _GROUPS for name, v in getattr(cases, group).items()}
    about = json.dumps({"classes": cases.classes, "multi_label": cases.multi_label})
    metadata = {"cases": about.encode()}
    if (nuisance := columns.pop("nuisance", None)) is not None:
        metadata["nuisance"] = b64encode(nuisance.astype("<f4").tobytes())
    table = pa.table({name: _to_arrow(values) for name, values in columns.items()}, metadata=metadata)
    return _keep(root, table)


def erase_from_frozen(root: Path, erased: Callable[[str], bool]) -> None:
    """Rewrite each set without the images whose digests these are. A pointer is left under its old hash."""
    for path in list((root / "frozen").glob("*.parquet")):
        table = pq.read_table(pa.BufferReader(path.read_bytes()))
        kept = [not erased(digest) for digest in table["digest"].to_pylist()]
        if not all(kept):
            successor = _keep(root, table.filter(kept))
            with lock_file(path.with_name("writer.lock")):
                write_whole(path.with_suffix(_POINTER), successor.encode())
                path.unlink()


def lost_to_erasure(root: Path, sha256: str) -> bool:
    return _path(root, sha256).with_suffix(_POINTER).exists()


def thaw(root: Path, sha256: str) -> Cases:
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        sha256 = "0" * 64
    if lost_to_erasure(root, sha256):
        return thaw(root, _path(root, sha256).with_suffix(_POINTER).read_text())
    path = _path(root, sha256)
    content = path.read_bytes() if path.exists() else b""
    if hashlib.sha256(content).hexdigest() != sha256:
        raise ShiftAuditError(
            "The report's data are missing from this workspace, or damaged; name the right one with -w.",
            str(path),
        )
    table = pq.read_table(pa.BufferReader(content))
    columns = {name: _from_arrow(table[name].combine_chunks()) for name in table.column_names}
    about = json.loads(table.schema.metadata[b"cases"])
    values = {field.name: columns.get(field.name) for field in fields(Cases)} | about
    if nuisance := table.schema.metadata.get(b"nuisance"):
        values["nuisance"] = np.frombuffer(b64decode(nuisance), "<f4").reshape(
            -1, columns["features"].shape[1]
        )
    for group in _GROUPS:
        values[group] = {
            n.removeprefix(f"{group}."): v for n, v in columns.items() if n.startswith(f"{group}.")
        }
    return Cases(**values | {"classes": tuple(about["classes"]), "notices": ()})


def _keep(root: Path, table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    content = sink.getvalue()
    path = _path(root, hashlib.sha256(content).hexdigest())
    with lock_file(path.with_name("writer.lock")):
        if not path.exists():
            write_whole(path, content)
    return path.stem


def _path(root: Path, sha256: str) -> Path:
    return root / "frozen" / f"{sha256}.parquet"


def _to_arrow(values: np.ndarray) -> pa.Array:
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])
    return pa.array(values, pa.string() if values.dtype == object else None)


def _from_arrow(column: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return _from_arrow(column.flatten()).reshape(len(column), column.type.list_size)
    return column.to_numpy(zero_copy_only=False, writable=True)
