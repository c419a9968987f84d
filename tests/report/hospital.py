"""A hospital with two products, driven through the command line. Weeks count from `START`."""

from datetime import date, timedelta
from pathlib import Path

import timm
import torch
from scipy.special import expit
from timm.models._hub import save_for_hf

from tests.clinic import FIRST_MONDAY, Clinic

START = date(2025, 1, 6)  # 2025-W02
IMAGES_A_WEEK = 30
FINDINGS = ("fracture", "dislocation")
WHO = ("--by", "MARKER^NAME", "--reason", "Agreed at the safety meeting")
PLAN = """
[products.lung]
threshold = 0.5
[products.bone]
threshold = 0.4
multi_label = true
"""


def days(first, last):
    """The options for the weeks from `first` to `last`."""
    return "--from", START + timedelta(weeks=first), "--to", START + timedelta(weeks=last, days=6)


class Hospital(Clinic):
    """`lung` finds the bright images. `bone` has two findings, which the pixels do not show."""

    def __init__(self, root):
        """The encoder is a small random network for small images."""
        torch.manual_seed(0)
        network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 48, 48)})
        save_for_hf(network, root / "encoder", safe_serialization=True)
        super().__init__(root, PLAN)

    def plan(self, text):
        quick = '[encoder]\nname = "test_resnet"\nweights = "../encoder"\n[compute]\nworkers = 1\n'
        (self.workspace / "shiftaudit.toml").write_text(f"{text}\n{quick}")

    def send(self, folder, weeks, room, *, misses=0.0, **keywords):
        first = len(self.rows)
        for week in weeks:
            self.take(folder, room, (START - FIRST_MONDAY).days // 7 + week, IMAGES_A_WEEK, 0.4, **keywords)
        for row in self.rows[first:]:
            missed = self.rng.random() < misses
            row["score"] = expit(3 * (row["label"] and not missed) - 1.5 + self.rng.normal())
            for name in FINDINGS:
                row[f"label_{name}"] = int(self.rng.random() < 0.3)
                row[f"score_{name}"] = expit(4 * row[f"label_{name}"] - 2.4 + self.rng.normal())

    def load(self, kind, product, folder, scale=1):
        stem = kind.removesuffix("s")
        columns = [stem] if product == "lung" else [f"{stem}_{name}" for name in FINDINGS]
        rows = [
            [r["uid"], *(r[c] * scale for c in columns)]
            for r in self.rows
            if Path(r["folder"]).is_relative_to(folder)
        ]
        path = self.root / f"{Path(folder).name}-{product}-{kind}-{scale}.csv"
        path.write_text("\n".join(",".join(map(str, row)) for row in [["sop_instance_uid", *columns], *rows]))
        self.run("import", kind, path, "--product", product)

    def deliver(self, folder):
        self.run("ingest", self.root / folder)
        for product in ("lung", "bone"):
            self.load("scores", product, folder)

    def freeze(self, folder, first, last, *scanner):
        for product in ("lung", "bone"):
            self.load("labels", product, folder)
        self.run("baseline", "set", *days(first, last), *scanner, *WHO)

    def compare(self, reference, target, out):
        scores, labels = self.table("score", reference, target), self.table("label", reference)
        tables = "--scores", scores, "--labels", labels, "--product", "lung"
        return self.run("compare", self.root / reference, self.root / target, "--out", out, *tables)
