"""One real server for all these tests, which run in order. The last ones stop it and search what it kept."""

import json
import signal
import ssl
import subprocess
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from shutil import copytree, ignore_patterns

import httpx
import psutil
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster, Security
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

from flows.compare import compare
from flows.nightly_ingest import nightly_ingest
from flows.weekly_audit import weekly_audit
from shiftaudit.archive.archive import Archive
from shiftaudit.calendar import monday, sunday, week_name
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest import shards
from shiftaudit.monitor.freezing import set_baselines
from shiftaudit.serve.prefect_home import AUTH, LONGEST_LOG_BYTES, URL
from shiftaudit.serve.serving import serve
from tasks.failures import Mishap
from tests.exports import new_workspace, selected, stored, write_export
from tests.flows.hospital import BASELINE_WEEKS, MARKERS, Hospital
from tests.flows.served import COMMAND, PATIENCE, Served, free_port, until, webhook


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    return Hospital(tmp_path_factory.mktemp("hospital"))


@pytest.fixture(scope="module")
def hook():
    with webhook() as server:
        yield server


@pytest.fixture(scope="module")
def served(hospital):
    """Started beside a user's own Prefect settings, each of which would break it if it were obeyed."""
    root = hospital.workspace.root
    (root / ".env").write_text("PREFECT_SERVER_API_BASE_PATH=/elsewhere\n")
    (hospital.folder / "profiles.toml").write_text(
        'active = "own"\n[profiles.own]\nPREFECT_SERVER_API_BASE_PATH = "/elsewhere"\n'
    )
    own = {
        "PREFECT_PROFILES_PATH": str(hospital.folder / "profiles.toml"),
        "PREFECT_SERVER_SERVICES_SCHEDULER_ENABLED": "false",
    }
    with Served(hospital.workspace, "--port", free_port(), environment=own) as running:
        yield running


@pytest.fixture
def connected(served):
    """For flows that run in this process."""
    with temporary_settings(
        {PREFECT_API_URL: served.settings[URL], PREFECT_API_AUTH_STRING: served.settings[AUTH]}
    ):
        yield served
        APILogWorker.drain_all()
        EventsWorker.drain_all()


@pytest.fixture(scope="module")
def commands_findings(hospital):
    workspace = new_workspace(hospital.folder / "command" / "workspace")
    out = hospital.folder / "command" / "out"
    folders = [hospital.export / "reference", hospital.export / "target"]
    options = ["--labels", hospital.labels, "--model", hospital.model, "--out", out, "-w", workspace.root]
    with out.with_name("output.log").open("wb") as log:
        subprocess.run([*COMMAND, "compare", *folders, *options], stdout=log, stderr=log, check=True)
    return findings(out)


def findings(out):
    return json.loads((out / "report.json").read_text())["findings"]


def of_run(state):
    return {"id": {"any_": [str(state.state_details.flow_run_id)]}}


def test_the_server_is_on_loopback_and_wants_its_password(served):
    listening = [
        c.laddr.ip for p in served.descendants() for c in p.net_connections() if c.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}
    assert httpx.post(f"{served.settings[URL]}/deployments/filter", trust_env=False).status_code == 401


def test_three_deployments_never_overlap_and_keep_the_plans_time(served, hospital):
    deployed = {deployment["name"]: deployment for deployment in served.find("deployments")}
    required = {name: d["parameter_openapi_schema"]["required"] for name, d in deployed.items()}
    assert required == {
        "nightly-ingest": ["workspace"],
        "weekly-audit": ["workspace"],
        "compare": ["request"],
    }
    assert {d["global_concurrency_limit"]["limit"] for d in deployed.values()} == {1}
    for name in ("nightly-ingest", "weekly-audit"):
        assert deployed[name]["parameters"] == {"workspace": str(hospital.workspace.root)}
        assert [s["schedule"]["timezone"] for s in deployed[name]["schedules"]] == ["Asia/Tokyo"]
        # Or a test that runs at that hour would meet a run that it did not ask for.
        served.api.post(f"deployments/{deployed[name]['id']}/pause_deployment").raise_for_status()


