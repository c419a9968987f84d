"""An in-memory DuckDB over the Parquet files, which loads no extension and reaches nothing else."""

import glob
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from shiftaudit.errors import ShiftAuditError


def connect(store: Path) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "enable_external_file_cache": False,
            "preserve_insertion_order": False,
            "memory_limit": "500MB",
            "threads": min(pa.cpu_count() + 1, 4),  # Each thread needs its share of the memory.
            "temp_directory": str(store.with_name(f"tmp-{uuid.uuid4().hex}")),
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    database.execute("SET allowed_directories = [?, ?]", [str(store), glob.escape(str(store))])
    database.execute("SET enable_external_access = false; SET lock_configuration = true")
    return database


def define_view(
    database: duckdb.DuckDBPyConnection, name: str, paths: Sequence[Path], schema: pa.Schema | None = None
) -> None:
    """Make `name` a view of these files. With no file, it is empty and has this schema."""
    if paths or schema is None:
        with reading():
            patterns = [glob.escape(str(path)) for path in paths]
            database.read_parquet(patterns, hive_partitioning=False).create_view(name)
    else:  # DuckDB reads half floats from Parquet, as floats, but not from Arrow.
        halves, floats = pa.list_(pa.float16()), pa.list_(pa.float32())
        fields = [field.with_type(floats) if field.type == halves else field for field in schema]
        database.register(f"no_{name}", pa.schema(fields).empty_table())
        database.execute(f"CREATE OR REPLACE VIEW {name} AS FROM no_{name}")


def hashes(values: Sequence[int | None] | np.ndarray) -> pa.Array:
    return pa.array(values, pa.uint64())


@contextmanager
def reading() -> Iterator[None]:
    """The libraries' messages name files, so they are shown on the terminal only."""
    try:
        yield
    except (duckdb.IOException, duckdb.InvalidInputException, pa.ArrowInvalid, OSError) as error:
        problem = "The store cannot be read; free some disk space, or restore a damaged file from a backup."
        raise ShiftAuditError(problem, str(error).splitlines()[0]) from None
