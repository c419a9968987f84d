"""Results in each form that products are known to send, made up here."""

import base64
import io
import json

from pydicom import Dataset, FileMetaDataset, uid

STUDY, ACCESSION = "1.2.826.0.1.77", "00481516"


def code(value, meaning, scheme="DCM"):
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, scheme, meaning
    return item


def item(kind, name, *children, relation="CONTAINS", **elements):
    made = Dataset()
    made.RelationshipType, made.ValueType, made.ConceptNameCodeSequence = relation, kind, [code(*name)]
    made.update(elements)
    if children:
        made.ContentSequence = list(children)
    return made


def num(name, value, unit="%"):
    measured = Dataset()
    measured.NumericValue, measured.MeasurementUnitsCodeSequence = f"{value:g}", [code(unit, unit, "UCUM")]
    return item("NUM", name, MeasuredValueSequence=[measured])


def coded(name, value, *children):
    return item("CODE", name, *children, ConceptCodeSequence=[code(*value)])


def words(name, text):
    return item("TEXT", name, TextValue=text)


def algorithm(name="LungNet", version="2.10"):
    return [words(("111001", "Algorithm Name"), name), words(("111003", "Algorithm Version"), version)]


def sr(title, content, *, kind=uid.ComprehensiveSRStorage, images=(), syntax=None, **header):
    report = item("CONTAINER", title, *content)
    report.update({"SOPClassUID": kind, "SOPInstanceUID": uid.generate_uid(), "Modality": "SR"})
    report.update({"StudyInstanceUID": STUDY, "SeriesInstanceUID": uid.generate_uid()})
    report.update({"PatientName": "SECRET^NAME", "ContentDate": "20260302", "ContentTime": "101500"} | header)
    if images:
        study, series = Dataset(), Dataset()
        series.ReferencedSOPSequence = [Dataset() for _ in images]
        for reference, image in zip(series.ReferencedSOPSequence, images, strict=True):
            reference.ReferencedSOPInstanceUID = image
        study.StudyInstanceUID, study.ReferencedSeriesSequence = report.StudyInstanceUID, [series]
        report.CurrentRequestedProcedureEvidenceSequence = [study]
    report.file_meta = FileMetaDataset()
    report.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
    report.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def measurement_report(boxes, *, score=("111012", "Certainty of Finding"), name="LungNet", **header):
    """TID 1500, with a group for each (finding, percent), and a library whose numbers are no results."""
    library = item(
        "CONTAINER", ("111028", "Image Library"), num(("111026", "Horizontal Pixel Spacing"), 0.14, "mm")
    )
    groups = [
        item(
            "CONTAINER",
            ("125007", "Measurement Group"),
            coded(("121071", "Finding"), (f"F{len(finding)}", finding, "99X")),
            num(("410668003", "Length", "SCT"), 31, "mm"),
            num(score, percent),
        )
        for finding, percent in boxes
    ]
    measurements = item("CONTAINER", ("126010", "Imaging Measurements"), *algorithm(name), *groups)
    return sr(("126000", "Imaging Measurement Report"), [library, measurements], **header)


def mammography_cad(summary, category=None, certainties=(), **header):
    reference = Dataset()
    reference.RelationshipType, reference.ReferencedContentItemIdentifier = "INFERRED FROM", [1, 1]
    lesions = [
        coded(
            ("111059", "Single Image Finding"),
            ("129769006", "Calcification Cluster", "SCT"),
            *algorithm("Calc", "0.9"),
            num(("111012", "Certainty of Finding"), certainty),
            reference,
        )
        for certainty in certainties
    ]
    case = [words(("CAT1", "Case category", "99X"), category)] if category else []
    impression = item("CONTAINER", ("111034", "Individual Impression/Recommendation"), *lesions)
    content = [
        coded(("111017", "CAD Processing and Findings Summary"), (summary, "Summary"), *case, impression),
        coded(("111022", "Detection Performed"), ("M", "Mass"), *algorithm("Breast", "1.7")),
        coded(("111022", "Detection Performed"), ("C", "Calcification"), *algorithm("Breast", "1.7")),
    ]
    return sr(("111036", "Mammography CAD Report"), content, kind=uid.MammographyCADSRStorage, **header)


def basic_text(text, **header):
    router, product = Dataset(), Dataset()
    router.PurposeOfReferenceCodeSequence, router.SoftwareVersions = [code("109103", "Modifying")], "9"
    product.PurposeOfReferenceCodeSequence, product.SoftwareVersions = [code("109102", "Processing")], "4.1"
    content = [words(("121060", "History"), "Known effusion."), words(("121071", "Finding"), text)]
    header["ContributingEquipmentSequence"] = [router, product]
    return sr(("11528-7", "Radiology Report", "LN"), content, kind=uid.BasicTextSRStorage, **header)


def dose_report(**header):
    content = [coded(("121005", "Observer Type"), ("121007", "Device")), num(("122130", "DAP"), 0.2, "Gy.m2")]
    return sr(
        ("113701", "X-Ray Radiation Dose Report"), content, kind=uid.XRayRadiationDoseSRStorage, **header
    )


def chest_json(probabilities, threshold=0.3, accession=ACCESSION, study=STUDY, images=("1.2.1", "1.2.2")):
    findings = [
        {"label": name, "predictionProbability": p, "predictionThreshold": threshold, "confidence": 0.99}
        for name, p in probabilities.items()
    ]
    relevant = [one for one in findings if one["predictionProbability"] >= threshold]
    lists = {
        "relevant": [{"name": "Priority", "findings": relevant}],
        "irrelevant": [one for one in findings if one not in relevant],
    }
    keys = {"accessionNumber": accession, "studyInstanceUid": study}
    listed = [{"imageInstanceUid": image} for image in images]
    return json.dumps({"study": keys, "images": listed, "classifications": lists}).encode()


def mammography_json():
    def marks(raw, grade):
        return {"raw_score": raw, "grade": grade}

    breasts = [marks(0.91, 10) | {"lesions": [marks(0.95, 10)]}, marks(0.02, 1) | {"lesions": []}]
    times = {"start_time": "2026-03-02T10:14:00Z", "stop_time": "2026-03-02T10:15:00Z"}
    versions = {"version": "3.0", "algorithm_version": "1.7.1"}
    return json.dumps(
        {"study": {"study_uid": STUDY, **marks(0.83, 9), "breasts": breasts}} | times | versions
    ).encode()


def triage_json(result, score=None, accession=ACCESSION, **more):
    return json.dumps(
        {"accession": accession, "status": "done", "result": result, "score": score} | more
    ).encode()


def oru(*observations, accession=ACCESSION, study=STUDY, sender="TRIAGE", time="20260302101500", end="\r"):
    segments = [
        f"MSH|^~\\&|{sender}|NORTH|RIS|NORTH|{time}||ORU^R01|1|P|2.5",
        "PID|1||8812345||SECRET^NAME",
        f"OBR|1|P77|{accession}^RIS|XR^Chest",
        *(f"OBX|{number}|{rest}" for number, rest in enumerate(observations, 1)),
        *([f"ZDS|{study}^PACS^Application^DICOM"] if study else []),
    ]
    return (end.join(segments) + end).encode()


def encoded(text):
    return base64.b64encode(text.encode()).decode()
