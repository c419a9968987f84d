"""Time everything that a user can call, with peers in the same run.

    python -m benchmarks.speed --monai PYTHON --detectors PYTHON [PART ...]

Each PYTHON belongs to an environment of its own. --monai has MONAI, timm, Pillow, pydicom and pydicom's usual
decoders: pylibjpeg, pylibjpeg-libjpeg, pylibjpeg-openjpeg, pylibjpeg-rle and pyjpegls. --detectors has torch,
alibi-detect and frouros.
"""

import argparse

from benchmarks import commands, functions, ingest, jobs, reading


def main() -> None:
    parts = {
        "reading": lambda: reading.main([options.monai]),
        "ingest": lambda: ingest.run(options.monai),
        "functions": lambda: functions.run(options.detectors),
        "commands": commands.run,
        "nothing-new": commands.nothing_new,
        "jobs": jobs.run,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--monai", required=True)
    parser.add_argument("--detectors")
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
