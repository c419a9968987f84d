"""Which sealed alarms a recipient has not been told of, and the message that tells them.

Alarms are read from the archive, not handed on by an audit. So it does not matter who ran the audit, or
whether that run lived to send anything.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from shiftaudit.archive.archive import episodes
from shiftaudit.archive.standing import EpisodeSpan, Topic, renamed
from shiftaudit.calendar import parse_week, this_week
from shiftaudit.durable import lock_file, write_whole
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.runs import PATIENCE, failure
from shiftaudit.monitor.record import open_record
from shiftaudit.report import formats
from shiftaudit.store import Workspace

TOLD = "alarms.json"
_MOST_LINES = 30
_OVER = "It has since closed."
_FULL_WIDTH = {ord(mark): ord(mark) + 0xFEE0 for mark in "<>[]{}@`*&\\"}

Mark = tuple[str, str, str, str, int]
"""An alarm's topic, and the week that raised it."""


class Notification(NamedTuple):
    subject: str
    body: str


def mark_of(topic: Topic, week: int) -> Mark:
    return topic.kind, topic.subject, topic.product or "", topic.label or "", week


@contextmanager
def untold(workspace: Workspace, recipient: str) -> Iterator[Notification | None]:
    """One message for all that is news to `recipient`. It counts as told if the block raises nothing."""
    path = workspace.root / "notified" / TOLD
    failures = {job: failure(workspace, job) for job in PATIENCE}
    lines: dict[Mark, str] = {
        ("failure", job, one.since, "", 0): f"The {job} is failing. {one.problem}"
        for job, one in failures.items()
        if one
    }
    try:
        reports = (archive := open_record(workspace)).reports()
        spans, ids = episodes(reports, archive.entries()), renamed(report.standing for report in reports)
    except ShiftAuditError as error:  # Nothing is being audited, which must not pass for a quiet week.
        spans, ids = [], {}
        lines["failure", str(error), "", "", this_week(workspace.plan.time_zone)] = (
            f"Monitoring has stopped. {error}"
        )
    with lock_file(path.with_name("writer.lock")):
        record = json.loads(path.read_bytes()) if path.exists() else {}
        told = {
            mark_of(Topic(k, ids.get(s, s), p, label), w) for k, s, p, label, w in record.get(recipient, ())
        }
        news = {mark: line for mark, line in lines.items() if mark not in told}
        news |= {_mark(span): f"{span.report}, {span.first.line}" for span in _news(spans, told)}
        actions = {_mark(span): span.now.action if span.open else _OVER for span in spans}
        yield _message([(line, actions.get(mark, "")) for mark, line in news.items()]) if news else None
        if news:
            record[recipient] = sorted(told | news.keys())
            write_whole(path, json.dumps(record).encode())


def inert(text: str) -> str:
    """One line that chat, mail and Markdown show as it is: their marks become full-width twins."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", text).translate(_FULL_WIDTH)


def _mark(span: EpisodeSpan) -> Mark:
    """That labels show a loss is news even to someone who was told of the shift behind it."""
    mark = mark_of(span.topic, parse_week(span.first.raised))
    return (f"{mark[0]} on labels", *mark[1:]) if span.first.ground == "labels_show_loss" else mark


def _news(spans: Sequence[EpisodeSpan], told: set[Mark]) -> list[EpisodeSpan]:
    """A superseding report may move an alarm to another week of its episode, which is no news."""
    moved, news = told - set(map(_mark, spans)), []
    for span in (span for span in spans if _mark(span) not in told):
        raised = parse_week(span.first.raised)
        first = min(parse_week(span.first.onset) if span.first.onset else raised, raised - 1)
        same = moved & {(*_mark(span)[:-1], week) for week in range(first, parse_week(span.open_until) + 1)}
        moved -= same
        if not same:
            news.append(span)
    return sorted(news, key=lambda span: span.first.raised, reverse=True)


def _message(news: Sequence[tuple[str, str]]) -> Notification:
    """From each alarm's line, and what to do about it."""
    subject = f"shiftaudit: {formats.count(len(news), 'new alarm')}"
    lines = [
        f"- {inert(line)}" + f"\n  {inert(action)}" * bool(action) for line, action in news[:_MOST_LINES]
    ]
    if len(news) > _MOST_LINES:
        lines.append(f"- And {len(news) - _MOST_LINES:,} more.")
    closing = "Open reports/index.html in the workspace for the evidence."
    return Notification(subject, "\n".join([subject, "", *lines, "", closing]))
