import os
import shutil
from datetime import UTC
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging import Rejection, read_file, read_files, reasons
from shiftaudit.imaging.writing import write_dicom
from shiftaudit.ingest.sources import list_files
from tests.clinic import run
from tests.exports import import_text, new_workspace, stored, write_export


@pytest.fixture
def images(tmp_path):
    rng = np.random.default_rng(0)
    return [write_dicom(tmp_path / "loose" / str(number), rng.random((16, 16))) for number in range(2)]


def pack(path, members):
    path.parent.mkdir(exist_ok=True)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return path


def read(file):
    return read_file(file, [], UTC)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_zip_file_is_read_as_the_folder_that_it_holds(tmp_path, images):
    first, second = (path.read_bytes() for path in images)
    members = [("a/", b""), ("a/1", first), ("a/1", second), ("b\\1", second), ("../../up", first)]
    path = pack(tmp_path / "export", members)

    entries = list_files(path).entries
    readings = read_files([entry.file for entry in entries], [], UTC, workers=1)

    assert [os.path.relpath(entry.id, path) for entry in entries] == ["a/1", "a/1 (2)", "b/1", "up"]
    assert [reading.digest for reading in readings] == [
        read(c).digest for c in (first, second, second, first)
    ]
    assert sorted(tmp_path.iterdir()) == [path, tmp_path / "loose"]


def test_a_members_version_follows_its_content_and_not_the_zip_files(tmp_path, images):
    before = list_files(pack(tmp_path / "in" / "x.ZIP", [("1", b"one"), ("2", b"two")]).parent).entries
    assert before[1].file.open().read() == b"two"
    after = list_files(
        pack(tmp_path / "in" / "x.ZIP", [("1", b"one"), ("2", b"TWO"), ("3", b"")]).parent
    ).entries
    assert before[0][:2] == after[0][:2]
    assert before[1].version != after[1].version
    assert after[1].file.open().read() == b"TWO"


def test_a_half_copied_zip_file_is_broken_in_a_folder_and_refused_alone(tmp_path, images):
    path = pack(tmp_path / "in" / "x.zip", [("1", images[0].read_bytes())])
    os.truncate(path, 200)
    (entry,) = list_files(path.parent).entries
    assert read(entry.file) == Rejection("broken", reasons.DAMAGED_ZIP)
    with pytest.raises(ShiftAuditError, match="a folder or a whole ZIP file"):
        list_files(path)


@pytest.mark.parametrize(
    ("offset", "written", "rejection"),
    [
        (8, b"\x01", Rejection("skipped", reasons.LOCKED_MEMBER)),
        (10, b"\x63", Rejection("skipped", reasons.LOCKED_MEMBER)),
        (16, b"CRC!", Rejection("broken", reasons.DAMAGED_ZIP)),
        (24, b"\0\0\0\x7f", Rejection("skipped", reasons.TOO_LARGE)),
    ],
)
def test_a_locked_damaged_or_huge_member_costs_one_file(tmp_path, images, offset, written, rejection):
    path = pack(tmp_path / "x.zip", [(image.name, image.read_bytes()) for image in images])
    content = bytearray(path.read_bytes())
    at = content.index(b"PK\x01\x02") + offset
    content[at : at + len(written)] = written
    path.write_bytes(content)
    bad, good = (read(entry.file) for entry in list_files(path).entries)
    assert bad == rejection
    assert good.digest == read(images[1]).digest


def test_a_zip_file_is_ingested_labelled_by_file_name_and_searched(tmp_path):
    workspace = new_workspace(tmp_path / "workspace")
    packed = shutil.make_archive(tmp_path / "export", "zip", write_export(tmp_path / "loose", [1, 2]))
    first, second = (run("ingest", packed, "-w", workspace.root, "--json") for _ in range(2))
    assert (first["ingested"], second["already_seen"]) == (2, 2)
    import_text(workspace, "labels", "file,label\n1.dcm,1\n2.dcm,0\n")
    cases = stored(workspace)
    assert cases.labels.tolist() == [1, 0]
    assert "1.2.3.2" in run("locate", cases.case[1], packed, "-w", workspace.root)
