"""How many of a scanner's images got a result, how soon, and how far labels from reports can be trusted."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from shiftaudit.report.accounts import Arrivals, LabelAgreement
from shiftaudit.results.status import ResultStatus
from shiftaudit.stats.volumes import share_rose
from shiftaudit.store import Cases

_CELLS = ("both_negative", "report_alone", "person_alone", "both_positive")
_UNANSWERED = {
    ResultStatus.NOT_ARRIVED: (
        "Results have stopped or are late: nothing came for {count:,} of {total:,} images"
    ),
    ResultStatus.FAILED: "The product failed on {count:,} of {total:,} images",
    ResultStatus.OUT_OF_SCOPE: "The product declined {count:,} of {total:,} images as out of scope",
}
_TELLING = 0.01


def arrivals(cases: Cases, scanner: str, product: str) -> Arrivals:
    """The images by what became of them, and the delay of those whose times are known."""
    counts = Counter(cases.status.tolist())
    timed = np.empty(0) if cases.delay is None else cases.delay[~np.isnan(cases.delay)]
    median, slowest = np.percentile(timed, [50, 90]).round(1).tolist() if len(timed) else (None, None)
    return Arrivals(
        scanner=scanner,
        product=product,
        **{status.value: counts[status.value] for status in ResultStatus},
        median_delay=median,
        delay_90=slowest,
    )


def unanswered(reference: Cases, latest: Cases) -> tuple[float, str]:
    """The chance of so many images with no score, and a sentence for each reason that some have none.

    Each reason is tested apart, so that a rise in one is not hidden by a fall in another.
    """
    before, now = reference.status, latest.status
    chances, sentences = [1.0], []
    for status, wording in _UNANSWERED.items():
        if count := int((now == status).sum()):
            usual = float((before == status).mean())
            chances.append(share_rose(count, len(now), usual))
            sentences.append(f"{wording.format(count=count, total=len(now))}, from {usual:.0%} before.")
    (usual_ones, usual_total), (ones, total) = _bare_flags(reference), _bare_flags(latest)
    # A model that is sure of itself also scores 1, so only a share that has doubled tells.
    if usual_total and (chance := share_rose(ones, total, 2 * usual_ones / usual_total)) < _TELLING:
        chances.append(chance)
        sentences.append(
            f"{ones:,} of {total:,} scores above 0 are exactly 1, as when a result has a word and no number; "
            "check the score's field with `shiftaudit preview`."
        )
    return min(chances) * max(len(sentences), 1), " ".join(sentences)


def _bare_flags(cases: Cases) -> tuple[int, int]:
    """How many images score exactly 1, and how many score anything but 0."""
    if cases.scores is None:
        return 0, 0
    highest = np.nan_to_num(cases.scores[:, 0 if cases.multi_label else 1 :]).max(axis=1)
    return int((highest == 1).sum()), int((highest != 0).sum())


def contradictions(reference: Cases, latest: Cases) -> tuple[float, str]:
    """The chance of so many results whose word and score disagree, and a sentence."""
    count = 0 if latest.overruled is None else int(latest.overruled.sum())
    usual = 0.0 if reference.overruled is None else float(reference.overruled.mean())
    return share_rose(count, len(latest), usual), (
        f"The product's word, normal or abnormal, contradicts its score on {count:,} of {len(latest):,} "
        f"images, from {usual:.0%} before. The word is what was audited."
    )


def label_agreement(cases: Cases, product: str) -> Iterator[LabelAgreement]:
    """For each finding that has labels from reports: how many, and how they compare with people's."""
    if not len(cases) or cases.labels is None or cases.report_labels is None or cases.from_report is None:
        return
    labels, read, used = (
        one.reshape(len(cases), -1) for one in (cases.labels, cases.report_labels, cases.from_report)
    )
    for place, finding in enumerate(cases.classes if cases.multi_label else [None]):
        if not (read[:, place] >= 0).any():
            continue
        both = ~used[:, place] & (read[:, place] >= 0)
        table = np.bincount(2 * labels[both, place] + read[both, place], minlength=4).tolist()
        yield LabelAgreement(
            product=product,
            label=finding,
            from_reports=int(used[:, place].sum()),
            from_people=int((~used[:, place] & (labels[:, place] >= 0)).sum()),
            **dict(zip(_CELLS, table, strict=True)),
        )


def pooled(parts: Iterable[LabelAgreement]) -> list[LabelAgreement]:
    """The counts of several scanners or folders, added up for each product and finding."""
    totals: dict[tuple[str, str | None], Counter[str]] = {}
    for part in parts:
        totals.setdefault((part.product, part.label), Counter()).update(
            part.model_dump(exclude={"product", "label"})
        )
    return [
        LabelAgreement(product=product, label=label, **counts) for (product, label), counts in totals.items()
    ]
