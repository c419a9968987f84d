"""Real radiographs, written as DICOM and split by patient, through `shiftaudit compare`.

    python -m benchmarks.radiography

Each target runs with --scores, and with --model on a classifier fitted to other patients.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import datasets
from benchmarks.accuracy import print_table
from benchmarks.timing import shiftaudit
from shiftaudit import read_image
from shiftaudit.imaging.writing import write_dicom
from shiftaudit.models import train_classifier


def pixels(data: str, names: NDArray) -> list[NDArray]:
    return [read_image(datasets.root() / data / name) for name in names]


def compare(root: Path, rng: np.random.Generator) -> None:
    chest, children = datasets.columns("chest/index.csv"), datasets.columns("pediatric/index.csv")
    labels, order = chest["label"].astype(int), rng.permutation(len(chest["file"]))
    rows = rng.permutation(order[np.unique(chest["patient"][order], return_index=True)[1]])  # One a patient.
    training, reference, rest = np.split(rows, (900, 1700))
    ill, well = rest[labels[rest] == 1], rest[labels[rest] == 0]
    folders = {
        "reference": reference,
        "like for like": rest[:300],
        "AP only": np.concatenate(
            [  # At the reference's prevalence, so that only the view changes.
                side[chest["view"][side] == "AP"][: round(200 * share)]
                for side, share in ((ill, labels[reference].mean()), (well, 1 - labels[reference].mean()))
            ]
        ),
        "disease-enriched": np.concatenate([ill[:270], well[:30]]),
    }
    scores = ["file,score"]
    for name, chosen in folders.items():
        for row, image in zip(chosen, pixels("chest", chest["file"][chosen]), strict=True):
            headers = {
                "PatientSex": chest["sex"][row],
                "PatientAge": f"{chest['age'][row]:0>3}Y",
                "ViewPosition": chest["view"][row],
            }
            write_dicom(root / name / f"{row}.dcm", image, PatientID=f"A{chest['patient'][row]}", **headers)
            scores.append(f"{name}/{row}.dcm,{chest['score'][row]}")
    chosen = np.flatnonzero(children["file"] != "")[:300]
    for row, image in zip(chosen, pixels("pediatric", children["file"][chosen]), strict=True):
        write_dicom(root / "children" / f"{row}.dcm", image, PatientID=children["patient"][row])
        scores.append(f"children/{row}.dcm,{1 - float(children['score_normal'][row])}")
    (root / "scores.csv").write_text("\n".join(scores))
    (root / "labels.csv").write_text(
        "\n".join(["file,label", *(f"reference/{r}.dcm,{labels[r]}" for r in reference)])
    )
    small = [read_image(datasets.root() / "chest" / name, (96, 96)) for name in chest["file"][training]]
    model = train_classifier(
        small,
        labels[training],
        ("normal", "finding"),
        root / "model",
        groups=training,
        architecture="resnet18",
        epochs=3,
    )

    shiftaudit("init", root / "workspace")
    table = []
    for target in [*folders, "children"][1:]:
        table.append([target])
        for option, value in (("--model", model.path), ("--scores", root / "scores.csv")):
            out = ("--out", root / "reports" / f"{target}{option}", "-w", root / "workspace", "--json")
            result = shiftaudit(
                "compare",
                root / "reference",
                root / target,
                "--labels",
                root / "labels.csv",
                option,
                value,
                *out,
            )
            table[-1].append(json.loads(result.output)["findings"][0]["verdict"])
    print_table("Real radiographs through compare", ["Target", "--model", "--scores"], table)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch), np.random.default_rng(0))
