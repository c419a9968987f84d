"""Choose a device, and take turns on a GPU."""

from contextlib import AbstractContextManager, nullcontext

import torch
from filelock import FileLock
from platformdirs import user_cache_path

from shiftaudit.errors import ShiftAuditError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    gpu = "cuda:0" if name == "cuda" else name
    if gpu not in gpus:
        choices = ", ".join(["auto", "cpu", *gpus])
        raise ShiftAuditError(f"This machine has no device {name!r}; choose one of {choices}.")
    # By default cuDNN rounds float32 convolutions to 10 bits.
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(gpu)


def exclusive(device: torch.device) -> AbstractContextManager:
    """One user of a GPU at a time, among threads and processes. The CPU is shared freely."""
    if device.type == "cpu":
        return nullcontext()
    # An index depends on CUDA_VISIBLE_DEVICES, so two processes may number one GPU differently.
    uuid = torch.cuda.get_device_properties(device).uuid
    return FileLock(user_cache_path("shiftaudit", ensure_exists=True) / f"gpu-{uuid}.lock")
