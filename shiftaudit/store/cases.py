"""Stored images as arrays, ready for the statistics."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from shiftaudit.results.status import ResultStatus


@dataclass(frozen=True, repr=False, eq=False)
class Cases:
    """One row per image, in order of pixel digest: neither file order, shard size nor the key matters."""

    case: np.ndarray
    """Short opaque ids, which `shiftaudit locate` turns back into files."""
    digest: np.ndarray
    patient: np.ndarray
    """Codes, alike throughout a snapshot. The study stands in for a missing patient, then the image."""
    site: np.ndarray
    scanner: np.ndarray
    scanner_model: np.ndarray
    day: np.ndarray
    """datetime64[D], NaT where undated."""
    attributes: dict[str, np.ndarray]
    """Floats with NaN, or objects with None."""
    properties: dict[str, np.ndarray]
    features: np.ndarray | None
    """(n, d) float32, with NaN rows where not `embedded`. None if no row is."""
    embedded: np.ndarray
    scores: np.ndarray | None
    """(n, classes) on the scale given, with NaN rows where missing. None if no row has scores."""
    score_source: np.ndarray
    """The model's id, or a table's `model_version`, else an empty string."""
    labels: np.ndarray | None
    """(n,) class numbers, or (n, classes) of 0 and 1 if `multi_label`; -1 where missing. None if all are."""
    label_weights: np.ndarray | None
    """Sampling weights, 1 where the table gave none. None if it gave none at all."""
    classes: tuple[str, ...]
    multi_label: bool
    notices: tuple[str, ...] = ()
    stated: np.ndarray | None = None
    """What the product said in place of a score, else an empty string. None if it never did. See `status`."""
    thresholds_sent: np.ndarray | None = None
    """Shaped as `scores`, with NaN where the product sent no threshold. None if it sent none."""
    overruled: np.ndarray | None = None
    """Where a score was moved across the threshold to agree with the product's word, if it gave any."""
    delay: np.ndarray | None = None
    """Minutes from the image to its result, NaN where unknown. None if all are."""
    report_labels: np.ndarray | None = None
    """Shaped as `labels`: what the radiologist's report says, even where a person's label outranks it."""
    from_report: np.ndarray | None = None
    """Shaped as `labels`: True where the label is the report's. Both are None if no report gave a label."""
    diseases: dict[str, np.ndarray] = field(default_factory=dict)
    """What two-class labels name behind "positive": 1, 0, or NaN where a label names nothing."""
    nuisance: np.ndarray | None = None
    """How harmless processing moves these images' embeddings. Its rows are not images."""

    def __len__(self) -> int:
        return len(self.case)

    def __repr__(self) -> str:
        return f"Cases({len(self)} images)"

    @property
    def have_pixels(self) -> bool:
        """Whether any image came with them, and not as a header or a table's row alone."""
        return bool(self.properties)

    @property
    def status(self) -> np.ndarray:
        """For each image, the value of its `Status`. A negative has scores too: the lowest."""
        scored = np.zeros(len(self), bool) if self.scores is None else ~np.isnan(self.scores).all(axis=1)
        plain = np.where(scored, ResultStatus.SCORED.value, ResultStatus.NOT_ARRIVED.value).astype(object)
        return plain if self.stated is None else np.where(self.stated == "", plain, self.stated)

    def with_findings(self, findings: tuple[str, ...]) -> Self:
        """A multi-label product's columns in this order. One that these cases lack is missing in all."""
        if not self.multi_label or findings == self.classes:
            return self
        places = [self.classes.index(name) if name in self.classes else -1 for name in findings]

        def arranged(table: np.ndarray | None, missing: float) -> np.ndarray | None:
            return None if table is None else np.column_stack([table, np.full(len(self), missing)])[:, places]

        return replace(
            self,
            classes=findings,
            scores=arranged(self.scores, np.nan),
            thresholds_sent=arranged(self.thresholds_sent, np.nan),
            labels=arranged(self.labels, -1),
            report_labels=arranged(self.report_labels, -1),
            from_report=arranged(self.from_report, False),
        )

    def take(self, rows: np.ndarray | slice) -> Self:
        """The rows at these indices, or under this mask. Patient codes stay as they are."""

        def select(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: column[rows] for name, column in value.items()}
            return value[rows] if isinstance(value, np.ndarray) else value

        names = [one.name for one in fields(self) if one.name != "nuisance"]
        return replace(self, **{name: select(getattr(self, name)) for name in names})
