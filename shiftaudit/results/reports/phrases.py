"""The words by which English reports name common findings of the chest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from shiftaudit.errors import ShiftAuditError


@dataclass(frozen=True)
class FindingPhrases:
    """Regular expressions over a sentence in small letters."""

    says: str
    unless: str = ""
    """Longer phrases that hold the same words and mean something else."""
    names: str = ""
    """What else a product may call the finding, parted by commas."""
    hints: str = ""
    """Phrases by which a radiologist stops short of naming the finding."""

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """A match names the finding only where its group `says` or `hints` took part."""
        unless, hints = self.unless or "(?!)", self.hints or "(?!)"
        return re.compile(rf"\b(?:{unless}|(?P<says>{self.says})|(?P<hints>{hints}))\b")


def _within(words: int) -> str:
    return rf"(?:[ -]\w+){{0,{words}}}?[ -]"


_HEART = r"(?:heart|cardiac|cardio-?mediastinal|cardiopericardial|cardiothoracic ratio)"
_BEFORE_SIZE = r"(?: (?!normal|unremarkable|with|by\b|mediastin|pulmonary|aort|hil|thyroid)[\w-]+:?){0,7}?:? "

BUILT_IN = {
    "atelectasis": FindingPhrases(
        rf"atelecta\w+|(?:lobe|lobar|lung|segmental|basal) collapse|collapsed?{_within(6)}(?:lobe|lung)s?"
        r"|(?:lobe|lung) (?:is|has) collapsed|collapse(?=/| and consolidation)|(?<=/)collapse",
        names="pulmonary atelectasis, collapse",
    ),
    "cardiomegaly": FindingPhrases(
        rf"cardiomegaly|{_HEART}{_BEFORE_SIZE}(?:enlarged|enlargement|large(?! \w*(?:hiat|pleur|effus)))"
        rf"|(?:enlarged|enlargement of(?: the)?|large) {_HEART}|heart size(?: is|:)?(?: \w+ly)? increased",
        hints=r"borderline (?:heart|cardiac) size|heart(?: size)?(?: is)? borderline"
        r"|heart [\w ]{0,40}normal (?:or|to) \w+ly enlarged",
        names="enlarged heart, cardiac enlargement, enlarged cardiac silhouette",
    ),
    "consolidation": FindingPhrases(r"consolidat\w+", names="lung consolidation"),
    "edema": FindingPhrases(
        r"o?edema",
        r"(?:soft[ -]tissue|subcutaneous|wall|laryngeal|leg|peripheral|extremity|marrow) o?edema",
        "oedema, pulmonary edema, pulmonary oedema, lung edema",
    ),
    "effusion": FindingPhrases(
        r"effusions?|pleural (?:fluid|collections?)|h(?:ydro|a?emo)(?:pneumo)?thorax"
        r"|fluid (?:in|within) the (?:\w+ ){0,2}(?:pleural|fissure)",
        r"(?:pericardial|joint|knee|elbow|shoulder) effusions?",
        "pleural effusion, pleural fluid",
    ),
    "emphysema": FindingPhrases(
        r"emphysema(?:tous)?", r"(?:subcutaneous|surgical|soft[ -]tissue|mediastinal|wall) emphysema"
    ),
    "fibrosis": FindingPhrases(
        r"fibros[ie]s|fibrotic", r"cystic fibrosis", "pulmonary fibrosis, lung fibrosis"
    ),
    "fracture": FindingPhrases(
        r"fractur\w+",
        rf"(?:wires?|leads?|catheters?|sutures?){_within(3)}fractur\w+"
        rf"|fractur\w+{_within(5)}(?:wires?|leads?|catheters?|sutures?)",
        "bone fracture, fractures bone",
    ),
    "hernia": FindingPhrases(r"hernias?", names="hiatal hernia, hiatus hernia"),
    "infiltration": FindingPhrases(r"infiltrat\w+", names="infiltrate"),
    "mass": FindingPhrases(r"mass(?:es)?|tumou?rs?", r"mass effect|body mass", "lung mass, pulmonary mass"),
    "nodule": FindingPhrases(
        r"(?:micro)?nodules?",
        r"(?:thyroid|skin|breast) nodules?",
        "lung nodule, pulmonary nodule",
        hints=r"nodular (?:densit|opacit|lesio)\w+",
    ),
    "opacity": FindingPhrases(
        r"opacit(?:y|ies)|opacification|air ?space disease|consolidat\w+|infiltrat\w+",
        names="lung opacity, airspace opacity",
    ),
    "pleural_thickening": FindingPhrases(
        r"pleural (?:\w+ )?(?:thickening|plaques?)|thicken\w+ (?:of the )?pleura"
    ),
    "pneumomediastinum": FindingPhrases(r"pneumomediastinum|mediastinal (?:air|gas|emphysema)"),
    "pneumonia": FindingPhrases(
        r"(?:broncho)?pneumonias?|pneumonic|infectious process|(?:chest|lung) infection"
    ),
    "pneumoperitoneum": FindingPhrases(
        r"pneumoperitoneum|free (?:\w+ )?(?:air|gas)|(?:intraperitoneal|subdiaphragmatic) (?:air|gas)",
        names="free air",
    ),
    "pneumothorax": FindingPhrases(r"(?:hydro|ha?emo)?pneumothora(?:x|ces|xes)|ptx|pleural air", names="ptx"),
    "tuberculosis": FindingPhrases(r"tuberculo(?:sis|us)|tb", names="tb"),
}
BUILT_IN["nodule_or_mass"] = FindingPhrases(
    f"{BUILT_IN['nodule'].says}|{BUILT_IN['mass'].says}",
    f"{BUILT_IN['nodule'].unless}|{BUILT_IN['mass'].unless}",
    "nodule mass, mass nodule, lung lesion",
    BUILT_IN["nodule"].hints,
)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()).removesuffix("s")


_NAMES = {
    _bare(name): finding
    for finding, phrases in BUILT_IN.items()
    for name in filter(None, (finding, *phrases.names.split(",")))
}


def built_in_name(finding: str) -> str | None:
    """Our name for a finding that has built-in phrases: `effusion` for `Pleural Effusions`."""
    return _NAMES.get(_bare(finding))


def literal(phrases: Sequence[str]) -> FindingPhrases:
    """A user's phrases, as plain words, with or without hyphens, and in the plural too."""
    words = [re.findall(r"[^\W_]+", phrase.lower()) for phrase in phrases]
    if not words or not all(words):
        raise ShiftAuditError("A finding has no phrase, or an empty one; give it the words that reports use.")
    singular = (r"\W{0,3}".join(phrase) for phrase in words)
    return FindingPhrases("|".join(re.sub(r"y$", "(?:y|ies)", phrase) + "(?:e?s)?" for phrase in singular))
