"""The one place that decides when an alarm is raised, goes on, and ends."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shiftaudit.archive.standing import Episode, Topic
from shiftaudit.report.model import Level, VerdictName
from shiftaudit.report.performance import Ground
from shiftaudit.report.wording import URGENT


@dataclass(frozen=True)
class Sign:
    """What one week's evidence says about one topic."""

    topic: Topic
    level: Level
    where: str
    onset: str | None = None
    verdict: VerdictName | None = None
    ground: Ground | None = None
    news: bool = False
    """It shows a further kind of trouble, and so is an alarm even within an open episode."""
    lingers: bool = False
    """An open episode stays open although the evidence is weak this week."""


class Episodes:
    """One week's decisions. An episode that no sign speaks for ends, unless its scanner could not be seen.

    `baselines` has the id of each scanner's baseline this week. A new baseline ends its scanner's episodes.
    """

    def __init__(self, week: str, before: Iterable[Episode], baselines: Mapping[str, str]) -> None:
        self._week, self._baselines = week, baselines
        self._before = {e.topic: e for e in before if e.baseline == baselines.get(e.topic.subject)}
        self._now: dict[Topic, Episode] = {}

    @property
    def open(self) -> list[Episode]:
        return list(self._now.values())

    def judge(self, sign: Sign) -> Level:
        """The level that every page, message and exit code shows for this sign."""
        before, urgent = self._before.get(sign.topic), sign.level in URGENT
        if urgent and (before is None or sign.news):
            self._now[sign.topic] = Episode(
                topic=sign.topic,
                raised=self._week,
                level="alarm",
                where=sign.where,
                onset=sign.onset,
                verdict=sign.verdict,
                ground=sign.ground,
                baseline=self._baselines.get(sign.topic.subject),
            )
        elif before and urgent:
            update = {"level": "ongoing", "where": sign.where, "verdict": sign.verdict, "ground": sign.ground}
            self._now[sign.topic] = before.model_copy(update=update)
        elif before and sign.lingers:
            self._now[sign.topic] = before.model_copy(update={"level": sign.level, "where": sign.where})
        else:
            return sign.level
        return self._now[sign.topic].level

    def hold(self, subject: str, products: Iterable[str]) -> None:
        """Keep open what is open for a scanner that sent no image: silence is no sign that it has mended."""
        wanted = {None, *products}
        for topic, episode in self._before.items():
            if topic.subject == subject and topic.product in wanted and topic.kind != "not_assessed":
                self._now.setdefault(topic, episode.model_copy(update={"level": "waiting"}))
