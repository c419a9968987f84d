"""Performance of a site and of the fleet, on their scanners' labels together.

A product may fail a little on all its scanners at once, which none of them has the labels to show.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from shiftaudit.archive.standing import Topic
from shiftaudit.audit.cohorts import findings_of, to_cohort
from shiftaudit.audit.performance import measured_of, performance_of
from shiftaudit.calendar import week_name
from shiftaudit.monitor.coverage import FLEET, Pair
from shiftaudit.monitor.episodes import Episodes, Sign
from shiftaudit.monitor.weekly import FleetWeek
from shiftaudit.report import wording
from shiftaudit.report.model import Entry
from shiftaudit.stats.label_watch import ByClass, LabelMemory, ScannerLabels, pooled, reads_of
from shiftaudit.stats.standing import Standing
from shiftaudit.stats.weeks import LONGEST_POOL

_SCANNERS_OWN = ("measured", "readings", "no_result", "cases_to_read")


class Pools:
    """One week's pools. Call `of_site` for each site's entries, and then `of_fleet`."""

    def __init__(
        self, fleet: FleetWeek, episodes: Episodes, labels: Mapping[Pair, Mapping[str, ScannerLabels]]
    ) -> None:
        self._fleet, self._episodes, self._labels = fleet, episodes, labels
        self._by_site: dict[tuple[str, str], list[list[ScannerLabels]]] = defaultdict(list)
        self._validation: dict[tuple[str, str], ByClass] = {}
        self.memories: dict[str, dict[str, dict[str, LabelMemory]]] = {}

    def of_site(self, entry: Entry, pairs: Sequence[Pair], scanners: Sequence[Entry]) -> Entry:
        """A site's entry, with the status of its worst scanner unless their labels together show worse."""
        product, finding = pairs[0].product, entry.label or ""
        labels = [own for pair in pairs if (own := self._labels.get(pair, {}).get(finding))]
        entry = self._judged(_with_worst(entry, scanners), entry.name, product, labels)
        if labels:
            failing = self._memory(self.memories, entry.name, product, finding).onset is not None
            self._by_site[product, finding].append(
                [one._replace(failing=one.failing or failing) for one in labels]
            )
        return entry

    def of_fleet(self, sites: Sequence[Entry]) -> Iterator[Entry]:
        """An entry for each finding that has labels from more than one site."""
        for (product, finding), by_site in self._by_site.items():
            name = self._fleet.history.products[product].name
            own = [entry for entry in sites if (entry.product, entry.label or "") == (name, finding)]
            if len(by_site) > 1:
                worst = min(own, key=lambda entry: wording.rank(entry.level))
                entry = Entry(
                    scope="overall",
                    name="All images",
                    product=name,
                    label=finding or None,
                    verdict=worst.verdict,
                    level=worst.level,
                    rule="It sums up the sites, and pools their labels.",
                )
                labels = [one for site in by_site for one in site]
                yield self._judged(_with_worst(entry, own), FLEET, product, labels)

    def _judged(self, entry: Entry, subject: str, product: str, labels: Sequence[ScannerLabels]) -> Entry:
        """Labels that have an alarm of their own are shown with the rest, and left out of the test."""
        if not labels or entry.performance is None:
            return entry
        fleet, finding, sound = self._fleet, entry.label or "", [one for one in labels if not one.failing]
        validation, outcome = self._validation_of(product, finding, labels[0]), None
        level = fleet.budget.pooled / len(fleet.history.products) / self._findings(product)
        if len(sound) > 1:
            held_to, recent = pooled(sound, validation)
            before = self._memory(
                fleet.previous.state.pooled if fleet.previous else {}, subject, product, finding
            )
            outcome = held_to.step(before, recent, level, horizon=fleet.week - LONGEST_POOL + 1)
            if outcome.memory != LabelMemory():
                self.memories.setdefault(subject, {}).setdefault(product, {})[finding] = outcome.memory
            if outcome.memory.onset is not None and outcome.ground:
                standing = Standing(outcome.ground, loss=outcome.loss, measured=outcome.measured)
                return self._alarmed(
                    entry,
                    Topic("pooled_labels", subject, product, entry.label),
                    standing,
                    outcome.memory.onset,
                )
        if outcome is None or len(sound) < len(labels):
            held_to, recent = pooled(labels, validation)
            outcome = held_to.step(LabelMemory(), recent, level)
        measured = outcome.measured and measured_of(outcome.measured, dated=True)
        return entry.model_copy(
            update={"performance": entry.performance.model_copy(update={"measured": measured})}
        )

    def _alarmed(self, entry: Entry, topic: Topic, standing: Standing, onset: int) -> Entry:
        assert entry.performance is not None
        performance = performance_of(standing, entry.performance.tolerance, dated=True)
        sign = Sign(topic, "alarm", wording.where(entry), week_name(onset), ground=performance.ground)
        level = min(self._episodes.judge(sign), entry.level, key=wording.rank)
        return entry.model_copy(
            update={"performance": performance, "level": level, "onset": sign.onset, "own_alarm": True}
        )

    def _findings(self, product: str) -> int:
        return len({name for pair, own in self._labels.items() if pair.product == product for name in own})

    def _validation_of(self, product: str, finding: str, like: ScannerLabels) -> ByClass:
        if (product, finding) not in self._validation:
            cases = self._fleet.history.validation(product)
            known = findings_of(cases) if cases else {}
            cohort = to_cohort(cases, known[finding]) if cases and finding in known else None
            self._validation[product, finding] = reads_of(cohort, like.goal.threshold)
        return self._validation[product, finding]

    @staticmethod
    def _memory(
        memories: Mapping[str, Mapping[str, Mapping[str, LabelMemory]]],
        subject: str,
        product: str,
        finding: str,
    ) -> LabelMemory:
        return memories.get(subject, {}).get(product, {}).get(finding, LabelMemory())


def _with_worst(entry: Entry, parts: Sequence[Entry]) -> Entry:
    """With the status of its worst part, less the details that hold for that part alone."""
    each = [part.performance for part in parts if part.performance]
    worst = min(each, key=lambda performance: performance.order).model_copy(
        update=dict.fromkeys(_SCANNERS_OWN)
    )
    assumed = any(part.threshold_assumed for part in parts)
    return entry.model_copy(update={"performance": worst, "threshold_assumed": assumed})
