import json

import pytest
import torch
from typer.testing import CliRunner

from shiftaudit import ShiftAuditError
from shiftaudit.cli import app
from shiftaudit.models import Encoder, TaskModel, devices
from tests.exports import new_workspace
from tests.models.makers import write_png
from tests.networks import write_tiny_model


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    root = tmp_path_factory.mktemp("gpu")
    (root / "images").mkdir()
    for seed in range(40):
        write_png(root / "images" / f"{seed}.png", seed)
    options = ["--model", write_tiny_model(root / "model"), "-w", new_workspace(root / "workspace").root]
    return [*map(str, ["check-gpu", root / "images", *options])]


def pretend(monkeypatch, *, features=0.0, scores=0.0):
    """A GPU that gives the CPU's numbers, moved by these amounts."""
    embed, score = Encoder.embed, TaskModel.score
    monkeypatch.setattr(devices, "gpu_name", lambda _: "Pretend")
    monkeypatch.setattr(Encoder, "embed", lambda *a: embed(*a[:2], "cpu") * (1 + features * (a[2] != "cpu")))
    monkeypatch.setattr(TaskModel, "score", lambda *a: score(*a[:2], "cpu") + scores * (a[2] != "cpu"))


@pytest.mark.parametrize(("moved", "code"), [({}, 0), ({"features": 0.02}, 3), ({"scores": 0.002}, 3)])
def test_a_gpu_fails_if_it_moves_features_or_scores(command, monkeypatch, moved, code):
    pretend(monkeypatch, **moved)
    result = CliRunner().invoke(app, [*command, "--json"])
    assert (result.exit_code, json.loads(result.stdout)["images"]) == (code, 40)


def test_without_a_gpu_nothing_passes(command, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(ShiftAuditError, match="no device 'cuda:0'"):
        CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_this_gpu_agrees_with_the_cpu_and_is_left_empty(command):
    assert "The GPU agrees" in CliRunner().invoke(app, command).stdout
    assert torch.cuda.memory_allocated() < 100e6  # cuBLAS keeps its workspace.
