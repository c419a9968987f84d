"""Split a message into the studies that it speaks of, and look values up within each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import hl7

from shiftaudit.errors import ShiftAuditError
from shiftaudit.mappings import MessageFields
from shiftaudit.results.messages.tree import Message, Node, NotAResult, outermost, plain
from shiftaudit.results.reports.labelling import MAX_CHARACTERS
from shiftaudit.results.reports.sentences import is_background
from shiftaudit.results.tables.cells import moments
from shiftaudit.results.words import is_missing, tidy

_KEYS = ("study_instance_uid", "accession_number", "sop_instance_uid")
_COMPACT_TIME = re.compile(r"2\d{11}(\d\d(\.\d+)?)?([+-]\d{4})?")
_UNIX_TIME = re.compile(r"(1\d{9})(\d{3}|\.\d+)?")


class _Lookup:
    """The nodes that each path finds, sorted once by the study that they lie in."""

    def __init__(self, message: Message, roots: Sequence[Node]) -> None:
        self._message, self._roots = message, set(roots)
        self._found: dict[str, dict[Node | None, list[Node]]] = {}

    def find(self, path: str, root: Node) -> list[Node]:
        """The nodes within the study at `root`, or else those that all the message's studies share."""
        if path not in self._found:
            self._found[path] = defaultdict(list)
            for node in self._message.find(path):
                self._found[path][self._root_of(node)].append(node)
        return self._found[path].get(root) or self._found[path].get(None, [])

    @cached_property
    def prose(self) -> dict[Node | None, list[str]]:
        """Each study's free text, without the sections that give the history or the reason for it."""
        texts = defaultdict(list)
        for node in self._message.nodes:
            if node.prose and not any(is_background(one.names[0]) for one in node.lineage() if one.names):
                texts[self._root_of(node)].append(node.value)
        return texts

    def _root_of(self, node: Node) -> Node | None:
        return next((above for above in node.lineage() if above in self._roots), None)


@dataclass(frozen=True, repr=False)
class Case:
    """The part of a message that is about one study."""

    message: Message
    mapping: MessageFields
    root: Node
    lookup: _Lookup

    def find(self, path: str) -> list[Node]:
        return self.lookup.find(path, self.root)

    def paths(self, setting: str) -> Sequence[str]:
        """The mapping's own path for a setting, or else the usual ones. An empty path turns it off."""
        return _paths(self.message, self.mapping, setting)

    def nodes(self, setting: str) -> list[Node]:
        """The nodes with a value, at the first of the setting's paths that has any."""
        found = ([node for node in self.find(path) if node.value] for path in self.paths(setting))
        return next(filter(None, found), [])

    def about(self) -> dict[str, Any]:
        """The fields of `About`."""
        study, accession, images = (identifiers(outermost(self.nodes(key))) for key in _KEYS)
        if not (study or accession or images):
            raise ShiftAuditError(
                "A message names no study or image; set `accession_number` or `study_instance_uid` in "
                "its mapping."
            )
        return {
            "study_instance_uid": next(iter(study), None),
            "accession_number": next(iter(accession), None),
            "images": images,
            "time": next((_time(node.value) for node in outermost(self.nodes("time"))), None),
        }

    def text(self) -> str:
        """The free text that describes the study."""
        named = [node.value for node in self.nodes("text")]
        text = "\n".join(named if self.paths("text") else self.lookup.prose[self.root]).strip()
        if len(text) > MAX_CHARACTERS:
            raise ShiftAuditError(f"A report is past the limit of {MAX_CHARACTERS:,} characters.")
        return text


def cases_in(message: Message, mapping: MessageFields) -> Iterator[Case]:
    """A case for each study. A message from another sender than the mapping's has none."""
    if mapping.sender and not is_from(message, mapping.sender):
        raise NotAResult("A message from another sender than the mapping's.")
    roots = _study_roots(message, mapping)
    lookup = _Lookup(message, [*roots, *_other_studies(message, mapping)])
    return (Case(message, mapping, root, lookup) for root in roots)


def is_from(message: Message, sender: str) -> bool:
    """Whether `sender` is part of a name by which the message's sender calls itself."""
    return any(plain(sender) in plain(name) for name in message.sender_names)


def identifiers(nodes: Sequence[Node]) -> tuple[str, ...]:
    """The distinct values, spelt as a table's keys are."""
    texts = (tidy(node.value).casefold() for node in nodes)
    return tuple(dict.fromkeys(text for text in texts if not is_missing(text)))


def _paths(message: Message, mapping: MessageFields, setting: str) -> Sequence[str]:
    own = getattr(mapping, setting)
    # A key that the mapping names is not to be outranked by one that happens to be in a usual place.
    other_key = setting in _KEYS and any(getattr(mapping, key) for key in _KEYS)
    if own is None:
        return () if other_key else message.usual.get(setting, ())
    return [own] if own else []


def _study_roots(message: Message, mapping: MessageFields) -> list[Node]:
    """The largest parts of the message that each hold one of its outermost study keys."""
    for key in _KEYS[:2]:
        for path in _paths(message, mapping, key):
            if keys := outermost([node for node in message.find(path) if node.value]):
                if len(identifiers(keys)) == 1 and not any(n.listed for k in keys for n in k.lineage()):
                    return [message.root]
                held = Counter(above for node in keys for above in node.lineage())
                return [[above for above in node.lineage() if held[above] == 1][-1] for node in keys]
    return [message.root]


def _other_studies(message: Message, mapping: MessageFields) -> Iterator[Node]:
    """The objects within a JSON message that have another study's key, such as a prior's."""
    paths = (path for key in _KEYS[:2] for path in _paths(message, mapping, key) if message.form == "JSON")
    for keys in map(message.find, paths):
        own = identifiers(outermost([node for node in keys if node.value]))
        yield from (node.parent for node in keys if node.parent and set(identifiers([node])).difference(own))


def _time(text: str) -> datetime | None:
    """A day without a time of day says nothing of a delay, and counts as no time."""
    with suppress(ValueError, OverflowError):
        if unix := _UNIX_TIME.fullmatch(text):
            return datetime.fromtimestamp(int(unix[1]), UTC)
        compact = _COMPACT_TIME.fullmatch(text)
        time = hl7.parse_datetime(text) if compact else datetime.fromisoformat(moments([text]).get(text, ""))
        if len(text) > len("2026-01-01") and 1970 < time.year < 2200:
            return datetime.fromisoformat(time.isoformat()) if time.tzinfo else time
    return None