def test_notify_saves_a_block_that_took_a_test_message(served, hospital, hook):
    command = [*COMMAND, "notify", "safety", "--url", hook.url, "-w", hospital.workspace.root]
    subprocess.run(command, check=True)
    assert [message["subject"] for message in hook.messages] == ["shiftaudit: test message"]
    assert [block["name"] for block in served.find("block_documents")] == ["safety"]
    hook.messages.clear()


def test_the_nightly_flow_runs_four_tasks_a_shard_and_keeps_no_pixels(connected, hospital, monkeypatch):
    held, most, read = weakref.WeakSet(), [], shards.read_shard

    def watched(shard):
        held.add(decoded := read(shard))
        most.append(len(held))
        return decoded

    monkeypatch.setattr(shards, "read_shard", watched)
    state = nightly_ingest(str(hospital.workspace.root), return_state=True)
    assert state.is_completed()
    with selected(hospital.workspace) as selection:
        assert len(selection.cases()) == 360
    assert len(most) > 6
    assert max(most) <= 3

    def ran():
        return Counter(
            run["name"].rpartition("-")[0] for run in connected.find("task_runs", flow_runs=of_run(state))
        )

    until(
        lambda: (
            ran()
            == dict.fromkeys(("shard", "read", "embed", "score", "store"), len(most))
            | dict.fromkeys(("check-plan", "import-tables", "compact", "notify"), 1)
        )
    )


def test_a_week_without_a_baseline_is_no_failure(connected, hospital):
    assert weekly_audit(str(hospital.workspace.root), return_state=True).is_completed()
    assert Archive(hospital.workspace.root).reports() == []


def test_a_schedule_fires_and_two_weeks_bring_one_notification(served, hospital, hook):
    changed = hospital.first_week + BASELINE_WEEKS
    period = monday(hospital.first_week), sunday(changed - 1)
    set_baselines(hospital.workspace, *period, by="Safety lead", reason="The first weeks")
    hook.refusals = 1

    deployment = served.api.get("deployments/name/weekly-audit/weekly-audit").json()["id"]
    path, its = f"deployments/{deployment}", {"id": {"any_": [deployment]}}
    served.api.patch(
        path, json={"paused": False, "schedules": [{"slug": "weekly", "schedule": {"interval": 5}}]}
    ).raise_for_status()

    def runs(*states):
        return served.find("flow_runs", deployments=its, flow_runs={"state": {"type": {"any_": states}}})

    until(lambda: runs("PENDING", "RUNNING"))
    served.api.post(f"{path}/pause_deployment").raise_for_status()
    run, *_ = until(lambda: runs("COMPLETED", "FAILED", "CRASHED"))
    assert (run["auto_scheduled"], run["state_type"]) == (True, "COMPLETED")

    reports = Archive(hospital.workspace.root).reports()
    assert [report.id for report in reports] == [week_name(changed), week_name(changed + 1)]
    assert (reports[-1].folder / "report.pdf").exists()
    [message] = hook.messages
    assert (hook.refusals, message["subject"]) == (0, "shiftaudit: 1 new alarm")
    assert f"- {week_name(changed)}, North / Acme Changed" in message["text"]
    [table] = served.find("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    levels = {row["Name"]: row["Status"] for row in json.loads(table["data"]) if row["Scope"] == "scanner"}
    assert levels == {"North / Acme Changed": "ongoing", "North / Acme Steady": "clear"}


def test_a_later_run_does_not_notify_again(connected, hospital, hook):
    assert weekly_audit(str(hospital.workspace.root), return_state=True).is_completed()
    assert len(hook.messages) == 1


def test_a_missing_source_fails_the_run_once_and_holds_up_no_other(connected, hospital):
    write_export(hospital.folder / "MARKER-there", [1, 2])
    plan = '[[sources]]\nfolder = "../MARKER-gone"\n[[sources]]\nfolder = "../MARKER-there"\n'
    workspace = new_workspace(hospital.folder / "mistaken", plan)
    state = nightly_ingest(str(workspace.root), return_state=True)
    assert state.is_failed()
    assert "Source 1: " in state.message
    assert [run["run_count"] for run in connected.find("flow_runs", flow_runs=of_run(state))] == [1]
    assert len(stored(workspace)) == 2


def test_a_mishap_is_retried_and_named_without_its_text(connected, hospital, monkeypatch):
    tries = []

    def failing(shard):
        tries.append(shard)
        try:
            raise KeyError("MARKER^NAME")
        except KeyError as cause:
            raise OSError(28, "MARKER", shard.files[0].path) from cause

    monkeypatch.setattr(shards, "read_shard", failing)
    monkeypatch.setattr("tasks.shards.read.retry_delay_seconds", 0)
    workspace = new_workspace(hospital.folder / "unlucky", '[[sources]]\nfolder = "../MARKER-there"\n')
    with pytest.raises(Mishap, match=r"OSError \(No space left on device\) at test_served.py"):
        nightly_ingest.with_options(retry_delay_seconds=0)(str(workspace.root))
    assert len(tries) == 3 * 3


def test_the_compare_flow_and_the_command_give_identical_findings(connected, hospital, commands_findings):
    request = hospital.request("threads")
    compare(str(request))
    assert findings(request.parent / "out") == commands_findings
    assert {entry["verdict"] for entry in commands_findings} > {"none"}


def test_a_local_dask_cluster_agrees_though_a_worker_is_killed(
    connected, hospital, commands_findings, monkeypatch
):
    monkeypatch.setattr("flows.cluster.cpu_count", lambda: 2)
    request = hospital.request("dask", 'dask = "local"\n')
    me = psutil.Process()
    before = set(me.children())

    def kill_one():
        until(lambda: any(request.parent.glob("workspace/adhoc/receipts/*.parquet")))
        workers = [
            child for child in set(me.children()) - before if "spawn_main" in " ".join(child.cmdline())
        ]
        listening = {c.laddr.ip for p in [me, *workers] for c in p.net_connections() if c.status == "LISTEN"}
        workers[0].kill()
        return len(workers), listening, (request.parent / "out").exists()

    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill_one)
        compare(str(request))
        assert killed.result() == (2, {"127.0.0.1"}, False)
    assert findings(request.parent / "out") == commands_findings


