"""Choose a device, and take turns on a GPU."""

from contextlib import AbstractContextManager, nullcontext

import torch
from filelock import FileLock
from platformdirs import user_cache_path

from shiftaudit.errors import ShiftAuditError

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """The device called `name` (auto, cpu, cuda or cuda:N), set to compute float32 in full."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    # Any code in the process, or the environment, may have allowed products that are rounded to 10 bits.
    torch.set_float32_matmul_precision("highest")
    if name == "cpu":
        return CPU
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpu = "cuda:0" if name == "cuda" else name
    if gpu not in gpus:
        choices = ", ".join(["auto", "cpu", *gpus])
        raise ShiftAuditError(f"This machine has no device {name!r}; choose one of {choices}.")
    # cuDNN rounds its convolutions so by default. Torch has two switches for it, which must agree.
    cudnn = torch.backends.cudnn
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"  # type: ignore[attr-defined]
    return torch.device(gpu)


def gpu_name(name: str) -> str:
    """What the maker calls the GPU that `name` chooses."""
    device = choose_device(name)
    if device == CPU:
        raise ShiftAuditError(
            "Torch finds no GPU on this machine; check the NVIDIA driver, and that torch is a CUDA build.",
            f"torch {torch.__version__}",
        )
    return torch.cuda.get_device_name(device)


def exclusive(device: torch.device) -> AbstractContextManager:
    """One user of a GPU at a time, among threads and processes. The CPU is shared freely."""
    if device.type == "cpu":
        return nullcontext()
    # An index depends on CUDA_VISIBLE_DEVICES, so two processes may number one GPU differently.
    uuid = torch.cuda.get_device_properties(device).uuid
    return FileLock(user_cache_path("shiftaudit", ensure_exists=True) / f"gpu-{uuid}.lock")
