"""Read files in worker processes, so that a decoder that crashes or hangs costs one file.

Workers are plain subprocesses that hold one file at a time. Pools built on multiprocessing cannot start
inside a Dask worker, and lose all pending files when one process dies.
"""

from __future__ import annotations

import atexit
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import tzinfo
from pathlib import Path
from typing import IO, cast

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import reasons
from shiftaudit.imaging.files import File
from shiftaudit.imaging.results import Reading, Rejection, View
from shiftaudit.imaging.silence import silence

SECONDS_PER_FILE = 120.0
SECONDS_TO_FETCH = 480.0

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def read_files(
    paths: Sequence[File],
    views: Iterable[View],
    time_zone: tzinfo,
    *,
    workers: int | None = None,
    most: int | None = None,
) -> list[Reading | Rejection]:
    """`read_file` for each path, in order.

    Calls made at the same time share the `workers` processes: by default one for each core, up to `most`.
    """
    from joblib import cpu_count  # Slow to import, but knows a container's CPU quota.

    limit = workers or cpu_count()
    limit = min(limit, most or limit)
    settings = (tuple(views), time_zone)

    def read(file: File) -> Reading | Rejection:
        with _pool.worker(limit) as worker:
            if isinstance(file, str | os.PathLike):
                return worker.read(SECONDS_PER_FILE, Path(file).absolute(), *settings)
            return worker.read(SECONDS_PER_FILE + SECONDS_TO_FETCH, file, *settings)

    with ThreadPoolExecutor(limit) as threads:
        return list(threads.map(read, paths))


class _Worker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # Decoders print there.
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Or Ctrl-C would pass for a crash, and a good file for a broken one.
        )
        self._requests = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        if not self._replies.read(1):
            self.stop()
            raise ShiftAuditError("An image reader process failed to start; check memory, or reinstall.")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def read(self, seconds: float, *arguments: object) -> Reading | Rejection:
        try:
            _send((seconds, arguments), self._requests)
            reply = pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.stop()
            return Rejection("broken", reasons.DECODER_STOPPED)
        if isinstance(reply, ShiftAuditError):
            raise reply
        return reply

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        with suppress(OSError):
            self._requests.close()


class _Pool:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._idle: list[_Worker] = []
        self._busy = 0
        self._changed = threading.Condition()

    @contextmanager
    def worker(self, limit: int) -> Iterator[_Worker]:
        with self._changed:
            self._changed.wait_for(lambda: self._busy < limit)
            self._busy += 1
            worker = self._idle.pop() if self._idle else None
        try:
            if worker is None or not worker.alive:
                worker = _Worker()
            yield worker
        finally:
            with self._changed:
                self._busy -= 1
                if worker is not None and worker.alive:
                    self._idle.append(worker)
                self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            while self._idle:
                self._idle.pop().stop()


_pool = _Pool()
atexit.register(_pool.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget)  # A fork must not talk to its parent's workers.


def serve() -> None:
    """A worker's life. It ends with its standard input, so it does not outlive a killed parent."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A decoder that prints must not write into the replies.
    from shiftaudit.imaging.reader import read_file

    replies.write(b"\n")
    replies.flush()
    with silence:  # Once for all files: each change of a level visits every logger.
        _answer(read_file, replies)


def _answer(read_file: Callable[..., object], replies: IO[bytes]) -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        seconds, arguments = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(seconds, exit=True)  # Fires even while a decoder holds the GIL.
        try:
            reply = read_file(*arguments)
        except ShiftAuditError as error:
            reply = error
        faulthandler.cancel_dump_traceback_later()
        _send(reply, replies)


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()
