import shutil
from pathlib import Path

import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.class_folders import classes_by_folder
from shiftaudit.ingest.importing import import_tables
from shiftaudit.ingest.loading import load_folders
from shiftaudit.ingest.products import planned_products
from shiftaudit.ingest.requests import listed_tables
from shiftaudit.plan import Source, Tables
from tests.exports import by_age, ingest, new_workspace, stored, write_export


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "workspace")


def export(folder, first, second):
    write_export(folder / first, [1, 2])
    write_export(folder / second, [3])
    (folder / "README").write_text("Notes\n" * 50)
    return folder


def loaded(workspace, folder, **tables):
    [one] = load_folders(
        workspace, [Source(folder=folder)], planned_products(workspace)[0], tables=Tables(**tables)
    )
    return by_age(one.cases)


@pytest.mark.parametrize(
    ("paths", "classes"),
    [
        (["set/a/p1/1", "set/b/p2/1", "notes"], ["a", "b"]),
        (["train/normal/1", "train/covid/1", "test/normal/1"], ["normal", "covid", "normal"]),
        (["a/1", "a/2"], []),
        ([f"patient{number}/1" for number in range(21)], []),
    ],
)
def test_the_class_is_at_the_depth_that_names_one(paths, classes):
    assert list(classes_by_folder(Path("/x"), [f"/x/{path}" for path in paths]).values()) == classes


@pytest.mark.parametrize("packed", [False, True])
def test_folders_named_for_health_are_labels_unasked(workspace, tmp_path, packed):
    folder = export(tmp_path / "set", "PNEUMONIA", "NORMAL")
    cases = loaded(workspace, shutil.make_archive(folder, "zip", tmp_path, "set") if packed else folder)
    assert cases.labels.tolist() == [1, 1, 0]
    assert any("from the names of its folders" in notice for notice in cases.notices)


@pytest.mark.parametrize("packed", [False, True])
def test_other_folders_are_labels_only_when_named_so(workspace, tmp_path, packed):
    folder = export(tmp_path / "set", "cyst", "mass")
    folder = shutil.make_archive(folder, "zip", folder) if packed else folder
    unasked = loaded(workspace, folder)
    assert unasked.labels is None
    assert any("--labels" in notice and "cyst" not in notice for notice in unasked.notices)
    assert loaded(workspace, folder, labels=[folder]).labels.tolist() == [0, 0, 1]


def test_a_table_of_labels_outranks_the_folders(workspace, tmp_path):
    folder = export(tmp_path / "set", "abnormal", "normal")
    (tmp_path / "labels.csv").write_text("file,label\n1.dcm,0\n2.dcm,1\n3.dcm,1\n")
    assert loaded(workspace, folder, labels=[tmp_path / "labels.csv"]).labels.tolist() == [0, 1, 1]


def test_folders_are_imported_as_labels_into_the_history(workspace, tmp_path):
    folder = export(tmp_path / "set", "normal", "effusion")
    ingest(workspace, folder)
    assert import_tables(workspace, listed_tables(Tables(labels=[folder])))[1] == []
    assert stored(workspace).labels.tolist() == [0, 0, 1]


def test_folders_that_hold_no_images_are_no_labels(workspace, tmp_path):
    for name in ("normal", "effusion"):
        (tmp_path / "notes" / name).mkdir(parents=True)
        (tmp_path / "notes" / name / "1.md").write_text("Notes\n" * 50)
    with pytest.raises(ShiftAuditError, match="holds no table of labels"):
        loaded(workspace, write_export(tmp_path / "set", [1]), labels=[tmp_path / "notes"])
