"""A real `shiftaudit serve`, and a webhook for it to call."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil

from shiftaudit.serve.prefect_home import AUTH, URL, PrefectHome

PATIENCE = 400
COMMAND = (sys.executable, "-m", "shiftaudit")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class RetryingClient(httpx.Client):
    """The server answers 503 while its SQLite file is busy."""

    def send(self, request, **options):
        while (response := super().send(request, **options)).status_code == 503:
            time.sleep(0.2)
        return response


class Served:
    def __init__(self, workspace, *options, environment=None):
        self.home, self.log = PrefectHome(workspace), workspace.root / "serve.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", *map(str, options)],
                cwd=workspace.root,
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
            )

    def __enter__(self):
        until(lambda: "Serving." in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.settings = self.home.environment()
        self.api = RetryingClient(
            base_url=self.settings[URL],
            auth=tuple(self.settings.get(AUTH, ":").split(":")),
            timeout=PATIENCE,
            trust_env=False,
        )
        return self

    def __exit__(self, *_):
        self.api.close()
        self.process.terminate()
        self.process.wait(PATIENCE)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def find(self, things, **filters):
        return self.api.post(f"{things}/filter", json=filters).raise_for_status().json()


@contextmanager
def webhook():
    """Its `messages` are those that it took. While `refusals` last, it answers 503."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if refused := server.refusals > 0:
                server.refusals -= 1
            else:
                server.messages.append(message)
            self.send_response(503 if refused else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.refusals = [], 0
        server.url = f"http://127.0.0.1:{server.server_port}/MARKER-token"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
