"""HL7 v2 observation messages (ORU, MDM), alone or in batches."""

import base64
import re
from collections.abc import Iterator
from typing import Any

import hl7

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.decoding import decoded
from shiftaudit.results.messages.tree import FAILURE, MAX_VALUES, Message, Node, NotAResult

_USUAL = {
    "accession_number": ("IPC-1", "OBR-3", "OBR-18", "ORC-3"),
    "study_instance_uid": ("ZDS-1", "IPC-3", "110180", "113014", "study instance uid", "study uid"),
    "sop_instance_uid": ("sop instance uid",),
    "score": ("111047", "111013", "111012"),
    "status": ("cannot be obtained",),
    "version": ("111003", "algorithm version", "model version"),
    "time": ("OBR-22", "MSH-7"),
}
_KEPT = ("MSH", "ORC", "OBR", "IPC", "OBX", "NTE", "TXA")
"""With the local Z segments. Those that describe the patient are never read."""
_WITHDRAWN, _UNOBTAINABLE = {"D", "W"}, "X"  # Of OBX-11 and OBR-25: HL7 tables 0085 and 0123.
_SEGMENT = re.compile(r"[A-Z][A-Z\d]{2}(\W|$)")
_ESCAPE = r"([FSTREHN]|X(?:[\dA-Fa-f]{2})+|\.(?:br|sp|fi|nf|in|ti|sk|ce))[ +\-\d]*"
_BASE64 = re.compile(r"[A-Za-z\d+/]{24,}={0,2}")


def hl7_texts(text: str) -> Iterator[str]:
    """Each message of a file, without batch headers or the bytes that frame it on a network."""
    lines: list[str] = []
    for line in re.split(r"[\r\n\x0b\x1c]+", text):
        if line.lstrip().startswith(("MSH", "FHS", "BHS", "BTS", "FTS")) and _SEGMENT.match(line.lstrip()):
            if lines:
                yield "".join(lines)
            lines = [line.lstrip()] if line.lstrip().startswith("MSH") else []
        elif lines and line[3:4] == lines[0][3:4] and _SEGMENT.match(line):
            lines.append(f"\r{line}")
        elif lines and line.strip():  # A report's own line break, which its sender did not escape.
            lines.append(f"\n{line}")
    if lines:
        yield "".join(lines)


def hl7_message(text: str) -> Message:
    """One message as a tree: a node for each order, which holds its segments and observations."""
    if sum(map(text.count, {*text[3:6], "&", "\r", "\n"})) > MAX_VALUES:
        raise ShiftAuditError(f"A message is past the limit of {MAX_VALUES:,} values; split it.")
    try:
        parsed = hl7.parse(text)
        if not (kind := parsed["MSH.9"]):
            raise ValueError
    except (hl7.HL7Exception, AssertionError, LookupError, ValueError):
        raise ShiftAuditError("An HL7 message is cut short or malformed; have it sent again.") from None
    if kind not in ("ORU", "MDM", "OUL"):
        raise NotAResult("An HL7 message that holds no observations, such as an order or an acknowledgement.")
    message = Message("HL7", _USUAL)
    order, seen, groups = message.root, set[str](), dict[tuple[Node, str], Node]()
    for segment in parsed:
        name = str(segment[0])
        if name in ("ORC", "OBR") and (not seen or seen & {name, "OBR"}):
            order, seen = message.add(message.root, ["order"]), set()
        if name in ("ORC", "OBR"):
            seen.add(name)
        if name == "OBR" and _part(segment, 25) == _UNOBTAINABLE:
            message.add(order, [FAILURE], "failed")
        if name == "OBX":
            if (sub_id := _part(segment, 4)) and (order, sub_id) not in groups:
                groups[order, sub_id] = message.add(order, ["group"])
            _add_observation(message, groups.get((order, sub_id), order), segment)
        elif name in _KEPT or name.startswith("Z"):
            _add_fields(message, order, segment)
    message.sender = _part(parsed[0], 3)
    message.sender_names = [node.value for path in ("MSH-3", "OBR-4.*") for node in message.find(path)]
    return message


def _add_observation(message: Message, parent: Node, segment: Any) -> None:
    kind, state = _part(segment, 2), _part(segment, 11)
    if state in _WITHDRAWN:
        return
    code, meaning = _part(segment, 3), _part(segment, 3, 2)
    node = message.add(parent, [meaning or code, code])
    node.percent = (_part(segment, 6) or _part(segment, 6, 2)).casefold() in ("%", "percent")
    _add_fields(message, node, segment)
    if state == _UNOBTAINABLE:
        message.add(node, ["cannot be obtained"], "failed")
    elif kind in ("CE", "CWE", "CNE"):
        node.code, node.value = _part(segment, 5), _part(segment, 5, 2) or _part(segment, 5)
    elif kind == "SN":
        node.value = _part(segment, 5).strip("=") + _part(segment, 5, 2)
    elif kind in ("TX", "FT", "ST", "ED") and len(segment) > 5:
        lines = (_document(segment, item) if kind == "ED" else _text(segment, item) for item in segment[5])
        node.value = "\n".join(lines).strip()
        message.add_statements(node)
    else:
        node.value = _part(segment, 5)


def _add_fields(message: Message, parent: Node, segment: Any) -> None:
    name = str(segment[0])
    for number in range(3 if name == "MSH" else 1, len(segment)):
        if not any(components := _components(segment, number)):
            continue
        node = message.add(parent, [f"{name}-{number}"], components[0])
        node.percent = parent.percent
        for place, component in enumerate(components, 1):
            if component:
                message.add(node, [str(place)], component)


def _components(segment: Any, number: int) -> list[str]:
    """Of a field's first repetition, each by its first subcomponent."""
    first = segment[number][0] if number < len(segment) else ""
    parts = [first] if isinstance(first, str) else [one if isinstance(one, str) else one[0] for one in first]
    return ["" if part == '""' else _unescape(segment, part).strip() for part in parts]


def _part(segment: Any, number: int, component: int = 1) -> str:
    return "".join(_components(segment, number)[component - 1 : component])


def _text(segment: Any, repetition: Any) -> str:
    text = _unescape(segment, str(repetition))
    if _BASE64.fullmatch(text) and len(text) % 4 == 0:  # Some senders encode text without saying so.
        plain = base64.b64decode(text)
        return decoded(plain) or text if b" " in plain else text
    return text


def _document(segment: Any, repetition: Any) -> str:
    """Encapsulated data is source ^ type ^ subtype ^ encoding ^ data. Only text is of use."""
    *kinds, data = _unescape(segment, str(repetition)).split(segment.separators[3], 4)
    if "base64" not in map(str.casefold, kinds):
        return data
    try:
        content = base64.b64decode(data + "==")
    except ValueError:
        raise ShiftAuditError("An HL7 message holds damaged Base64; have it sent again.") from None
    return "" if content.startswith((b"%PDF", b"{\\rtf", b"\x89PNG", b"\xff\xd8")) else decoded(content) or ""


def _unescape(segment: Any, text: str) -> str:
    """The library gets only sound escapes: it logs the text of others, and repeats spaces without limit."""
    if (mark := segment.esc) not in text:
        return text
    escape = re.escape(mark) + _ESCAPE + re.escape(mark)
    return re.sub(escape, lambda m: hl7.util.unescape(segment, mark + m[1] + mark, {"H": "", "N": ""}), text)
