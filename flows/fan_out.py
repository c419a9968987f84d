"""The library's two hooks, `run` and `map_jobs`, as tasks on threads or on Dask."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

from prefect import Task
from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from shiftaudit.audit.jobs import Map
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.shards import Shard
from shiftaudit.plan import Compute
from tasks.shards import ingest_shard


@dataclass(frozen=True)
class FanOut:
    """Only a few tasks are in flight at once, so memory does not grow with the batch.

    Call it from a flow. From a task, Prefect would send that task's arguments to Dask with each child.
    """

    runner: TaskRunner[Any]
    shards_at_once: int
    jobs_at_once: int

    def run(self, shards: Sequence[Shard]) -> Iterator[Accounting]:
        return self._in_order(ingest_shard, ({"shard": shard} for shard in shards), self.shards_at_once)

    def each(self, task: Task[..., Any]) -> Map:
        """Run each of the library's statistical jobs as one `task`."""
        # Prefect would walk a job that is a dataclass, but does not look into a partial.
        return lambda jobs: self._in_order(task, ({"job": partial(job)} for job in jobs), self.jobs_at_once)

    def _in_order(self, task: Task[..., Any], calls: Iterable[dict[str, Any]], at_once: int) -> Iterator[Any]:
        flying: deque[PrefectFuture[Any]] = deque()
        for parameters in calls:
            flying.append(self.runner.submit(task, parameters))
            if len(flying) >= at_once:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()


@contextmanager
def fan_out(compute: Compute) -> Iterator[FanOut]:
    if not compute.dask:
        # One shard is read while another is embedded. Jobs take turns, as BLAS has one limit per process.
        with ThreadPoolTaskRunner[Any](max_workers=2) as threads:
            yield FanOut(threads, shards_at_once=2, jobs_at_once=1)
        return
    if not find_spec("prefect_dask"):
        raise ShiftAuditError(
            "The plan asks for Dask; install shiftaudit's `dask` extra, or remove `dask` from [compute]."
        )
    from flows.cluster import dask_runner

    with dask_runner(compute.dask) as runner:
        at_once = 2 * max(sum(runner.client.nthreads().values()), 1)
        yield FanOut(runner, at_once, at_once)
