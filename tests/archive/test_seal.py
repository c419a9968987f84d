import resource
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from shiftaudit.archive.seal import require_vacant, write_report
from shiftaudit.archive.verify import verify
from shiftaudit.errors import ShiftAuditError
from tests.archive import killer


@pytest.fixture
def report(sealed_root):
    return killer.small_report(sealed_root)


@contextmanager
def full_disk():
    """Room for the HTML but not for the PDF."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="sha256sum is not on PATH")
def test_sha256sum_alone_checks_a_report(written):
    output = subprocess.check_output(["sha256sum", "--strict", "-c", "SHA256SUMS"], cwd=written["comparison"])
    assert output.count(b"\n") == 3


def test_other_files_in_the_folder_are_left_alone(report, tmp_path):
    (tmp_path / "notes.txt").write_text("kept")
    write_report(report, tmp_path)
    assert names(tmp_path) == ["SHA256SUMS", "notes.txt", "report.html", "report.json", "report.pdf"]


@pytest.mark.parametrize("name", ["report.pdf", "SHA256SUMS"])
def test_a_report_is_never_overwritten(report, tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ShiftAuditError, match="never overwritten"):
        write_report(report, tmp_path)
    assert (tmp_path / name).read_text() == "earlier"


def test_a_file_in_the_way_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ShiftAuditError, match="A file is where"):
        require_vacant(tmp_path / "file" / "out")


def test_a_full_disk_leaves_no_part_of_a_report(report, tmp_path):
    with pytest.raises(OSError, match="too large"), full_disk():
        write_report(report, tmp_path)
    assert names(tmp_path) == []


def test_a_full_disk_leaves_the_archive_as_it_was(root):
    before = verify(root)
    with pytest.raises(OSError, match="too large"), full_disk():
        killer.WRITES["add"](root)
    assert verify(root) == before
