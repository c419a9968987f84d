"""format_1/ was written by the first release, from generated images. Never regenerate it."""

import shutil
from pathlib import Path

import numpy as np

from shiftaudit.store import Product, Selection, Snapshot, Workspace
from tests.exports import by_age, import_text

ENCODER, MODEL, MOMENT = (
    "3b2d21c0c1e80772e47bfbc9edd780546a8adee2e6c75c26e2c330a859e4fb0f",
    "4b2fdb305c52631592d3fa363b533e1deb3ebedc7adabc2098af70a3dabf3042",
    "f1-t3-r1",
)


def test_a_format_1_workspace_still_opens_and_its_hashes_still_match(tmp_path):
    workspace = Workspace.open(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "workspace"))
    assert import_text(workspace, "labels", "file,label\nexport/2.dcm,1\n").matching.matched == 1
    assert import_text(workspace, "scores", "accession_number,score\n003,1\n").matching.matched == 1

    with Snapshot(workspace.store, MOMENT) as snapshot:
        by_table, by_model = (
            by_age(Selection(snapshot, Product(id="model", name="model", **scored), ENCODER).cases())
            for scored in ({}, {"model": MODEL, "model_classes": ("normal", "disease")})
        )

    assert by_table.case.tolist() == ["82a58d27c26e", "219fcffe6d98", "73df94e785c5"]
    assert by_table.day.astype(str).tolist() == ["2026-03-30", "2026-03-30", "2026-04-06"]
    assert by_table.attributes["sex"].tolist() == [None, None, "F"]
    assert by_table.labels.tolist() == by_model.labels.tolist() == [0, -1, 1]
    np.testing.assert_array_equal(by_table.scores[:, 1], [0.25, 0.75, np.nan])
    np.testing.assert_allclose(by_model.scores[:, 1], [0.4988, 0.4861, 0.5255], atol=1e-4)
    np.testing.assert_allclose(by_model.features.max(axis=1), [0.272217, 0.283936, 0.254395], atol=1e-6)
