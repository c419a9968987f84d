"""A Dask cluster for one flow run. Needs the `dask` extra."""

import cloudpickle
from joblib import cpu_count
from prefect_dask import DaskTaskRunner

import flows
import tasks

_MOST_WORKERS = 8
"""Each holds its own copy of both networks."""

# A wheel installs neither package, so their code travels with each task.
cloudpickle.register_pickle_by_value(flows)
cloudpickle.register_pickle_by_value(tasks)


def dask_runner(where: str) -> DaskTaskRunner:
    """`where` is "local", or the address of a scheduler."""
    if where.strip().lower() != "local":
        return DaskTaskRunner(address=where.strip())
    workers = min(max(cpu_count(), 2), _MOST_WORKERS)
    return DaskTaskRunner(
        cluster_kwargs={
            "n_workers": workers,
            "threads_per_worker": 1,
            "env": {"LOKY_MAX_CPU_COUNT": max(cpu_count() // workers, 1)},  # Each one's share of readers.
            "memory_limit": 0,  # With a limit, Dask spills to disk.
            "host": "127.0.0.1",
            "security": True,  # Or any user of this machine could run code as the workspace's owner.
            "dashboard_address": "127.0.0.1:0",
            "scheduler_kwargs": {"dashboard": False},
        }
    )
