"""Which sealed alarms a recipient has not been told of, and the message that tells them.

Alarms are read from the archive, not handed on by an audit. So it does not matter who ran the audit, or
whether that run lived to send anything.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from shiftaudit.archive.archive import Archive, read_archived
from shiftaudit.calendar import parse_week
from shiftaudit.errors import ShiftAuditError
from shiftaudit.monitor.monitoring import latest_by_week
from shiftaudit.report import formats, wording
from shiftaudit.report.model import Level, Report
from shiftaudit.store import Workspace
from shiftaudit.store.durable import lock_file, write_whole

_MOST_LINES = 30
_FULL_WIDTH = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>[]{}@`*&\\"}

Mark = tuple[str, int]
"""What an alarm is about, and the week that raised it."""


class Message(NamedTuple):
    subject: str
    body: str


class _Sign(NamedTuple):
    """What one report says about one thing."""

    about: str
    level: Level
    text: str
    onset: str | None = None


@dataclass
class _Episode:
    mark: Mark
    line: str
    first: int
    last: int


@contextmanager
def untold(workspace: Workspace, recipient: str) -> Iterator[Message | None]:
    """One message for all that is news to `recipient`. It counts as told if the block raises nothing."""
    path = workspace.root / "notified" / "told.json"
    with lock_file(path.with_name("writer.lock")):
        record = json.loads(path.read_bytes()) if path.exists() else {}
        told = {(about, week) for about, week in record.get(recipient, ())}
        news = _news(_episodes(Archive(workspace.root)), told)
        yield _message(news) if news else None
        if news:
            record[recipient] = sorted(told | {episode.mark for episode in news})
            write_whole(path, json.dumps(record).encode())


def inert(text: str) -> str:
    """One line that chat, mail and Markdown show as it is: their marks become full-width twins."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", text).translate(_FULL_WIDTH)


def _news(episodes: Sequence[_Episode], told: set[Mark]) -> list[_Episode]:
    """A superseding report may move an alarm to another week of its episode, which is no news."""
    moved, news = told - {episode.mark for episode in episodes}, []
    for episode in episodes:
        if episode.mark in told:
            continue
        same = moved & {(episode.mark[0], week) for week in range(episode.first, episode.last + 1)}
        moved -= same
        if not same:
            news.append(episode)
    return sorted(news, key=lambda episode: -episode.mark[1])


def _episodes(archive: Archive) -> list[_Episode]:
    episodes: list[_Episode] = []
    for kind, signs_in in (("weekly", _weekly_signs), ("addendum", _concept_signs)):
        running: dict[str, _Episode] = {}
        for week, report in _in_force(archive, kind):
            signs = list(signs_in(report))
            if kind == "weekly":  # An event that is over goes unmentioned. A scanner without labels does too.
                running = {sign.about: running[sign.about] for sign in signs if sign.about in running}
            for about, level, text, onset in signs:
                if level == "clear":
                    running.pop(about, None)
                elif level == "alarm" and not (kind == "addendum" and about in running):
                    first = min(parse_week(onset) if onset else week, week - 1)
                    running[about] = _Episode((about, week), f"{report.id}, {text}", first, week)
                    episodes.append(running[about])
                elif about in running:
                    running[about].last = week
    return episodes


def _in_force(archive: Archive, kind: str) -> Iterator[tuple[int, Report]]:
    for week, archived in sorted(latest_by_week(archive.reports(), kind).items()):
        with suppress(ShiftAuditError):  # A damaged report is for `verify`, and must not silence later ones.
            yield week, read_archived(archived)


def _weekly_signs(report: Report) -> Iterator[_Sign]:
    for entry in report.findings:
        # A site repeats its scanners' alarms, unless its mix of scanners changed.
        if entry.scope == "scanner" or entry.explanation:
            what = wording.KINDS[entry.verdict] if entry.scope == "scanner" else "The mix of scanners changed"
            since = f", since about {entry.onset}" if entry.onset else ""
            about = _about(report, entry.scope, entry.name, entry.label)
            yield _Sign(about, entry.level, f"{wording.where(entry)}: {what}{since}.", entry.onset)
    for event in report.events:
        text = f"{formats.name(event.name)}: {wording.EVENTS[event.kind][0]}."
        yield _Sign(_about(report, event.kind, event.name), event.level, text)


def _concept_signs(report: Report) -> Iterator[_Sign]:
    for entry in report.findings:
        if entry.observed and (entry.observed.concept_shift or entry.observed.concept_p_value is not None):
            level: Level = "alarm" if entry.observed.concept_shift else "clear"
            text = f"{wording.where(entry)}: {wording.CONCEPT_SHIFT.title} (concept shift)."
            yield _Sign(_about(report, "concept", entry.name, entry.label), level, text)


def _about(report: Report, kind: str, name: str, label: str | None = None) -> str:
    """A scanner goes by its baseline, which renaming leaves alone."""
    return json.dumps([kind, report.provenance.baselines.get(name, name), label])


def _message(news: Sequence[_Episode]) -> Message:
    subject = f"shiftaudit: {formats.count(len(news), 'new alarm')}"
    lines = [f"- {inert(episode.line)}" for episode in news[:_MOST_LINES]]
    if len(news) > _MOST_LINES:
        lines.append(f"- And {len(news) - _MOST_LINES:,} more.")
    closing = "Open reports/index.html in the workspace for the evidence and what to do."
    return Message(subject, "\n".join([subject, "", *lines, "", closing]))
