"""Run a program and measure it."""

import subprocess
import sys
from dataclasses import dataclass

# A child's peak memory starts at its parent's, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", time.perf_counter() - start, used.ru_maxrss, used.ru_utime + used.ru_stime)
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float


def measure(*command: object) -> Measured:
    """Wall and CPU time of a fresh process, and the peak memory of it or its largest worker."""
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    printed = subprocess.run(launch, stdout=subprocess.PIPE, text=True, check=True).stdout
    output, seconds, kilobytes, cpu_seconds = printed.rsplit(" ", 3)
    return Measured(float(seconds), int(kilobytes) / 1024, output, float(cpu_seconds))


def shiftaudit(*arguments: object) -> Measured:
    return measure(sys.executable, "-m", "shiftaudit", *arguments)
