"""A set of images, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results import polarity, words

UNLABELLED = -1
MAX_CLASSES = 1000


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Cohort:
    """One row per image. Every field is optional, as long as there are features or scores.

    features: (n, d) embeddings.
    scores: (n, classes), or (n,) for the positive class. Probabilities, percentages, grades or flags.
        NaN where an image has none.
    labels: class numbers from 0, or class names. None, NaN or -1 where an image has none.
    groups: the patient of each image. Without it, images count as independent.
    attributes: header values by name, as text or numbers. None, NaN or "" where missing.
    properties: plain image measurements by name, which help to describe a shift.
    classes: class names in the order of the score columns. Without them, a single score is for the
        class that the names say is positive, as `normal` and `pneumonia` do, and several columns go with
        the names in sorted order. Names that leave the order in doubt are refused.
    weights: for labels from a review sample, each image's inverse chance of being drawn, and 0 or NaN
        outside it. Only the measuring of performance over weeks uses them.
    diseases: what lies behind the labels, by name: 1 or 0, and None, NaN or -1 where unknown. More of one
        disease is then a new class mix, and not a change of images.
    thresholds: the threshold that the product applied to each image, and NaN where it did not say.
        Performance is that of those decisions, whatever `threshold` a function is given.

    Arrays may be NumPy's, torch's, pandas' or lists.
    """

    features: NDArray | None
    scores: NDArray | None
    labels: NDArray | None
    groups: NDArray
    attributes: dict[str, NDArray]
    properties: dict[str, NDArray]
    classes: tuple[str, ...]
    weights: NDArray | None
    patient_ids: NDArray | None
    """`groups` as given, by which a patient is known again in another cohort."""
    diseases: dict[str, NDArray]
    thresholds: NDArray | None

    def __init__(
        self,
        features: ArrayLike | None = None,
        scores: ArrayLike | None = None,
        labels: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        attributes: Mapping[str, ArrayLike] | None = None,
        properties: Mapping[str, ArrayLike] | None = None,
        classes: Sequence[str] = (),
        weights: ArrayLike | None = None,
        diseases: Mapping[str, ArrayLike] | None = None,
        thresholds: ArrayLike | None = None,
    ) -> None:
        z = None if features is None else _features(features)
        given = None if scores is None else _scores(scores)
        single = given is not None and given.shape[1] == 1
        p = np.hstack([1 - given, given]) if given is not None and single else given
        rows = z if z is not None else p
        if rows is None:
            raise ShiftAuditError("A cohort needs features or scores; give at least one.")
        if p is not None and len(p) != len(rows):
            raise ShiftAuditError(f"There are {len(rows)} rows of features but {len(p)} of scores.")
        n = len(rows)
        column = None if labels is None else _column(labels, "labels", n)
        y, names = _labels(column, tuple(classes), p, single=single)
        ids = None if groups is None else _patient_ids(groups, n)
        vars(self).update(
            features=z,
            scores=p,
            labels=y,
            groups=np.arange(n) if ids is None else _patients(ids),
            attributes=_columns(attributes, "attribute", n),
            properties=_columns(properties, "property", n),
            classes=names,
            weights=None if weights is None else checked_weights(weights, n),
            patient_ids=ids,
            diseases={name: _present(column) for name, column in _columns(diseases, "disease", n).items()},
            thresholds=None if thresholds is None else _thresholds(thresholds, n),
        )

    def __len__(self) -> int:
        return len(self.groups)

    def __repr__(self) -> str:
        return f"<Cohort of {len(self)} images from {self.patients} patients>"

    @cached_property
    def patients(self) -> int:
        return len(np.unique(self.groups))

    @property
    def scored(self) -> NDArray:
        return np.zeros(len(self), bool) if self.scores is None else ~np.isnan(self.scores).any(axis=1)

    @property
    def labelled(self) -> NDArray:
        return np.zeros(len(self), bool) if self.labels is None else self.labels != UNLABELLED

    def take(self, rows: NDArray) -> "Cohort":
        """The images at these positions, or where this mask is true."""
        return self.replace(
            **{
                name: {k: v[rows] for k, v in value.items()} if isinstance(value, dict) else value[rows]
                for name, value in vars(self).items()
                if isinstance(value, np.ndarray | dict)
            }
        )

    def replace(self, **changes: object) -> "Cohort":
        """A copy with these fields replaced by ones in the same checked form, or by None."""
        copy = object.__new__(Cohort)
        if "groups" in changes:
            changes.setdefault("patient_ids", None)
        vars(copy).update({name: getattr(self, name) for name in self.__dataclass_fields__}, **changes)
        return copy


def is_missing(values: NDArray) -> NDArray:
    return np.isnan(values) if values.dtype.kind == "f" else values == ""


def _plain(values: Any) -> Any:
    """Tensors and pandas' columns as NumPy reads them, without importing either library."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16.
        return (tensor.float() if narrow else tensor).numpy()[()]
    if hasattr(values, "isna") and (missing := np.asarray(values.isna())).any():
        return np.where(missing, np.array(None), np.asarray(values, object))
    if isinstance(values, list | tuple) and not set(map(type, values)) <= {int, float, str, bool}:
        return [None if type(value).__name__ == "NAType" else _plain(value) for value in values]
    return values


