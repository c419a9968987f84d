"""A file of any form, through a mapping, to results or reports."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Rejection
from shiftaudit.imaging.dicom import is_dicom
from shiftaudit.mappings import Reports, Results
from shiftaudit.results.decoding import decoded
from shiftaudit.results.messages.cases import cases_in
from shiftaudit.results.messages.from_hl7 import hl7_message, hl7_texts
from shiftaudit.results.messages.from_json import json_documents, json_message
from shiftaudit.results.messages.from_sr import sr_message
from shiftaudit.results.messages.scoring import is_result, results_in
from shiftaudit.results.messages.tree import Message, NotAResult
from shiftaudit.results.result import RadiologyReport, Result, joined

MAX_BYTES = 32 << 20
_TOO_LARGE = f"A file of messages is past the limit of {MAX_BYTES >> 20} MB; split it."
_START, _FILE_META = 132, 1024
_SR_CLASSES = b"1.2.840.10008.5.1.4.1.1.88."
Row = TypeVar("Row")


def is_message_file(path: Path) -> bool:
    """Whether a file is DICOM SR, JSON or HL7, by its name or else by its first bytes."""
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson", ".hl7"):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(_FILE_META)
    except OSError:
        start = b""
    return _SR_CLASSES in start if is_dicom(start) else bool(_form(start))


def load(path: Path) -> bytes:
    """A file's bytes, but no more of them than it takes to see that it is past the limit."""
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_BYTES) + 1)


def read_results(content: bytes, mapping: Results) -> list[Result | Rejection]:
    """The results in one file, and why each other message in it gave none. No file makes this raise.

    Args:
        content: A DICOM SR, JSON or HL7 v2 file.
        mapping: Where the product puts each part of a result.
    """
    rows = list(each_message(content, partial(results_in, mapping=mapping)))
    rejections = [row for row in rows if isinstance(row, Rejection)]
    return [*joined(row for row in rows if isinstance(row, Result)), *rejections]


def read_reports(
    content: bytes, mapping: Reports, products: Sequence[Results] = ()
) -> list[RadiologyReport | Rejection]:
    """The radiologists' reports in one file, as `read_results` gives results, but not `products`' own."""

    def reports_in(message: Message) -> Iterator[RadiologyReport]:
        if any(is_result(message, product) for product in (Results(), *products)):
            raise NotAResult("An AI product's result, which is no label.")
        for case in cases_in(message, mapping):
            if not (text := case.text()):
                raise NotAResult("A message with no report text. A report in PDF or RTF is not read.")
            yield RadiologyReport(**case.about(), text=text)

    return list(each_message(content, reports_in))


def fields_of(content: bytes) -> dict[str, str]:
    """The path of each field in a file's first message, with its first value."""
    fields: dict[str, str] = {}
    for message in islice(each_message(content, lambda message: iter([message])), 1):
        for node in message.nodes if isinstance(message, Message) else ():
            if node.value:
                fields.setdefault(node.path, node.value)
    return fields


def each_message(content: bytes, read: Callable[[Message], Iterator[Row]]) -> Iterator[Row | Rejection]:
    """What `read` finds in each message of a file. A bad message does not cost those around it."""
    try:
        for parse in _parsers(content):
            try:
                yield from read(parse())
            except ShiftAuditError as error:
                yield _rejection(error)
    except ShiftAuditError as error:
        yield _rejection(error)


def _rejection(error: ShiftAuditError) -> Rejection:
    return Rejection("skipped" if isinstance(error, NotAResult) else "broken", str(error))


def _parsers(content: bytes) -> Iterator[Callable[[], Message]]:
    if len(content) > MAX_BYTES:
        raise ShiftAuditError(_TOO_LARGE)
    match _form(content[:_START]):
        case "SR":
            yield partial(sr_message, content)
        case "JSON":
            yield from (partial(json_message, one) for one in json_documents(_text(content)))
        case "HL7":
            yield from (partial(hl7_message, one) for one in hl7_texts(_text(content)))
        case _:
            raise ShiftAuditError(
                "A file is empty, or does not start as DICOM SR, JSON or HL7 does; remove any text before "
                "the message, or have it sent again."
            )


def _form(start: bytes) -> str | None:
    if is_dicom(start):
        return "SR"
    # Without the byte-order mark, the zeros of UTF-16 and the byte that frames HL7 on a network.
    start = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff\x0b \t\r\n")
    if start.startswith((b"MSH", b"FHS", b"BHS")) and not start[3:4].isalnum():
        return "HL7"
    opening = b"".join(start.split())[:2]
    return "JSON" if opening in (b'{"', b"{}", b"[{", b"[]") else None


def _text(content: bytes) -> str:
    if (text := decoded(content)) is None:
        raise ShiftAuditError("A file of messages is not text; have it sent in UTF-8.")
    return text
