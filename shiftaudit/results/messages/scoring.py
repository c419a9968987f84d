"""Read a product's status, scores, thresholds and version out of a message."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shiftaudit.errors import ShiftAuditError
from shiftaudit.mappings import Results
from shiftaudit.results.messages.cases import Case, cases_in, identifiers, is_from
from shiftaudit.results.messages.tree import (
    FAILURE,
    Message,
    Node,
    NotAResult,
    companions,
    outermost,
    plain,
    wildcard_name,
)
from shiftaudit.results.polarity import grade
from shiftaudit.results.reports import UNCERTAIN, labels_from_reports
from shiftaudit.results.result import UNNAMED, Result
from shiftaudit.results.status import ResultStatus, flag_of, status_of
from shiftaudit.results.tables.cells import number, percent, threshold_of_percentages
from shiftaudit.results.words import is_missing, slug, tidy

MAX_NAME_LENGTH = 60
MAX_FINDINGS = 1000
_UNSURE_SCORE = 0.5
_LEADING_NUMBER = re.compile(r"([-+]?[\d.,]+ ?%?)\s+\(?[^\W\d]")
_ASIDE = re.compile(
    r"(image)?(quality|qc)(check|control)?|(prior|previous|comparison)s?(study|studies|exams?)?"
)
_SIDE = re.compile(r"left|right|(?<![a-z])[lr]?(cc|mlo|pa|ap|frontal|lateral)?(?![a-z])|_")
_NO_NUMBERS = ("nan", "inf", "infinity")
_WITHOUT_SCORES = (ResultStatus.FAILED, ResultStatus.OUT_OF_SCOPE)


@dataclass(frozen=True)
class _Score:
    node: Node
    finding: str
    value: float | ResultStatus


def results_in(message: Message, mapping: Results) -> Iterator[Result]:
    """A result for each study of the message, or for each image where each has scores of its own."""
    for case in cases_in(message, mapping):
        found = _scores(case, mapping)
        stated = _stated_status(case, mapping, found)
        if stated == ResultStatus.NOT_ARRIVED:
            raise NotAResult("A message which says that the result is still to come.")
        numbers = [] if stated in _WITHOUT_SCORES else [one for one in found if isinstance(one.value, float)]
        for images, part in _by_image(case, numbers).items():
            scores = _highest(part) if part else _without_numbers(case, mapping, stated)
            status = ResultStatus.SCORED if scores else stated or ResultStatus.NEGATIVE
            if status == ResultStatus.SCORED:
                # One finding may be a number while another is the word "negative".
                scores = {one.finding: 0.0 for one in found if one.value == ResultStatus.NEGATIVE} | scores
            about = case.about()
            about["images"] = images or about["images"]
            yield Result(
                **about,
                status=status,
                scores=_checked(scores),
                thresholds=_thresholds(case, part),
                flags=_flags(case, mapping, part, found),
                rest_negative=_lists_only_positives(message, mapping)
                and not any(one.value in _WITHOUT_SCORES for one in found),
                model_version=_version(case, mapping, status),
                sender=message.sender,
            )


def is_result(message: Message, mapping: Results) -> bool:
    """Whether the message shows that it comes from this product, and not from a radiologist."""
    if mapping.sender:
        return is_from(message, mapping.sender)
    paths = mapping.score.values() if isinstance(mapping.score, dict) else filter(None, [mapping.score])
    scored = any(_number(node) is not None for path in paths for node in message.find(path))
    return scored or (message.form == "SR" and not message.by_person)


def _scores(case: Case, mapping: Results) -> list[_Score]:
    """For each finding, the outermost scores: a study's own, or else those of all its boxes."""
    if isinstance(mapping.score, dict):
        named = {node: name for name, path in mapping.score.items() for node in case.find(path)}
    else:
        found = {
            path: [n for n in case.find(path) if mapping.score or not _is_aside(n)]
            for path in case.paths("score")
        }
        path = next((path for path, nodes in found.items() if any(node.value for node in nodes)), "")
        nodes = found.get(path, [])
        names = _finding_names(case, mapping, nodes)
        named = {node: names.get(node) or wildcard_name(node, path) for node in nodes}
    renamed = {slug(theirs): slug(ours) for theirs, ours in mapping.rename.items()}
    by_finding = defaultdict(list)
    for node, name in named.items():
        if node.value:
            by_finding[renamed.get(slug(name), slug(name))].append(node)
    if len(by_finding) > 1:
        by_finding.pop(UNNAMED, None)  # A summary of the findings that are listed beside it.
    if case.message.form == "JSON" and not mapping.score:
        for nodes in by_finding.values():
            _require_one_kind(outermost(nodes))
    return [
        _Score(node, finding, value)
        for finding, nodes in by_finding.items()
        for node in outermost(nodes)
        if (value := _value(node, mapping)) is not None
    ]


