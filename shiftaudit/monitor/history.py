"""A workspace's monitoring history as it stood at one moment, which a report can name and reopen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from shiftaudit.archive.archive import Archive
from shiftaudit.audit.provenance import plan_settings, sha256_of
from shiftaudit.calendar import monday, parse_week, sunday
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.ingest import Progress, planned_model, quietly
from shiftaudit.ingest.loading import load_folders
from shiftaudit.models import describe_encoder
from shiftaudit.plan import Plan
from shiftaudit.store import Cases, ScannerWeek, Workspace
from shiftaudit.store.frozen import freeze, thaw


@dataclass(frozen=True)
class Sources:
    """All that is needed to see the same rows again."""

    as_of: str | None
    plan: dict[str, Any]
    encoder: str
    encoder_name: str
    model: str | None
    validation: str | None

    @property
    def context(self) -> str:
        return sha256_of([self.plan, self.encoder, self.model, self.validation])


class History:
    def __init__(self, workspace: Workspace, sources: Sources) -> None:
        self.workspace = replace(workspace, plan=Plan.model_validate(sources.plan))
        self.snapshot = self.workspace.store.snapshot(sources.encoder, sources.model, sources.as_of)
        self.sources = replace(sources, as_of=self.snapshot.as_of)

    @classmethod
    def now(cls, workspace: Workspace, progress: Progress = quietly) -> Self:
        plan, model, validation = workspace.plan, planned_model(workspace), None
        encoder = describe_encoder(plan.encoder, model)
        if plan.validation:
            [loaded] = load_folders(workspace, [plan.validation], model=model, progress=progress)
            if loaded.cases.labels is None:
                raise ShiftAuditError(
                    "The validation set has no labelled image; check [validation] in the plan."
                )
            validation = freeze(workspace.root, loaded.cases)
        return cls(
            workspace,
            Sources(
                None, plan_settings(plan), encoder.id, encoder.name, model.id if model else None, validation
            ),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.snapshot.close()

    @cached_property
    def validation(self) -> Cases | None:
        return thaw(self.workspace.root, self.sources.validation) if self.sources.validation else None

    @cached_property
    def scanner_weeks(self) -> dict[tuple[str, int], ScannerWeek]:
        return {(row.scanner, parse_week(row.week)): row for row in self.snapshot.weeks()}

    @cached_property
    def weeks(self) -> dict[int, list[ScannerWeek]]:
        weeks: dict[int, list[ScannerWeek]] = {}
        for (_, week), row in self.scanner_weeks.items():
            weeks.setdefault(week, []).append(row)
        return weeks

    @cached_property
    def sites(self) -> dict[str, str]:
        """Each scanner's site."""
        return {row.scanner: row.site for row in self.scanner_weeks.values()}

    def cases(self, scanner: str, week: int, *, since: int | None = None) -> Cases:
        return self.snapshot.cases(scanner=scanner, first_day=monday(since or week), last_day=sunday(week))

    def record_plan(self, archive: Archive) -> None:
        """The ledger gains an entry only if something changed."""
        sources = self.sources
        settings = sources.plan | {
            "encoder": sources.encoder,
            "task_model": sources.model,
            "validation": sources.validation,
        }
        archive.record("plan", {"sha256": sources.context, "settings": settings})
