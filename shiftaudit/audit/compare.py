"""The ad hoc audit: does a target folder resemble a reference, overall, per site and per scanner?"""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from pydantic import Field, FiniteFloat

from shiftaudit.archive.seal import require_vacant, write_report
from shiftaudit.assumptions import Assumptions
from shiftaudit.audit.arrivals import arrivals, label_agreement, pooled
from shiftaudit.audit.cohorts import labels_of
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.population import volume
from shiftaudit.audit.provenance import (
    aliases_mark,
    encoder_names,
    package_versions,
    plan_settings,
    sha256_of,
)
from shiftaudit.audit.scopes import Options, findings
from shiftaudit.audit.thresholds import overruled, require_usable_threshold, threshold_changes, threshold_for
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, Run, quietly, run_locally
from shiftaudit.ingest.loading import Loaded, load_folders
from shiftaudit.ingest.nuisance import with_nuisance
from shiftaudit.ingest.products import model_of, scored_by
from shiftaudit.models import TaskModel, describe_model
from shiftaudit.plan import Encoder, Location, Place, Source, Tables
from shiftaudit.report import formats, wording
from shiftaudit.report.accounts import FileCount
from shiftaudit.report.model import Provenance, Report
from shiftaudit.stats.identification import Method
from shiftaudit.store import Cases, Product, Workspace
from shiftaudit.store.frozen import freeze
from shiftaudit.store.products import choose, products


class Request(Tables):
    """One comparison. Without `reference`, the workspace's validation set is used."""

    target: Place
    out: Location
    reference: Place | None = None
    model: Location | None = None
    workspace: Location | None = None
    site: str | None = None
    encoder: Encoder | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    assume: Assumptions = Assumptions()
    product: str | None = None
    threshold: FiniteFloat | None = None
    method: Method = "auto"
    alpha: float = Field(default=0.05, gt=0, lt=1)
    seed: int = Field(default=0, ge=0)

    def open_workspace(self) -> Workspace:
        workspace = Workspace.open(self.workspace) if self.workspace else Workspace.personal()
        workspace = workspace.assuming(self.assume)
        if self.encoder is None:
            return workspace
        return replace(workspace, plan=workspace.plan.model_copy(update={"encoder": self.encoder}))


def compare(
    request: Request, *, progress: Progress = quietly, run: Run = run_locally, map_jobs: Map = in_turn
) -> Report:
    """Audit the target and write the report. The monitoring history is not touched."""
    report = assess(request, progress=progress, run=run, map_jobs=map_jobs)
    write_report(report, request.out)
    return report


def assess(
    request: Request, *, progress: Progress = quietly, run: Run = run_locally, map_jobs: Map = in_turn
) -> Report:
    """All of `compare` but the writing."""
    require_vacant(request.out)
    workspace = request.open_workspace()
    plan = workspace.plan
    product = choose(products(plan, workspace.store.journal()), request.product)
    if request.threshold is not None:
        settings = product.settings.model_copy(update={"threshold": request.threshold})
        product = product.model_copy(update={"settings": settings})
    source = Source.at(request.reference) if request.reference else product.settings.validation
    if source is None:
        raise ShiftAuditError("Give a reference folder, or a workspace whose plan has a [validation] set.")
    model = describe_model(request.model) if request.model else None
    model = model or (None if request.scores else model_of(product))
    sources = [source, Source.at(request.target, request.site)]
    reference, target = load_folders(
        workspace,
        sources,
        product,
        tables=request,
        model=model,
        columns=request.columns,
        progress=progress,
        run=run,
    )
    for role, loaded, folder in (("reference", reference, source.place), ("target", target, request.target)):
        _require_images(role, loaded, folder)

    require_usable_threshold(scored_by(product, model), reference.classes)
    options = Options(request.method, request.alpha, request.seed, product)
    entries = findings(reference.cases, target.cases, options, progress, map_jobs)
    # Learning this takes seconds, and it bears only on images that changed.
    if request.method == "auto" and any(entry.verdict in ("covariate", "mixed") for entry in entries):
        reference = replace(reference, cases=with_nuisance(workspace, reference, progress))
        if reference.cases.nuisance is not None:
            entries = findings(reference.cases, target.cases, options, progress, map_jobs)
    encoder_id, encoder_name = encoder_names(reference.encoder)
    stated = product.public_settings.model_dump(mode="json", exclude_defaults=True)
    scored = reference.cases.scores is not None
    return Report(
        kind="comparison",
        created=datetime.now(UTC),
        threshold=next(entry.threshold for entry in entries if entry.threshold is not None),
        findings=entries,
        volumes=[
            volume(target.cases.take(target.cases.scanner == s)) for s in np.unique(target.cases.scanner)
        ],
        arrivals=[
            arrivals(target.cases.take(target.cases.scanner == scanner), scanner, product.name)
            for scanner in (np.unique(target.cases.scanner) if scored else ())
        ],
        label_agreement=pooled(
            one for side in (reference, target) for one in label_agreement(side.cases, product.name)
        ),
        files=[
            FileCount.model_validate({"source": role, "outcome": outcome, "reason": reason, "files": count})
            for role, loaded in (("Reference", reference), ("Target", target))
            for (outcome, reason), count in loaded.accounting.reasons.items()
        ],
        notices=[
            *target.cases.notices,
            *overruled(product, reference.cases),
            *filter(None, [threshold_changes(product, reference.cases, target.cases)]),
            *reference.accounting.notices,
            *target.accounting.notices,
            *_overlap(reference.cases, target.cases),
        ],
        provenance=Provenance(
            plan=sha256_of([plan_settings(plan), stated, *filter(None, [aliases_mark(workspace)])]),
            baselines={"Reference": freeze(workspace.root, reference.cases)},
            manifest=freeze(workspace.root, target.cases),
            models=[model.id] if model else [],
            model_name=_model_name(product, model, target.cases),
            encoder=encoder_id,
            encoder_name=encoder_name,
            packages=package_versions(),
            method=options.method,
            alpha=options.alpha,
            seed=options.seed,
            threshold=threshold_for(product, reference.cases, labels_of(reference.cases)[0]),
            settings=stated,
        ),
    )


def _model_name(product: Product, model: TaskModel | None, target: Cases) -> str:
    """The product's name, the weights' file or the version in the scores: whichever are known."""
    name = wording.product_name(product.name) and wording.subject(product.name)
    if model:
        return name or f"the model {model.id[:8]} ({model.blueprint.weights.path.name})"
    versions = sorted(filter(None, set(target.score_source.tolist())))
    return f"{name or 'the model'} (version {formats.series(versions)})" if versions else name or ""


def _require_images(role: str, loaded: Loaded, folder: Place) -> None:
    if not len(loaded.cases):
        reasons = "; ".join(
            f"{n} {outcome}: {why}" for (outcome, why), n in loaded.accounting.reasons.items()
        )
        raise ShiftAuditError(
            f"The {role} folder has no eligible image ({reasons or 'it is empty'}); check its path.",
            str(folder),
        )


def _overlap(reference: Cases, target: Cases) -> list[str]:
    shared = len(set(reference.digest) & set(target.digest))
    return [f"{shared:,} images are in both folders, which hides any shift."] if shared else []
