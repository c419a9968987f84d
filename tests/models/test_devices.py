import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from filelock import Timeout

from shiftaudit import ShiftAuditError
from shiftaudit.models import describe_encoder, describe_model, devices, embedding
from tests.models.makers import small_network
from tests.networks import tiny_encoder_settings


@pytest.fixture(autouse=True)
def two_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda gpu: SimpleNamespace(uuid=gpu.index))
    monkeypatch.setattr(devices, "user_cache_path", lambda *_, **__: tmp_path)


def test_auto_takes_the_first_gpu_in_full_precision():
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    assert devices.choose_device("auto") == torch.device("cuda:0")
    assert not torch.backends.cudnn.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("Tried to allocate 20 MiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_is_explained_and_the_network_leaves_it(monkeypatch, error):
    encoder, moves = describe_encoder(tiny_encoder_settings()), []

    def move(module, device=None, **_):
        moves.append(str(device))
        if str(device) == "cuda:0":
            raise error
        return module

    monkeypatch.setattr(torch.nn.Module, "to", move)
    monkeypatch.setattr(embedding, "load_encoder", embedding.load_encoder.__wrapped__)
    with pytest.raises(ShiftAuditError, match="GPU is out of memory"):
        encoder.embed([np.zeros(encoder.size, "f4")], "cuda")
    assert moves[-2:] == ["cuda:0", "cpu"]


def test_onnx_gives_a_gpu_one_whole_batch_at_a_time_and_then_leaves_it(
    tmp_path, model_file, images, monkeypatch
):
    calls = []

    class Session(onnxruntime.InferenceSession):
        def set_providers(self, providers):
            self.on_gpu = len(providers) > 1
            calls.append("on" if self.on_gpu else "off")

        def run(self, names, feed):
            calls.append((threading.get_ident(), len(feed["pixels"]), self.on_gpu))
            return super().run(names, feed)

    options = {"input_names": ["pixels"], "dynamic_axes": {"pixels": {0: "n"}}, "dynamo": False}
    torch.onnx.export(small_network(), (torch.zeros(1, 3, 32, 32),), tmp_path / "m.onnx", **options)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    describe_model(model_file("m.onnx")).score((images * 6)[:64], "cuda")
    batch = (threading.get_ident(), 32, True)
    assert calls[-4:] == ["on", batch, batch, "off"]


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
