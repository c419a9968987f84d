"""The paper's experiment on a folder of the user's own labelled images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shiftaudit import plan
from shiftaudit.audit.cohorts import to_cohort
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import ATTRIBUTES
from shiftaudit.ingest.accounting import Accounting
from shiftaudit.ingest.ingest import Progress, quietly
from shiftaudit.ingest.loading import load_folders
from shiftaudit.models import TaskModel, describe_encoder
from shiftaudit.results.tables.cells import slug
from shiftaudit.stats import Cohort
from shiftaudit.stats.evaluation import check_design, evaluate
from shiftaudit.stats.finding import MIN_PATIENTS
from shiftaudit.stats.scenarios import Scenario, suggest
from shiftaudit.store import Cases, Product, Workspace
from shiftaudit.study.evaluation import MOST_ENCODERS, Evaluation

USUAL_REFERENCE = 1000
MOST_VARIED = 3
# Those that change how an image looks. A new mix of transfer syntaxes would be no covariate shift.
_VISIBLE = ("sex", "view", "scanner_model", "software_version", "age", "implant", "thickness")


@dataclass(frozen=True)
class Design:
    sizes: Sequence[int]
    methods: Sequence[str]
    draws: int
    alpha: float = 0.05
    seed: int = 0
    reference_size: int | None = None
    encoders: Sequence[plan.Encoder] = ()
    """By default, the plan's."""
    vary: Sequence[str] = ()
    """The attributes to shift. By default, a few that usually show in images."""
    finding: str | None = None
    """Which finding of a multi-label model."""


def evaluate_folder(
    workspace: Workspace,
    folder: Path,
    tables: plan.Tables,
    design: Design,
    product: Product,
    *,
    model: TaskModel | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quietly,
) -> tuple[Evaluation, Accounting]:
    check_design(design.sizes, design.methods, design.draws, design.alpha, design.seed)
    cohorts, loads = {}, []
    for name, settings in _named(design.encoders or [workspace.plan.encoder], model).items():
        theirs = replace(workspace, plan=workspace.plan.model_copy(update={"encoder": settings}))
        loads += load_folders(
            theirs,
            [plan.Source(folder=folder)],
            product,
            tables=tables,
            model=model,
            columns=columns,
            progress=progress,
        )
        cohorts[name] = _usable(loads[-1].cases, design.finding)
        if len(cohorts) == 1:  # Before the other encoders run, since it may refuse.
            scenarios = _scenarios(cohorts[name], design)
    cases, accounting, cohort = loads[0].cases, loads[0].accounting, next(iter(cohorts.values()))

    cells = {
        name: evaluate(
            features,
            scenarios,
            sizes=sorted(set(design.sizes)),
            methods=list(dict.fromkeys(design.methods)),
            draws=design.draws,
            alpha=design.alpha,
            seed=design.seed,
            progress=partial(progress, f"Drawing for encoder {number} of {len(cohorts)}"),
        )
        for number, (name, features) in enumerate(cohorts.items(), 1)
    }
    notices = [*accounting.notices, *cases.notices]
    if left_out := len(cases) - len(cohort):
        notices.append(f"{left_out:,} images have no label or no score, and were left out.")
    if not any(scenario.attribute for scenario in scenarios):
        notices.append(
            "No attribute splits these images, so only prevalence shifts were tried; "
            "give a table of sex, view or scanner with --attributes."
        )
    if any(cell.shortage for theirs in cells.values() for cell in theirs):
        notices.append(
            "n/a marks what these images cannot supply without repeats; add images or lower --reference-size."
        )
    if min(design.sizes) * cohort.patients / len(cohort) < MIN_PATIENTS:
        notices.append(
            f"A target of fewer than {MIN_PATIENTS} patients gets no verdict, which counts as a miss."
        )
    evaluation = Evaluation(
        cells,
        cohort.classes,
        len(cohort),
        cohort.patients,
        design.draws,
        design.alpha,
        design.seed,
        tuple(notices),
    )
    return evaluation, accounting


def _named(encoders: Sequence[plan.Encoder], model: TaskModel | None) -> dict[str, plan.Encoder]:
    """Each distinct encoder, under a name that holds no path."""
    if len(encoders) > MOST_ENCODERS:
        raise ShiftAuditError(f"At most {MOST_ENCODERS} encoders can be compared at once; give fewer.")
    described = {(one := describe_encoder(settings, model)).id: (one.name, settings) for settings in encoders}
    names = [name for name, _ in described.values()]
    return {
        name if names.count(name) == 1 else f"{name}, id {identity[:8]}": settings
        for identity, (name, settings) in described.items()
    }


def _usable(cases: Cases, finding: str | None) -> Cohort:
    if not len(cases):
        raise ShiftAuditError("The folder holds no image that can be read; check the path.")
    findings = [slug(name) for name in cases.classes]
    if cases.multi_label and slug(finding or "") not in findings:
        raise ShiftAuditError(
            "The model has several findings; name one of them with --finding.", ", ".join(cases.classes)
        )
    if finding and not cases.multi_label:
        raise ShiftAuditError("--finding is for a multi-label model; leave it out.")
    cohort = to_cohort(cases, findings.index(slug(finding)) if finding else None)
    cohort = cohort.take(cohort.labelled & cohort.scored)
    if cohort.patients < 4 * MIN_PATIENTS:
        raise ShiftAuditError(
            f"An evaluation needs at least {4 * MIN_PATIENTS} patients with a label and a score, "
            f"and there are {cohort.patients}; add more."
        )
    return cohort


def _scenarios(cohort: Cohort, design: Design) -> list[Scenario]:
    reference = design.reference_size or min(USUAL_REFERENCE, len(cohort) // 2)
    if reference >= len(cohort):
        raise ShiftAuditError(f"The reference must be smaller than the {len(cohort):,} usable images.")
    known = ", ".join(cohort.attributes)
    if not set(wanted := list(dict.fromkeys(map(slug, design.vary)))) <= set(cohort.attributes):
        raise ShiftAuditError("--vary names an attribute that these images lack; choose another.", known)
    own = [name for name in cohort.attributes if name not in ATTRIBUTES and name not in _VISIBLE]
    usual = [name for name in (*_VISIBLE, *own) if name in cohort.attributes]
    scenarios = suggest(cohort, reference, wanted or usual, most=len(wanted) or MOST_VARIED)
    if unfit := set(wanted) - {scenario.attribute for scenario in scenarios}:
        raise ShiftAuditError(
            "To be varied, an attribute must be known for 90% of the images, and have a value that "
            "10% to 90% of them share; choose another.",
            ", ".join(sorted(unfit)),
        )
    return scenarios
