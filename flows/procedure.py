"""The settings that every flow shares."""

from collections.abc import Callable
from functools import wraps

from prefect import Flow, flow, get_client
from prefect.client.schemas.objects import FlowRunPolicy
from prefect.runtime import flow_run

from shiftaudit.errors import ShiftAuditError
from tasks.failures import P, R, scrubbed


def procedure(name: str) -> Callable[[Callable[P, R]], Flow[P, R]]:
    """A flow whose errors are scrubbed, and which is tried again unless the mistake is the user's."""

    def decorate(function: Callable[P, R]) -> Flow[P, R]:
        @wraps(function)
        def attempt(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            except ShiftAuditError:
                # Flows have no retry condition: the server retries whatever the run's policy allows.
                with get_client(sync_client=True) as client:
                    client.update_flow_run(flow_run.id, empirical_policy=FlowRunPolicy(retries=0))
                raise

        return flow(name=name, retries=2, retry_delay_seconds=300, persist_result=False)(scrubbed(attempt))

    return decorate