def test_a_scheduler_is_used_by_its_address(connected, hospital, commands_findings):
    own = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **own) as cluster:
        request = hospital.request("address", f'dask = "{cluster.scheduler_address}"\n')
        # The images are already stored there, which leaves the three identifications.
        done, plan = hospital.folder / "threads" / "workspace", ignore_patterns("shiftaudit.toml")
        copytree(done, request.with_name("workspace"), ignore=plan, dirs_exist_ok=True)
        compare(str(request))
        assert cluster.scheduler.n_tasks >= 3
    assert findings(request.parent / "out") == commands_findings


def test_dask_without_the_extra_names_the_remedy(connected, hospital, monkeypatch):
    monkeypatch.setattr("flows.fan_out.find_spec", lambda name: None)
    with pytest.raises(ShiftAuditError, match="install shiftaudit's `dask` extra"):
        compare(str(hospital.request("no-extra", 'dask = "local"\n')))


def test_serve_refuses_what_would_disturb_a_running_one(served, hospital, monkeypatch):
    other, url = new_workspace(hospital.folder / "other"), served.settings[URL]

    def refused(workspace, api_url, why):
        with pytest.raises(ShiftAuditError, match=why):
            serve(workspace, port=httpx.URL(url).port, api_url=api_url, ready=pytest.fail)

    refused(hospital.workspace, None, "already being served")
    refused(other, None, "is taken")
    refused(other, "localhost:4200", "no URL of a Prefect API")
    refused(other, url, "refused access")
    monkeypatch.setenv(AUTH, served.settings[AUTH])
    refused(other, url.removesuffix("api"), "monitors another workspace")


