import json
import shutil
import subprocess
import sys

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from shiftaudit.archive.archive import Archive
from shiftaudit.archive.seal import FORMS, sealed
from shiftaudit.archive.verify import verify
from shiftaudit.cli import archive as commands
from shiftaudit.errors import ShiftAuditError
from tests.report.fixtures import ENTRIES


def faults(root, head=None):
    return "\n".join(verify(root, head).faults)


def run(*arguments):
    app = typer.Typer()
    app.command()(commands.verify)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_an_inspectors_copy_passes_and_is_left_untouched(root):
    before = sorted(root.rglob("*"))
    for path in (root, root / "reports", root / "reports/2025-W07", root / "reports/2025-W07/report.pdf"):
        assert run(path).exit_code == 0
    assert sorted(root.rglob("*")) == before


def test_every_changed_or_removed_file_is_named(root):
    files = [path for path in root.rglob("*") if path.is_file() and path.parent.name != "states"]
    assert len(files) == 22
    for path in files:
        content, name = path.read_bytes(), path.relative_to(root).as_posix()
        path.write_bytes(content + b" ")
        assert name in faults(root)
        path.unlink()
        assert name in faults(root)
        path.write_bytes(content)


@pytest.mark.parametrize(
    "name", ["reports/extra.txt", "reports/2025-W07/.extra", "reports/2025-W09/report.pdf"]
)
def test_an_added_file_is_named(root, name):
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).touch()
    result = run(root)
    assert result.exit_code == 1
    assert name.removesuffix("/report.pdf") in result.output


def test_swapped_folders_are_named(root):
    a, b = root / "reports/2025-W07", root / "reports/2025-W06"
    a.rename(root / "aside")
    b.rename(a)
    (root / "aside").rename(b)
    assert [fault[:27] for fault in verify(root).faults] == [f"reports/2025-W0{w}/SHA256SUMS" for w in (6, 7)]


def test_a_resealed_report_is_caught_by_the_ledger_or_by_its_kept_hash(root, tmp_path):
    folder = root / "reports/2025-W07"
    kept = verify(folder).head
    for name, content in sealed(dict.fromkeys(FORMS, b"altered")).items():
        (folder / name).write_bytes(content)
    assert "recorded hash" in faults(root)
    assert "recorded hash" in faults(folder)
    assert "recorded hash" in faults(shutil.copytree(folder, tmp_path / "alone"), kept)


@pytest.mark.parametrize("n", range(ENTRIES))
def test_a_changed_removed_repeated_or_moved_entry_is_named(root, n):
    ledger = root / "ledger.jsonl"
    lines = ledger.read_bytes().splitlines(keepends=True)
    before, line, after = lines[:n], lines[n], lines[n + 1 :]
    for altered, named in [
        ([*before, line.replace(b'"time":"2', b'"time":"1'), *after], f"line {n + 1} "),
        ([*before, *after], f"entry {n + 1} "),
        ([*before, line, line, *after], f"line {n + 2} "),
        ([line, *before, *after] if n else [*after, line], f"entry {n + 1} "),
    ]:
        ledger.write_bytes(b"".join(altered))
        assert named in faults(root)


def test_any_changed_byte_of_the_ledger_is_found(root):
    original = (root / "ledger.jsonl").read_bytes()

    @given(st.integers(0, len(original) - 1), st.integers(1, 255))
    def check(position, flip):
        altered = bytearray(original)
        altered[position] ^= flip
        (root / "ledger.jsonl").write_bytes(altered)
        assert "ledger.jsonl" in faults(root)

    check()


def test_only_a_kept_head_shows_a_return_to_an_older_archive(root, tmp_path):
    older = shutil.copytree(root, tmp_path / "older")
    earlier_head = Archive(root).head
    head = Archive(root).sign("2025-W07", "Safety lead", "reviewed", "No action").hash
    assert run(older).exit_code == 0
    assert "cut short" in faults(older, head)
    assert run(root, "--head", earlier_head.upper()).exit_code == 0
    assert run(root, "--head", "abc").exit_code == 2
    shutil.copy(root / "ledger.jsonl", older)
    assert f"entry {ENTRIES + 1} was added" in faults(older)


def test_json_output_lists_the_faults(root):
    shutil.rmtree(root / "reports/2025-W06")
    result = run(root, "--json")
    assert (result.exit_code, json.loads(result.stdout)["intact"]) == (1, False)
    assert json.loads(result.stdout)["faults"] == ["reports/2025-W06 is missing, or is not a plain folder"]


def test_a_folder_with_nothing_to_check_does_not_pass(tmp_path):
    with pytest.raises(ShiftAuditError, match="no report"):
        verify(tmp_path)


def test_verifying_loads_nothing_that_renders():
    script = "import sys, shiftaudit.archive.verify; print(*{'typst', 'jinja2', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
