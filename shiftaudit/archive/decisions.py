"""A decision of the ledger in one line, without who made it."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from shiftaudit.report import formats as f


def describe(kind: str, said: Mapping[str, Any]) -> str:
    scanner = f.name(str(said.get("scanner")))
    match kind:
        case "plan":
            return f"Monitoring plan {said['sha256'][:12]} adopted."
        case "sign-off":
            return f"Sign-off on {said['report']} ({said['meaning']}): {f.sentence(said['decision'])}"
        case "amendment":
            return (
                f"Baseline of {scanner} amended to {f.count(said['images'], 'image')} "
                f"({said['sha256'][:12]}), after a change of the plan or a correction."
            )
        case "baseline":
            period = f.days(date.fromisoformat(said["first_day"]), date.fromisoformat(said["last_day"]))
            what = f"Baseline of {scanner} set ({period})"
        case "withdrawal":
            what = f"Withdrew {said['what']}"
        case "retirement":
            product = said["product"] and f"the product {said['product']}"
            what = f"Retired {' on '.join(filter(None, [product, said['scanner'] and scanner]))}"
        case "erasure":
            what = f"Erased one patient, with {f.count(said['images'], 'image')}"
        case _:
            return " ".join(
                [f"Accepted that the store has lost data: {f.sentence(said['reason'])}", *loss(said)]
            )
    return f"{what}: {f.sentence(said['reason'])}"


def loss(said: Mapping[str, Any]) -> list[str]:
    """What an accepted loss took, and what became of the decisions among it."""
    titles = {"lost": "Lost", "restored": "Restored from spare copies", "to_repeat": "To be decided again"}
    return [f"{title}: {'; '.join(said[part])}." for part, title in titles.items() if said.get(part)]
