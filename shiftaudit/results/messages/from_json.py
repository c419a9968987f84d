"""JSON, as one object, a list of them, or one on each line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.messages.tree import FAILURE, Message, Node, plain
from shiftaudit.results.words import NO, YES, is_missing

_USUAL = {
    "accession_number": ("accession number", "accession", "accession no", "accession id"),
    "study_instance_uid": ("study instance uid", "study uid", "study iuid"),
    "sop_instance_uid": (
        *("sop instance uid", "sop instance uids", "sop uid", "image uid", "image uids"),
        *("image instance uid", "image instance uids"),
    ),
    # Never `confidence`: products that send it beside a probability mean something else by it.
    "score": ("probability", "score", "raw score"),
    "finding": ("finding", "finding name", "label", "name"),
    "threshold": ("threshold", "operating point", "cutoff"),
    "status": ("result", "outcome", "classification", "prediction", "status"),
    # Never a bare `version`, which is as often that of the message's own layout.
    "version": ("algorithm version", "model version", "algorithm.version", "model.version"),
    "time": ("result time", "stop time", "end time", "completed at", "finished at", "timestamp"),
    "text": ("report", "report text"),
}
_SENDERS = ("vendor", "product", "product name", "algorithm", "algorithm name", "model", "model name")
_SPACE, _OBJECT_LINE = re.compile(r"\s*"), re.compile(r"^\{.+\}\r?$", re.MULTILINE)
_MOST_ERRORS = 100
"""In one file. The parser counts the lines before each, which would be slow without a limit."""
_MALFORMED = (
    "A JSON message is cut short or malformed, as by a comment or a trailing comma; have it sent again."
)
# Numbers stay text, so that a long accession number is not rounded and version 2.10 is not 2.1.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)


def json_documents(text: str) -> Iterator[Any]:
    """Each top-level object of a file, or the error in its place. A bad line costs no other line."""
    place = errors = 0
    while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, place = _DECODER.raw_decode(text, place)
        except (ValueError, RecursionError):
            document = ShiftAuditError(_MALFORMED)
            errors += 1
            following = errors < _MOST_ERRORS and text[place] == "{" and _OBJECT_LINE.search(text, place + 1)
            place = following.start() if following else len(text)
        yield from document if isinstance(document, list) else [document]


def json_message(document: Any) -> Message:
    """One object as a tree."""
    if isinstance(document, ShiftAuditError):
        raise document
    message = Message("JSON", _USUAL)
    if isinstance(document, dict):
        _add_members(message, message.root, document)
        if _has_failed(document):
            message.add(message.root, [FAILURE], "failed")
    message.sender_names = [node.value for name in _SENDERS for node in message.find(name)]
    return message


def _has_failed(document: dict[str, Any]) -> bool:
    """A product that fails may still fill in a score of 0."""
    said = {
        plain(name): str("no" if value is False else value or "").casefold()
        for name, value in document.items()
    }
    errors = {said.get(name, "") for name in ("error", "errormessage")} - NO - {"none", "ok", "no error"}
    return said.get("success") in NO or (said.get("success") not in YES and not all(map(is_missing, errors)))


def _add_members(message: Message, parent: Node, members: dict[str, Any]) -> None:
    for name, member in members.items():
        pending = [member]
        while pending:
            value = pending.pop()
            if isinstance(value, list):
                pending.extend(reversed(value))
                continue
            node = message.add(parent, [name], "" if value is None or isinstance(value, dict) else str(value))
            node.listed = isinstance(member, list)
            if isinstance(value, dict):
                _add_members(message, node, value)
