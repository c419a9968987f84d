"""Whether a sentence affirms, denies or doubts a finding that it names.

The method is that of NegEx and ConText: a cue word acts on the findings after it, or before it, as far as
the next word that starts a new statement.
"""

import re
from enum import IntEnum


class Stance(IntEnum):
    """A report takes the highest stance of any of its sentences."""

    DENIED = 0
    DOUBTED = 1
    AFFIRMED = 2


_REACH = 300  # Characters. It keeps the work linear in a text that has no full stops.
_DENIALS = ("denied", "elsewhere")
_SEEN = (
    r"(?:seen|identified|present|visuali[sz]ed|visible|evident|demonstrated|appreciated|detected|noted"
    r"|apparent|observed|found|shown|suspected|confirmed|redemonstrated)"
)
_NEW_STATEMENT = (
    r"but|however|(?:al)?though|except|apart from|aside from|other than|besides|whereas|while|otherwise|yet"
    r"|there (?:is|are|has|have|remains?)(?! been)|now(?! resolved| cleared| absent| gone)"
)
_DESCRIBED = (
    r"(?:small|tiny|trace|mild|minimal|moderate|severe|large(?= left| right| bilateral)|stable|unchanged"
    r"|persistent|persisting|residual|new|increas\w+|worsen\w+|left|right|bilateral|bibasilar|bibasal|an?)"
)

_BEFORE = re.compile(
    r"\b(?:"
    # These look like denials and are none.
    r"(?P<steady>(?:no|not|without)(?: \w+){0,3}? "
    r"(?:change[ds]?|increased?|decreased?|improve\w+|worsening|progression)(?= in\b| of\b| to\b|,|$)"
    r"|(?:no|without)(?: \w+){0,3}? "
    r"(?:component|tension|growth|loculation|cavitation|calcification|displacement)"
    r"(?= (?:to|of|in|within) the(?: (?!or\b)[\w-]+){0,3} $)"
    r"|(?:partial|incomplete|near|almost)[\w -]{0,20} (?:resolution|resolved|clearing)|not only)"
    r"|(?P<doubted>(?:cannot|can ?not|can't|could not|unable to|difficult to|(?:does|do) not)"
    r"(?: \w+ly)? (?:exclude|rule out|(?:assess|evaluate)(?: for)?|comment on)"
    r"|possibl[ey]|possibility|may|might|could|question(?:able|ed)?|query"
    r"|suspect(?:ed)?|suspicio(?:us|n)|concern(?:ing)? for|worrisome|equivocal|indeterminate|uncertain"
    r"|unclear|differential|perhaps|maybe|versus|vs|whether)"
    r"|(?P<denied>no(?! longer \w+(?:ed|en)\b)|not|\w+n't|without|neither|nor|nil|negative for"
    r"|free of|clear of|absent|absence of|lack of|resolution of"
    r"|resolved|clearing of|rather than|unlikely|ruled out|excludes)"
    r"|(?P<elsewhere>history of|hx of|h/o|status post|s/p|treated for|risk (?:of|for)|rule out|r/o|to exclude"
    r"|(?:evaluat\w+|assess\w*|check|monitor\w*|look\w*|screen\w*|sensitiv\w+|detection)"
    r" (?:for|of|in)(?! the)|if|follow[ -]?up (?:of|for)(?! the)"
    r"|(?:prior|previous)(?=(?: (?:left|right|sided))* $))"
    rf"|(?P<fresh>{_NEW_STATEMENT})"
    r")(?!\w)|(?P<asked>\?)"
)
_AFTER = re.compile(
    r"\b(?:"
    r"(?P<doubted>(?:cannot|can ?not|can't|not|difficult to)(?: \w+){0,3}? "
    r"(?:excluded?|ruled? out|assess(?:ed|able)?|evaluated?)"
    r"|(?:is|are|remains?) (?:also )?(?:possible|suspected|questioned|questionable|equivocal|a possibility"
    r"|a consideration)|(?:may|might|could|should) (?:also )?be (?:present|considered)|less likely"
    r"|in the differential)"
    r"|(?P<steady>(?:not|\w+ly(?<!completely)(?<!fully)(?<!entirely)(?<!essentially)|almost(?: \w+ly)?"
    r"|nearly \w+ly|not \w+ly|not yet) (?:resolved|cleared))"
    rf"|(?P<denied>(?:not|no longer)(?: \w+){{0,2}}?[ -]{_SEEN}"
    r"|resolved|cleared|gone|absent|ruled out|excluded|unlikely)"
    rf"|(?P<fresh>{_NEW_STATEMENT}|with|without|no|and (?:the|an?)|{_SEEN}|persists?)"
    r")\b"
)
_ANSWER = re.compile(r" ?[:?=-] ?(?:(no|none|nil|negative|absent)(?: \w+)?$|(yes|present|positive)\b)")
_ALTERNATIVE = re.compile(r" (?:versus|vs)\b| ?\?$")
# "No pneumothorax, small left effusion" affirms the effusion. "No mass, large effusion or edema" does not.
_NEXT_ITEM = re.compile(rf"(?:,|\band|\bwith) {_DESCRIBED}\b|(?<=\w):(?<!following:)| - ")
_OWN_VERB = re.compile(
    r"[\w ]{0,30}? (?:persists?|remains?|(?:is|are) (?:again|stable|unchanged|present|larger|smaller)"
    r"|ha(?:s|ve) (?:\w+ly )?(?:increased|decreased|grown|worsened|improved))\b"
)
_LIST_GOES_ON = re.compile(r"\bn?or\b")
_SAME_SUBJECT = re.compile(r"\b(?:or|and|which|now|are|have)\b|, (?:has |is )?$")
_ALREADY_SAID = re.compile(r"\b(?:is|are) .*(?:,|\band\b)")
_EARLIER_STUDY = re.compile(
    r" (?:previously|before|earlier|(?:on|in) (?:the )?(?:prior|previous|earlier|last))"
)
_EARLIER_SIGHTING = re.compile(rf" (?:previously {_SEEN}|{_SEEN}{_EARLIER_STUDY.pattern})")
_DENIAL_WITHIN = re.compile(r"\b(?:not|no|without|nor)\b(?! (?:\w+ly )?change)")
_DOUBT_WITHIN = re.compile(r"\b(?:may|might|possibly|questionabl[ey])\b")