def _numbers(values: ArrayLike, name: str, dtype: type) -> NDArray:
    try:
        array: NDArray = np.asarray(_plain(values), dtype=dtype)
    except (TypeError, ValueError):
        raise ShiftAuditError(f"The {name} must be numbers, with the same count for each image.") from None
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ShiftAuditError(f"The {name} must have one row per image, not the shape {array.shape}.")
    return array[:, None] if array.ndim == 1 else array


def _features(values: ArrayLike) -> NDArray:
    features = _numbers(values, "features", np.float32)
    if not np.isfinite(features).all():
        raise ShiftAuditError("The features hold NaN or infinity; leave those images out.")
    return features


def _scores(values: ArrayLike) -> NDArray:
    scores = _numbers(values, "scores", np.float64)
    if np.isinf(scores).any():
        raise ShiftAuditError("The scores hold infinity; use NaN where an image has no score.")
    return scores


def _column(values: ArrayLike, name: str, n: int) -> NDArray:
    """Floats with NaN, or text with "", where a value is missing."""
    values = _plain(values)
    column = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if column.shape == (n, 1):
        column = column[:, 0]
    if column.shape != (n,):
        raise ShiftAuditError(
            f"The {name} must have one value for each of the {n} images, not the shape {column.shape}."
            + (
                " For a multi-label model, call identify_each."
                if name == "labels" and column.ndim > 1
                else ""
            )
        )
    if column.dtype.kind in "biuf":
        return column.astype(float)
    if column.dtype.kind != "O":
        return column.astype(str)
    text = column.astype(str)
    missing = np.isin(text, ("None", "nan", "<NA>", "NaT"))
    if all(isinstance(value, int | float | np.number | np.bool_) for value in column[~missing]):
        return np.where(missing, np.nan, column).astype(float)
    return np.where(missing, "", text)


def _columns(table: Mapping[str, ArrayLike] | None, kind: str, n: int) -> dict[str, NDArray]:
    return {} if table is None else {str(k): _column(v, f"{kind} {k}", n) for k, v in table.items()}


def _present(column: NDArray) -> NDArray:
    if column.dtype.kind != "f" or not np.isin(column[~np.isnan(column)], (UNLABELLED, 0, 1)).all():
        raise ShiftAuditError("Give each disease as 1 or 0 for each image, and -1 or NaN where unknown.")
    return np.where(column == UNLABELLED, np.nan, column)


def _thresholds(values: ArrayLike, n: int) -> NDArray:
    column = _column(values, "thresholds", n)
    if column.dtype.kind != "f" or np.isinf(column).any():
        raise ShiftAuditError(
            "The thresholds must be numbers on the scores' own scale, or NaN where unknown."
        )
    return column


