import numpy as np
import pytest

from shiftaudit.errors import ShiftAuditError
from tests.exports import (
    import_text,
    ingest,
    manifest,
    new_workspace,
    replan,
    stored,
    write_export,
    write_image,
)
from tests.networks import write_tiny_model


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "workspace")


def test_file_keys_match_as_people_write_them(workspace, tmp_path):
    folder = write_export(tmp_path / "export" / "day", range(1, 8)).parent
    write_image(folder / "other" / "7.dcm", 8)
    write_image(folder / "6.dcm", 9)
    ingest(workspace, folder)
    keys = [
        "day/1.dcm",
        "./export/day/2",
        r"D:\PACS\Export\day\3.DCM",
        folder / "day/4.dcm",
        "5.png",
        "6.dcm",
    ]
    keys += ["7.dcm", "elsewhere/day/7.dcm"]
    text = "".join(f"{key},{number}\n" for number, key in enumerate(keys, 1))

    imported = import_text(workspace, "scores", f"file,score\n{text}")

    expected = np.array([1, 2, 3, 4, 5, np.nan, np.nan, np.nan, 6])
    np.testing.assert_array_equal(stored(workspace).scores, np.column_stack([-expected, expected]))
    assert (imported.matching.ambiguous, imported.matching.unmatched) == ([8], [9])
    assert imported.without.images == 3


def test_study_rows_spread_and_may_come_before_their_images(workspace, tmp_path):
    imported = import_text(workspace, "labels", "study_instance_uid,label,weight\n1.5,yes,4\n")
    write_export(tmp_path / "export", [1, 2], StudyInstanceUID="1.5")
    ingest(workspace, write_export(tmp_path / "export", [3]))

    cases = stored(workspace)
    assert imported.matching.unmatched == [2]
    assert (cases.labels.tolist(), cases.label_weights.tolist()) == ([1, 1, -1], [4, 4, 1])


@pytest.mark.usefixtures("all_text_shown")
def test_the_last_import_counts(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    right = "accession_number,score,model_version\n001,0.25,v1\n002,0.5,v1\n"
    import_text(workspace, "scores", right, "right.csv")
    assert import_text(workspace, "scores", right, "right.csv") is None
    import_text(workspace, "scores", "sop_instance_uid,score\n1.2.3.1,0.75\n", "wrong.csv")
    assert stored(workspace).scores[:, 1].tolist() == [0.75, 0.5]
    assert stored(workspace).score_source.tolist() == ["", "v1"]

    import_text(workspace, "scores", right, "right.csv")
    assert stored(workspace).scores[:, 1].tolist() == [0.25, 0.5]


def test_a_correction_stands_when_a_cumulative_table_grows_or_is_copied(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2, 3]))
    nightly = "accession_number,label\n001,0\n002,0\n"
    import_text(workspace, "labels", nightly, by_name=False)
    import_text(workspace, "labels", "accession_number,label\n001,1\n", "correction.csv")
    assert import_text(workspace, "labels", nightly, "copy.csv", by_name=False) is None
    import_text(workspace, "labels", f"{nightly}003,1\n", by_name=False)
    assert stored(workspace).labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("score\n1,0.5", "score_pneumothorax\n2,0.5", "--product"),
        ("score_a,score_b\n1,0.5,0.5", "score_a,score_b,score_c\n2,0.2,0.3,0.5", "multi_label"),
        ("score\n1,0.5", "score\n2,50", "outside 0 to 1"),
    ],
)
def test_a_table_that_would_redefine_a_product_is_refused(workspace, tmp_path, first, second, message):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    import_text(workspace, "scores", f"file,{first}")
    with pytest.raises(ShiftAuditError, match=message):
        import_text(workspace, "scores", f"file,{second}")
    np.testing.assert_array_equal(stored(workspace).scores[:, 1], [0.5, np.nan])


def test_each_product_has_its_own_scores_labels_and_images(workspace, tmp_path):
    workspace = replan(workspace, "[products.lung]\n[products.bone.eligibility]\nmin_age = 2")
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    import_text(workspace, "scores", "file,score\n1,0.1\n2,0.2", product="lung")
    import_text(workspace, "scores", "file,score_fracture\n1,70\n2,80", product="Bone")
    import_text(workspace, "labels", "file,label\n2,1", product="bone")
    with pytest.raises(ShiftAuditError, match="several products; name one of lung, bone"):
        import_text(workspace, "scores", "file,score\n1,0.9")

    lung, bone = stored(workspace, product="lung"), stored(workspace, product="bone")
    assert (lung.scores[:, 1].tolist(), lung.labels) == ([0.1, 0.2], None)
    assert (bone.scores[:, 1].tolist(), bone.labels.tolist()) == ([80], [1])


def test_a_product_keeps_its_history_when_it_is_named_or_renamed(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    import_text(workspace, "scores", "file,score\n1,0.1")
    import_text(replan(workspace, "[products.lung]"), "scores", "file,score\n2,0.2")
    for plan in ("[products.lung]", "[products.chest]\nformerly = 'lung'"):
        several = replan(workspace, f"{plan}\n[products.bone]")
        assert stored(several, product=next(iter(several.plan.products))).scores[:, 1].tolist() == [0.1, 0.2]
        assert stored(several, product="bone").scores is None


def test_an_accession_number_that_two_sites_use_needs_a_site(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "north", [1], AccessionNumber="A5"))
    ingest(workspace, write_export(tmp_path / "south", [2], AccessionNumber="A5"), "South")
    text = "accession_number,label\na5,1\n"

    assert import_text(workspace, "labels", text).matching.ambiguous == [2]
    assert stored(workspace).labels is None
    import_text(workspace, "labels", text, site="South")
    assert stored(workspace).labels.tolist() == [-1, 1]


def test_two_names_for_one_image_must_agree(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    imported = import_text(workspace, "labels", "file,label\n1.dcm,0\nexport/1.dcm,1\n2.dcm,0\nexport/2,0\n")
    assert imported.matching.conflicting == [2, 3]
    assert stored(workspace).labels.tolist() == [-1, 0]
    assert stored(workspace).notices[0].startswith("1 images have table rows that conflict")


def test_labels_that_fit_no_class_of_the_model_are_not_stored(workspace, tmp_path):
    workspace = replan(workspace, f"[model]\npath = '{write_tiny_model(tmp_path / 'model')}'")
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    with pytest.raises(ShiftAuditError, match="fit none of the scored classes"):
        import_text(workspace, "labels", "file,label\n1,cat\n2,normal\n")
    assert manifest(workspace).tables == 0


@pytest.mark.usefixtures("all_text_shown")
def test_findings_from_several_tables_add_up(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    import_text(workspace, "scores", "file,score_mass,score_effusion\n1,0.9,0.8\n2,0.1,\n")
    import_text(workspace, "labels", "file,label_effusion\n1,1\n2,0\n")
    import_text(workspace, "labels", "file,Label Mass\n1,no\n", "more.csv")

    cases = stored(workspace)
    assert (cases.multi_label, cases.classes) == (True, ("mass", "effusion"))
    assert cases.labels.tolist() == [[0, 1], [-1, 0]]
    np.testing.assert_array_equal(cases.scores, [[0.9, 0.8], [0.1, np.nan]])
