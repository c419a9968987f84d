import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest import ingest as steps
from shiftaudit.ingest.products import planned_models
from shiftaudit.store import Workspace
from tests.exports import (
    TINY,
    ingest,
    manifest,
    new_workspace,
    replan,
    selected,
    stored,
    write_export,
    write_image,
)
from tests.networks import write_tiny_model


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "workspace")


def counts(accounting):
    return {outcome: count for outcome, count in accounting.counts.items() if count}


def test_every_file_has_one_outcome_and_a_rerun_writes_nothing(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2, 3])
    shutil.copy(folder / "1.dcm", folder / "copy.dcm")
    (folder / "cut.dcm").write_bytes((folder / "2.dcm").read_bytes()[:-100])
    (folder / "readme.txt").write_text("An export. " * 30)

    first, second = ingest(workspace, folder), ingest(workspace, folder)

    assert counts(first) == {"ingested": 3, "duplicate": 1, "skipped": 1, "broken": 1}
    assert counts(second) == {"already_seen": 3, "duplicate": 1, "skipped": 1, "broken": 1}
    assert [path for path, _ in second.files("broken")] == [str(folder / "cut.dcm")]
    assert (manifest(workspace).files, len(stored(workspace))) == (1, 3)


def test_changed_broken_and_newly_eligible_files_are_tried_again(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2], ViewPosition="PA")
    write_image(folder / "lateral.dcm", 3, ViewPosition="LL")
    whole = (folder / "2.dcm").read_bytes()
    (folder / "2.dcm").write_bytes(whole[:-100])
    strict = replan(workspace, '[eligibility]\nviews = ["PA"]')
    assert counts(ingest(strict, folder)) == {"ingested": 1, "skipped": 1, "broken": 1}

    (folder / "2.dcm").write_bytes(whole)
    write_image(folder / "1.dcm", 4)
    assert counts(ingest(workspace, folder)) == {"ingested": 3}
    assert stored(workspace).attributes["age"].tolist() == [1, 2, 3, 4]
    assert stored(strict).attributes["age"].tolist() == [1, 2, 4]


def test_a_reused_uid_keeps_both_images_and_files_without_one_go_by_pixels(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2], SOPInstanceUID="1.9")
    for name in "ab":
        write_image(folder / name, 3, SOPInstanceUID="0")

    assert counts(ingest(workspace, folder)) == {"ingested": 3, "duplicate": 1}
    assert any(notice.startswith("2 images share a SOP") for notice in stored(workspace).notices)


def test_a_new_model_adds_scores_without_embedding_again(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2])
    ingest(workspace, folder)
    before = stored(workspace)
    workspace = replan(workspace, f"[model]\npath = '{write_tiny_model(tmp_path / 'model')}'")

    [model] = planned_models(workspace)
    [shard] = steps.plan_ingest(workspace, workspace.store, folder, "North", [model]).shards
    decoded = steps.read_shard(pickle.loads(pickle.dumps(shard)))
    features = steps.embed_shard(decoded)
    steps.store_shard(decoded, features, steps.score_shard(decoded))

    after = stored(workspace)
    assert not any(features.values())
    assert "export" not in f"{shard!r}{decoded!r}"
    np.testing.assert_array_equal(after.features, before.features)
    brightness = after.properties["brightness"]
    np.testing.assert_allclose(after.scores[:, 1], 1 / (1 + np.exp(4 - 8 * brightness)), atol=0.01)
    assert (after.classes, set(after.score_source)) == (("normal", "disease"), {model.id})


def test_a_new_encoder_embeds_what_is_still_there_and_old_rows_stay(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1, 2])
    ingest(workspace, folder)
    (folder / "1.dcm").unlink()
    (workspace.root / "shiftaudit.toml").write_text(TINY.replace("test_resnet", "test_byobnet"))
    changed = Workspace.open(workspace.root)
    ingest(changed, folder)

    assert stored(changed).embedded.tolist() == [False, True]
    assert stored(workspace).embedded.tolist() == [True, True]


