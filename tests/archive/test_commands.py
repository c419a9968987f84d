import json
import shutil

import pytest
import typer
from typer.testing import CliRunner

from shiftaudit.archive.archive import Archive
from shiftaudit.cli import archive as commands


@pytest.fixture
def workspace(sealed_root, tmp_path):
    return shutil.copytree(sealed_root, tmp_path / "workspace")


def run(*arguments):
    app = typer.Typer()
    for command in (commands.verify, commands.sign, commands.summary):
        app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_sign_takes_a_reports_id_or_its_folder(workspace):
    for report in ("2025-w07", workspace / "reports/2025-W07-r2"):
        assert (
            run("sign", report, "--by", "Safety lead", "--decision", "None", "-w", workspace).exit_code == 0
        )
    signed = [entry.content["report"] for entry in Archive(workspace).entries("sign-off")]
    assert signed == ["2025-W06", "2025-W07", "2025-W07-r2"]
    assert Archive(workspace).head in run("verify", workspace).output


def test_summary_writes_a_sealed_folder(workspace, tmp_path):
    period = ("--from", "2025-01-01", "--to", "2025-03-31")
    result = run("summary", *period, "--out", tmp_path / "out", "-w", workspace, "--json")
    assert len(json.loads(result.stdout)["weeks"]) == 2
    assert run("verify", tmp_path / "out").exit_code == 0


def test_a_summary_with_no_folder_is_filed_in_the_archive_and_linked_from_the_index(workspace):
    period = ("--from", "2025-01-01", "--to", "2025-03-31", "-w", workspace)
    assert [run("summary", *period).exit_code for _ in range(2)] == [0, 0]
    folder = workspace / "reports/summary-2025-01-01-to-2025-03-31-r2"
    assert f'href="{folder.name}/report.html"' in (workspace / "reports/index.html").read_text()
    assert run("verify", workspace).exit_code == 0
    (folder / "report.pdf").write_text("altered")
    assert folder.name in run("verify", workspace).output


def test_a_period_that_runs_backwards_is_wrong_usage(tmp_path):
    assert run("summary", "--from", "2026-02-01", "--to", "2026-01-01", "--out", tmp_path).exit_code == 2
