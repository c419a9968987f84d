"""Root cause: what changed in the headers and the plain image properties, and how much it explains."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from shiftaudit.stats import tuning
from shiftaudit.stats.attributes import EncodedAttribute, is_population
from shiftaudit.stats.cohort import is_missing
from shiftaudit.stats.components import patient_folds
from shiftaudit.stats.evidence import Evidence
from shiftaudit.stats.finding import Cause, Explanation, Proportion, Quartiles
from shiftaudit.stats.pool import Pool
from shiftaudit.stats.significance import combine

_TIE_BREAK = 0.01


def explain(evidence: Evidence, *, images_changed: bool) -> tuple[Explanation, tuple[str, ...]]:
    """The explanation, and notices about headers that changed without counting toward the verdict."""
    headers = _changed(evidence, evidence.attributes)
    notices = tuple(_missingness(evidence.pool, evidence.attributes))
    if not images_changed:
        return Explanation(tuple(cause for cause, _ in headers)), notices + tuple(
            f"The header {cause.name} went from {cause.before} to {cause.after}, with no image shift found."
            for cause, _ in headers
            if cause.p_value < tuning.NOTICE_LEVEL
        )
    properties = _changed(evidence, EncodedAttribute.all_of(evidence.pool, "properties"), kind="image")
    if evidence.components is None or evidence.images is None:
        causes = sorted((cause for cause, _ in headers + properties), key=_rank, reverse=True)
        return Explanation(tuple(causes), _origin(causes)), notices

    scales = evidence.components.damping(tuning.FINE_RANK)
    values, shift = evidence.components.values * scales, evidence.images.displacement * scales
    noise = float(evidence.images.noise @ np.square(scales))

    shares = _shares(dict(headers), evidence.pool, values, shift, noise)
    causes = [replace(cause, explained=shares.get(cause)) for cause, _ in headers + properties]
    causes.sort(key=_rank, reverse=True)
    typical = np.argsort(-(values[evidence.pool.target] @ shift))[: tuning.TYPICAL_CASES]
    unexplained = max(1 - sum(shares.values()), 0.0)
    return Explanation(tuple(causes), _origin(causes), unexplained, tuple(typical.tolist())), notices


def _shares(
    headers: dict[Cause, list[NDArray]], pool: Pool, values: NDArray, shift: NDArray, noise: float
) -> dict[Cause, float]:
    """Each header's share of the squared image shift. Together they never pass one.

    Headers that vary among a side's images divide what they remove together, in proportion to what each
    removes alone. Those that changed on every image cannot be measured so, and divide what is left.
    """

    def removed(columns: list[NDArray]) -> float:
        predicted = _predicted_shift(columns, values, pool)
        return max(float(predicted @ (2 * shift - predicted)), 0.0)

    alone = {cause: removed(columns) for cause, columns in headers.items() if not cause.on_every_image}
    together = removed([column for cause in alone for column in headers[cause]]) if alone else 0.0
    measured = together / max(float(shift @ shift) - noise, together, 1e-12)
    shares = {cause: measured * value / max(sum(alone.values()), 1e-12) for cause, value in alone.items()}
    everywhere = [cause for cause in headers if cause.on_every_image]
    left = 1 - sum(shares.values())
    return shares | {cause: left / len(everywhere) for cause in everywhere}


def layout(evidence: Evidence) -> tuple[NDArray, NDArray] | None:
    """Each side's embeddings along the shift, and along the first principal component.

    Each half of the patients is placed on the shift of the other half. On their own shift, any two
    samples would look apart.
    """
    if evidence.components is None:
        return None
    pool = evidence.pool
    values = evidence.components.values[pool.compared, : tuning.MAP_WIDTH]
    halves = patient_folds(pool.patients[pool.compared], np.abs(values[:, 0]), 2)
    points = np.column_stack([np.zeros(len(values)), values[:, 0]])
    for half in (0, 1):
        others = [(halves != half) & (pool.in_target == side) for side in (False, True)]
        direction = (others[1] / max(others[1].sum(), 1) - others[0] / max(others[0].sum(), 1)) @ values
        points[halves == half, 0] = values[halves == half] @ direction / max(np.linalg.norm(direction), 1e-9)
    return points[pool.reference], points[pool.target]


def _changed(
    evidence: Evidence, attributes: list[EncodedAttribute], kind: Literal["image"] | None = None
) -> list[tuple[Cause, list[NDArray]]]:
    changed = []
    every = evidence.changes({(a.name, level): c for a in attributes for level, c in a.columns.items()})
    for attribute in attributes:
        tests = {level: test for (name, level), test in every.items() if name == attribute.name}
        if (p_value := combine(test.p_value for test in tests.values())) >= tuning.CAUSE_LEVEL:
            continue
        columns = list(attribute.columns.values())
        # Of two levels that moved alike, the one that grew is the news.
        level = max(tests, key=lambda level: abs(tests[level].z) + _TIE_BREAK * tests[level].z)
        before, after = (
            _describe(attribute, level, rows) for rows in (evidence.pool.reference, evidence.pool.target)
        )
        cause = Cause(
            attribute.name,
            kind or ("population" if is_population(attribute.name) else "acquisition"),
            before,
            after,
            p_value,
            abs(tests[level].difference),
            on_every_image=kind is None and not _varies_within(columns, evidence.pool),
        )
        changed.append((cause, columns))
    return changed


def _describe(attribute: EncodedAttribute, level: str, rows: slice) -> Proportion | Quartiles:
    if attribute.is_ranked:
        return Quartiles(*np.nanpercentile(attribute.values[rows], [25, 50, 75]).tolist())
    share = float(np.nanmean(attribute.columns[level][rows]))
    known = attribute.values[rows][~is_missing(attribute.values[rows])]
    if share == 0 and (known == known[0]).all():
        return Proportion(f"{known[0]:g}" if known.dtype.kind == "f" else str(known[0]), 1.0)
    return Proportion(level, share)


def _missingness(pool: Pool, attributes: list[EncodedAttribute]) -> list[str]:
    notices = []
    for attribute in attributes:
        before, after = (is_missing(attribute.values[rows]).mean() for rows in (pool.reference, pool.target))
        if abs(after - before) > tuning.MISSING_CHANGE:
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
    error = moved @ np.linalg.solve(centred.T @ centred + 1e-6 * np.eye(len(moved)), moved)
    return bool(error < tuning.CONTRAST_VARIANCE)


def _predicted_shift(columns: list[NDArray], values: NDArray, pool: Pool) -> NDArray:
    """The shift that these columns' change would cause, by regression within each side."""
    centred, moved = _within(columns, pool)
    weights = centred @ np.linalg.lstsq(centred.T @ centred, moved, rcond=1e-9)[0]
    return weights.astype(np.float32) @ values[pool.compared]


def _rank(cause: Cause) -> tuple[bool, bool, float]:
    """Headers that explain much come first. Image properties are symptoms, and follow by size."""
    if cause.kind == "image":
        return False, True, cause.effect_size
    if cause.explained is None:
        return cause.p_value < tuning.NOTICE_LEVEL, False, cause.effect_size
    certain = cause.explained > tuning.SLIGHT_SHARE and cause.p_value < tuning.NOTICE_LEVEL
    return certain or cause.explained >= tuning.SUBSTANTIAL_SHARE, False, cause.explained


def _origin(causes: list[Cause]) -> Literal["population", "acquisition", "both", "unknown"]:
    kinds = {cause.kind for cause in causes if _rank(cause)[0]}
    if len(kinds) == 2:
        return "both"
    if "population" in kinds:
        return "population"
    return "acquisition" if kinds else "unknown"
