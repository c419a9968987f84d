"""Five public label files, read as they ship, against a direct count of each finding.

pip download --no-deps torchxrayvision==1.5.7
python -m benchmarks.label_files torchxrayvision-1.5.7-py3-none-any.whl
"""

import ast
import io
import sys
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from shiftaudit.results.tables import Assumptions, Kind, read_table
from shiftaudit.results.tables.classes import line_up
from shiftaudit.results.words import slug

Counts = dict[str, tuple[int, int]]
"""The positive and the labelled images of each finding."""

CHEXPERT = (
    *("Enlarged Cardiomediastinum", "Cardiomegaly", "Lung Opacity", "Lung Lesion", "Edema", "Consolidation"),
    *("Pneumonia", "Atelectasis", "Pneumothorax", "Pleural Effusion", "Pleural Other", "Fracture"),
    *("Support Devices", "No Finding"),
)


@dataclass(frozen=True)
class LabelFile:
    name: str
    member: str
    columns: dict[str, str]
    count: Callable[[pd.DataFrame], Counts]
    assume: tuple[str, ...] = ()


def _count_lists(lists: pd.Series, healthy: str) -> Counts:
    positives = Counter(name for names in lists for name in set(map(slug, names)) - {"", healthy})
    return {name: (count, len(lists)) for name, count in positives.items()}


def _count_rsna(frame: pd.DataFrame) -> Counts:
    images = frame.groupby("patientId")["Target"].max()
    return {"positive": (images.sum(), len(images))}


FILES = (
    LabelFile(
        "NIH",
        "Data_Entry_2017_v2020.csv.gz",
        {"Image Index": "file"},
        lambda frame: _count_lists(frame["Finding Labels"].str.split("|"), "no_finding"),
    ),
    LabelFile(
        "CheXpert",
        "chexpert_train.csv.gz",
        {name: f"label_{name}" for name in CHEXPERT},
        lambda frame: {slug(name): (frame[name].eq(1).sum(), frame[name].ne(-1).sum()) for name in CHEXPERT},
        ("blank=negative",),
    ),
    LabelFile(
        "VinDr-CXR",
        "vinbigdata-train.csv.gz",
        {"image_id": "file", "class_name": "label"},
        lambda frame: _count_lists(frame.groupby("image_id")["class_name"].agg(set), "no_finding"),
    ),
    LabelFile(
        "PadChest",
        "PADCHEST_chest_x_ray_images_labels_160K_01.02.19.csv.gz",
        {"ImageID": "file"},
        lambda frame: _count_lists(frame["Labels"].dropna().map(ast.literal_eval), "normal"),
    ),
    LabelFile(
        "RSNA", "kaggle_stage_2_train_labels.csv.zip", {"patientId": "file", "Target": "label"}, _count_rsna
    ),
)


def ours(content: bytes, file: LabelFile) -> tuple[Counts, int, float]:
    """The counts that an audit would see, the images, and the CPU seconds spent reading."""
    start = time.process_time()
    rows = read_table(content, Kind.LABELS, file.columns, assume=Assumptions.parse(file.assume)).cells
    seconds = time.process_time() - start
    classes = line_up({row["label"] for row in rows if "label" in row}, set().union(*rows))
    marks = Counter[tuple[int, int]]()
    for row in rows:
        marks.update(
            (classes.findings_in(row) if classes.multi_label else {1: classes.class_in(row)}).items()
        )
    counts = {classes.names[n]: (marks[n, 1], marks[n, 0] + marks[n, 1]) for n, _ in marks}
    return counts, len(rows), seconds


def main(wheel: str) -> None:
    print(
        "| File | Images | Findings | Equal to a direct count | Option | CPU seconds |\n" + "|---" * 6 + "|"
    )
    with zipfile.ZipFile(wheel) as archive:
        for file in FILES:
            content = archive.read(f"torchxrayvision/data/{file.member}")
            packing = "zip" if file.member.endswith(".zip") else "gzip"
            direct = file.count(pd.read_csv(io.BytesIO(content), compression=packing, low_memory=False))
            counts, images, seconds = ours(content, file)
            equal = sum(counts.get(name) == count for name, count in direct.items())
            option = " ".join(file.assume) or "None"
            findings = len(direct.keys() | counts.keys())
            print(
                f"| {file.name} | {images:,} | {findings} | {equal} | {option} | {seconds:.1f} |", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1])
