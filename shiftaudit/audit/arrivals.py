"""How many of a scanner's images got a result, how soon, and how far labels from reports can be trusted."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from shiftaudit.report.model import Arrivals, LabelAgreement
from shiftaudit.results.status import Status
from shiftaudit.store import Cases


def arrivals(cases: Cases, scanner: str, product: str) -> Arrivals:
    """The images by what became of them, and the delay of those whose times are known."""
    counts = Counter(cases.status.tolist())
    timed = np.empty(0) if cases.delay is None else cases.delay[~np.isnan(cases.delay)]
    median, slowest = np.percentile(timed, [50, 90]).round(1).tolist() if len(timed) else (None, None)
    return Arrivals(
        scanner=scanner,
        product=product,
        **{status.value: counts[status.value] for status in Status},
        median_delay=median,
        delay_90=slowest,
    )


def label_agreement(cases: Cases, product: str) -> Iterator[LabelAgreement]:
    """For each finding that has labels from reports: how many, and how they compare with people's."""
    if cases.labels is None or cases.report_labels is None or cases.from_report is None:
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


_CELLS = ("both_negative", "report_alone", "person_alone", "both_positive")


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
