"""The few requests that `serve` makes of a Prefect server."""

import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import httpx

from shiftaudit.errors import ShiftAuditError
from shiftaudit.serve.prefect_home import AUTH, LOOPBACK, URL
from shiftaudit.store import Workspace

POOL = "shiftaudit"


def checked_url(url: str) -> str:
    """A server's own address is taken to mean its API."""
    with suppress(ValueError, httpx.InvalidURL):
        parts = urlsplit(url := url.strip().rstrip("/"))
        if parts.scheme in ("http", "https") and httpx.URL(url).host and parts.port != 0:
            return url if parts.path else f"{url}/api"
    raise ShiftAuditError("That is no URL of a Prefect API; write it as http://127.0.0.1:4200/api.", url)


def connect(environment: dict[str, str]) -> httpx.Client:
    user, _, password = environment.get(AUTH, "").partition(":")
    key, authority = environment.get("PREFECT_API_KEY"), environment.get("PREFECT_API_SSL_CERT_FILE")
    return httpx.Client(
        base_url=environment[URL],
        auth=(user, password) if user else None,
        headers={"Authorization": f"Bearer {key}"} if key else None,
        verify=ssl.create_default_context(cafile=authority) if authority else True,
        trust_env=urlsplit(environment[URL]).hostname != LOOPBACK,
        timeout=30,
    )


def answers(api: httpx.Client, path: str) -> bool:
    try:
        return api.get(path).is_success
    except httpx.TransportError:
        return False


def require_usable(api: httpx.Client, workspace: Workspace) -> None:
    try:
        health, deployed = api.get("health"), api.get("deployments/name/weekly-audit/weekly-audit")
    except httpx.TransportError as error:
        raise ShiftAuditError("No server answers at --api-url; check the URL.", str(error)) from None
    if deployed.status_code in (401, 403):
        raise ShiftAuditError(f"The server refused access; set {AUTH} or PREFECT_API_KEY.")
    if health.text.strip() != "true":
        raise ShiftAuditError("--api-url is not a Prefect API; its URL usually ends in /api.")
    served = deployed.json()["parameters"].get("workspace") if deployed.is_success else None
    if served not in (None, str(workspace.root)):
        raise ShiftAuditError(
            "That server monitors another workspace, which this one would displace; "
            "delete its deployments there, or leave out --api-url.",
            served,
        )


def close_abandoned_runs(api: httpx.Client) -> bool:
    """A run ended by a stop or a power cut stays running, and keeps its slot. False means ask again."""
    unfinished = {
        "work_pools": {"name": {"any_": [POOL]}},
        "flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}},
    }
    crashed = {"type": "CRASHED", "message": "Its worker stopped. The next run takes up what is left."}
    try:
        for run in api.post("flow_runs/filter", json=unfinished).raise_for_status().json():
            change = {"state": crashed, "force": True}
            api.post(f"flow_runs/{run['id']}/set_state", json=change).raise_for_status()
    except httpx.HTTPStatusError as error:
        # A server that refuses, as one with CSRF protection does, frees the slot when its lease runs out.
        return error.response.status_code != httpx.codes.SERVICE_UNAVAILABLE
    except httpx.TransportError:
        return False
    return True
