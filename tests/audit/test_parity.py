import numpy as np
import pytest
from scipy.special import expit

from shiftaudit import ShiftAuditError, read_image
from shiftaudit.models import describe_model
from shiftaudit.store import Workspace
from tests.clinic import Clinic, run
from tests.exports import selected, stored, write_export
from tests.networks import TINY_MODEL, write_tiny_model

CROP = """
[[preprocessing]]
_target_ = "FlipByLaterality"
side = "R"
[[preprocessing]]
_target_ = "CenterSpatialCrop"
roi_size = 4
[[preprocessing]]
_target_ = "Resize"
spatial_size = [32, 32]
"""


def deployed(file, rows=slice(None)):
    """The tiny model's score, computed without it."""
    return expit(8 * (read_image(file, None)[rows, rows].mean() - 0.5))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("parity")
    write_tiny_model(root / "model")
    return write_export(root / "images", range(1, 21), ImageLaterality="L")


def parity(folder, score, *options, heading="score", model="model", code=0):
    rows = [f"{file.name},{score(file)}" for file in folder.iterdir()]
    (table := folder.parent / "scores.csv").write_text("\n".join([f"file,{heading}", *rows]))
    return run("parity", folder, "--model", folder.parent / model, "--scores", table, *options, code=code)


@pytest.mark.parametrize(
    ("heading", "score"),
    [
        ("score", deployed),
        ("score", lambda file: f"{deployed(file):.2f}"),
        ("score", lambda file: int(deployed(file) >= 0.5)),
        ("score_normal", lambda file: 1 - deployed(file)),
        ("score_disease,score_normal", lambda file: f"{deployed(file)},{1 - deployed(file)}"),
    ],
)
def test_the_same_scores_agree_however_the_table_holds_them(folder, heading, score):
    result = parity(folder, score, "--json", heading=heading)
    assert (result["agrees"], result["images"]) == (True, 20)


def test_differences_and_flips_are_counted_at_the_threshold(folder):
    result = parity(folder, lambda file: deployed(file) + 0.03, "--json", "--threshold", 0.52, code=3)
    flips = sum(0.49 <= deployed(file) < 0.52 for file in folder.iterdir())
    assert (result["agrees"], result["flipped"], flips > 0) == (False, flips, True)
    assert result["largest_difference"] == pytest.approx(0.03, abs=1e-5)


def test_a_reversed_class_order_is_named_and_no_threshold_is_assumed_silently(folder):
    output = " ".join(parity(folder, lambda file: 1 - deployed(file), code=3).split())
    assert "20 of 20 decisions flip at 0.5 (no threshold was given)" in output
    assert "opposite order" in output


@pytest.mark.parametrize(
    ("heading", "score", "message"),
    [
        ("score", lambda file: 100 * deployed(file), "outside 0 to 1"),
        ("score_a,score_b,score_c", lambda _: "0.2,0.3,0.5", "none of the model's classes"),
        ("score", lambda file: deployed(file) if file.stem == "1" else "", "Only 1 of 20"),
    ],
)
def test_scores_of_another_kind_are_refused(folder, heading, score, message):
    with pytest.raises(ShiftAuditError, match=message):
        parity(folder, score, heading=heading)


def test_own_transforms_run_in_the_readers_beside_another_product(folder, tmp_path):
    cropping = write_tiny_model(folder.parent / "cropping")
    cropping.write_text(TINY_MODEL + CROP)
    clinic = Clinic(
        tmp_path,
        f"[products.whole]\npath = '{folder.parent / 'model'}'\n[products.crop]\npath = '{cropping}'",
    )
    clinic.run("ingest", folder)
    clinic.run("ingest", write_export(tmp_path / "no-side", [21]))
    files = [folder / f"{number}.dcm" for number in range(1, 21)]
    whole, crop = (
        stored(Workspace.open(clinic.workspace), product=name).scores[:, 1] for name in ("whole", "crop")
    )
    np.testing.assert_allclose(whole[:20], [*map(deployed, files)], atol=1e-5)
    np.testing.assert_allclose(crop[:20], [deployed(file, slice(6, 10)) for file in files], atol=1e-5)
    assert np.isnan([whole[20], crop[20]]).tolist() == [False, True]


def test_a_workspace_with_both_checks_them_and_audits_only_the_models(tmp_path):
    model = write_tiny_model(tmp_path / "model")
    clinic = Clinic(tmp_path, f"[model]\npath = '{model}'\nthreshold = 0.5")
    for week in range(5):
        clinic.take("feed", "A", week, n=20)
    for number, row in enumerate(clinic.rows):
        row["score"] = deployed(tmp_path / "feed" / f"{row['uid']}.dcm") * (0.8 if number >= 80 else 1)
    clinic.run("ingest", tmp_path / "feed")
    assert "Parity of model fails" in clinic.run("import", "scores", clinic.table("score"))
    clinic.set_baseline()
    clinic.run("audit", "--week", "2026-W14")
    events = [
        [(e["kind"], e["level"]) for e in clinic.report(f"2026-W{week}")["events"]] for week in (13, 14)
    ]
    assert events == [[], [("parity", "alarm")]]
    with selected(Workspace.open(clinic.workspace)) as selection:
        assert set(selection.cases().score_source) == {describe_model(model).id}


def test_a_positive_class_that_comes_first_is_audited_as_the_positive_one(folder, tmp_path):
    model = write_tiny_model(tmp_path / "model")
    model.write_text(TINY_MODEL.replace('"normal", "disease"', '"covid", "normal"'))
    clinic = Clinic(tmp_path, f"[model]\npath = '{model}'")
    clinic.run("ingest", folder)
    cases = stored(Workspace.open(clinic.workspace))
    assert cases.classes == ("normal", "covid")
    expected = [1 - deployed(folder / f"{number}.dcm") for number in range(1, 21)]
    np.testing.assert_allclose(cases.scores[:, 1], expected, atol=1e-5)


def test_a_replaced_model_is_held_to_the_baselines_own_scores_and_rewrites_no_week(tmp_path):
    model = write_tiny_model(tmp_path / "model")
    clinic = Clinic(tmp_path, f"[model]\npath = '{model}'\nthreshold = 0.5")
    for week in range(5):
        clinic.take("feed", "A", week, n=30)
    clinic.run("ingest", tmp_path / "feed")
    clinic.set_baseline()
    clinic.run("audit", "--week", "2026-W13")
    first = describe_model(model).id

    model.write_text(TINY_MODEL.replace("mean = 0.5", "mean = 0.0"))  # It now flags every image.
    clinic.run("ingest", tmp_path / "feed")
    clinic.run("audit", "--week", "2026-W14")
    report = clinic.report("2026-W14")
    assert [(e["kind"], e["level"]) for e in report["events"]] == [("new_model_version", "alarm")]

    clinic.run("import", "labels", clinic.table("label"))
    report = clinic.run("audit", "--week", "2026-W14", "--json")
    assert report["findings"][0]["performance"]["status"] == "worse"
    assert clinic.report("2026-W13-a1")["provenance"]["models"] == [first]

    clinic.set_baseline()
    assert clinic.run("audit", "--week", "2026-W14", "--json")["events"] == []
