"""Does the model, as it is run here, give the scores of the deployed one?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shiftaudit import plan
from shiftaudit.audit.thresholds import require_usable_threshold, threshold_for
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.loading import Loaded, load_folders
from shiftaudit.ingest.products import model_of, scored_by
from shiftaudit.models import TaskModel
from shiftaudit.results.tables import Kind
from shiftaudit.results.words import slug
from shiftaudit.store import Cases, Product, Selection, Snapshot, Workspace
from shiftaudit.store.products import imports, products

TOLERANCE = 0.001
# Past either of these, what an audit says of our scores need not hold for the deployed model's.
_GRAVE_MEAN, _GRAVE_FLIPS = 0.01, 0.01
# A table with fewer decimals than these could hide a wrong crop, so it gets no allowance for rounding.
_DECIMALS = (2, 3)
_NEWEST_IMAGES = 2000
_FEWEST_IMAGES = 10


class Incomparable(ShiftAuditError):
    """The two sets of scores are not of the same things, or not on the same scale."""


@dataclass(frozen=True, repr=False)
class Parity:
    """The arrays have one value for each image that has both scores. `rows` are their places in the cases."""

    rows: np.ndarray
    differences: np.ndarray
    """The largest over the classes. For a table of decisions, 1 where they differ."""
    flips: np.ndarray
    tolerance: float
    classes: tuple[str, ...]
    """Those that were compared."""
    rule: str
    """What makes a decision, in words."""
    cause: str | None
    """A slip that would explain the differences."""

    @property
    def agrees(self) -> bool:
        return bool((self.differences <= self.tolerance).all())

    @property
    def grave(self) -> bool:
        flips = self.flips & (self.differences > self.tolerance)
        return bool(self.differences.mean() > _GRAVE_MEAN or flips.mean() > _GRAVE_FLIPS)

    def figures(self) -> dict[str, object]:
        return {
            "agrees": self.agrees,
            "images": len(self.rows),
            "classes": self.classes,
            "largest_difference": float(self.differences.max()),
            "mean_difference": float(self.differences.mean()),
            "tolerance": self.tolerance,
            "flipped": int(self.flips.sum()),
            "flipped_when": self.rule,
            "cause": self.cause,
        }

    def __str__(self) -> str:
        return (
            f"On {len(self.rows):,} images, the model's scores differ from the deployed model's by up to "
            f"{self.differences.max():.4f}, and by {self.differences.mean():.4f} on average. "
            f"{self.flips.sum():,} of {len(self.rows):,} decisions flip {self.rule}."
        ) + (f" {self.cause}" if self.cause else "")


def measure_parity(ours: Cases, theirs: Cases, product: Product) -> Parity | None:
    """Compare two scorings of the same images. None if no image has both.

    Args:
        ours: With the scores of the model that is run here.
        theirs: With the deployed model's, from tables.
        product: Gives the thresholds.
    """
    if ours.scores is None or theirs.scores is None:
        return None
    columns, mine, given = _lined_up(ours, theirs)
    rows = np.flatnonzero(np.isfinite(mine - given).any(axis=1))
    if not len(rows):
        return None
    mine, given = mine[rows], given[rows]
    known = given[np.isfinite(given)]
    if known.min() < 0 or known.max() > 1:
        raise Incomparable("The table's scores lie outside 0 to 1; give the deployed model's probabilities.")

    if len(columns) > 2 and not ours.multi_label:
        flips, rule = mine.argmax(axis=1) != given.argmax(axis=1), "to another class"
    else:
        cuts = [threshold_for(product, ours, column if ours.multi_label else None) for column in columns]
        flips = (((mine >= cuts) != (given >= cuts)) & np.isfinite(mine - given)).any(axis=1)
        rule = f"at the threshold {cuts[0]:g}" if len(set(cuts)) == 1 else "at the product's thresholds"
        if product.settings.threshold is None:
            rule = f"at {cuts[0]:g} (no threshold was given)"
    only_decisions = np.isin(known, (0, 1)).all()
    differences = flips.astype(float) if only_decisions else np.nanmax(abs(mine - given), axis=1)
    tolerance = TOLERANCE + next((0.5 / 10**d for d in _DECIMALS if np.allclose(known, known.round(d))), 0)
    cause = _cause(mine, given, tolerance) if differences.max() > tolerance else None
    names = tuple(ours.classes[column] for column in columns)
    return Parity(rows, differences, flips, tolerance, names, rule, cause)


def folder_parity(
    workspace: Workspace,
    product: Product,
    model: TaskModel,
    folder: Path,
    scores: Sequence[Path],
    *,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quietly,
) -> tuple[Parity, Loaded, Loaded]:
    """Score a folder with `model`, and compare with the tables `scores`. Also gives the two scorings."""
    load = partial(load_folders, workspace, [plan.Source(folder=folder)], product, embed=False)
    tables = plan.Tables(scores=tuple(scores))  # Given both times, so that a bad one fails at once.
    [ours] = load(tables=tables, model=model, columns=columns, progress=progress)
    [theirs] = load(tables=tables, columns=columns)
    require_usable_threshold(scored_by(product, model), ours.classes)
    if parity := measure_parity(ours.cases, theirs.cases, product):
        if parity.agrees and len(parity.rows) < min(_FEWEST_IMAGES, len(ours.cases) / 2):
            raise ShiftAuditError(
                f"Only {len(parity.rows)} of {len(ours.cases):,} images have both scores, which is too few "
                "to show agreement; give images that the deployed model has scored."
            )
        return parity, ours, theirs
    if ours.cases.scores is not None and not np.isfinite(ours.cases.scores).any():
        model.score_file(ours.paths[0])  # Raises, with the reason.
    raise ShiftAuditError(
        "No image has both a score from the model and one from the table; check both paths."
    )


def stored_parity(selection: Selection, slots: np.ndarray) -> Parity | None:
    """For a product that has both a model and imported scores, on these images."""
    if not selection.product.model:
        return None
    slots = np.setdiff1d(selection.admitted(slots), selection.without(Kind.SCORES, slots))
    if not len(slots):
        return None
    slots = np.sort(slots[np.argsort(selection.snapshot.day[slots], kind="stable")[-_NEWEST_IMAGES:]])
    ours, theirs = (each.cases(slots, features=False) for each in (selection, selection.from_tables))
    return measure_parity(ours, theirs, selection.product)


def parity_notices(workspace: Workspace) -> Iterator[str]:
    """For the terminal, after an ingest or an import: each product's parity on its newest images."""
    journal = workspace.store.journal()
    imported = {table.product for table in imports(journal) if table.kind == Kind.SCORES}
    both = [p for p in products(workspace.plan, journal) if p.settings.path and p.id in imported]
    if not both:
        return
    with Snapshot(workspace.store) as snapshot:
        for product in both:
            about = f"Parity of {product.name}"
            try:
                parity = stored_parity(
                    Selection(snapshot, scored_by(product, model_of(product))), snapshot.taken()
                )
            except ShiftAuditError as error:
                yield f"{about} cannot be checked. {error}"
                continue
            if parity:
                yield f"{about} {'holds' if parity.agrees else 'fails'}. {parity} Audits use the model's."


