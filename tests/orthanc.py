"""A real PACS for tests and benchmarks: Debian's Orthanc, unpacked under .tools/orthanc by .ci/run.

That Orthanc listens on every interface, so it is started only where loopback is the only one.
"""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import requests

ROOT = Path(os.environ.get("SHIFTAUDIT_TEST_ORTHANC") or Path(__file__).parents[1] / ".tools" / "orthanc")
PROGRAM = ROOT / "usr" / "sbin" / "Orthanc"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""Put before a command, to run it in a network namespace that has only loopback."""


def is_isolated():
    return {name for name, state in psutil.net_if_stats().items() if state.isup} == {"lo"}


def can_be_isolated():
    with suppress(OSError):
        return subprocess.run([*ISOLATED, "true"], capture_output=True, check=False).returncode == 0
    return False


class Orthanc:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.folder, self.process = Path(folder), None
        self.url = f"http://127.0.0.1:{self.port}/dicom-web"

    def start(self, **settings):
        assert is_isolated()
        self.kill()
        self.folder.mkdir(exist_ok=True)
        defaults = {
            "HttpPort": self.port,
            "DicomServerEnabled": False,
            "StorageDirectory": str(self.folder),
            "SyncStorageArea": False,
            "Plugins": [str(ROOT / "usr/share/orthanc/plugins")],
            "DicomWeb": {"Enable": True},
        }
        (self.folder / "orthanc.json").write_text(json.dumps(defaults | settings))
        environment = {
            "LD_LIBRARY_PATH": os.pathsep.join(map(str, [ROOT / "usr/lib", *ROOT.glob("usr/lib/*-linux-*")])),
            "DCMDICTPATH": os.pathsep.join(map(str, ROOT.glob("usr/share/libdcmtk*/dicom.dic"))),
        }
        with (self.folder / "log").open("w") as log:
            command = [PROGRAM, self.folder / "orthanc.json"]
            self.process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.02)
        raise RuntimeError((self.folder / "log").read_text())

    def load(self, paths):
        for path in paths:
            requests.post(f"http://127.0.0.1:{self.port}/instances", path.read_bytes()).raise_for_status()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
