import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shiftaudit import ShiftAuditError, labels_from_reports

AFFIRMED = {
    "Effusion": [
        "Small left pleural effusion.",
        "No pneumothorax, small left effusion.",
        "No pneumothorax but there is an effusion.",
        "No significant interval change in the right pleural effusion.",
        "The effusion has not resolved.",
        "Partially resolved effusion.",
        "The effusion has almost completely resolved.",
        "Small effusion, pneumothorax has resolved.",
        "Effusion without pneumothorax.",
        "Bilateral effusions are present and pneumothorax is not seen.",
        "No pneumothorax\nLeft effusion",
        "Pneumothorax: none\nEffusion: present",
        "No right effusion. Moderate left effusion.",
        "Possible effusion.\nIMPRESSION: Left effusion.",
        "HISTORY: Cough.\nLarge left effusion.",
        "<p>No pneumothorax</p><p>Small&nbsp;effusion</p>",
        "Effusion has not changed.",
        "Previous effusion has increased in size.",
        "History of lung cancer with a new left effusion.",
        "Pneumothorax has resolved, effusion persists.",
    ],
    "Nodule": [
        "A 1.2 cm nodule, not seen on the prior study.",
        "The previously seen nodule is again noted.",
        "Stable nodule with no calcification.",
        "Right upper lobe nodule, suspicious for malignancy.",
        "A nodule which may be a granuloma.",
    ],
    "Cardiomegaly": ["The heart is mildly enlarged.", "Heart size: enlarged", "Enlarged cardiac silhouette."],
    "Pulmonary oedema": ["Findings are consistent with pulmonary edema.", "MILD INTERSTITIAL OEDEMA"],
    "Pneumothorax": [
        "Pneumothorax.",
        "Status post chest tube removal with a small apical pneumothorax.",
        "No pneumothorax on the left; large on the right.",
        "No left pneumothorax, but there is a small one on the right. Heart normal.",
        "No pneumothorax is seen on the right but persists at the left apex.",
        "No tension component to the right pneumothorax.",
        "Left: no pneumothorax\nRight: moderate",
        "Non-diagnostic study, but a large pneumothorax is seen.",
    ],
    "Fractures": ["Nondisplaced fracture of the left 5th rib.", "Non-displaced rib fracture."],
}
DENIED = {
    "Effusion": [
        "No effusion.",
        "No focal consolidation, large effusion, or pneumothorax.",
        "No pneumothorax, left effusion or edema.",
        "There is no evidence of pneumothorax or\npleural effusion.",
        "NO EVIDENCE OF\r\nPLEURAL EFFUSION.",
        "The effusion has resolved.",
        "The left effusion, previously large, has resolved.",
        "Interval resolution of the left effusion.",
        "The effusion is no longer seen.",
        "Effusion and pneumothorax are absent.",
        "Pleural effusion: None.",
        "Effusion? No",
        "Small pericardial effusion.",
        "History of pleural effusion. The lungs are clear.",
        "INDICATION: Cough. Known effusion.\nFINDINGS: The lungs are clear.",
        "Clinical details: ?effusion\n\nLungs clear.",
        "COMPARISON: CT showing effusion. FINDINGS: Clear lungs.",
        "Evaluate for effusion. Lungs are clear.",
        "The lungs are clear.",
        "Normal.",
        "Neither pneumothorax nor effusion.",
        "I don't see an effusion.",
        "Negative for: pneumothorax, effusion.",
        "Previous left effusion, now resolved.",
        "There is no longer any effusion.",
    ],
    "Nodule": ["No suspicious nodules.", "No new nodule.", "Thyroid nodule is noted."],
    "Cardiomegaly": [
        "The heart is not enlarged.",
        "Heart size is normal with enlarged hila.",
        "Cardiac silhouette obscured by a large mass.",
    ],
    "Edema": ["Soft tissue edema of the neck.", "Cardiomegaly without edema."],
    "Pneumothorax": [
        "Prior pneumothorax. Lungs clear.",
        "No definite pneumothorax.",
        "Pneumothorax was ruled out.",
        "No pneumothorax on the left; large effusion on the right.",
        "AI result: pneumothorax detected.\nFINDINGS: A skin fold on the left.",
        "The lungs are clear.\nAI findings: pneumothorax",
        "No tension pneumothorax.",
        "No displacement of the trachea or pneumothorax.",
        "No pneumothorax on the left; none on the right.",
        "No pneumothorax on the left and on the right.",
        "Opacity, not diagnostic of pneumonia. Please repeat in six weeks.",
        "No images available for comparison. The lungs are clear.",
    ],
}
DOUBTED = {
    "Effusion": [
        "Possible small effusion.",
        "An effusion cannot be excluded.",
        "A small effusion is not entirely excluded.",
        "Cannot rule out effusion.",
        "Blunting may represent a small effusion.",
        "Effusion versus thickening.",
        "Thickening vs. effusion.",
        "Left base ?effusion",
        "No pneumothorax, possible effusion.",
        "No pneumothorax; effusion is suspected.",
        "No effusion on the left; possibly small on the right.",
        "Effusion cannot be assessed.",
        "Unable to assess for effusion.",
        "Non-diagnostic study, please repeat.",
        "The examination is technically inadequate. No large pneumothorax.",
        "The lungs cannot be assessed because of motion.",
        "No images were received.",
        "See attached PDF for the report.",
        "This examination has not been reported by a radiologist. The referrer is responsible.",
    ],
    "Nodule": ["Vague nodular opacity.", "Findings are suspicious for a nodule."],
}


