"""What an operator should know about a workspace, though it is no alarm."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta

from shiftaudit.store import Snapshot
from shiftaudit.store.scanners import idle_aliases


def unaudited_images(days: Mapping[date | None, int], first: date | None, today: date) -> Iterator[str]:
    """`days` counts the images by their date, and `first` is the first day of any baseline."""
    if undated := days.get(None):
        yield f"{undated:,} images have no acquisition date, and are in no week."
    dated = {day: count for day, count in days.items() if day}
    early = [day for day in dated if first and day < first]
    late = [day for day in dated if day > today + timedelta(days=1)]
    for odd, when in ((early, "before the first baseline"), (late, "in the future")):
        if odd:
            yield (
                f"{sum(dated[day] for day in odd):,} images are dated {when} "
                f"({min(odd):%Y-%m} to {max(odd):%Y-%m}), "
                "and are in no audit. If that is unexpected, check their scanner's clock."
            )


def plan_mistakes(snapshot: Snapshot) -> Iterator[str]:
    """For the operator's terminal only: an alias may hold a person's name."""
    for alias in idle_aliases(snapshot.origins, snapshot.store.plan.aliases):
        yield f'The alias "{alias}" matches no site and no scanner; check its spelling.'
