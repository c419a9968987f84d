"""The settings that every task shares."""

from collections.abc import Callable
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, TaskRun

from shiftaudit.errors import ShiftAuditError
from tasks.failures import P, R, scrubbed


def step(name: str, *, retries: int = 2) -> Callable[[Callable[P, R]], Task[P, R]]:
    """A task whose arguments are not hashed, whose result is not kept and whose errors are scrubbed.

    One that runs other tasks has no `retries`, since they have their own.
    """

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        return task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=retries,
            retry_delay_seconds=[2, 20],
            retry_condition_fn=_worth_retrying,
        )(scrubbed(function))

    return decorate


def _worth_retrying(task: Task[..., Any], task_run: TaskRun, state: State) -> bool:
    return not isinstance(state.data, ShiftAuditError)
