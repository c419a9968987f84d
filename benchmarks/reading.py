"""Time `read_image` beside stock MONAI, in CPU milliseconds per image on one thread.

    python -m benchmarks.reading PEER_PYTHON [--real FOLDER]

PEER_PYTHON belongs to an environment of its own that has MONAI, Pillow, pydicom and pydicom's usual
decoders: pylibjpeg, pylibjpeg-libjpeg (GPL), pylibjpeg-openjpeg, pylibjpeg-rle and pyjpegls. FOLDER holds
real DICOM files, of which the radiographs and mammograms of a million pixels or more are timed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from math import isnan
from pathlib import Path
from statistics import geometric_mean, median

from pydicom import dcmread, uid

from benchmarks.radiographs import SYNTAXES, write_jpegs, write_radiographs
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import read_header, read_image

_OURS = "from shiftaudit import read_image as read"
_STOCK_MONAI = """
from monai.transforms import Compose, LoadImage, Resize, ScaleIntensity
read = Compose([LoadImage(ensure_channel_first=True), ScaleIntensity(), Resize((224, 224))])
"""
_TIMER = """
import json, sys, time

def seconds(path):
    start = time.process_time()
    try:
        shape = read(path).shape
    except RuntimeError:  # As MONAI raises for a file that it cannot decode.
        return float("nan")
    assert tuple(shape[-2:]) == (224, 224)
    return time.process_time() - start

cases = json.load(sys.stdin)
# The first read of each case pays for imports, and is dropped.
print(json.dumps({name: [seconds(path) for path in paths[:1] + paths][1:] for name, paths in cases.items()}))
"""
_IN_THE_MEAN = ("Uncompressed", "JPEG lossless", "JPEG-LS", "HTJ2K", "RLE")


def milliseconds(python: str, reader: str, cases: dict[str, list[Path]]) -> dict[str, float]:
    """The median CPU time per case, in a fresh process."""
    finished = subprocess.run(
        [python, "-c", reader + _TIMER],
        input=json.dumps(cases, default=str),
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        text=True,
        check=True,
    )
    return {name: 1000 * median(times) for name, times in json.loads(finished.stdout).items()}


def real_files(folder: Path, scratch: Path) -> dict[str, Path]:
    """Each large X-ray image as it is, and the largest RLE one also uncompressed, as most PACS send them."""
    files, packed = {}, []
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        with suppress(ShiftAuditError):
            stated = read_header(path).attributes
            if stated["modality"] in {"CR", "DX", "MG"} and stated["rows"] * stated["columns"] >= 1e6:
                read_image(path)
                size = f"{stated['columns']:.0f} x {stated['rows']:.0f}"
                files[f"{path.name}, {size}"] = path
                if stated["transfer_syntax"] == uid.RLELossless.name:
                    packed.append((stated["rows"] * stated["columns"], path))
    if packed:
        _, path = max(packed)
        dataset = dcmread(path)
        dataset.decompress()
        dataset.save_as(scratch / "uncompressed.dcm")
        files[f"{path.name}, uncompressed"] = scratch / "uncompressed.dcm"
    return files


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peer_python")
    parser.add_argument("--files", type=int, default=7, help="files per row")
    parser.add_argument("--real", type=Path, metavar="FOLDER")
    options = parser.parse_args(arguments)

    with tempfile.TemporaryDirectory() as scratch:
        cases = {
            name: write_radiographs(Path(scratch, name), syntax, options.files)
            for name, syntax in SYNTAXES.items()
        }
        cases["1024 px JPEG in DICOM"] = write_radiographs(
            Path(scratch, "baseline"), uid.JPEGBaseline8Bit, options.files, shape=(1024, 1024)
        )
        cases["1024 px JPEG file"] = write_jpegs(Path(scratch, "jpeg"), options.files)
        real = real_files(options.real, Path(scratch)) if options.real else {}
        cases |= {name: [path] * options.files for name, path in real.items()}
        ours = milliseconds(sys.executable, _OURS, cases)
        peer = milliseconds(options.peer_python, _STOCK_MONAI, cases)

    print("| Input | Stock MONAI, ms | `read_image`, ms | Speed-up |\n|---|---:|---:|---:|")
    for name in cases:
        if isnan(peer[name]):
            print(f"| {name} | fails | {ours[name]:.1f} | |")
        else:
            print(f"| {name} | {peer[name]:.1f} | {ours[name]:.1f} | {peer[name] / ours[name]:.1f}x |")
    mean = geometric_mean(peer[name] / ours[name] for name in _IN_THE_MEAN)
    print(f"| Geometric mean of the first five | | | {mean:.1f}x |")
    if ratios := [peer[name] / ours[name] for name in real if not isnan(peer[name])]:
        print(f"| Geometric mean of the real files that both read | | | {geometric_mean(ratios):.1f}x |")


if __name__ == "__main__":
    main()