@pytest.mark.usefixtures("all_text_shown")
def test_ingesting_again_under_a_site_corrects_it_but_a_copy_does_not(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1], InstitutionName="Room 2")
    ingest(workspace, folder, site=None)
    assert stored(workspace).site.tolist() == ["Room 2"]
    ingest(workspace, folder, site="North")
    ingest(workspace, shutil.copytree(folder, tmp_path / "copy"), site="South")
    assert stored(workspace).site.tolist() == ["North"]


def test_a_lossy_copy_is_counted_as_a_duplicate(workspace, tmp_path):
    folder = write_export(tmp_path / "export", [1], PatientID="P1", StudyDate="20260302")
    ingest(workspace, folder)
    image = pydicom.dcmread(next(folder.iterdir()))
    pixels = image.pixel_array.copy()
    pixels[3, 3] ^= 1
    image.PixelData, image.LossyImageCompression = pixels.tobytes(), "01"
    image.save_as(folder / "again")

    assert counts(ingest(workspace, folder)) == {"already_seen": 1, "duplicate": 1}
    with selected(workspace) as selection:
        files = [(count.outcome, count.files) for count in selection.snapshot.file_counts()]
        assert (files, len(selection.cases())) == ([("duplicate", 1), ("ingested", 1)], 1)


def test_cases_depend_on_neither_file_order_shard_size_nor_key(tmp_path, monkeypatch):
    one, other = new_workspace(tmp_path / "one"), new_workspace(tmp_path / "other")
    for number in range(1, 9):
        for name in (f"a/{number}", f"b/{9 - number}"):
            write_image(tmp_path / name, number, PatientID=f"P{number // 2}")
    ingest(one, tmp_path / "a")
    monkeypatch.setattr(steps, "MOST_IN_SHARD", 3)
    ingest(other, tmp_path / "b")

    with selected(one) as ones, selected(other) as others:
        first, second = ones.cases(), others.cases()
    assert manifest(other).files == 3
    assert first.digest.tolist() == second.digest.tolist() == sorted(first.digest)
    assert first.patient.tolist() == second.patient.tolist()
    np.testing.assert_allclose(first.features, second.features, atol=1e-3)


def test_two_ingests_at_once_store_each_image_once(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "MOST_IN_SHARD", 2)
    folder = write_export(tmp_path / "export", range(1, 9))
    plans = [steps.plan_ingest(workspace, workspace.store, folder) for _ in range(2)]
    with ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(lambda plan: steps.carry_out(plan, steps.quietly, steps.run_locally), plans))

    assert sum(run.counts["ingested"] for run in runs) == 8
    with selected(workspace) as selection:
        assert [(count.outcome, count.files) for count in selection.snapshot.file_counts()] == [
            ("ingested", 8)
        ]


def test_a_full_disk_loses_nothing_after_a_rerun(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(steps, "MOST_IN_SHARD", 2)
    folder = write_export(tmp_path / "export", range(1, 7))

    def fill_the_disk(step, done, total):
        if done == 2:
            (workspace.store.root / "embeddings" / "draft.tmp").symlink_to("/dev/full")

    with pytest.raises(OSError, match="No space"):
        ingest(workspace, folder, progress=fill_the_disk)
    assert len(stored(workspace)) == 2
    assert counts(ingest(workspace, folder)) == {"ingested": 4, "already_seen": 2}


def test_a_bad_source_or_table_does_not_hold_up_the_others(workspace, tmp_path):
    write_export(tmp_path / "north", [1, 2])
    (tmp_path / "scores").mkdir()
    (tmp_path / "scores/monday.csv").write_text("accession_number,score\n001,0.25\n")
    (tmp_path / "scores/tuesday.csv").write_text("accession_number,score\n002,soon\n")
    plan = """
        [[sources]]
        folder = "../unmounted"
        [[sources]]
        folder = "../north"
        site = "North"
        scores = ["../scores"]"""
    report = steps.ingest_sources(replan(workspace, plan))

    assert counts(report.accounting) == {"ingested": 2}
    assert [str(problem)[:16] for problem in report.problems] == ["Source 1: The im", "A cell in row 2 "]
    np.testing.assert_array_equal(stored(workspace).scores[:, 1], [0.25, np.nan])
    with pytest.raises(ShiftAuditError, match="no sources"):
        steps.ingest_sources(workspace)
