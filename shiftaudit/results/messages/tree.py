"""Every form of message as one tree of named values, and the paths that pick values out of it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from shiftaudit.errors import ShiftAuditError

FAILURE = "whole study failed"
"""The name of a node by which a message says so, whatever the mapping takes for the status."""
MAX_DEPTH = 60
MAX_VALUES = 500_000

_STATEMENT_END = re.compile(r"[\r\n;]|[.,] ")
_STATEMENT = re.compile(r"\W*(\w[^:=]{0,79})[:=](.{1,200})")
_LIST_INDEX = re.compile(r"\[[*\d]*\]")


class NotAResult(ShiftAuditError):
    """The file or message is sound, but is not a result: a dose report, an acknowledgement, a README."""


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A JSON member, an SR content item, or an HL7 segment, field or observation."""

    names: tuple[str, ...]
    """What a path may call it: the name that people read, then any code."""
    value: str = ""
    parent: Node | None = None
    depth: int = 0
    code: str = ""
    """The code of a coded value, whose meaning is `value`."""
    percent: bool = False
    prose: bool = False
    """Whether the value is free text."""
    listed: bool = False
    """Whether it is an item of a JSON list."""

    def lineage(self) -> Iterator[Node]:
        """Itself, its parent, and so on up to the root."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    @property
    def path(self) -> str:
        return ".".join(reversed([node.names[0] for node in self.lineage() if node.names and node.names[0]]))


@dataclass(repr=False)
class Message:
    """One message, with what its form says about where things usually are."""

    form: str
    usual: Mapping[str, Sequence[str]]
    """For each setting of a mapping, the paths to try when it is left out, best first."""
    sender: str = ""
    """The same for all the messages of one product."""
    sender_names: Sequence[str] = ()
    lists_only_positives: bool = False
    """Whether a finding that has no number was looked for and not found."""
    has_measurements: bool = False
    by_person: bool = False
    """Whether it is a structured report that names no device or algorithm as its author."""
    nodes: list[Node] = field(default_factory=lambda: [Node(())])

    @property
    def root(self) -> Node:
        return self.nodes[0]

    def add(self, parent: Node, names: Iterable[str], value: str = "") -> Node:
        """Add a node under `parent`, and refuse a message that grows past the limits."""
        if parent.depth >= MAX_DEPTH or len(self.nodes) >= MAX_VALUES:
            raise ShiftAuditError(
                f"A message is past the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels; split it."
            )
        vars(self).pop("_by_name", None)  # The index is made again when it is next needed.
        self.nodes.append(Node(tuple(names), value.strip(), parent, parent.depth + 1))
        return self.nodes[-1]

    def add_statements(self, node: Node) -> None:
        """Mark free text as such, and give each `name: value` within it a node that a path can pick."""
        node.prose = True
        for part in _STATEMENT_END.split(node.value):
            if statement := _STATEMENT.fullmatch(part.strip().removesuffix(".")):
                self.add(node, [statement[1].strip()], statement[2])

    def find(self, path: str) -> list[Node]:
        """The nodes at the end of `path`, in the message's order.

        Dots part the names, and `*` stands for any name. A path may start at any depth, unless it starts
        with `$.`. Lists do not count as a level.
        """
        if whole := self._by_name.get(plain(path)) if "*" not in path and "$" not in path else None:
            return whole  # A code may itself hold dots.
        steps, anchored = _steps(path)
        last = self.nodes[1:] if steps[-1] == "*" else self._by_name.get(steps[-1], [])
        return [node for node in last if _fits(node, steps, anchored)]

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        index = defaultdict(list)
        for node in self.nodes:
            for name in set(map(plain, node.names)) - {""}:
                index[name].append(node)
        return dict(index)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its letter case and punctuation. `OBR-3.1` stays apart from `OBR-31`."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\d)[\W_]+(?=\d)", "x", name.casefold()))


def wildcard_name(node: Node, path: str) -> str:
    """The name that the last `*` of `path` stood for, if it has one."""
    steps = reversed(_steps(path)[0])
    return next((one.names[0] for step, one in zip(steps, node.lineage(), strict=False) if step == "*"), "")


def outermost(nodes: Sequence[Node]) -> list[Node]:
    """The nodes that lie least deep: a study's own value, and not those of its breasts or lesions."""
    least = min((node.depth for node in nodes), default=0)
    return [node for node in nodes if node.depth == least]


def companions(scores: Sequence[Node], candidates: Sequence[Node]) -> dict[Node, Node]:
    """For each score, the nearest of `candidates` that does not belong to another score."""
    shared = Counter(above for score in scores for above in score.lineage())
    within: dict[Node, Node] = {}
    for candidate in sorted(candidates, key=lambda node: node.depth):
        for above in candidate.lineage():
            within.setdefault(above, candidate)
    nearest = {}
    for score in scores:
        for above in score.lineage():
            found = within.get(above)
            if found and not any(shared[node] for node in _below(above, found) if node is not found):
                nearest[score] = found
                break
    return nearest


def _below(above: Node, node: Node) -> Iterator[Node]:
    return (one for one in node.lineage() if one.depth > above.depth)


@lru_cache(maxsize=1024)
def _steps(path: str) -> tuple[tuple[str, ...], bool]:
    """JSONPath's `$..`, `[*]` and `[0]` are let through, since people type them from habit."""
    path = _LIST_INDEX.sub("", path).strip()
    steps = tuple("*" if step == "*" else plain(step) for step in path.lstrip("$.").split("."))
    return steps, path.startswith("$.") and not path.startswith("$..")


def _fits(node: Node, steps: Sequence[str], anchored: bool) -> bool:
    if node.depth < len(steps) or (anchored and node.depth > len(steps)):
        return False
    pairs = zip(reversed(steps), node.lineage(), strict=False)
    return all(step == "*" or step in map(plain, one.names) for step, one in pairs)