def _patient_ids(groups: ArrayLike, n: int) -> NDArray:
    column = _column(groups, "groups", n)
    # Long numeric ids would merge as floats.
    whole = column.dtype.kind == "f" and not np.isnan(column).any()
    return np.ravel(_plain(groups)) if whole else column


def _patients(ids: NDArray) -> NDArray:
    """Patients numbered by first appearance. An image with no patient stands alone."""
    _, first, codes = np.unique(ids, return_index=True, return_inverse=True)
    return np.where(is_missing(ids), np.arange(len(ids)), first[codes])


def checked_weights(weights: ArrayLike, n: int) -> NDArray:
    """Sampling weights, with 0 outside the sample."""
    message = f"Give one weight for each of the {n} images: a positive number, or 0 where it was not sampled."
    try:
        values = np.asarray(_plain(weights), dtype=float)
    except (TypeError, ValueError):
        raise ShiftAuditError(message) from None
    if values.shape != (n,) or (values < 0).any() or np.isinf(values).any():
        raise ShiftAuditError(message)
    return np.nan_to_num(values)


def _labels(
    column: NDArray | None, classes: tuple[str, ...], scores: NDArray | None, *, single: bool
) -> tuple[NDArray | None, tuple[str, ...]]:
    if classes and scores is not None and len(classes) != scores.shape[1]:
        raise ShiftAuditError(f"There are {len(classes)} class names but {scores.shape[1]} score columns.")
    count = len(classes) if scores is None else scores.shape[1]
    if column is None or is_missing(column).all():
        return None, classes or tuple(map(str, range(count)))
    if column.dtype.kind != "f":
        found, places = np.unique(column, return_inverse=True)
        numbers, classes = _number_names(found.tolist(), classes, count, single=single)
        return np.array([numbers.get(name, UNLABELLED) for name in found.tolist()])[places], classes
    column = np.where(np.isnan(column), UNLABELLED, column)
    limit = count or MAX_CLASSES
    if (column != column.round()).any() or column.min() < UNLABELLED or column.max() >= limit:
        raise ShiftAuditError(f"Labels must be class names, or whole numbers from 0 to {limit - 1}.")
    labels = column.astype(int)
    return labels, classes or tuple(map(str, range(count or max(labels.max() + 1, 2))))


def _number_names(
    found: list[str], classes: tuple[str, ...], count: int, *, single: bool
) -> tuple[dict[str, int], tuple[str, ...]]:
    """The class number of each label name, and the classes. `count` is 0 where no scores fix it."""
    slugs = {
        name: words.slug(name.removesuffix(".0")) or name
        for name in found
        if name in classes or not (words.is_missing(name.strip()) or name in ("-1", "-1.0"))
    }
    spelt = {slug: name for name, slug in slugs.items()}
    if classes:
        order = {words.slug(str(name)): number for number, name in enumerate(classes)}
        if not spelt.keys() <= order.keys():
            raise ShiftAuditError("The label names do not match the classes; give `classes` in score order.")
        exact = {name: number for number, name in enumerate(classes)}
        return {name: exact.get(name, order[slug]) for name, slug in slugs.items()}, classes
    if single:
        order = polarity.sides(spelt)
        if spelt and not order:
            raise ShiftAuditError(
                "The label names do not say which class the score is for; give `classes`, the positive last."
            )
        names = polarity.two_classes(order)
    else:
        names = tuple(sorted(spelt)) if count else polarity.in_order(spelt)
        # Sorting is scikit-learn's habit. People put the healthy class first, and grades in rising order.
        if count and (len(names) != count or names != polarity.in_order(names)):
            raise ShiftAuditError(
                "The label names do not say which score column is for which class; "
                "give `classes` in score order."
            )
        order = {slug: number for number, slug in enumerate(names)}
    return {name: order[slug] for name, slug in slugs.items()}, tuple(spelt.get(n, n) for n in names)
