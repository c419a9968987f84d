import random
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq

from shiftaudit.store.durable import Series

SCHEMA = pa.schema({"batch": pa.int32(), "filling": pa.binary()})
WRITER = """
import os, sys, pathlib, pyarrow as pa
from shiftaudit.store.durable import Series
rows = pa.table({"batch": pa.array([0], pa.int32()), "filling": [os.urandom(200_000)]})
series = Series(pathlib.Path(sys.argv[1]), rows.schema)
while True:
    with series.lock():
        series.append(rows)
    print(flush=True)
"""


def test_writers_killed_at_any_moment_leave_whole_files_in_an_unbroken_series(tmp_path):
    series, pauses = Series(tmp_path / "store" / "files", SCHEMA), random.Random(0)
    command = [sys.executable, "-c", WRITER, str(series.folder)]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    acknowledged = 0
    try:
        for writer in writers:
            acknowledged += len(writer.stdout.readline())
            time.sleep(pauses.random() / 20)
            writer.kill()
    finally:
        for writer in writers:
            writer.kill()
            acknowledged += len(writer.communicate()[0])

    last = series.last()
    assert last >= acknowledged >= 3
    assert [pq.read_table(path)["batch"][0].as_py() for path in series.paths(1, last)] == [
        *range(1, last + 1)
    ]