def _lined_up(ours: Cases, theirs: Cases) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Our columns that the table has too, and both sides' scores in them. Two classes count as the second."""
    assert ours.scores is not None
    assert theirs.scores is not None
    places = {slug(name): place for place, name in enumerate(theirs.classes)}
    shared = {column: places[slug(name)] for column, name in enumerate(ours.classes) if slug(name) in places}
    last = len(ours.classes) - 1
    if last == (0 if ours.multi_label else 1):
        if shared and last not in shared:
            return [last], ours.scores[:, [last]], 1 - theirs.scores[:, [shared[0]]]
        if shared or (len(theirs.classes) == 2 and not theirs.multi_label):
            shared = {last: shared.get(last, 1)}
    if not shared:
        raise Incomparable(
            "The table's columns of scores name none of the model's classes; map them with --column.",
            f"it has {', '.join(theirs.classes[:5])}; the model has {', '.join(ours.classes[:5])}",
        )
    return list(shared), ours.scores[:, list(shared)], theirs.scores[:, list(shared.values())]


def _cause(mine: np.ndarray, given: np.ndarray, tolerance: float) -> str | None:
    slips = {
        "The model's two classes seem to be in the opposite order.": 1 - given,
        'A sigmoid seems to be applied twice; set activation = "none".': 1 / (1 + np.exp(-given)),
    }
    return next((slip for slip, would in slips.items() if np.nanmax(abs(mine - would)) <= tolerance), None)
