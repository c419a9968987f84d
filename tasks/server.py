"""The requests that `shiftaudit serve` makes of a Prefect server, through Prefect's own client.

It runs this module as a child, with the workspace's settings, since Prefect reads those on import.
"""

import json
import os
import sys
import time

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, WorkPoolFilter
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.states import Crashed, State

from shiftaudit.errors import ShiftAuditError
from shiftaudit.serve.prefect_home import AUTH, POOL

_PAUSE_SECONDS = 0.25
# A retry waits inside the run's own process, so no worker ever takes it up.
_UNFINISHED = (
    {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
    {"name": {"any_": ["AwaitingRetry"]}},
)


def await_server(client: SyncPrefectClient) -> None:
    while client.api_healthcheck():
        time.sleep(_PAUSE_SECONDS)


def await_pool(client: SyncPrefectClient) -> None:
    while not client.read_work_pools(work_pool_filter=_our_pool()):
        time.sleep(_PAUSE_SECONDS)


def require_usable(client: SyncPrefectClient) -> None:
    """Refuse a server that is not there, not ours to use, or busy with another workspace."""
    not_prefect = ShiftAuditError("--api-url is not a Prefect API; its URL usually ends in /api.")
    try:
        if client.request("GET", "/health").text.strip() != "true":
            raise not_prefect
        served = client.read_deployment_by_name("weekly-audit/weekly-audit").parameters.get("workspace")
    except ObjectNotFound:
        return
    except httpx.TransportError as error:
        raise ShiftAuditError(
            "No server answers at --api-url; check the URL and its certificate.", str(error)
        ) from None
    except PrefectHTTPStatusError as error:
        if error.response.status_code not in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise not_prefect from None
        raise ShiftAuditError(
            f"The server refused access; set {AUTH}, PREFECT_API_KEY or PREFECT_CLIENT_CUSTOM_HEADERS."
        ) from None
    if served not in (None, os.environ["SHIFTAUDIT_WORKSPACE"]):
        raise ShiftAuditError(
            "That server monitors another workspace, which this one would displace; "
            "delete its deployments there, or leave out --api-url.",
            str(served),
        )


def close_abandoned_runs(client: SyncPrefectClient) -> None:
    """A run that a stop or a power cut ended stays open, and keeps its slot."""
    for state in _UNFINISHED:
        wanted = FlowRunFilter.model_validate({"state": state})
        for run in client.read_flow_runs(work_pool_filter=_our_pool(), flow_run_filter=wanted):
            crashed: State[None] = Crashed(message="Its worker stopped. The next run takes up what is left.")
            client.set_flow_run_state(run.id, crashed, force=True)


def _our_pool() -> WorkPoolFilter:
    return WorkPoolFilter.model_validate({"name": {"any_": [POOL]}})


if __name__ == "__main__":
    steps = {step.__name__: step for step in (await_server, await_pool, require_usable, close_abandoned_runs)}
    try:
        with get_client(sync_client=True) as connected:
            for name in sys.argv[1:]:
                steps[name](connected)
    except ShiftAuditError as error:
        print(json.dumps([str(error), error.private]))
        sys.exit(1)
