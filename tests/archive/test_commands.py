import json
import shutil

import pytest
import typer
from typer.testing import CliRunner

from shiftaudit.archive.archive import Archive
from shiftaudit.cli import archive as commands
from shiftaudit.store.workspace import Workspace


@pytest.fixture
def workspace(root, tmp_path):
    return shutil.copytree(root, Workspace.create(tmp_path / "workspace").root, dirs_exist_ok=True)


def run(*arguments):
    app = typer.Typer()
    for command in (commands.verify, commands.sign, commands.summary):
        app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_sign_takes_a_reports_id_or_its_folder(workspace):
    for report in ("2026-w10", workspace / "reports/2026-W13-r2"):
        assert (
            run("sign", report, "--by", "Safety lead", "--decision", "None", "-w", workspace).exit_code == 0
        )
    signed = [entry.content["report"] for entry in Archive(workspace).entries("sign-off")]
    assert signed == ["2026-W11", "2026-W10", "2026-W13-r2"]
    assert Archive(workspace).head in run("verify", workspace).output


def test_summary_writes_a_sealed_folder(workspace, tmp_path):
    period = ("--from", "2026-01-01", "--to", "2026-03-31")
    result = run("summary", *period, "--out", tmp_path / "out", "-w", workspace, "--json")
    assert len(json.loads(result.stdout)["weeks"]) == 3
    assert run("verify", tmp_path / "out").exit_code == 0


def test_a_period_that_runs_backwards_is_wrong_usage(tmp_path):
    assert run("summary", "--from", "2026-02-01", "--to", "2026-01-01", "--out", tmp_path).exit_code == 2
