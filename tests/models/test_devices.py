import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from filelock import Timeout

from shiftaudit import ShiftAuditError
from shiftaudit.models import devices


@pytest.fixture(autouse=True)
def two_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: SimpleNamespace(uuid=gpu.index))
    monkeypatch.setattr(devices, "user_cache_path", lambda *_, **__: tmp_path)


def test_auto_takes_the_first_gpu_in_full_precision():
    assert devices.choose_device("auto") == torch.device("cuda:0")
    assert not torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("name", ["cuda:2", "gpu"])
def test_an_absent_device_is_refused(name):
    with pytest.raises(ShiftAuditError, match="auto, cpu, cuda:0, cuda:1"):
        devices.choose_device(name)


def test_a_gpu_has_one_user_among_threads_and_processes():
    def try_to_use(name):
        with devices.exclusive(torch.device(name)).acquire(timeout=0):
            return name

    script = "import sys, filelock; filelock.FileLock(sys.argv[1]).acquire(timeout=0)"
    with devices.exclusive(torch.device("cuda:0")) as lock, ThreadPoolExecutor(1) as pool:
        assert pool.submit(try_to_use, "cuda:1").result() == "cuda:1"
        assert isinstance(pool.submit(try_to_use, "cuda:0").exception(), Timeout)
        other = subprocess.run([sys.executable, "-c", script, lock.lock_file], capture_output=True)
        assert b"could not be acquired" in other.stderr
    assert try_to_use("cuda:0") == "cuda:0"
