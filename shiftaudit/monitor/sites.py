"""A site's finding, which tells a changed mix of scanners from a changed scanner."""

from collections.abc import Mapping, Sequence, Set

import numpy as np

from shiftaudit.report.model import Cause, Entry, Explanation, Test
from shiftaudit.stats.volumes import MixChange, mix_change

_LEVELS = ("alarm", "ongoing", "watch", "clear", "waiting")
_NEGLIGIBLE_MOVE = 0.1
MIX = "scanner mix"


def site_entries(
    site: str,
    entries: Sequence[Entry],
    counts: Mapping[str, int],
    usual: Mapping[str, np.ndarray],
    level: float,
) -> list[Entry]:
    """One entry for each label, from the entries of the site's scanners and their images this week."""
    scanners = sorted({entry.name for entry in entries})
    mix = mix_change(
        np.array([counts.get(name, 0) for name in scanners]),
        [usual.get(name, np.array([])) for name in scanners],
    )
    labels = list(dict.fromkeys(entry.label for entry in entries if entry.reference)) or [None]
    return [
        _site_entry(site, label, [e for e in entries if e.label in (label, None)], scanners, mix, level)
        for label in labels
    ]


def _site_entry(
    site: str,
    label: str | None,
    entries: Sequence[Entry],
    scanners: Sequence[str],
    mix: MixChange,
    level: float,
) -> Entry:
    worst = min((entry.level for entry in entries), key=_LEVELS.index)
    urgent = ("alarm", "ongoing") if worst in ("alarm", "ongoing") else (worst,)
    leading = [entry for entry in entries if entry.level in urgent]
    changed = [entry for entry in leading if entry.verdict not in ("none", "insufficient_data")]
    verdicts, causes = {entry.verdict for entry in changed}, []
    rule = (
        f"Changed against its own baseline: {', '.join(e.name for e in changed)}."
        if changed
        else "No scanner changed."
    )
    if worst == "waiting":
        rule = "No scanner could be tested this week."

    if mix.p_value < level and mix.moved >= _NEGLIGIBLE_MOVE:
        most = int(np.argmax(mix.after - mix.before))
        before, after = (f"{scanners[most]} in {shares[most]:.0%}" for shares in (mix.before, mix.after))
        causes = [
            Cause(
                name=MIX,
                kind="acquisition",
                before=before,
                after=after,
                p_value=mix.p_value,
                effect_size=mix.moved,
            )
        ]
        verdicts = (verdicts if worst in ("alarm", "ongoing") else set()) | {"covariate"}
        worst, rule = (
            "alarm",
            f"{rule} The mix of scanners changed: {mix.moved:.0%} of images went to other scanners.",
        )
    elif len(scanners) > 1:
        rule += " The mix of scanners is as usual."

    return Entry.model_validate(
        {
            "scope": "site",
            "name": site,
            "label": label,
            "verdict": _joint(verdicts) or ("insufficient_data" if worst == "waiting" else "none"),
            "level": worst,
            "rule": rule,
            "compared_with": "Each scanner's own baseline",
            "negligible": bool(changed) and not causes and all(entry.negligible for entry in changed),
            "onset": min((entry.onset for entry in changed if entry.onset), default=None),
            "notices": [f"Not tested: {e.name}." for e in entries if e.level == "waiting" != worst],
            "tests": [
                Test(
                    name=MIX, question="Did the mix of scanners change?", p_value=mix.p_value, threshold=level
                )
            ]
            * (len(scanners) > 1),
            "explanation": Explanation(origin="acquisition", causes=causes) if causes else None,
        }
    )


def _joint(verdicts: Set[str]) -> str | None:
    if {"prevalence", "covariate"} <= verdicts:
        return "mixed"
    return next(
        (v for v in ("mixed", "covariate", "outputs", "undetermined", "prevalence") if v in verdicts), None
    )
