import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from shiftaudit import plan
from shiftaudit.cli.evaluate import evaluate
from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.writing import write_dicom
from tests.exports import new_workspace, replan
from tests.networks import write_tiny_model

app = typer.Typer()
app.command()(evaluate)
COUNT = 240


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Disease brightens the top of an image, and a woman's is brighter on the left."""
    home, rng = tmp_path_factory.mktemp("MARKER"), np.random.default_rng(0)
    workspace = new_workspace(home / "workspace")
    workspace.root.joinpath("shiftaudit.toml").write_text(
        '[encoder]\nname = "test_byobnet"\nweights = "random"\nlayer = 2\n[compute]\nworkers = 1\n'
    )
    lines = ["file,label,score"]
    for n in range(COUNT):
        ill, woman = n % 2, n // 2 % 2
        pixels = 0.3 * rng.random((16, 16))
        pixels[:8] += 0.3 * ill
        pixels[:, :3] += 0.4 * woman
        tags = {"SOPInstanceUID": f"1.2.{n}", "PatientID": f"MARKER{n}", "PatientSex": "MF"[woman]}
        write_dicom(home / f"images/MARKER{n}.dcm", pixels, **tags)
        lines.append(f"MARKER{n}.dcm,{ill},{0.6 * rng.random() + 0.4 * ill:.3f}")
    (home / "images/MARKER.dcm").touch()
    (home / "table.csv").write_text("\n".join(lines[:-1]))
    return home


def run(home, out, *options, labels="table.csv"):
    source = [] if "--model" in options else ["--scores", home / labels]
    given = [home / "images", "--labels", home / labels, *source, "--out", out, "-w", home / "workspace"]
    arguments = [*given, "--draws", 4, "--sizes", "40,500", *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_shifts_are_drawn_from_the_folder_and_nothing_identifying_is_written(home, tmp_path):
    result = run(home, tmp_path)

    content = json.loads((tmp_path / "evaluation.json").read_text())
    truths = [scenario["truth"] for scenario in content["scenarios"]]
    assert truths == ["none", "prevalence", "prevalence", "covariate", "mixed"]
    assert content["images"] == COUNT - 1
    assert all(
        (row["draws"] == 0) == bool(row["shortage"]) == (row["size"] == 500) for row in content["rates"]
    )
    found = {
        row["truth"]: row["detection"] for row in content["rates"] if row["draws"] and row["method"] == "auto"
    }
    assert found["mixed"] > 0.5 >= found["none"]
    assert content["answer"] in result.stdout
    assert "1 of 241 files left out as broken" in result.stderr
    assert "1 images have no label or no score" in result.stderr
    assert (tmp_path / "evaluation.html").read_text().count("<figure>") == 10
    assert not any(b"MARKER" in path.read_bytes() for path in tmp_path.iterdir())


def test_encoders_are_compared_on_the_same_draws_with_a_models_scores(home, tmp_path):
    encoders = [f"--encoder=random:test_byobnet@{layer}" for layer in (1, 2, 2)]
    model = write_tiny_model(tmp_path / "model")
    result = run(
        home, tmp_path, "--model", model, *encoders, "--methods", "bbsd, MMD", "--alpha", 0.5, "--json"
    )

    rates = {}
    for row in json.loads(result.stdout)["rates"]:
        rates.setdefault((row["encoder"][-7:], row["method"]), []).append(row["detection"])
    assert len(rates) == 4
    assert rates["block 1", "bbsd"] == rates["block 2", "bbsd"]
    assert "Encoders compared" in (tmp_path / "evaluation.html").read_text()


def test_one_finding_of_a_multi_label_model_is_evaluated(home, tmp_path):
    replan(new_workspace(tmp_path / "multi"), "[model]\nmulti_label = true")
    rows = [f"MARKER{n}.dcm,{n % 2},{int(n % 4 == 0)},{n % 2},{n / COUNT}" for n in range(COUNT)]
    header = "file,label_mass,label_nodule,score_mass,score_nodule"
    (home / "multi.csv").write_text("\n".join([header, *rows]))
    options = ["-w", tmp_path / "multi", "--encoder", "random:test_byobnet@1", "--methods", "bbsd", "--json"]

    with pytest.raises(ShiftAuditError, match="--finding"):
        run(home, tmp_path, *options, labels="multi.csv")
    result = run(home, tmp_path, *options, "--finding", "Nodule", labels="multi.csv")
    assert json.loads(result.stdout)["scenarios"][1]["name"] == "Prevalence: nodule from 25% to 57%"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--methods", "ks"], "Choose methods"),
        (["--vary", "height"], "images lack"),
        (["--vary", "rows"], "10% to 90%"),
        (["--reference-size", 5000], "must be smaller"),
        (["--encoder", "resnet18@first"], "After @"),
        (["--encoder", "./no-such-encoder"], "No such file"),
    ],
)
def test_a_bad_option_is_explained(home, tmp_path, options, message):
    with pytest.raises(ShiftAuditError, match=message):
        run(home, tmp_path, *options)


@pytest.mark.parametrize("sizes", ["many", "250,1,000", "-5"])
def test_bad_sizes_are_wrong_usage(home, tmp_path, sizes):
    assert run(home, tmp_path, f"--sizes={sizes}").exit_code == 2


def test_an_encoder_is_a_name_or_a_folder(tmp_path):
    assert plan.Encoder.named("resnet18.a1_in1k@last") == plan.Encoder(name="resnet18.a1_in1k", layer="last")
    assert plan.Encoder.named(f"{tmp_path}@3") == plan.Encoder(weights=tmp_path, layer=3)
