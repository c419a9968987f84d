"""The ad hoc audit: does a target folder resemble a reference, overall, per site and per scanner?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, FiniteFloat

from shiftaudit.archive.seal import require_vacant, write_report
from shiftaudit.assumptions import Assumptions
from shiftaudit.audit.cohorts import labels_of
from shiftaudit.audit.entries import Sides, volume
from shiftaudit.audit.jobs import Map, in_turn
from shiftaudit.audit.provenance import package_versions, plan_settings, sha256_of
from shiftaudit.audit.thresholds import require_usable_threshold, threshold_for
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, Run, quietly, run_locally
from shiftaudit.ingest.loading import Loaded, load_folders
from shiftaudit.ingest.products import model_of, scored_by
from shiftaudit.models import describe_encoder, describe_model
from shiftaudit.plan import Encoder, Location, Place, Source, Tables
from shiftaudit.report.model import Entry, FileCount, Provenance, Report
from shiftaudit.stats import Verdict, identify
from shiftaudit.stats.finding import MIN_PATIENTS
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


@dataclass(frozen=True)
class Options:
    method: Method
    alpha: float
    seed: int
    product: Product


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
    encoder = describe_encoder(plan.encoder, model)
    stated = product.settings.without_paths().model_dump(mode="json", exclude_defaults=True)
    return Report(
        kind="comparison",
        created=datetime.now(UTC),
        threshold=next(entry.threshold for entry in entries if entry.threshold is not None),
        findings=entries,
        volumes=[
            volume(target.cases.take(target.cases.scanner == s)) for s in np.unique(target.cases.scanner)
        ],
        files=[
            FileCount.model_validate({"source": role, "outcome": outcome, "reason": reason, "files": count})
            for role, loaded in (("Reference", reference), ("Target", target))
            for (outcome, reason), count in loaded.accounting.reasons.items()
        ],
        notices=[
            *target.cases.notices,
            *reference.accounting.notices,
            *target.accounting.notices,
            *_overlap(reference.cases, target.cases),
        ],
        provenance=Provenance(
            plan=sha256_of([plan_settings(plan), stated]),
            baselines={"Reference": freeze(workspace.root, reference.cases)},
            manifest=freeze(workspace.root, target.cases),
            models=[model.id] if model else [],
            encoder=encoder.id,
            encoder_name=encoder.name,
            packages=package_versions(),
            method=options.method,
            alpha=options.alpha,
            seed=options.seed,
            threshold=threshold_for(product, reference.cases, labels_of(reference.cases)[0]),
            settings=stated,
        ),
    )


def findings(
    reference: Cases, target: Cases, options: Options, progress: Progress = quietly, map_jobs: Map = in_turn
) -> list[Entry]:
    """Within a scope, alpha is shared among its sites or scanners, and among a model's findings."""
    scopes: dict[Literal["overall", "site", "scanner"], np.ndarray] = {
        "overall": np.full(len(target), "All images"),
        "site": target.site,
        "scanner": target.scanner,
    }
    # A lone site or scanner holds the same images as the whole, and is tested once.
    units: dict[tuple[bytes, int], list[dict[str, Any]]] = {}
    for scope, column in scopes.items():
        names = np.unique(column)
        for name in names:
            rows = column == name
            site = target.site[rows][0] if scope == "scanner" else None
            place = {"scope": scope, "name": str(name), "site": site}
            units.setdefault((rows.tobytes(), len(names)), []).append(place)

    def jobs() -> Iterator[partial[list[Entry]]]:
        for (rows, count), places in units.items():
            shared = replace(options, alpha=options.alpha / count / len(labels_of(target)))
            yield partial(_examine, reference, target.take(np.frombuffer(rows, bool)), places, shared)

    entries: list[Entry] = []
    for done, examined in enumerate(map_jobs(jobs()), start=1):
        entries += examined
        progress("Testing", done, len(units))
    return sorted(entries, key=lambda entry: (list(scopes).index(entry.scope), entry.name))


def _examine(
    reference: Cases, target: Cases, places: Sequence[dict[str, Any]], options: Options
) -> list[Entry]:
    alike, compared_with, new = _like_with_like(reference, target)
    entries = []
    for label in labels_of(target):
        sides = Sides(alike, target, label, options.product, reference if alike is not reference else None)
        finding = identify(
            sides.reference,
            sides.target,
            method=options.method,
            alpha=options.alpha,
            rng=options.seed,
            labelled=sides.labelled,
        )
        level = {Verdict.NONE: "clear", Verdict.INSUFFICIENT_DATA: "waiting"}.get(
            finding.verdict, "watch" if finding.negligible else "alarm"
        )
        entry = sides.entry(
            finding,
            **places[0],
            level=level,
            compared_with=compared_with,
            observed=sides.observed(options.alpha),
        )
        entries += [
            entry.model_copy(update=p | {"new_scanner": new and p["scope"] == "scanner"}) for p in places
        ]
    return entries


def _like_with_like(reference: Cases, target: Cases) -> tuple[Cases, str, bool]:
    """The reference's images from the target's scanner models, what they are, and whether a model is new."""
    models = set(target.scanner_model)
    if not models <= set(reference.scanner_model):
        what = "this scanner model" if len(models) == 1 else "some of these scanner models"
        return reference, f"The whole reference, which has no image from {what}", True
    same = np.isin(reference.scanner_model, list(models))
    if same.all():
        return reference, "The whole reference", False
    if len(np.unique(reference.patient[same])) < MIN_PATIENTS:
        return reference, "The whole reference, which has too few patients from the same scanner model", False
    return reference.take(same), f"The reference's images from {', '.join(sorted(models))}", False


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
