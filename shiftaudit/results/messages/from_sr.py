"""DICOM structured reports: TID 1500 measurement reports, CAD reports and basic text (PS3.16)."""

import io
import re

from pydicom import Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import dicom
from shiftaudit.imaging.fields import items, text
from shiftaudit.imaging.silence import silence
from shiftaudit.results.messages.tree import FAILURE, Message, Node, NotAResult, outermost
from shiftaudit.results.polarity import is_finding
from shiftaudit.results.reports.cells import report_labels
from shiftaudit.results.reports.labelling import MAX_CHARACTERS
from shiftaudit.results.words import slug

ALGORITHM_NAME, ALGORITHM_VERSION, FINDINGS_SUMMARY = "111001", "111003", "111017"
_USUAL = {
    "accession_number": ("$.AccessionNumber",),
    "study_instance_uid": ("$.StudyInstanceUID",),
    "sop_instance_uid": ("$.ReferencedSOPInstanceUID",),
    "score": ("111047", "111013", "111012"),  # Probability of cancer; certainty of impression, of finding.
    "finding": ("121071", "111059", "111015"),  # Finding; single image finding; composite feature.
    "status": (FINDINGS_SUMMARY,),
    "version": (ALGORITHM_VERSION, "ContributingEquipmentSequence.SoftwareVersions", "$.SoftwareVersions"),
    "time": ("$.ContentDateTime",),
}
_SUMMARIES = {
    "111241": "negative",
    "111242": "scored",
    "111243": "failed",  # Some algorithms failed and the rest found nothing, which is no all-clear.
    "111244": "scored",
    "111245": "failed",
}
_PARTLY_FAILED = "111244"
_MEASUREMENT_REPORT, _IMAGE_LIBRARY = "126000", "111028"
_NOT_THE_PRODUCT = {"109101", "109103", "109104"}  # Acquiring, modifying and de-identifying equipment.
_ABOUT_THE_PRODUCT = {ALGORITHM_NAME, ALGORITHM_VERSION}
_OBSERVER_TYPE, _DEVICE, _DEVICE_NAME = "121005", "121007", "121013"
_DOSE_REPORTS = {"113701", "113500", "128401"}  # X-ray, radiopharmaceutical and patient dose.
_FAILED = re.compile(
    r"\b(?:(?:processing|analysis|algorithm|inference) (?:has )?(?:failed|failure|error)"
    r"|(?:could not be|unable to|failed to) (?:process|analy[sz]e))",
    re.IGNORECASE,
)
_UNDEFINED_LENGTH = 0xFFFFFFFF
_DAMAGED = "A structured report is cut short or corrupt; have it sent again."


def sr_message(content: bytes) -> Message:
    """A report as a tree: the header fields that matter, then the content items by code and meaning."""
    try:
        with silence:
            file = io.BytesIO(content)
            dicom.check_inflated_size(file)
            file.seek(0)
            return _message(dcmread(file, force=True, stop_before_pixels=True))
    except ShiftAuditError:
        raise
    except Exception:  # pydicom raises many kinds of error on bad bytes, and their text may quote the file.
        raise ShiftAuditError(_DAMAGED) from None


def _message(dataset: Dataset) -> Message:
    kind = dicom.sop_class_name(dataset)
    if " SR " not in kind and text(dataset, "Modality") != "SR":
        raise NotAResult("A DICOM object that is not a structured report.")
    title = _code(dataset, "ConceptNameCodeSequence")[1]
    if "Dose" in kind or title in _DOSE_REPORTS:
        raise NotAResult("A dose report.")
    # pydicom reads a file that was cut short without a word, and a lost finding would pass for a negative.
    raw = dataset.get_item("ContentSequence")
    if raw is None or (
        isinstance(raw, RawDataElement) and raw.length not in (len(raw.value or b""), _UNDEFINED_LENGTH)
    ):
        raise ShiftAuditError(_DAMAGED)

    # The lesions of a mammogram all answer one question, so their kinds are not findings of their own.
    one_question = text(dataset, "SOPClassUID") == uid.MammographyCADSRStorage
    message = Message("SR", _USUAL | {"finding": ()} if one_question else _USUAL)
    _add_header(message, dataset)
    _add_items(message, message.root, dataset)

    algorithms = sorted({node.value for node in outermost(message.find(ALGORITHM_NAME))})
    makers = [node.value for path in ("Manufacturer", "ManufacturerModelName") for node in message.find(path)]
    named = (ALGORITHM_NAME, _DEVICE_NAME, "SeriesDescription")
    message.sender = " ".join(algorithms or makers)
    message.sender_names = [*makers, *(node.value for path in named for node in message.find(path))]
    summaries = {node.code for node in message.find(FINDINGS_SUMMARY)}
    by_device = bool(algorithms) or any(node.code == _DEVICE for node in message.find(_OBSERVER_TYPE))
    message.lists_only_positives = _PARTLY_FAILED not in summaries and (
        bool(summaries) or title == _MEASUREMENT_REPORT or "CAD" in kind
    )
    if not summaries and not message.has_measurements:
        _read_words(message)
    message.by_person = not by_device and not summaries and "CAD" not in kind
    return message


