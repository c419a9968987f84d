"""Ingest from a real Orthanc over loopback, beside the same files in a folder.

    python -m benchmarks.pacs [--files 300 1200] [--kinds jpeg lossless uncompressed]

It needs the Orthanc that .ci/run unpacks and the encoder's cached weights, and runs itself again in a
network namespace that has only loopback. Orthanc shares the cores, so its CPU time is shown too.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import psutil
from pydicom import uid

from benchmarks.accuracy import print_table
from benchmarks.radiographs import FULL_SIZE, radiograph
from benchmarks.timing import Measured, shiftaudit
from shiftaudit.imaging.writing import write_dicom
from tests import orthanc

KINDS = {
    "jpeg": (uid.JPEGBaseline8Bit, (1024, 1024)),
    "lossless": (uid.JPEGLosslessSV1, FULL_SIZE),
    "uncompressed": (uid.ExplicitVRLittleEndian, FULL_SIZE),
}


def write_studies(folder: Path, kind: str, count: int) -> list[Path]:
    """One image in each study, which is the most requests for each image, over four weeks."""
    syntax, shape = KINDS[kind]
    pixels, paths = radiograph(shape), []
    for number in range(count):
        pixels[:16, :16], pixels[:16, 16:32] = number % 50 / 50, number // 50 % 50 / 50
        when = {"StudyDate": f"202603{number % 28 + 1:02}", "StudyTime": f"{number % 24:02}{number % 59:02}"}
        path = folder / f"{number}.dcm"
        paths.append(write_dicom(path, pixels, transfer_syntax=syntax, PatientID=f"P{number}", **when))
    return paths


def ingest(source: object, scratch: str, count: int) -> Measured:
    workspace = tempfile.mkdtemp(dir=scratch)
    shiftaudit("init", workspace)
    measured = shiftaudit("ingest", source, "-w", workspace, "--json")
    assert f'"ingested": {count}' in measured.output, measured.output
    return measured


def row(kind: str, count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        server = orthanc.Orthanc(Path(scratch, "orthanc"))
        try:
            server.start().load(write_studies(Path(scratch, "images"), kind, count))
            os.sync()
            folder = ingest(Path(scratch, "images"), scratch, count)
            process = psutil.Process(server.process.pid)
            before = sum(process.cpu_times()[:2])
            pacs = ingest(server.url, scratch, count)
            served = sum(process.cpu_times()[:2]) - before
        finally:
            server.kill()
    figures = (folder.seconds, pacs.seconds, folder.cpu_seconds, pacs.cpu_seconds, served)
    megabytes = (f"{one.megabytes:.0f}" for one in (folder, pacs))
    return [
        kind,
        str(count),
        f"{folder.seconds / pacs.seconds:.0%}",
        *(f"{f:.1f}" for f in figures),
        *megabytes,
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, nargs="+", default=[300, 1200])
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    options = parser.parse_args()
    if not orthanc.is_isolated():
        os.environ["HF_HUB_OFFLINE"] = "1"
        os.execvp("unshare", [*orthanc.ISOLATED, sys.executable, "-m", "benchmarks.pacs", *sys.argv[1:]])
    header = ["Files", "Count", "Share of a folder's speed", "Folder, s", "PACS, s", "Folder, CPU s"]
    header += ["PACS, CPU s", "Orthanc, CPU s", "Folder, MB", "PACS, MB"]
    rows = [row(kind, count) for kind in options.kinds for count in options.files]
    print_table("Ingest with the default encoder, start-up included", header, rows)