def _is_aside(node: Node) -> bool:
    """Whether a score is of something else than this study's findings."""
    return any(_ASIDE.fullmatch(plain(above.names[0])) for above in node.lineage() if above.names)


def _require_one_kind(scores: Sequence[Node]) -> None:
    """The highest of several boxes or sides is the study's score. The highest of unlike things is not."""
    if len(scores) > 1 and len({_SIDE.sub("", slug(node.path)) for node in scores}) > 1:
        raise ShiftAuditError(
            "A message has scores under several names; set `score` in the mapping to the path of one, "
            'or to "*.score" if each name is a finding.'
        )


def _finding_names(case: Case, mapping: Results, scores: Sequence[Node]) -> dict[Node, str]:
    names: dict[Node, str] = {}
    for path in case.paths("finding"):
        # Free text is no name, and is not safe to store.
        named = [node for node in case.find(path) if node.value and (mapping.finding or not node.prose)]
        for score, name in companions(scores, named).items():
            # Unasked, a JSON `name` counts only beside a score in a list: elsewhere it may be a patient's.
            item = score.parent
            in_list = item is name.parent and item is not None and item.listed and item is not case.root
            if mapping.finding or case.message.form != "JSON" or in_list or path.startswith("finding"):
                names.setdefault(score, name.value)
    return names


def _value(node: Node, mapping: Results) -> float | ResultStatus | None:
    text = tidy(node.value)
    if (own := _own_word(node, mapping)) is not None:
        return own
    if (value := _number(node)) is not None:
        return value
    word = status_of(text) or status_of(node.code)
    if word in (None, ResultStatus.SCORED) and (step := grade(slug(text))) is not None:
        return float(step)
    if word:
        return word
    if text.casefold().lstrip("+-") in _NO_NUMBERS:
        return ResultStatus.FAILED
    if is_missing(text):
        return None
    raise ShiftAuditError("A score is neither a number nor a known word; add it to `words` in the mapping.")


def _number(node: Node) -> float | None:
    text = tidy(node.value)
    if leading := _LEADING_NUMBER.match(text):  # As in "87% (high)".
        text = leading[1].strip()
    value = number(text)
    return percent(value) if value is not None and node.percent and not text.endswith("%") else value


def _own_word(node: Node, mapping: Results) -> float | ResultStatus | None:
    spellings = {tidy(node.value).casefold(), node.code.casefold()}
    for word, meaning in mapping.words.items():
        if tidy(word).casefold() in spellings:
            return ResultStatus(meaning) if isinstance(meaning, str) else meaning
    return None


def _stated_status(case: Case, mapping: Results, scores: Sequence[_Score]) -> ResultStatus | None:
    """The gravest status that the message states, in its status field or in place of all its scores."""
    said: set[object] = {ResultStatus.FAILED} if case.find(FAILURE) else set()
    for path in case.paths("status"):
        for node in outermost([node for node in case.find(path) if node.value]):
            word = _own_word(node, mapping) or status_of(node.value) or status_of(node.code)
            if mapping.status and not isinstance(word, ResultStatus):
                raise ShiftAuditError("A status is not a known word; add it to `words` in the mapping.")
            # HL7 says of each observation that it failed, and one such does not undo the others.
            if mapping.status or not (case.message.form == "HL7" and scores):
                said.add(word)
    if not any(isinstance(score.value, float) for score in scores):
        said |= {score.value for score in scores}
    gravest_first = (
        *reversed(_WITHOUT_SCORES),
        ResultStatus.NOT_ARRIVED,
        ResultStatus.SCORED,
        ResultStatus.NEGATIVE,
    )
    return next((status for status in gravest_first if status in said), None)


def _by_image(case: Case, scores: list[_Score]) -> dict[tuple[str, ...], list[_Score]]:
    """The scores of each image, if every score has an image's UID beside it. Else all, under no image."""
    beside = defaultdict(list)
    for node in case.nodes("sop_instance_uid"):
        beside[node.parent].append(node)
    parts = defaultdict(list)
    for score in scores:
        above = next((node for node in score.node.lineage() if node in beside), None)
        parts[identifiers(beside[above]) if above else ()].append(score)
    return parts if parts and () not in parts else {(): scores}


