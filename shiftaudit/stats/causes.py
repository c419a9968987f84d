"""Root cause: what changed in the headers and the plain image properties, and how much it explains."""

import re
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats.attributes import Attribute
from shiftaudit.stats.cohort import is_missing
from shiftaudit.stats.components import patient_folds
from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.finding import Cause, Explanation
from shiftaudit.stats.images import FINE_RANK
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import combine

_LISTED_BELOW = 0.01
_SUBSTANTIAL = 0.2
_POPULATION = re.compile(
    r"(?<![a-z])(sex|gender|age|race|ethnic\w*|bmi|weight|height|implant|thickness|density|smok\w*|referr\w*)"
    r"(?![a-z])",
    re.IGNORECASE,
)


def explain(evidence: Evidence, *, images_changed: bool) -> tuple[Explanation, tuple[str, ...]]:
    """The explanation, and notices about headers that changed without counting toward the verdict."""
    headers = _changed(evidence, evidence.attributes)
    notices = tuple(_missingness(evidence.pool, evidence.attributes))
    if not images_changed:
        return Explanation(tuple(cause for cause, _ in headers)), notices + tuple(
            f"The header {cause.name} went from {cause.before} to {cause.after}, with no image shift found."
            for cause, _ in headers
            if cause.p_value < 1e-3
        )
    properties = _changed(evidence, Attribute.all_of(evidence.pool, "properties"), kind="image")
    if evidence.components is None or evidence.images is None:
        causes = sorted((cause for cause, _ in headers + properties), key=lambda cause: cause.p_value)
        return Explanation(tuple(causes), _origin(causes, 1.0)), notices

    scales = evidence.components.damping(FINE_RANK)
    values, shift = evidence.components.values * scales, evidence.images.displacement * scales
    noise = float(evidence.images.noise @ np.square(scales))

    def removed(columns: list[NDArray]) -> float:
        """How much squared length the shift loses once these columns are adjusted for."""
        predicted = _predicted_shift(columns, values, evidence.pool)
        return float(predicted @ (2 * shift - predicted))

    measurable = [
        (c, columns) for c, columns in headers + properties if _varies_within(columns, evidence.pool)
    ]
    each = {cause: removed(columns) for cause, columns in measurable}
    of_headers = [column for cause, columns in measurable if cause.kind != "image" for column in columns]
    together = removed(of_headers) if of_headers else 0.0
    total = max(float(shift @ shift) - noise, together, *each.values(), 1e-12)
    unexplained = float(np.clip(1 - together / total, 0, 1))
    causes = [
        replace(cause, explained=max(each[cause] / total, 0.0)) if cause in each else cause
        for cause, _ in headers + properties
    ]
    causes.sort(key=lambda cause: _rank(cause, unexplained), reverse=True)
    typical = np.argsort(-(values[evidence.pool.target] @ shift))[:5]
    return Explanation(
        tuple(causes), _origin(causes, unexplained), unexplained, tuple(typical.tolist())
    ), notices


def layout(evidence: Evidence) -> tuple[NDArray, NDArray] | None:
    """Each side's embeddings along the shift, and along the first principal component.

    Each half of the patients is placed on the shift of the other half. On their own shift, any two
    samples would look apart.
    """
    if evidence.components is None:
        return None
    pool = evidence.pool
    values = evidence.components.values[pool.compared, :64]
    halves = patient_folds(pool.patients[pool.compared], np.abs(values[:, 0]), 2)
    points = np.column_stack([np.zeros(len(values)), values[:, 0]])
    for half in (0, 1):
        others = [(halves != half) & (pool.in_target == side) for side in (False, True)]
        direction = (others[1] / max(others[1].sum(), 1) - others[0] / max(others[0].sum(), 1)) @ values
        points[halves == half, 0] = values[halves == half] @ direction / max(np.linalg.norm(direction), 1e-9)
    return points[pool.reference], points[pool.target]


