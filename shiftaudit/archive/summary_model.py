"""The one model of a summary, from which its JSON, HTML and PDF forms are all made."""

from datetime import date, datetime
from typing import Literal

from pydantic import Field

from shiftaudit.archive.fleet import Trend
from shiftaudit.report.accounts import Arrivals
from shiftaudit.report.model import Answer, Level
from shiftaudit.report.performance import Basis, Measured, Status
from shiftaudit.report.record import Record
from shiftaudit.report.wording import Ending


class WeekTotal(Record):
    week: str
    report: str
    hash: str
    images: int
    signed: bool


class ScannerTotal(Record):
    site: str
    scanner: str
    images: int
    patient_weeks: int
    """A patient counts once in each week of attendance."""
    weeks: dict[Level, int]


class LatestMeasured(Record):
    """The period's last measurement of one finding, with only those subgroups that do worse."""

    product: str
    label: str | None = None
    scanner: str | None = None
    """Absent for the labelled scanners together, whose status is that of the worst."""
    scanners: int | None = None
    """How many scanners' labels it rests on."""
    status: Status
    basis: Basis | None = None
    """What the status rests on. It is `estimated` where these labels are too few to settle it."""
    from_reports: bool
    """Some labels are model-labelled, from report text, so the figures are agreement with reports."""
    measured: Measured


class AlarmTotal(Record):
    where: str
    what: str
    plain: str = ""
    """The same, with the name of a shift put in plain words."""
    first_week: str
    last_week: str
    onset: str | None = None
    earlier: bool = False
    """Whether it was raised before the period."""
    open: bool = False
    """Whether it was still open in the period's last week."""
    continues: str | None = None
    """If it took over from an alarm that got worse, the week that raised the first of them."""
    continued_as: str | None = None
    """If it got worse within the period, the week that raised the alarm which took over."""
    ended_by: Ending | None = None
    """The decision that closed it, if one did."""
    action: str = ""
    """If it is open, who should act, and how."""


class EventTotal(Record):
    kind: str
    where: str
    weeks: list[str]


class Decision(Record):
    entry: int
    day: date
    kind: str
    text: str


class Summary(Record):
    schema_version: Literal[1, 2] = 2
    kind: Literal["summary"] = "summary"
    created: datetime
    first_day: date
    last_day: date
    answers: list[Answer] = Field(default_factory=list)
    """Whether each product was working in the period's last week."""
    monitored_from: str | None = None
    """The week after the first baseline. Earlier weeks are not missing."""
    weeks: list[WeekTotal]
    missing_weeks: list[str]
    scanners: list[ScannerTotal]
    performance: list[LatestMeasured] = Field(default_factory=list)
    trends: list[Trend] = Field(default_factory=list)
    coverage: list[Arrivals] = Field(default_factory=list)
    """Summed over the period, and so without delays."""
    population: dict[str, dict[str, int | None]]
    """Images by sex and by age band. Null where a count is withheld."""
    alarms: list[AlarmTotal]
    events: list[EventTotal]
    decisions: list[Decision]
    ledger_head: str