@pytest.mark.parametrize(("label", "examples"), [(1, AFFIRMED), (0, DENIED), (-1, DOUBTED)])
def test_negation_uncertainty_and_history_are_told_apart(label, examples):
    wrong = [
        text
        for finding, texts in examples.items()
        for text, [read] in zip(texts, labels_from_reports(texts, [finding]), strict=True)
        if read != label
    ]
    assert wrong == []


def test_there_is_a_row_for_each_text_and_a_column_for_each_finding():
    labels = labels_from_reports(iter(["Effusion. No nodule.", "Possible nodule."]), ["Effusion", "Nodule"])
    assert labels.tolist() == [[1, 0], [0, -1]]
    assert labels_from_reports([], ["Effusion"]).shape == (0, 1)


@pytest.mark.parametrize(
    "text",
    [None, np.nan, "", " \n", "n/a", "Report to follow.", "Kein Pneumothorax. Großer Pleuraerguss links."],
)
def test_a_text_that_cannot_be_read_is_no_negative(text):
    assert labels_from_reports([text], ["Effusion", "Pneumothorax"]).tolist() == [[-1, -1]]


def test_other_findings_go_by_their_phrases_or_else_their_names():
    texts = ["The NG-tubes are coiled.", "No nasogastric tube. Mild bronchiectasis.", "Two cavities (a+b)."]
    phrases = {"tube": ["NG tube", "nasogastric tube"], "Hole": ["cavity", "(a+"]}
    labels = labels_from_reports(texts, ["Tube", "Bronchiectasis", "hole"], phrases=phrases)
    assert labels.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("texts", "findings", "message"),
    [
        ("No effusion.", ["Effusion"], "as lists"),
        (["No effusion."], "Effusion", "as lists"),
        (["No effusion."], ["abnormal"], "give it phrases"),
        ([b"No effusion."], ["Effusion"], "decode"),
        (["effusion " * 200_000], ["Effusion"], "limit"),
    ],
    ids=["one text", "one finding", "no finding", "bytes", "huge"],
)
def test_mistakes_are_named(texts, findings, message):
    with pytest.raises(ShiftAuditError, match=message):
        labels_from_reports(texts, findings)


@given(
    st.lists(st.sampled_from([*"?:.,\n<>-", "no ", "effusion ", "History", "or ", "é", "\0"])).map("".join)
)
def test_any_text_gets_a_label(text):
    assert labels_from_reports([text], ["Effusion"]).item() in (-1, 0, 1)
