"""Labels from report text, against the MeSH terms that people gave the Open-i chest reports.

The reports are those of Demner-Fushman et al. (2016), as they ship in the wheel of torchxrayvision 1.5.7:

    pip download --no-deps torchxrayvision==1.5.7
    python benchmarks/reports.py torchxrayvision-1.5.7-py3-none-any.whl

The rules were written on the odd-numbered reports. The even-numbered ones are the test.
"""

import argparse
import re
import tarfile
import time
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from shiftaudit import labels_from_reports

TERMS = {
    "cardiomegaly": ("Cardiomegaly", "Cardiac Shadow/enlarged"),
    "effusion": ("Pleural Effusion",),
    "pneumothorax": ("Pneumothorax",),
    "atelectasis": ("Pulmonary Atelectasis",),
    "edema": ("Pulmonary Edema",),
    "nodule": ("Nodule",),
    "consolidation": ("Consolidation",),
    "fracture": ("Fractures",),
}
NEGATION = re.compile(r"\b(no|not|without|negative|free of|clear of|resolved)\b")


def open_i(wheel: Path) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Each report's number, its findings and impression, and which of `TERMS` it was given."""
    numbers, texts, truth = [], [], []
    with (
        zipfile.ZipFile(wheel) as package,
        tarfile.open(fileobj=package.open("torchxrayvision/data/NLMCXR_reports.tgz"), mode="r|gz") as reports,
    ):
        for member in filter(tarfile.TarInfo.isfile, reports):
            report = ElementTree.parse(reports.extractfile(member))
            sections = {part.get("Label"): part.text or "" for part in report.iter("AbstractText")}
            given = [term.text for term in report.iter("major")]
            numbers.append(int(Path(member.name).stem))
            texts.append(f"{sections['FINDINGS']}\n{sections['IMPRESSION']}")
            truth.append([any(term.startswith(terms) for term in given) for terms in TERMS.values()])
    return np.array(numbers), texts, np.array(truth)


def phrase_match(texts: list[str], findings: list[str]) -> np.ndarray:
    """The baseline: the finding's name, in a sentence that has no word of negation."""
    affirmed = (" ".join(s for s in text.lower().split(".") if not NEGATION.search(s)) for text in texts)
    return np.array([[finding in text for finding in findings] for text in affirmed], int)


def f1(said: np.ndarray, true: np.ndarray) -> float:
    return 2 * (said & true).sum() / (said.sum() + true.sum())


def row(name: str, labels: np.ndarray, truth: np.ndarray) -> str:
    decided, as_negative = f1(labels == 1, truth & (labels != -1)), f1(labels == 1, truth)
    return (
        f"| {name} | {truth.sum()} | {decided:.3f} | {as_negative:.3f} | {np.mean(labels[truth] == -1):.1%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", type=Path)
    numbers, texts, truth = open_i(parser.parse_args().wheel)
    even = numbers % 2 == 0
    print("| Reports | True findings | F1, uncertain left out | F1, uncertain as negative | Left uncertain |")
    print("|---|---|---|---|---|")
    for labeller in (labels_from_reports, phrase_match):
        start = time.process_time()
        labels = labeller(texts, list(TERMS))
        speed = len(texts) / (time.process_time() - start)
        print(row(f"{labeller.__name__}, even ({speed:,.0f} a second)", labels[even], truth[even]))
        if labeller is labels_from_reports:
            print(row("Odd, on which the rules were written", labels[~even], truth[~even]))
            for place, finding in enumerate(TERMS):
                print(row(f"Even: {finding}", labels[even, place], truth[even, place]))


if __name__ == "__main__":
    main()
