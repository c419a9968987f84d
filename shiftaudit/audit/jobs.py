"""Units of statistical work, which a command runs in a loop and a flow hands to its task runner."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

Result = TypeVar("Result")

Map = Callable[[Iterable[Callable[[], Any]]], Iterable[Any]]
"""Passes each job to `run_job` and yields the results in order. Jobs can be pickled, and are large."""


def run_job(job: Callable[[], Result]) -> Result:
    """On one thread, sums are taken in one order, so every runner gets the same digits."""
    with threadpool_limits(1, user_api="blas"):
        return job()


def in_turn(jobs: Iterable[Callable[[], Result]]) -> Iterator[Result]:
    return map(run_job, jobs)