def _changed(
    evidence: Evidence, attributes: list[Attribute], kind: Literal["image"] | None = None
) -> list[tuple[Cause, list[NDArray]]]:
    changed = []
    for attribute in attributes:
        tests = {level: t for level, column in attribute.columns.items() if (t := evidence.change(column))}
        if not tests or (p_value := combine([test.p_value for test in tests.values()])) >= _LISTED_BELOW:
            continue
        # Of two levels that moved alike, the one that grew is the news.
        level = max(tests, key=lambda level: abs(tests[level].z) + 0.01 * tests[level].z)
        before, after = (
            _describe(attribute, level, rows) for rows in (evidence.pool.reference, evidence.pool.target)
        )
        cause = Cause(
            attribute.name,
            kind or ("population" if _POPULATION.search(attribute.name) else "acquisition"),
            before,
            after,
            p_value,
            abs(tests[level].difference),
        )
        changed.append((cause, list(attribute.columns.values())))
    return changed


def _describe(attribute: Attribute, level: str, rows: slice) -> str:
    if attribute.is_ranked:
        low, median, high = np.nanpercentile(attribute.values[rows], [25, 50, 75])
        return f"median {median:.4g} (middle half {low:.4g} to {high:.4g})"
    share = np.nanmean(attribute.columns[level][rows])
    known = attribute.values[rows][~is_missing(attribute.values[rows])]
    if share == 0 and (known == known[0]).all():
        return f"{known[0]:g} in 100%" if known.dtype.kind == "f" else f"{known[0]} in 100%"
    return f"{level} in {share:.0%}"


def _missingness(pool: Pool, attributes: list[Attribute]) -> list[str]:
    notices = []
    for attribute in attributes:
        before, after = (is_missing(attribute.values[rows]).mean() for rows in (pool.reference, pool.target))
        if abs(after - before) > 0.25:
            notices.append(
                f"The header {attribute.name} is missing in {after:.0%} of images, from {before:.0%}."
            )
    return notices


def _within(columns: list[NDArray], pool: Pool) -> tuple[NDArray, NDArray]:
    """The columns centred on each side's own mean, and how far that mean moved."""
    design = np.column_stack(columns)[pool.compared]
    means = np.array([np.nanmean(design[rows], axis=0) for rows in (pool.reference, pool.target)])
    return np.nan_to_num(design - means[pool.in_target.astype(int)]), means[1] - means[0]


def _varies_within(columns: list[NDArray], pool: Pool) -> bool:
    """Whether the change can be rebuilt from contrasts among images on the same side."""
    centred, moved = _within(columns, pool)
    return bool(moved @ np.linalg.solve(centred.T @ centred + 1e-6 * np.eye(len(moved)), moved) < 0.5)


def _predicted_shift(columns: list[NDArray], values: NDArray, pool: Pool) -> NDArray:
    """The shift that these columns' change would cause, by regression within each side."""
    centred, moved = _within(columns, pool)
    weights = centred @ np.linalg.lstsq(centred.T @ centred, moved, rcond=1e-9)[0]
    return weights.astype(np.float32) @ values[pool.compared]


def _rank(cause: Cause, unexplained: float) -> tuple[bool, bool, float]:
    """Headers that explain much come first. Image properties are symptoms, and follow by size."""
    if cause.kind == "image":
        return False, True, cause.effect_size
    share = unexplained if cause.explained is None else cause.explained
    return share >= _SUBSTANTIAL or (share > 0.02 and cause.p_value < 1e-3), False, share


def _origin(
    causes: list[Cause], unexplained: float
) -> Literal["population", "acquisition", "both", "unknown"]:
    kinds = {c.kind for c in causes if c.kind != "image" and _rank(c, unexplained)[0]}
    if len(kinds) == 2:
        return "both"
    if "population" in kinds:
        return "population"
    return "acquisition" if kinds else "unknown"
