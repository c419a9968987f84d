"""The public data under $SHIFTAUDIT_TEST_DATA, as cohorts. `grouped` makes patients the sampling unit."""

import csv
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftaudit import plan, read_image
from shiftaudit.models import describe_encoder
from shiftaudit.stats import Cohort, Verdict
from shiftaudit.stats.nuisance import PROCESSING, SAMPLE, learn_nuisance
from shiftaudit.stats.scenarios import Scenario

LAYERS = ("cls", "block6")
DEFAULT_LAYER = "block6"
"""That of the default encoder."""
VENDORS = ("A", "A_after_update", "B", "C", "D")


def root() -> Path:
    if not (folder := os.environ.get("SHIFTAUDIT_TEST_DATA")):
        raise SystemExit("Set SHIFTAUDIT_TEST_DATA to the folder that holds the public data.")
    return Path(folder)


def columns(name: str) -> dict[str, NDArray]:
    with (root() / name).open(newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.array(rows).T, strict=True))


def chest(layer: str = "cls", *, grouped: bool = False, sharpened: bool = False) -> Cohort:
    """Adult radiographs, with the attributes sex, view and age. `sharpened` gives the same rows, altered."""
    index, suffix = columns("chest/index.csv"), "_sharpened" if sharpened else ""
    return Cohort(
        features=_features("chest", layer + suffix),
        scores=index["score" + suffix].astype(float),
        labels=index["label"].astype(int),
        groups=index["patient"] if grouped else None,
        attributes={"sex": index["sex"], "view": index["view"], "age": index["age"].astype(float)},
        classes=("normal", "finding"),
    )


def held_out(images: Cohort) -> Cohort:
    """Every other patient of `chest`. The method's numbers were tuned on the rest."""
    return images.take(np.unique(chest(grouped=True).groups, return_inverse=True)[1] % 2 == 1)


def chest_diseases() -> dict[str, NDArray]:
    """The 14 diseases behind the chest images' one label, as 1 or 0."""
    named = [set(cell.split("|")) - {"No Finding"} for cell in columns("chest/index.csv")["findings"]]
    return {name: np.array([name in row for row in named], float) for name in sorted(set().union(*named))}


def chest_nuisance(without: str | None = None) -> NDArray:
    """What the commands learn on the default encoder, less the processing with this in its name."""
    encoder, files = describe_encoder(plan.Encoder()), columns("chest/index.csv")["file"]
    images = (read_image(root() / "chest" / name) for name in files[:: len(files) // SAMPLE][:SAMPLE])
    kinds = {name: kind for name, kind in PROCESSING.items() if not without or without not in name}
    return learn_nuisance(images, encoder.embed, processing=kinds)


def pediatric(layer: str = "cls", *, grouped: bool = False) -> Cohort:
    index, classes = columns("pediatric/index.csv"), ("normal", "bacterial", "viral")
    return Cohort(
        features=_features("pediatric", layer),
        scores=np.column_stack([index[f"score_{name}"].astype(float) for name in classes]),
        labels=index["label"],
        groups=index["patient"] if grouped else None,
        classes=classes,
    )


def mammography(vendor: str = "A", *, grouped: bool = True) -> Cohort:
    """A screening model's scores on one of `VENDORS`. There are no features."""
    table = columns(f"mammography_scores/{vendor}.csv")
    return Cohort(
        scores=table["score"].astype(float),
        labels=table["label"].astype(int),
        groups=table["id"] if grouped else None,
    )


def scenarios(data: str) -> list[Scenario]:
    """The benchmark's scenarios for `chest` or `pediatric`."""
    with (root() / "scenarios.csv").open(newline="") as file:
        return [_scenario(row) for row in csv.DictReader(file) if row["data"] == data]


def _scenario(row: dict[str, str]) -> Scenario:
    attribute, _, value = row["attribute"].partition("=")
    return Scenario(
        Verdict(row["truth"]),
        int(row["reference_size"]),
        tuple(map(float, row["reference_prevalence"].split())),
        tuple(map(float, row["target_prevalence"].split())),
        attribute,
        value,
        float(row["attribute_share"] or 0),
        float(row["sharpened_share"] or 0),
    )


def _features(data: str, name: str) -> NDArray:
    with np.load(root() / data / "features.npz") as arrays:
        return arrays[name]
