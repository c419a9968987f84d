"""Turn whatever a user's file, transform or network raises into one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from shiftaudit.errors import ShiftAuditError

# Torch's allocator, the CUDA runtime, cuBLAS, cuDNN and ONNX Runtime each have their own words for it.
_GPU_FULL = re.compile(
    r"OutOfMemoryError|CUDA.{0,40}out of memory|CU\w+_ALLOC\w*_FAILED|BFCArena.*Failed to allocate", re.DOTALL
)
_LONGEST_DETAIL = 300


@contextmanager
def explained(problem: str) -> Iterator[None]:
    """Raise `problem`. The library's own text may hold a path, so only the terminal shows it."""
    try:
        yield
    except ShiftAuditError:
        raise
    except Exception as error:
        if _GPU_FULL.search(f"{type(error).__name__} {error}"):
            raise ShiftAuditError("The GPU is out of memory; free it, or set the device to cpu.") from None
        raise ShiftAuditError(f"{problem}.", private=detail(error)) from None


def detail(error: BaseException) -> str:
    """The first cause, since MONAI wraps each error in another that only says where it was."""
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {' '.join(str(error).split())[:_LONGEST_DETAIL]}"


def missing_extra(what: str, package: str, extra: str) -> ShiftAuditError:
    return ShiftAuditError(f"{what} needs {package}; install shiftaudit's `{extra}` extra.")
