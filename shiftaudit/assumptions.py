"""The user's answers to what a table leaves open."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from shiftaudit.errors import ShiftAuditError


class Assumptions(BaseModel):
    """What to assume where a table can be read in several ways. With no answer, such a table is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    blank: Literal["negative", "unlabelled"] | None = None
    """What an empty label means."""
    uncertain: Literal["negative", "positive", "unlabelled"] | None = None
    """What a label of -1 or `uncertain` means."""
    absent: Literal["negative", "unscored"] | None = None
    """What it means that an image has no row for a finding, in a table with one row for each score."""
    repeats: Literal["highest", "majority", "last", "skip"] | None = None
    """Which counts, of several rows that give one image different values."""
    keyless: Literal["above", "skip"] | None = None
    """Whether a row with no key belongs to the image above it."""
    weight: Literal["sampling", "ignore"] | None = None
    """What a column headed `weight` holds."""
    percent: Literal["yes", "no"] | None = None
    """Whether the numbers under a heading such as `Score (%)` are percentages."""
    positive: tuple[str, ...] = ()
    """The labels that count as 1, or `any` for every finding. All others count as 0."""
    grades: tuple[str, ...] = ()
    """The words that a product gives as scores, lowest first. They count from 1."""

    @classmethod
    def parse(cls, pairs: Iterable[str]) -> Self:
        """Read each NAME=VALUE of the command line. A list has commas between its items."""
        answers: dict[str, object] = {}
        for pair in pairs:
            name, _, value = (part.strip() for part in pair.casefold().partition("="))
            answers[name] = value.split(",") if name in ("positive", "grades") and value else value
        try:
            return cls.model_validate(answers)
        except ValidationError as error:
            fault = error.errors()[0]
            if (name := str(fault["loc"][0])) in cls.model_fields:
                raise ShiftAuditError(f"Correct --assume {name}: {fault['msg']}.") from None
            raise ShiftAuditError(
                f"--assume takes NAME=VALUE, where NAME is one of {', '.join(cls.model_fields)}.", name
            ) from None

    @property
    def given(self) -> dict[str, object]:
        """The answers, without the questions that have none."""
        return self.model_dump(exclude_defaults=True)


def question(problem: str, name: str, answers: Iterable[str], private: str = "") -> ShiftAuditError:
    """The refusal of an ambiguous table, which names the answers that would settle it."""
    choices = " or ".join(f"{name}={answer}" for answer in answers)
    return ShiftAuditError(f"{problem}; choose with --assume {choices} (in a plan, under [assume]).", private)
