import numpy as np
import pytest

from shiftaudit.errors import ShiftAuditError
from tests.exports import import_text, ingest, new_workspace, replan, stored, write_export, write_image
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
    assert len(imported.images_without) == 3


def test_study_rows_spread_and_may_come_before_their_images(workspace, tmp_path):
    imported = import_text(workspace, "labels", "study_instance_uid,label,weight\n1.5,yes,4\n")
    write_export(tmp_path / "export", [1, 2], StudyInstanceUID="1.5")
    ingest(workspace, write_export(tmp_path / "export", [3]))

    cases = stored(workspace)
    assert imported.matching.unmatched == [2]
    assert (cases.labels.tolist(), cases.label_weights.tolist()) == ([1, 1, -1], [4, 4, 1])


def test_a_later_import_corrects_and_a_repeated_one_changes_nothing(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    first = "accession_number,score,model_version\n001,0.25,v1\n002,0.5,v1\n"
    import_text(workspace, "scores", first)
    import_text(workspace, "scores", "sop_instance_uid,score\n1.2.3.1,0.75\n", "correction.csv")

    assert import_text(workspace, "scores", first) is None
    assert import_text(workspace, "scores", first, "copy.csv") is None
    assert stored(workspace).scores[:, 1].tolist() == [0.75, 0.5]
    assert stored(workspace).score_source.tolist() == ["", "v1"]

    import_text(workspace, "scores", first.replace("0.5", "0.1"))
    import_text(workspace, "scores", first)
    assert stored(workspace).scores[1, 1] == 0.5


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
    assert workspace.store.tables.last() == 0


def test_findings_from_several_tables_add_up(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    import_text(workspace, "scores", "file,score_mass,score_effusion\n1,0.9,0.8\n2,0.1,\n")
    import_text(workspace, "labels", "file,label_effusion\n1,1\n2,0\n")
    import_text(workspace, "labels", "file,Label Mass\n1,no\n", "more.csv")

    cases = stored(workspace)
    assert (cases.multi_label, cases.classes) == (True, ("mass", "effusion"))
    assert cases.labels.tolist() == [[0, 1], [-1, 0]]
    np.testing.assert_array_equal(cases.scores, [[0.9, 0.8], [np.nan, np.nan]])
