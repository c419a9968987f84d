"""Which of a network's outputs holds the scores, and which the features."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from shiftaudit.errors import ShiftAuditError

_SURELY_SCORES = re.compile(r"logits?|probs?|probabilit(y|ies)|scores?", re.IGNORECASE)
_PERHAPS_SCORES = re.compile(r"(?!aux).*(logit|prob|score|pred|out|softmax|sigmoid)", re.IGNORECASE)


class Output(NamedTuple):
    """`name` is empty where the network gives none."""

    name: str
    is_float: bool


def place_of_scores(outputs: Sequence[Output], wanted: str | int | None) -> int:
    """The one that model.toml names, or else the first, unless its name or its type says otherwise."""
    names = [output.name for output in outputs]
    choices = ", ".join(f'"{name}"' if name else str(place) for place, name in enumerate(names))
    place = names.index(wanted) if isinstance(wanted, str) and wanted in names else wanted or 0
    if isinstance(place, str) or place >= len(outputs):
        raise ShiftAuditError(f"The model has no such output; set `output` to one of {choices}.")
    if not any(output.is_float for output in outputs):
        raise ShiftAuditError("The model gives whole numbers and no scores; export it without its argmax.")
    outranked = any(map(_SURELY_SCORES.fullmatch, names)) and not _PERHAPS_SCORES.match(names[0])
    if not outputs[place].is_float or (wanted is None and outranked):
        raise ShiftAuditError(
            f"Output {place} of the model does not seem to hold its scores; "
            f"set `output` to the one that does, among {choices}."
        )
    return place


def place_of_features(outputs: Sequence[Output], wanted: str | int | None) -> int:
    """An exported graph cannot be cut short, so it gives them beside its scores."""
    scores = place_of_scores(outputs, wanted)
    for place, output in enumerate(outputs):
        if place != scores and output.is_float:
            return place
    raise ShiftAuditError("To be the encoder, this model must give its features as a second output.")
