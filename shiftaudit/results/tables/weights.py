"""Tell sampling weights from the patients' own, which a column of the same name may hold."""

from collections.abc import Collection

from shiftaudit.assumptions import Assumptions, question
from shiftaudit.results.tables.cells import BadCell, number, numbers
from shiftaudit.results.tables.columns import Kind, Sheet
from shiftaudit.results.words import is_missing

ADULT_WEIGHTS = (25, 500)
"""In kilograms or pounds."""
MOST_STRATA = 6


def is_review_sample(sheet: Sheet) -> bool:
    """Whether `shiftaudit review` wrote the sheet, or the user says that it holds a weighted sample."""
    return bool({"find_in_pacs", "sampling_weight"} & sheet.columns.keys()) or "weight" in sheet.mapped


def sampling_weights(sheet: Sheet, assume: Assumptions, notices: list[str]) -> list[float | None]:
    """Each row's sampling weight, or an empty list if the sheet has none. Adds to `notices`."""
    name = "sampling_weight" if "sampling_weight" in sheet.columns else "weight"
    if name not in sheet.columns:
        return []
    if not is_review_sample(sheet) and assume.weight != "sampling":
        if assume.weight == "ignore":
            return []
        if _are_body_weights([text for text in sheet.columns[name] if not is_missing(text)]):
            notices.append(
                "The weight column holds body weights, and was ignored. "
                "If they are sampling weights, use --assume weight=sampling."
            )
            return []
    return sheet.read(Kind.LABELS, name, _weights)


def _are_body_weights(texts: list[str]) -> bool:
    """A sample has a few strata, each with one weight. Where neither that nor a body fits, ask."""
    values = {number(text) for text in texts}
    if None in values:  # Such as 72 kg. A slip among sampling weights is named when they are read.
        return any(text.casefold().endswith(("kg", "lb", "lbs")) for text in texts)
    if len(values) <= 1:  # Equal weights change nothing.
        return False
    bodily = all(value and ADULT_WEIGHTS[0] <= value <= ADULT_WEIGHTS[1] for value in values)
    strata = len(values) <= min(MOST_STRATA, len(texts) / 2) or (len(values) == 2 and not bodily)
    if bodily == strata:
        raise question(
            "The weight column of the labels table could hold sampling weights or body weights",
            "weight",
            ("sampling", "ignore"),
        )
    return bodily


def _weights(texts: Collection[str]) -> dict[str, float]:
    weights = numbers(texts)
    for text, weight in weights.items():
        if weight <= 0:
            raise BadCell(text, "is a sampling weight, which must be above 0; correct it")
    return weights
