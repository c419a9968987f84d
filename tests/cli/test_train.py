import json
import os
import shutil
import tempfile

import numpy as np
import pytest
from typer.testing import CliRunner

from shiftaudit import plan, read_image
from shiftaudit.cli.train import app
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.writing import write_dicom
from shiftaudit.models import Encoder, describe_encoder, describe_model
from shiftaudit.study.training import load_training_set

TINY = ["--architecture", "test_resnet", "--weights", "random", "--size", 32, "--batch-size", 8]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Twenty patients with two images each, one unlabelled patient, a copy and a broken file."""
    home, rng = tmp_path_factory.mktemp("hospital"), np.random.default_rng(0)
    for n in range(41):
        pixels = 0.2 * rng.random((32, 32))
        pixels[::4] += 0.8 * (n // 2 % 2)
        pixels[0, 0] = 1
        tags = {"SOPInstanceUID": f"1.2.{n}", "PatientID": f"P{n // 2}", "PatientAge": f"{n + 1:03d}Y"}
        write_dicom(home / f"images/{n}.dcm", pixels, **tags)
    shutil.copy(home / "images/0.dcm", home / "images/copy.dcm")
    (home / "images/broken.dcm").touch()
    rows = [f"{n}.dcm,{('normal', 'striped')[n // 2 % 2]}" for n in range(40)]
    (home / "labels.csv").write_text("\n".join(["file,label", *rows]))
    return home


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_each_image_keeps_its_label_with_nothing_embedded_or_left_on_disk(home, tmp_path, monkeypatch):
    monkeypatch.delattr(Encoder, "embed")
    monkeypatch.setattr(tempfile, "tempdir", os.fspath(tmp_path))
    source = plan.Source(folder=home / "images", labels=(home / "labels.csv",))
    start = plan.Encoder(name="test_resnet", weights="random")

    data, labels = load_training_set(plan.Plan(), source, start, 32).labelled()

    numbers = data.cases.attributes["age"].astype(int) - 1
    assert sorted(numbers) == list(range(40))
    assert (labels == numbers // 2 % 2).all()
    assert len(set(zip(data.cases.patient, numbers // 2, strict=True))) == len(set(data.cases.patient)) == 20
    for image, number in zip(data.images, numbers, strict=True):
        assert image / 255 == pytest.approx(read_image(home / f"images/{number}.dcm", (32, 32)), abs=0.002)
    assert not list(tmp_path.iterdir())


def test_the_classifier_learns_and_loads_as_a_task_model(home, tmp_path):
    options = ["--labels", home / "labels.csv", "--out", tmp_path, "--epochs", 8, "--json", *TINY]
    result = json.loads(run("classifier", home / "images", *options).stdout)

    assert [result[key] for key in ("images", "held_out", "duplicate", "broken")] == [40, 8, 1, 1]
    assert result["auc"] > 0.9
    model = describe_model(tmp_path)
    assert (model.classes, model.size) == (("normal", "striped"), (32, 32))


def test_the_encoder_loads_from_its_folder_and_is_not_overwritten(home, tmp_path):
    result = run("encoder", home / "images", "--out", tmp_path, "--epochs", 1, *TINY)

    assert "Trained on 41 images" in result.stdout
    assert "1 of 43 files left out as broken" in result.stderr
    assert len(describe_encoder(plan.Encoder(weights=tmp_path)).embed([np.zeros((32, 32), "f4")])) == 1
    with pytest.raises(ShiftAuditError, match="already holds"):
        run("encoder", home / "images", "--out", tmp_path, *TINY)


def test_an_empty_folder_is_explained(tmp_path):
    with pytest.raises(ShiftAuditError, match="check the folder"):
        run("encoder", tmp_path, "--out", tmp_path / "out", *TINY)
