import os

import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.sources import Listing, list_files


def test_files_are_listed_once_in_order_despite_loops_and_fifos(tmp_path):
    root = tmp_path / "export"
    paths = [root / "b" / "deep" / "2", root / "b" / "1", root / "c", tmp_path / "elsewhere" / "3"]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("four")
    (root / "a").symlink_to(root / "b")
    (root / "b" / "loop").symlink_to(root)
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "dangling").symlink_to(tmp_path / "gone")
    os.mkfifo(root / "fifo")

    listing = list_files(root)
    files = listing.entries

    assert [os.path.relpath(file.id, root) for file in files] == ["b/1", "b/deep/2", "c", "linked/3"]
    assert files[2].version == (4, (root / "c").stat().st_mtime_ns)
    assert listing.unreadable == 1


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read every folder")
def test_an_unreadable_folder_is_counted(tmp_path):
    (tmp_path / "locked").mkdir(mode=0)
    listing = list_files(tmp_path)
    (tmp_path / "locked").chmod(0o700)
    assert listing == Listing([], 1)


def test_a_missing_folder_is_an_error_that_keeps_its_name_private(tmp_path):
    with pytest.raises(ShiftAuditError, match="check its path") as raised:
        list_files(tmp_path / "MARKER")
    assert "MARKER" not in str(raised.value)
