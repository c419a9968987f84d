"""How the fleet stood in one week: what `monitor.episodes` decided, for everything else to read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from shiftaudit.report import formats, wording
from shiftaudit.report.model import Answer, EventKind, Level, Record, VerdictName
from shiftaudit.report.performance import Ground

EpisodeKind = Literal["shift", "pooled_labels", "scanner_mix", "concept"] | EventKind
SWITCHED_OFF: set[EpisodeKind] = {"not_assessed", "silent_scanner", "missing_scores"}
"""The kinds of alarm which mean that something is no longer being monitored."""


class Topic(NamedTuple):
    """What an episode is about, by ids that renaming leaves alone."""

    kind: EpisodeKind
    subject: str
    """A scanner's id. A site goes by its name, and the whole fleet by an empty string."""
    product: str | None = None
    label: str | None = None


class Episode(Record):
    """One alarm, in a week in which it is open."""

    topic: Topic
    raised: str
    level: Level
    """`alarm` in the week that raised it, then `ongoing`, or `watch` or `waiting` while it is not seen."""
    where: str
    onset: str | None = None
    verdict: VerdictName | None = None
    ground: Ground | None = None
    """Why the product has its status."""
    baseline: str | None = None
    """A new baseline for its scanner ends it."""
    action: str = ""
    """Who should act this week, and how."""

    @property
    def what(self) -> str:
        if self.ground in wording.HARMS:
            return wording.HARMS[self.ground]
        if shift := self._shift:
            return shift.kind
        return wording.EPISODES.get(self.topic.kind) or wording.EVENTS[self.topic.kind]

    @property
    def plain(self) -> str:
        """`what`, with the name of a shift put in plain words."""
        return f"{shift.changed} ({shift.kind.lower()})" if (shift := self._shift) else self.what

    @property
    def _shift(self) -> wording.VerdictWords | None:
        """Its kind of shift, unless it is about an event, or about a harm that says more."""
        named = self.topic.kind in ("shift", "pooled_labels") and self.ground not in wording.HARMS
        return wording.VERDICTS[self.verdict or "undetermined"] if named else None

    @property
    def line(self) -> str:
        since = f", since about {self.onset}" if self.onset else ""
        return f"{formats.name(self.where)}: {self.what}{since}."


class ScannerStanding(Record):
    name: str
    site: str
    baseline: str | None = None
    levels: dict[str, Level] = Field(default_factory=dict)
    """By the id of each product that is monitored on it, or has been, the worst level of its findings."""


class MeasuredFinding(Record):
    """One finding's sensitivity and specificity, as one report measured them."""

    product: str
    label: str | None = None
    scanner: str | None = None
    """Absent for the labelled scanners together."""
    week: str
    """The newest that had labels."""
    worse: bool = False
    scanners: int = 1
    """How many scanners' labels it rests on."""
    shares: dict[str, float]


class FleetStanding(Record):
    scanners: dict[str, ScannerStanding] = Field(default_factory=dict)
    products: dict[str, str] = Field(default_factory=dict)
    """Names by id."""
    episodes: list[Episode] = Field(default_factory=list)
    formerly: dict[str, str] = Field(default_factory=dict)
    """For a scanner that was merged into another or moved to another site, its id today."""
    population: dict[str, dict[str, tuple[int, int]]] = Field(default_factory=dict)
    """The week's images and patients by sex and age band, with the small counts that its report withholds."""
    answers: list[Answer] = Field(default_factory=list)
    upgraded: list[str] = Field(default_factory=list)
    """The ids of the scanners with new software."""
    unproven: list[tuple[str, str]] = Field(default_factory=list)
    """The names of each scanner and product whose performance is not holding."""
    measured: list[tuple[str, str]] = Field(default_factory=list)
    """The same, where labels show every finding to be holding. The rest are holding by an estimate."""
    readings: list[MeasuredFinding] = Field(default_factory=list)

    def place(self, episode: Episode) -> tuple[Literal["overall", "site", "scanner"], str]:
        """The scope and the name of what an episode is about."""
        if (subject := episode.topic.subject) in self.scanners:
            return "scanner", self.scanners[subject].name
        return ("site", subject) if subject else ("overall", "All images")


@dataclass
class EpisodeSpan:
    """An episode from the week that raised it to the last in which it was open."""

    topic: Topic
    first: Episode
    latest: Episode
    """As last seen."""
    report: str
    """The report that raised it."""
    last_week: str
    """The last in which it was seen."""
    open_until: str
    now: Episode
    """As it was in the last week in which it was open."""
    open: bool = False
    continues: str | None = None
    """If it took over from an episode that got worse, the week that raised the first of them."""
    continued_as: str | None = None
    """If it got worse, the week that raised the episode which took over. It did not close."""
    ended_by: wording.Ending | None = None
    """The decision that closed it, if one did."""
    where: str = ""
    """Under the newest names of its scanner and its product."""


def renamed(standings: Iterable[FleetStanding]) -> dict[str, str]:
    """Today's id for each earlier one, from standings in the order written."""
    ids: dict[str, str] = {}
    for standing in standings:
        ids = {old: standing.formerly.get(new, new) for old, new in ids.items()} | standing.formerly
        ids = {old: new for old, new in ids.items() if old not in standing.scanners}
    return ids


def product_names(standings: Sequence[FleetStanding]) -> dict[str, str]:
    """Each product's newest name by each name that it has had, from standings in the order written."""
    newest = {key: name for standing in standings for key, name in standing.products.items()}
    return {name: newest[key] for standing in standings for key, name in standing.products.items()}


def spans(weeks: Iterable[tuple[str, str, FleetStanding]], ids: Mapping[str, str]) -> list[EpisodeSpan]:
    """Every episode once, from each week's name, report id and standing, oldest first."""
    found: dict[tuple[Topic, str], EpisodeSpan] = {}
    last_week: dict[Topic, EpisodeSpan] = {}
    scanners: dict[str, ScannerStanding] = {}
    products: dict[str, str] = {}
    for week, report, standing in weeks:
        this_week, present = {}, {ids.get(key, key): one for key, one in standing.scanners.items()}
        for episode in standing.episodes:
            topic = episode.topic._replace(subject=ids.get(episode.topic.subject, episode.topic.subject))
            span = found.setdefault(
                (topic, episode.raised), EpisodeSpan(topic, episode, episode, report, week, week, episode)
            )
            before, this_week[topic] = last_week.get(topic, span), span
            if before is not span and before.now.baseline == episode.baseline:
                before.continued_as, span.continues = episode.raised, before.continues or before.first.raised
            span.open_until, span.now = week, episode
            if episode.level in wording.URGENT:
                span.latest, span.last_week = episode, week
        for topic in last_week.keys() - this_week.keys() if present else ():
            if topic.subject in scanners:
                last_week[topic].ended_by = _ending(last_week[topic].now, present.get(topic.subject))
        last_week, scanners, products = this_week, scanners | present, products | standing.products
    for span in found.values():
        span.where = span.now.where
        if scanner := scanners.get(span.topic.subject):
            aside = wording.aside("scanner", products.get(span.topic.product or ""), span.topic.label)
            span.where = wording.named(
                scanner.name, formats.name(scanner.site) * (scanner.site not in scanner.name), aside
            )
    return list(found.values())


def _ending(episode: Episode, scanner: ScannerStanding | None) -> wording.Ending | None:
    """From its scanner as it stood in the week after the episode's last."""
    product = episode.topic.product
    if scanner is None or (product and product not in scanner.levels):
        return "retirement"
    return "baseline" if episode.baseline not in (None, scanner.baseline) else None