def _highest(scores: Sequence[_Score]) -> dict[str, float]:
    highest: dict[str, float] = {}
    for score in scores:
        highest[score.finding] = max(float(score.value), highest.get(score.finding, float(score.value)))
    return highest


def _without_numbers(case: Case, mapping: Results, stated: ResultStatus | None) -> dict[str, float]:
    """The scores of a message that holds no number: none for a negative, and 1 for a plain yes."""
    message = case.message
    if stated in (*_WITHOUT_SCORES, ResultStatus.NEGATIVE):
        return {}
    if mapping.findings_in_text and (text := case.text()):
        [marks] = labels_from_reports([text], mapping.findings_in_text)
        pairs = zip(map(slug, mapping.findings_in_text), marks, strict=True)
        return {finding: _UNSURE_SCORE if mark == UNCERTAIN else float(mark) for finding, mark in pairs}
    if stated == ResultStatus.SCORED:
        words = [one.finding for one in _scores(case, mapping) if one.value == ResultStatus.SCORED]
        if words or not mapping.score:
            named = [slug(node.value) for node in case.nodes("finding") if node.code]
            return dict.fromkeys(words or named or [UNNAMED], 1.0)
        raise ShiftAuditError("A message reports a finding but has no score; check `score` in the mapping.")
    # Another device's measurements, or a person's, are not this product's word that it found nothing.
    ours = bool(mapping.sender) or not (message.has_measurements or message.by_person)
    if ours and _lists_only_positives(message, mapping):
        return {}
    raise NotAResult(
        "A message with no score. If it is one of the product's results, see its fields with "
        "`shiftaudit preview`, and set `score`, `sender` or `missing_finding` in the mapping."
    )


def _lists_only_positives(message: Message, mapping: Results) -> bool:
    return mapping.missing_finding == "negative" if mapping.missing_finding else message.lists_only_positives


def _thresholds(case: Case, scores: Sequence[_Score]) -> dict[str, float]:
    nearest = companions([score.node for score in scores], case.nodes("threshold"))
    return {
        score.finding: threshold_of_percentages(value) if _in_percent(score.node) else value
        for score in scores
        if score.node in nearest and (value := _number(nearest[score.node])) is not None
    }


def _flags(
    case: Case, mapping: Results, scores: Sequence[_Score], every: Sequence[_Score]
) -> dict[str, bool]:
    """What the word beside each finding's highest score says, or else the word for the whole study."""
    holders = {score.node.parent for score in every}
    beside: dict[Node | None, bool | None] = {}
    whole = set()
    for path in case.paths("status"):
        nodes = [node for node in case.find(path) if node.value]
        for node in nodes:
            if node.parent in holders and beside.get(node.parent) is None:
                beside[node.parent] = _flag(node, mapping)
        said = {
            _flag(n, mapping) for n in outermost(nodes) if n.parent is case.root or n.parent not in holders
        }
        whole |= said if len(said) == 1 else said & {True}  # One normal breast does not make a normal study.
    study = max(filter(lambda flag: flag is not None, whole), default=None, key=bool)
    highest = {score.finding: score.node for score in sorted(scores, key=lambda score: float(score.value))}
    own = {finding: beside.get(node.parent) for finding, node in highest.items()}
    flags = {finding: study if flag is None or study is False else flag for finding, flag in own.items()}
    return {finding: flag for finding, flag in flags.items() if flag is not None}


def _flag(node: Node, mapping: Results) -> bool | None:
    if (own := _own_word(node, mapping)) is None:
        return flag_of(node.value)
    return False if own == ResultStatus.NEGATIVE else None


def _in_percent(node: Node) -> bool:
    return node.percent or "%" in node.value


def _version(case: Case, mapping: Results, status: ResultStatus) -> str | None:
    nodes = case.nodes("version")
    if case.message.form == "SR" and status != ResultStatus.SCORED and mapping.version is None:
        # The algorithm is often named only with its findings, and the header's version would seem a change.
        nodes = case.find(case.paths("version")[0])
    return " + ".join(sorted({tidy(node.value) for node in outermost(nodes)}))[:MAX_NAME_LENGTH] or None


def _checked(scores: Mapping[str, float]) -> Mapping[str, float]:
    if len(scores) > MAX_FINDINGS or any(len(finding) > 2 * MAX_NAME_LENGTH for finding in scores):
        raise ShiftAuditError(
            f"A message has over {MAX_FINDINGS:,} findings, or a sentence for a finding's name; "
            "check `finding` in the mapping."
        )
    return scores
