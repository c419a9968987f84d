"""What holds for the product as a whole: its start-up, its silence on the network and its docs."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from shiftaudit import plan
from shiftaudit.cli import app
from shiftaudit.models import describe_encoder
from tests.clinic import Clinic, run
from tests.networks import write_tiny_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Loaded by every Python process of the run, reader workers included.
WATCHMAN = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open({log!r}, "a") as log:
            log.write(event + "\\n")
        raise ConnectionRefusedError

sys.addaudithook(refuse)
"""


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["verify"], ["query", "FROM images"]])
def test_quick_commands_import_neither_torch_nor_prefect(tmp_path, arguments):
    run("init", tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "shiftaudit", *arguments]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr
    imported = set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"torch", "prefect", "scipy"}


def test_with_local_weights_the_main_job_attempts_no_connection(tmp_path):
    describe_encoder(plan.Encoder(), None)  # The one download, if the weights are not here yet.
    log = tmp_path / "attempts"
    (tmp_path / "sitecustomize.py").write_text(WATCHMAN.format(log=str(log)))
    clinic = Clinic(tmp_path)
    for folder in ("reference", "target"):
        clinic.take(folder, "A", n=30)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    options = [
        "--labels",
        clinic.table("label"),
        "--model",
        write_tiny_model(tmp_path),
        "--out",
        "out",
        "--json",
    ]
    command = [sys.executable, "-m", "shiftaudit", "compare", "reference", "target", *options]
    output = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, check=True).stdout
    assert "features" in {test["name"] for test in json.loads(output)["findings"][0]["tests"]}
    assert not log.exists()

    lookup = "import socket; socket.getaddrinfo('localhost', 1)"
    subprocess.run([sys.executable, "-c", lookup], env=environment, capture_output=True)
    assert log.exists()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_name_only_real_commands_options_and_pages(page):
    text = "\n".join(blocks(page, "(?:console|sh)")).replace("\\\n", " ")
    for line in re.findall(r"^[ $]*shiftaudit (.*)", text, re.MULTILINE):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for p in command.params for name in (*p.opts, *p.secondary_opts))}
        assert {word for word in words if word.startswith("-")} <= known, line
    for link in re.findall(r"\]\(((?!http)[^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


def test_the_plans_in_the_docs_are_valid(tmp_path):
    plans = [
        text for name in ("configuration", "monitoring") for text in blocks(ROOT / f"docs/{name}.md", "toml")
    ]
    assert len(plans) >= 2
    for text in plans:
        (tmp_path / "plan.toml").write_text(text)
        plan.Plan.from_toml(tmp_path / "plan.toml")