def _read_words(message: Message) -> None:
    """A report with no number is no negative if it tells of a failure or a finding."""
    prose = "\n".join(node.value for node in message.nodes if node.prose)[:MAX_CHARACTERS]
    coded = (node.value for path in _USUAL["finding"] for node in message.find(path) if node.code)
    if _FAILED.search(prose):
        message.add(message.root, [FAILURE], "failed")
    elif any(is_finding(slug(name)) for name in coded) or 1 in report_labels([prose], {})[0].values():
        message.lists_only_positives = False


def _add_header(message: Message, dataset: Dataset) -> None:
    def copy(parent: Node, source: Dataset, *keywords: str) -> None:
        for keyword in keywords:
            if value := text(source, keyword):
                message.add(parent, [keyword], value)

    root, maker = message.root, ("Manufacturer", "ManufacturerModelName", "SoftwareVersions")
    copy(root, dataset, "AccessionNumber", "SeriesDescription", *maker)
    for equipment in items(dataset, "ContributingEquipmentSequence"):
        if _code(equipment, "PurposeOfReferenceCodeSequence")[1] not in _NOT_THE_PRODUCT:
            copy(message.add(root, ["ContributingEquipmentSequence"]), equipment, *maker)
    if time := text(dataset, "ContentTime"):
        moment = text(dataset, "ContentDate") + time.replace(":", "") + text(dataset, "TimezoneOffsetFromUTC")
        message.add(root, ["ContentDateTime"], moment)

    # The evidence may list earlier studies too. A report filed as a study of its own names only its source.
    evidence = items(dataset, "CurrentRequestedProcedureEvidenceSequence")
    own = [
        study for study in evidence if text(study, "StudyInstanceUID") == text(dataset, "StudyInstanceUID")
    ]
    studies = own or evidence[:1]
    copy(root, next((one for one in studies if text(one, "StudyInstanceUID")), dataset), "StudyInstanceUID")
    for series in (series for study in studies for series in items(study, "ReferencedSeriesSequence")):
        for instance in items(series, "ReferencedSOPSequence"):
            copy(root, instance, "ReferencedSOPInstanceUID")


def _add_items(message: Message, parent: Node, dataset: Dataset) -> None:
    for item in dataset.get("ContentSequence", ()):
        meaning, code = _code(item, "ConceptNameCodeSequence")
        # An item by reference repeats one that is read where it stands. The library describes the images.
        if "ReferencedContentItemIdentifier" in item or code == _IMAGE_LIBRARY:
            continue
        node = message.add(parent, [meaning or code, code])
        match text(item, "ValueType"):
            case "NUM":
                for measured in items(item, "MeasuredValueSequence")[:1]:
                    node.value = text(measured, "NumericValue") or text(measured, "FloatingPointValue")
                    node.percent = _code(measured, "MeasurementUnitsCodeSequence")[1] == "%"
                message.has_measurements = True
            case "CODE":
                node.value, node.code = _code(item, "ConceptCodeSequence")
                node.value = _SUMMARIES.get(node.code, node.value)
            case "TEXT":
                node.value = text(item, "TextValue")
                if text(item, "RelationshipType") == "CONTAINS" and code not in _ABOUT_THE_PRODUCT:
                    message.add_statements(node)
            case "UIDREF" | "DATETIME":
                node.value = text(item, "UID") or text(item, "DateTime")
        _add_items(message, node, item)


def _code(dataset: Dataset, keyword: str) -> tuple[str, str]:
    """The meaning and the value of a code."""
    for item in items(dataset, keyword):
        return text(item, "CodeMeaning"), text(item, "CodeValue") or text(item, "LongCodeValue")
    return "", ""
