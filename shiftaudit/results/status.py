"""What became of an image at a product: a score, or one of the four reasons why there is none."""

from enum import StrEnum

from shiftaudit.results.words import slug


class ResultStatus(StrEnum):
    SCORED = "scored"
    NEGATIVE = "negative"
    """The product looked, found nothing, and gave no number."""
    FAILED = "failed"
    """The product tried, and could not give an answer."""
    OUT_OF_SCOPE = "out_of_scope"
    """The product declined the image, as one that it is not meant for."""
    NOT_ARRIVED = "not_arrived"
    """Nothing has been heard about the image. It is the absence of a row, so it is never stored."""


_FLAGGED = ("abnormal", "positive", "flagged", "suspicious", "detected")
_WORDS = {
    ResultStatus.SCORED: ", ".join((*_FLAGGED, "scored, doubt, doubtful, borderline")),
    ResultStatus.NEGATIVE: (
        "negative, normal, no finding, no findings, nothing found, not detected, none detected, unflagged, "
        "below threshold"
    ),
    ResultStatus.FAILED: (
        "failed, failure, fail, error, timeout, timed out, aborted, crashed, unknown, no result, "
        "not processed, unprocessable, unreadable, ungradable, processing error, processing failed, "
        "analysis failed"
    ),
    ResultStatus.OUT_OF_SCOPE: (
        "out of scope, not applicable, unsupported, not supported, ineligible, not eligible, excluded, "
        "rejected, skipped, not attempted"
    ),
    ResultStatus.NOT_ARRIVED: "not arrived, pending, queued, waiting, processing, running, in progress",
}
_STATUSES = {word.replace(" ", ""): status for status, words in _WORDS.items() for word in words.split(", ")}


def status_of(word: str) -> ResultStatus | None:
    """The status that a product's word stands for, whatever its letter case and punctuation.

    Args:
        word: A value such as `failed` or `OUT_OF_SCOPE`.

    Returns:
        None if the word is not one that is known.
    """
    return _STATUSES.get(_bare(word))


def flag_of(word: str) -> bool | None:
    """True for a word such as `abnormal`, False for one such as `normal`, and None for any other."""
    return False if status_of(word) == ResultStatus.NEGATIVE else _bare(word) in _FLAGGED or None


def _bare(word: str) -> str:
    return slug(word).replace("_", "")
