"""Which model scored for a product when each baseline was set.

An ingest gives a new model every file that is still there, the baseline's too. Compared with those scores, a
broken model would be compared with itself. So a baseline keeps the scores of the model that it was set under.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shiftaudit.archive.ledger import LedgerEntry
from shiftaudit.store import Cases, Product, Selection
from shiftaudit.store.journal import Act


def plans_at(acts: Sequence[Act], entries: Sequence[LedgerEntry]) -> dict[int, Mapping[str, Any]]:
    """By the number of each baseline, the plan that the ledger held when it was set."""
    adopted = {act.detail["entry"]: act.number for act in acts if "entry" in act.detail}
    plans: dict[int, Mapping[str, Any]] = {}
    settings: Mapping[str, Any] = {}
    for entry in entries:
        if entry.kind == "plan":
            settings = entry.content["settings"]
        elif entry.kind == "baseline":
            plans[adopted.get(entry.number) or entry.content.get("number", 0)] = settings
    return plans


def replaced_model(product: Product, plan: Mapping[str, Any]) -> str | None:
    """The id of the product's model under that plan, if another scores for it now."""
    listed = plan.get("products", {product.name: plan})  # Format 1 had one product, at the top.
    names = [product.name, product.settings.formerly, product.id]
    then = next((listed[name].get("task_model") for name in names if name in listed), None)
    return then if product.model and then != product.model else None


def scored_then(selection: Selection, model: str, slots: np.ndarray) -> Cases:
    """These images with an earlier model's scores, or with none if those were for other classes."""
    product, query = selection.product, "SELECT classes FROM stored_scores WHERE model = ? LIMIT 1"
    if selection.snapshot.rows(query, model) != [(list(product.model_classes),)]:
        return replace(selection.cases(slots), scores=None)
    return selection.with_model(model).cases(slots)
