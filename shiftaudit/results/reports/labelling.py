"""From reports to a label for each finding."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.results.reports.cues import Stance, on_other_side, stance
from shiftaudit.results.reports.phrases import BUILT_IN, FindingPhrases, built_in_name, literal
from shiftaudit.results.reports.sentences import is_addendum, sentences

UNCERTAIN = -1
MAX_CHARACTERS = 200_000

_LABELS = {Stance.DENIED: 0, Stance.DOUBTED: UNCERTAIN, Stance.AFFIRMED: 1}
_NOT_FINDINGS = re.compile(r"(ab)?normal|positive|negative|(no )?findings?|label|score|")
# A text with none of these is a placeholder or is not English, and its silence on a finding says nothing.
_ENGLISH = re.compile(
    r"\b(?:the|is|are|of|and|with|without|within|clear|lungs?|heart|chest|acute|unremarkable|unchanged|left"
    r"|right|negative|nad|changes?|findings?|abnormalit\w+|disease|mild|small|effusions?|pneumonia"
    r"|cardiomegaly|atelectasis|by|or|at|seen|noted|cardiac|size|opacity|opacities|lobe|ribs?|tubes?|study"
    r"|possible|healed|spine|catheter|scarring|bones?)\b|^(?:no|normal)(?: [a-z]+){0,3}$",
    re.MULTILINE,
)
# Several languages spell "pneumothorax" as English does, and deny it in words of their own.
_FOREIGN = re.compile(
    r"\b(?:keine?n?|ohne|und|der|geen|het|ingen|pas|sans|une|les|sin|del|senza|sem|n\u00e3o)\b"
)
_PLACEHOLDER = re.compile(
    r"\b(?:report (?:is )?(?:pending|to follow)|not (?:yet )?reported|no report|cancell?ed)\b"
)
_STUDY = r"(?:stud(?:y|ies)|exam(?:ination)?|images?|films?|radiographs?|x-?rays?|views?|quality|lungs)"
# What a radiologist could not see is not thereby absent.
_UNREADABLE = re.compile(
    r"\b(?:(?:non-? ?|not |un)diagnostic(?! of| for)|un(?:interpret|read|grad|report)able"
    rf"|(?:inadequate|unsatisfactory|insufficient) (?:{_STUDY}|for (?:interpret|diagnos|report|assess))"
    rf"|{_STUDY} (?:is |are |was |were )?(?:technically )?(?:inadequate|unsatisfactory|insufficient)"
    rf"|{_STUDY} (?:cannot|can ?not|could not) be (?:interpret|assess|evaluat|report|read)"
    r"|technically (?:inadequate|unsatisfactory)|unable to (?:interpret|report)|wrong patient"
    r"|(?:see|refer to) (?:the )?(?:attach|pdf|scanned)|report (?:is )?attached|auto-? ?report"
    r"|(?:not|never) (?:yet )?be(?:en)? (?:formally |routinely )?reported|no (?:formal |radiolog\w+ )+report"
    r"|no images? (?:\w+ )?(?:available|received|submitted|obtained)(?! for compar)|please repeat$)",
    re.MULTILINE,
)


def labels_from_reports(
    texts: Iterable[str | None],
    findings: Sequence[str],
    *,
    phrases: Mapping[str, Sequence[str]] | None = None,
) -> np.ndarray:
    """Label English radiology reports by rules, offline.

    A finding is 1 if any sentence affirms it, -1 if one doubts it and none affirms it, and otherwise 0:
    it is denied, has resolved, belongs to the history, or is not mentioned. A text that is missing, empty
    or not English gives -1 throughout. An addendum or a non-diagnostic study gives -1 for what it omits.

    Args:
        texts: One report for each study.
        findings: The findings to look for. Common ones of the chest have built-in phrases, under their
            usual names. Any other is looked for by its name.
        phrases: For a finding, the words by which reports name it, in place of the built-in ones.

    Returns:
        An array of 1, 0 and -1, with a row for each text and a column for each finding.
    """
    rows = [
        [UNCERTAIN if label is None else label for label in row]
        for row in stated_labels(texts, findings, phrases or {})
    ]
    return np.array(rows, np.int8).reshape(len(rows), len(findings))


def stated_labels(
    texts: Iterable[str | None], findings: Sequence[str], phrases: Mapping[str, Sequence[str]]
) -> list[Sequence[int | None]]:
    """As `labels_from_reports`, with None for a finding that an addendum leaves as it was."""
    if isinstance(texts, str | bytes) or isinstance(findings, str):
        raise ShiftAuditError("Give the reports and the findings as lists, even if there is only one.")
    own = {_spelt(finding): words for finding, words in phrases.items()}
    patterns = [_phrases_of(finding, own).pattern for finding in findings]
    return [_label(text, patterns) for text in texts]


def _spelt(finding: str) -> str:
    return built_in_name(finding) or " ".join(re.findall(r"[^\W_]+", finding.lower()))


def _phrases_of(finding: str, own: Mapping[str, Sequence[str]]) -> FindingPhrases:
    name = _spelt(finding)
    if name in own:
        words = own[name]
        return literal([words] if isinstance(words, str) else words)
    if _NOT_FINDINGS.fullmatch(name):
        raise ShiftAuditError("A finding's name says nothing of what to look for; give it phrases.", finding)
    return BUILT_IN.get(name) or literal([name])


def _label(text: object, patterns: Sequence[re.Pattern[str]]) -> Sequence[int | None]:
    if isinstance(text, bytes):
        raise ShiftAuditError("A report is bytes, not text; decode it first.")
    if isinstance(text, str) and len(text) > MAX_CHARACTERS:
        raise ShiftAuditError(f"A report is past the limit of {MAX_CHARACTERS:,} characters; check the text.")
    described = "\n".join(sentences(text)) if isinstance(text, str) else ""
    stances = [_highest_stance(described, pattern) for pattern in patterns]
    if len(_FOREIGN.findall(described)) > len(english := _ENGLISH.findall(described)):
        return [UNCERTAIN] * len(patterns)
    if isinstance(text, str) and is_addendum(text):
        return [None if one is None else _LABELS[one] for one in stances]
    if all(one is None for one in stances) and (not english or _PLACEHOLDER.search(described)):
        return [UNCERTAIN] * len(patterns)
    unmentioned = UNCERTAIN if _UNREADABLE.search(described) else 0
    return [unmentioned if one is None else _LABELS[one] for one in stances]


def _highest_stance(lines: str, pattern: re.Pattern[str]) -> Stance | None:
    """Over the mentions in a text that has a sentence on each line. None if there is no mention."""
    highest = None
    for mention in pattern.finditer(lines):
        if mention.lastgroup in ("says", "hints"):
            start = lines.rfind("\n", 0, mention.start()) + 1
            end = lines.find("\n", mention.end())
            said = stance(
                lines[start : end if end >= 0 else None], mention.start() - start, mention.end() - start
            )
            said = said or on_other_side(lines, mention.end())
            said = min(said, Stance.DOUBTED) if mention["hints"] else said
            if (highest := max(said, highest or Stance.DENIED)) == Stance.AFFIRMED:
                break
    return highest
