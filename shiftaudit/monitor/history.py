"""A workspace's monitoring history as it stood at one moment, which a report can name and reopen."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from shiftaudit.archive.archive import Archive
from shiftaudit.audit.cohorts import findings_of, require_upright, to_cohorts
from shiftaudit.audit.provenance import aliases_mark, encoder_names, plan_settings
from shiftaudit.audit.thresholds import require_usable_threshold
from shiftaudit.calendar import monday, sunday
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.loading import load_folders
from shiftaudit.ingest.nuisance import with_nuisance
from shiftaudit.ingest.overwrites import last_restatement
from shiftaudit.ingest.products import model_of, planned_models, planned_products
from shiftaudit.models import Encoder, describe_encoder
from shiftaudit.monitor.baselines import Baseline
from shiftaudit.monitor.state import Sources
from shiftaudit.monitor.versions import plans_at, replaced_model, scored_then
from shiftaudit.plan import Plan
from shiftaudit.store import Cases, Product, Scanner, Selection, Snapshot, Workspace
from shiftaudit.store.frozen import freeze, thaw
from shiftaudit.store.journal import ActKind
from shiftaudit.store.schema import Relation

_MODEL_FIELDS = {"model", "model_classes", "model_multi_label"}


class History:
    """Use in a `with` statement."""

    def __init__(self, workspace: Workspace, sources: Sources) -> None:
        self.workspace = replace(workspace, plan=Plan.model_validate(sources.plan))
        self._held = ExitStack()
        self.snapshot = self._held.enter_context(Snapshot(self.workspace.store, sources.as_of))
        self.sources = sources.model_copy(update={"as_of": str(self.snapshot.moment)})
        self.products = {product.id: product for product in sources.products}
        self.selections = {p.id: Selection(self.snapshot, p, sources.encoder) for p in sources.products}
        self._validation: dict[str, Cases] = {}
        self._wider: dict[tuple[tuple[str, str | None], ...], History] = {}

    @classmethod
    def now(cls, workspace: Workspace, progress: Progress = quietly, *, signed: int | None = None) -> Self:
        products = planned_products(workspace)
        encoder_id, encoder_name = encoder_names(_encoder_in_use(workspace))
        sources = Sources(
            plan=plan_settings(workspace.plan),
            aliases_mark=aliases_mark(workspace),
            products=[p.model_copy(update={"settings": p.public_settings}) for p in products],
            encoder=encoder_id,
            encoder_name=encoder_name,
            validation={
                p.id: _frozen_validation(workspace, p, progress) for p in products if p.settings.validation
            },
            baselines=[act.number for act in workspace.store.journal().standing(ActKind.BASELINE)],
            signed=signed,
        )
        with ExitStack() as held:
            held.push(history := cls(workspace, sources))
            for selection in history.selections.values():
                require_usable_threshold(selection.product, selection.classes)
            held.pop_all()
        return history

    def including(self, earlier: Sources, *, models: bool) -> "History":
        """The same history, with those of an earlier plan's products that have left the plan since.

        With `models`, a product whose model has been replaced has the earlier one again.
        """
        products = {}
        for then in earlier.products:
            if not (now := self.products.get(then.id)):
                products[then.id] = then
            elif models and now.model and then.model not in (None, now.model):
                products[then.id] = now.model_copy(update=then.model_dump(include=_MODEL_FIELDS))
        key = tuple((product.id, product.model) for product in products.values())
        if products and key not in self._wider:
            validation = {key: earlier.validation[key] for key in products if key in earlier.validation}
            kept = {key: sha256 for key, sha256 in self.sources.validation.items() if key not in products}
            self._wider[key] = wider = copy.copy(self)
            wider.products, wider._validation = self.products | products, {}
            wider.sources = self.sources.model_copy(
                update={"products": list(wider.products.values()), "validation": kept | validation}
            )
            wider.selections = self.selections | {
                key: Selection(self.snapshot, product, self.sources.encoder)
                for key, product in products.items()
            }
        return self._wider[key] if products else self

    def reference(self, baseline: Baseline, product: str) -> Cases:
        """A baseline's images, with the scores of the model that it was set under."""
        selection = self.selections[product]
        model = replaced_model(selection.product, self._plans.get(baseline.number, {}))
        return scored_then(selection, model, baseline.slots) if model else selection.cases(baseline.slots)

    def has_new_model(self, baseline: int) -> bool:
        """Whether any product's model has been replaced since the baseline of that number was set."""
        return any(replaced_model(one, self._plans.get(baseline, {})) for one in self.products.values())

    @cached_property
    def _plans(self) -> dict[int, Mapping[str, Any]]:
        if not any(product.model for product in self.products.values()):
            return {}
        return plans_at(self.snapshot.journal.acts, Archive(self.workspace.root).entries())

    @cached_property
    def last_restatement(self) -> int:
        return max(map(last_restatement, self.selections.values()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @cached_property
    def baselines(self) -> list[Baseline]:
        """Oldest decision first."""
        acts = (act for act in self.workspace.store.journal().acts if act.number in self.sources.baselines)
        return [Baseline.from_act(act, self.snapshot) for act in acts]

    @cached_property
    def scanners(self) -> dict[str, Scanner]:
        """By id, in order of name. One that has a baseline is here even if all its images were withdrawn."""
        known = {
            baseline.scanner.id: baseline.scanner for baseline in self.baselines
        } | self.snapshot.scanners
        return dict(sorted(known.items(), key=lambda pair: pair[1].name))

    @cached_property
    def weeks(self) -> dict[int, dict[str, int]]:
        """For each week, each scanner's count of images, whether or not they are eligible."""
        weeks: dict[int, dict[str, int]] = {}
        for (scanner, week), tally in next(iter(self.selections.values())).weeks.items():
            weeks.setdefault(week, {})[scanner] = tally.images
        return weeks

    def taken(self, scanner: Scanner, week: int, *, since: int | None = None) -> np.ndarray:
        """The slots of a scanner's images in a week, or in the weeks from `since` to it."""
        return self.snapshot.taken(scanner, monday(since or week), sunday(week))

    def admitted(self, slots: np.ndarray) -> np.ndarray:
        """Those that any product admits."""
        return np.unique(
            np.concatenate([selection.admitted(slots) for selection in self.selections.values()])
        )

    def validation(self, product: str) -> Cases | None:
        if product in self.sources.validation and product not in self._validation:
            cases = thaw(self.workspace.root, self.sources.validation[product])
            self._validation[product] = cases.with_findings(self.selections[product].classes.names)
        return self._validation.get(product)

    def current_id(self, scanner: str, baseline: str | None) -> str:
        """Today's id of a scanner that has since been merged, or whose site was corrected."""
        return next(self._same_as(scanner, baseline), scanner)

    def _same_as(self, scanner: str, baseline: str | None) -> Iterator[str]:
        yield from (one.id for one in self.snapshot.scanners.values() if scanner in one.origins.values())
        yield from (one.scanner.id for one in self.baselines if one.id == baseline)


def _encoder_in_use(workspace: Workspace) -> Encoder | None:
    """A workspace that has never had pixels needs none, and so no download."""
    with workspace.store.reading() as manifest:
        if not manifest.of(Relation.EMBEDDINGS):
            return None
    return describe_encoder(workspace.plan.encoder, next(iter(planned_models(workspace)), None))


def _frozen_validation(workspace: Workspace, product: Product, progress: Progress) -> str:
    assert product.settings.validation
    sources = [product.settings.validation]
    [loaded] = load_folders(workspace, sources, product, model=model_of(product), progress=progress)
    if loaded.cases.labels is None:
        raise ShiftAuditError(
            "The validation set has no labelled image that is eligible; check [validation] and [eligibility]."
        )
    require_upright(to_cohorts(loaded.cases, findings_of(loaded.cases)))
    return freeze(workspace.root, with_nuisance(workspace, loaded, progress))
