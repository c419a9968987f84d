"""The paper's comparison of encoders, and of detectors, on the chest images and at a size that suits a CPU.

    python -m benchmarks.encoders [--pixels 128] [--simclr-epochs 4] [--classifier-epochs 4] [--draws 60]

A third of the patients train the task model and SimCLR. Every draw comes from the others.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter
from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.accuracy import percent, print_table
from shiftaudit import plan, read_image
from shiftaudit.models import (
    Encoder,
    TaskModel,
    describe_encoder,
    describe_model,
    train_classifier,
    train_encoder,
)
from shiftaudit.stats import Cohort, Verdict
from shiftaudit.stats.evaluation import DETECTORS, evaluate

RESNET = "resnet18.a1_in1k"
REFERENCE, TARGET = 1000, 250


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.process_time()
    yield
    print(f"{step}: {time.process_time() - start:.0f} CPU seconds.", flush=True)


def read(files: NDArray, pixels: int, *, sharpen: bool = False) -> list[NDArray]:
    def one(file: str) -> NDArray:
        image = read_image(datasets.root() / "chest" / file, size=(224, 224))
        if sharpen:
            image = np.clip(image + 0.5 * (image - uniform_filter(image, 5)), 0, 1)
        batch = torch.from_numpy(image)[None, None]
        return torch.nn.functional.interpolate(batch, pixels, mode="bilinear", antialias=True)[0, 0].numpy()

    return [one(file) for file in files]


def untrained(weights: str, pixels: int) -> Encoder:
    """At the size of the trained networks, so that only the weights differ."""
    encoder = describe_encoder(plan.Encoder.model_validate({"name": RESNET, "weights": weights}))
    preprocessing = replace(encoder.source.preprocessing, size=(pixels, pixels))
    return replace(encoder, source=replace(encoder.source, preprocessing=preprocessing))


def train(
    images: list[NDArray], cohort: Cohort, folder: Path, options: argparse.Namespace
) -> tuple[TaskModel, dict[str, Encoder]]:
    with timed(f"Task model, {options.classifier_epochs} epochs"):
        classifier = train_classifier(
            images,
            cohort.labels,
            cohort.classes,
            folder / "task",
            groups=cohort.groups,
            architecture=RESNET,
            epochs=options.classifier_epochs,
        )
    with timed(f"SimCLR, {options.simclr_epochs} epochs"):
        simclr = train_encoder(images, folder / "simclr", architecture=RESNET, epochs=options.simclr_epochs)
    print("SimCLR's loss by epoch:", *(f"{loss:.2f}" for loss in simclr.losses))
    model = describe_model(classifier.path)
    return model, {
        "Random": untrained("random", options.pixels),
        "Supervised ImageNet": untrained("pretrained", options.pixels),
        "Task model": describe_encoder(plan.Encoder(name="task-model"), model),
        "SimCLR on chest": describe_encoder(plan.Encoder(weights=simclr.path)),
    }


def detection(pair: list[Cohort], methods: list[str], draws: int) -> dict[str, dict[str, str]]:
    """Rates by method and scenario. `pair` holds the plain images, then the sharpened ones."""
    scenarios = [
        replace(scenario, reference_size=REFERENCE)
        for scenario in datasets.scenarios("chest")
        if scenario.truth != Verdict.MIXED
    ]
    cells = evaluate(
        pair[0],
        scenarios,
        sizes=[TARGET],
        methods=methods,
        draws=draws,
        altered=pair[1],
        use_attributes=False,
    )
    rates: dict[str, dict[str, str]] = {method: {} for method in methods}
    for cell in cells:
        name = cell.scenario.describe(pair[0].classes).replace("altered", "sharpened")
        rates[cell.method][name] = percent(cell.alarms, 0)
    return rates


def print_rates(title: str, columns: dict[str, dict[str, str]]) -> None:
    rows = [[name, *(rates[name] for rates in columns.values())] for name in next(iter(columns.values()))]
    print_table(f"{title}: shifts detected in {TARGET} images, %", ["Scenario", *columns], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pixels", type=int, default=128)
    parser.add_argument("--simclr-epochs", type=int, default=4)
    parser.add_argument("--classifier-epochs", type=int, default=4)
    parser.add_argument("--draws", type=int, default=60)
    options = parser.parse_args(arguments)

    files, everyone = datasets.columns("chest/index.csv")["file"], datasets.chest(grouped=True)
    patients = np.random.default_rng(0).permutation(np.unique(everyone.groups))
    trains = np.isin(everyone.groups, patients[: len(patients) // 3])
    print(f"{trains.sum():,} images to train on, {(~trains).sum():,} to draw from, {options.draws} draws.")

    def stored(layer: str) -> list[Cohort]:
        return [datasets.chest(layer, sharpened=sharpened).take(~trains) for sharpened in (False, True)]

    columns, dino = {}, stored("cls")
    with tempfile.TemporaryDirectory() as folder:
        model, encoders = train(
            read(files[trains], options.pixels), everyone.take(trains), Path(folder), options
        )
        sides = [read(files[~trains], options.pixels, sharpen=sharpen) for sharpen in (False, True)]
        for name, encoder in encoders.items():
            with timed(name):
                pair = [
                    c.replace(features=encoder.embed(images)) for c, images in zip(dino, sides, strict=True)
                ]
                columns[name] = detection(pair, ["mmd"], options.draws)["mmd"]
        scores = model.score(sides[0])[:, 1]
        print(f"The task model's AUC on the images drawn from: {roc_auc_score(dino[0].labels, scores):.2f}.")
    with timed("Detectors"):
        detectors = detection(dino, [*DETECTORS, "auto"], options.draws)
        columns["DINO"] = detectors["mmd"]
        columns["DINO, block 6"] = detection(stored("block6"), ["mmd"], options.draws)["mmd"]
    print_rates("Encoders, by the MMD test", columns)
    print_rates("Detectors, on DINO features and the stored scores", detectors)


if __name__ == "__main__":
    main()
