import shutil

import imagecodecs
import numpy as np
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest import loading
from shiftaudit.ingest.products import planned_products
from shiftaudit.plan import Source, Tables
from tests.exports import by_age, manifest, new_workspace, replan, write_export, write_image


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "workspace")


def load_folders(workspace, sources, **options):
    return loading.load_folders(workspace, sources, *planned_products(workspace), **options)


def load_folder(workspace, folder, site=None, **options):
    [loaded] = load_folders(workspace, [Source(folder=folder, site=site)], **options)
    return loaded.cases, loaded.accounting


def table(path, text):
    path.write_text(text)
    return (path,)


def test_only_the_folders_present_images_are_loaded_and_the_history_is_untouched(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2, 3])
    load_folder(workspace, shutil.copytree(folder, tmp_path / "earlier"))
    (folder / "1.dcm").unlink()
    write_image(folder / "2.dcm", 4)

    cases, accounting = load_folder(workspace, folder, site="North")

    assert by_age(cases).attributes["age"].tolist() == [3, 4]
    assert cases.embedded.all()
    assert set(cases.site) == {"North"}
    assert accounting.counts == {"ingested": 1, "already_seen": 1, "duplicate": 0, "skipped": 0, "broken": 0}
    assert manifest(workspace).segments == []


def test_one_table_covers_two_folders_unless_bare_names_are_in_both(workspace, tmp_path):
    for name, number in {"old/a": 1, "old/b": 2, "new/a": 3, "new/c": 2}.items():
        write_image(tmp_path / name, number)
    labels = table(tmp_path / "labels.csv", "file,label\na,1\nb,0\n")
    sources = [Source(folder=tmp_path / "old", labels=labels), Source(folder=tmp_path / "new")]
    scores = table(tmp_path / "scores.csv", "file,score\nold/a,0.1\nold/b,0.2\nnew/a,0.3\nc,0.5\ngone,0.4\n")

    old, new = load_folders(workspace, sources, tables=Tables(scores=scores))

    assert dict(zip((path.name for path in old.paths), old.cases.labels, strict=True)) == {"a": 1, "b": 0}
    assert new.cases.labels.tolist() == [-1, -1]
    assert by_age(new.cases).scores[:, 1].tolist() == [0.5, 0.3]
    assert old.cases.notices == ("Rows of the scores table that match no image: 1, not used (row 6).",)
    with pytest.raises(ShiftAuditError, match="put the folder before each file name"):
        load_folders(workspace, sources, tables=Tables(labels=labels))


def test_files_moved_since_the_table_was_written_go_by_name(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2])
    moved = Tables(labels=table(tmp_path / "labels.csv", "file,label\nimages/1.dcm,1\nimages/2.dcm,0\n"))
    assert by_age(load_folder(workspace, folder, tables=moved)[0]).labels.tolist() == [1, 0]

    foreign = Tables(labels=table(tmp_path / "labels.csv", "accession_number,label\n1,1\n"))
    with pytest.raises(ShiftAuditError, match="leading zeros"):
        load_folder(workspace, folder, tables=foreign)


@pytest.mark.usefixtures("all_text_shown")
def test_photographs_get_identity_and_eligibility_from_a_table(workspace, tmp_path):
    (tmp_path / "export").mkdir()
    for number in (1, 2, 3):
        pixels = np.random.default_rng(number).integers(256, size=(16, 16), dtype=np.uint8)
        imagecodecs.imwrite(tmp_path / "export" / f"{number}.png", pixels)
    text = """File;Site;Scanner;Patient ID;Date;Gender;Age;View
        1.png;North;Room 1;7;30.03.2026;female;043Y;pa
        2.png;North;Room 2;7;31.03.2026;M;1,01e2;Postero-anterior
        3.png;North;Room 2;8;31.03.2026;M;50;Lateral"""
    tables = Tables(attributes=table(tmp_path / "attributes.csv", text))

    cases, accounting = load_folder(
        replan(workspace, 'eligibility.views = ["PA"]'), tmp_path / "export", tables=tables
    )

    cases = by_age(cases)
    assert cases.scanner.tolist() == ["North / Room 1", "North / Room 2"]
    assert cases.patient.tolist() == [0, 0]
    assert cases.day.astype(str).tolist() == ["2026-03-30", "2026-03-31"]
    assert [cases.attributes[name].tolist() for name in ("sex", "age", "view")] == [
        ["F", "M"],
        [43, 90],
        ["PA"] * 2,
    ]
    assert accounting.counts["skipped"] == 1
