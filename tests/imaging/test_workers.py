import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from pydicom import uid

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Reading, Rejection, read_files, reasons, workers

FAULTY_DECODERS = """
import os, signal, time, imagecodecs
imagecodecs.jpegls_decode = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
imagecodecs.jpeg2k_decode = lambda *_, **__: time.sleep(600)
imagecodecs.htj2k_decode = lambda *_, **__: os.write(1, b"decoder chatter") / 0
"""


def read(paths, workers=2):
    return read_files(paths, [(8, 8)], UTC, workers=workers)


def readers(parent=None):
    children = psutil.Process(parent).children()
    return {child for child in children if "serve()" in " ".join(child.cmdline())}


@pytest.fixture
def start_workers_with(tmp_path, monkeypatch):
    """Have fresh workers run some code as they start."""
    workers._pool.stop()
    monkeypatch.syspath_prepend(tmp_path)
    yield (tmp_path / "sitecustomize.py").write_text
    workers._pool.stop()


def test_two_threads_get_their_own_results_in_order_from_shared_workers(dicom, ingest, noise):
    workers._pool.stop()
    paths = [dicom(np.roll(noise, shift)) for shift in range(12)]
    with ThreadPoolExecutor() as threads:
        forward, backward = threads.map(read, [paths, paths[::-1]])
    for path, first, second in zip(paths, forward, backward[::-1], strict=True):
        assert first.digest == second.digest == ingest(path).digest
        assert_array_equal(first.images[8, 8], ingest(path).images[8, 8])
    started = readers()
    read(paths)
    assert len(started) == 2
    assert readers() == started


def test_relative_paths_follow_the_callers_folder(dicom, monkeypatch):
    path = dicom()
    read([path], workers=1)
    monkeypatch.chdir(path.parent)
    assert isinstance(read([path.name], workers=1)[0], Reading)


def test_a_decoder_that_crashes_hangs_or_prints_costs_one_file(dicom, start_workers_with, monkeypatch):
    start_workers_with(FAULTY_DECODERS)
    monkeypatch.setattr(workers, "SECONDS_PER_FILE", 2)
    faulty = [dicom(transfer_syntax=s) for s in (uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.HTJ2KLossless)]
    first, crashed, hung, printed, last = read([dicom(), *faulty, dicom()], workers=1)
    assert crashed == hung == Rejection("broken", reasons.DECODER_STOPPED)
    assert printed == Rejection("broken", reasons.CORRUPT)
    assert first.digest == last.digest


def test_a_worker_that_cannot_start_is_an_error_not_a_broken_file(dicom, start_workers_with):
    start_workers_with("import os; os._exit(1)")
    with pytest.raises(ShiftAuditError, match="failed to start"):
        read([dicom()])


def test_an_unguarded_daemon_script_can_read_and_its_workers_die_with_it(dicom, tmp_path):
    (tmp_path / "script.py").write_text("""
import datetime, multiprocessing, sys
from shiftaudit.imaging import read_files
multiprocessing.current_process().daemon = True  # As a Dask worker is.
(reading,) = read_files(sys.argv[1:], [], datetime.UTC, workers=1)
print(reading.header.attributes["rows"], "pydicom" in sys.modules, flush=True)
input()
""")
    command = [sys.executable, tmp_path / "script.py", dicom()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        assert script.stdout.readline() == "48.0 False\n"
        (worker,) = readers(script.pid)
        script.kill()
    try:
        worker.wait(10)
    except psutil.TimeoutExpired:
        assert worker.status() == psutil.STATUS_ZOMBIE  # A container may have no init to reap it.
