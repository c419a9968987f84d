"""Run a program and measure it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    output: str


def measure(*command: object) -> Measured:
    """Wall time and peak memory of a fresh process. Its worker processes are not in the memory."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return Measured(time.perf_counter() - start, usage.ru_maxrss / 1024, output)


def shiftaudit(*arguments: object) -> Measured:
    return measure(sys.executable, "-m", "shiftaudit", *arguments)