_SIDE = r"(?:left|right|other|opposite)(?: side|[ -]sided| apex| base| lung)?"
_AMOUNT = (
    r"(?:small|tiny|trace|mild|minimal|moderate|severe|large|massive|extensive|tension|stable|unchanged|new"
    rf"|persist\w+|residual|increas\w+|larger|smaller|remains?|one|{_SEEN}|(?P<doubt>possibl[ey]|questionable))"
)
_FILLER = r"(?:but|and|however|there|it|is|an?|now|still|very|to|apical|basal|sized)"
_OF_ONE_SIDE = re.compile(rf"(?: (?:is|are|{_SEEN}|(?:on|at|in) the {_SIDE}))*(?:[,\n] ?| (?=but |and ))")
_OTHER_SIDE = re.compile(
    rf"(?=.*\b{_SIDE})(?:(?:(?P<amount>{_AMOUNT})|{_FILLER}|on|at|in|the|{_SIDE})\b[ ,:-]*)+$", re.MULTILINE
)


def on_other_side(lines: str, end: int) -> Stance:
    """What a clause with no noun of its own says, as in "No pneumothorax on the left; large on the right"."""
    rest = lines[end : end + _REACH]
    clause = (before := _OF_ONE_SIDE.match(rest)) and _OTHER_SIDE.match(rest, before.end())
    if not clause or not clause["amount"]:
        return Stance.DENIED
    return Stance.DOUBTED if clause["doubt"] else Stance.AFFIRMED


def stance(sentence: str, start: int, end: int) -> Stance:
    """What `sentence` says of the finding that it names between `start` and `end`."""
    before, after = sentence[max(0, start - _REACH) : start], sentence[end : end + _REACH]
    if answer := _ANSWER.match(after):
        return Stance.DENIED if answer[1] else Stance.AFFIRMED
    earlier, later = _cue_before(before, after), _cue_after(after)
    if earlier in _DENIALS or later == "denied" or _DENIAL_WITHIN.search(sentence, start, end):
        return Stance.DENIED
    if earlier or later or _ALTERNATIVE.match(after) or _DOUBT_WITHIN.search(sentence, start, end):
        return Stance.DOUBTED
    return Stance.AFFIRMED


def _cue_before(before: str, after: str) -> str | None:
    """The kind of the cue that reaches the finding. A denial outlasts a doubt: "no suspicious nodule"."""
    kind, reached = None, 0
    for cue in _BEFORE.finditer(before):
        if cue.lastgroup in ("steady", "fresh"):
            kind = None
        elif kind not in _DENIALS or cue.lastgroup != "doubted" or _starts_statement(cue, after):
            kind, reached = cue.lastgroup, cue.end()
    between = before[reached:]
    if kind is None or _EARLIER_SIGHTING.match(between):
        return None
    if kind == "elsewhere" and _OWN_VERB.match(after):
        return None
    item = _NEXT_ITEM.search(between)
    own_statement = item or (("," in between or " and " in between) and _OWN_VERB.match(after))
    in_list = _LIST_GOES_ON.search(between[item.end() if item else 0 :] + after)
    return None if own_statement and not in_list else kind


def _starts_statement(cue: re.Match[str], after: str) -> bool:
    follows_item = cue.string.endswith((", ", "and "), 0, cue.start())
    return cue[0].startswith("can") or (follows_item and not _LIST_GOES_ON.search(after))


def _cue_after(after: str) -> str | None:
    cue = _AFTER.search(after)
    if cue is None or cue.lastgroup in ("steady", "fresh"):
        return None
    if cue.lastgroup == "denied" and _EARLIER_STUDY.match(after, cue.end()):  # So the finding is new.
        return None
    # In "small effusion, pneumothorax has resolved" the cue is the next finding's.
    between = after[: cue.start()]
    next_statement = "," in between and not _SAME_SUBJECT.search(between)
    return None if next_statement or _ALREADY_SAID.search(between) else cue.lastgroup
