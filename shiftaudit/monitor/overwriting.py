"""The alarm for labels or scores that an import overwrote. The last import counts, but it may be wrong."""

from collections.abc import Iterator, Sequence

from shiftaudit.archive.standing import Episode, Topic
from shiftaudit.ingest.overwrites import Overwritten, is_sweeping
from shiftaudit.monitor.coverage import FLEET
from shiftaudit.monitor.weekly import FleetWeek
from shiftaudit.report import formats, wording
from shiftaudit.report.model import Event


def overwrite_events(fleet: FleetWeek, now: Sequence[Episode]) -> Iterator[tuple[Topic, Event]]:
    """An event for each product of whose values many changed, or any that an alarm may have rested on.

    It lasts until the values are as they were, an import is withdrawn, or its report is signed. `now` has
    this week's episodes of shift and harm.
    """
    history, before = fleet.history, fleet.newest_episodes
    scanners, still = list(history.snapshot.scanners), {episode.topic: episode for episode in now}
    for product, in_any_week in fleet.overwrites.items():
        changed = Overwritten(*(slots[~fleet.is_ahead(slots)] for slots in in_any_week))
        selection, topic = history.selections[product], Topic("overwritten", FLEET, product)
        if not len(changed.slots) or fleet.coverage.retired(FLEET, product):
            continue
        untouched = history.scanners.keys() - {scanners[n] for n in history.snapshot.scanner[changed.slots]}
        eased = [
            episode.line
            for episode in before
            if episode.topic.kind in ("shift", "pooled_labels")
            and episode.topic.product == product
            and episode.topic.subject not in untouched
            and _has_eased(episode, still.get(episode.topic))
        ]
        if eased or is_sweeping(selection, changed) or topic in (episode.topic for episode in before):
            detail = f"Later imports changed {changed}; `shiftaudit history` lists them."
            if eased:
                detail += f" Since then, {formats.count(len(eased), 'alarm')} closed or eased. {eased[0]}"
            name = history.products[product].name
            yield (
                topic,
                Event(kind="overwritten", name="All scanners", product=name, level="alarm", detail=detail),
            )


def _has_eased(before: Episode, now: Episode | None) -> bool:
    return (
        now is None
        or (before.level in wording.URGENT and now.level not in wording.URGENT)
        or (before.ground == "labels_show_loss" != now.ground)
    )
