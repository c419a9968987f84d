"""Counts so small that they describe a person, and are in no form of any report."""

from collections.abc import Mapping

SMALLEST_CELL = 10


def withhold(images: Mapping[str, int], patients: Mapping[str, int] | None = None) -> dict[str, int | None]:
    """Hide small counts, and then the next smallest until the total no longer gives them away.

    Args:
        images: The count of each category.
        patients: How many patients those images are of, which is what decides. By default, as many.

    Returns:
        Each category's count, or None. Empty if all are hidden, since their names alone would tell.
    """
    sizes = patients or images
    ascending = sorted((name for name in images if images[name]), key=lambda name: (sizes[name], name))
    hidden = sum(sizes[name] < SMALLEST_CELL for name in ascending)
    while 0 < hidden < len(ascending) and (
        hidden < 2 or sum(sizes[name] for name in ascending[:hidden]) < SMALLEST_CELL
    ):
        hidden += 1
    if hidden == len(ascending):
        return {}
    return {name: None if name in ascending[:hidden] else images[name] for name in sorted(ascending)}