def test_prefects_custom_headers_and_tls_settings_are_obeyed(hospital, monkeypatch, tmp_path):
    seen = []

    class Gateway(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["X-Gateway"])
            self.send_error(403)

    monkeypatch.setenv("PREFECT_CLIENT_CUSTOM_HEADERS", '{"X-Gateway": "open"}')
    monkeypatch.setenv("PREFECT_API_TLS_INSECURE_SKIP_VERIFY", "true")
    self_signed, tls = Security.temporary(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "gateway.pem").write_text(self_signed.tls_scheduler_key + self_signed.tls_scheduler_cert)
    tls.load_cert_chain(tmp_path / "gateway.pem")
    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        gateway.socket = tls.wrap_socket(gateway.socket, server_side=True)
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{gateway.server_port}"
        with pytest.raises(ShiftAuditError, match="refused access"):
            serve(new_workspace(hospital.folder / "gated"), port=0, api_url=url, ready=pytest.fail)
        gateway.shutdown()
    assert set(seen) == {"open"}


def test_old_runs_and_long_logs_are_pruned(served):
    vacuum = served.api.get("admin/settings").json()["server"]["services"]["db_vacuum"]
    assert ("flow_runs" in vacuum["enabled"], vacuum["retention_period"]) == (True, "P90D")
    log = served.home.log("server")
    with log.open("ab") as file:
        file.write(b"\n" * LONGEST_LOG_BYTES)
    until(lambda: log.stat().st_size < LONGEST_LOG_BYTES)
    assert log.with_suffix(".log.1").stat().st_size > LONGEST_LOG_BYTES


def test_an_existing_server_is_used_and_a_dead_worker_ends_serve(served, hospital):
    ours = {
        "work_pool_name": "shiftaudit",
        "work_queue_name": "default",
        "flow_id": served.find("flows")[0]["id"],
    }
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2100-01-01T00:00:00Z"}}
    states = [{"type": "RUNNING"}, later | {"name": "AwaitingRetry"}, later]
    runs = [served.api.post("flow_runs/", json=ours | {"state": state}).json() for state in states]
    for deployment in served.find("deployments"):
        served.api.delete(f"deployments/{deployment['id']}").raise_for_status()
    guest = new_workspace(hospital.folder / "guest")
    with Served(
        guest, "--api-url", served.settings[URL], environment={AUTH: served.settings[AUTH]}
    ) as second:
        assert {d["parameters"].get("workspace") for d in served.find("deployments")} == {
            str(guest.root),
            None,
        }
        ends = [served.api.get(f"flow_runs/{run['id']}").json()["state_type"] for run in runs]
        assert ends == ["CRASHED", "CRASHED", "SCHEDULED"]
        [worker] = psutil.Process(second.process.pid).children()
        worker.kill()
        assert second.process.wait(PATIENCE) == 1
    assert "The Prefect worker ended" in second.log.read_text()


def test_an_interrupt_stops_everything(served):
    children = served.descendants()
    served.process.send_signal(signal.SIGINT)
    assert served.process.wait(PATIENCE) == 0
    assert len(children) >= 2
    assert not [child for child in children if child.is_running() and child.status() != "zombie"]
    assert served.log.read_text().endswith("Stopped.\n")


def test_no_marker_is_in_any_store_report_log_or_database(served, hospital, hook, commands_findings):
    given = ("shiftaudit.toml", "request.toml")
    shipped = served.home.folder / "ui"
    kept = {
        path: str(pq.read_table(path).to_pylist()).encode()
        if path.suffix == ".parquet"
        else path.read_bytes()
        for path in hospital.folder.rglob("*")
        if path.is_file()
        and not path.relative_to(hospital.folder).parts[0].startswith("MARKER")
        and path.name not in given
        and not path.is_relative_to(shipped)
    }
    assert {"prefect.db", "worker.log", "output.log", "report.html"} <= {p.name for p in kept}
    assert any(path.parent.name == "images" and path.suffix == ".parquet" for path in kept)
    assert b"Source 1: " in b"".join(content for path, content in kept.items() if "prefect.db" in path.name)
    kept["messages"] = json.dumps(hook.messages).encode()
    assert [path for path, content in kept.items() for m in MARKERS if m.encode() in content] == []
