from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from shiftaudit.calendar import week_name
from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Snapshot
from tests.exports import (
    import_text,
    ingest,
    manifest,
    new_workspace,
    replan,
    selected,
    stored,
    write_export,
    write_image,
)


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "it's [a] batch=1 *")


def weeks(workspace):
    with selected(workspace) as selection:
        return [(week_name(key.week), *tally) for key, tally in selection.weeks.items()]


def test_a_past_moment_gives_the_same_rows_after_later_ingests_and_imports(workspace, tmp_path, monkeypatch):
    ingest(workspace, write_export(tmp_path / "export", [1, 2]))
    import_text(workspace, "scores", "file,score\n1,0.25\n3,0.5\n")
    with Snapshot(workspace.store) as snapshot:
        moment = str(snapshot.moment)
    ingest(workspace, write_export(tmp_path / "export", [3]))
    import_text(workspace, "scores", "file,score\n1,0.75\n", "corrections.csv")
    monkeypatch.setattr("shiftaudit.store.joins.READER_VERSION", 999)

    then, now = stored(workspace, as_of=moment), stored(workspace)
    np.testing.assert_array_equal(then.scores, [[0.75, 0.25], [np.nan, np.nan]])
    np.testing.assert_array_equal(now.scores[:, 1], [0.75, np.nan, 0.5])
    assert then.embedded.all()
    assert now.features is None


def test_weeks_count_images_and_notice_late_rows(workspace, tmp_path):
    write_export(tmp_path / "export", [1, 2], StudyDate="20270103")
    write_export(tmp_path / "export", [3], StudyDate="20270104")
    ingest(workspace, write_export(tmp_path / "export", [4], StudyDate=None))
    before = weeks(workspace)
    import_text(workspace, "labels", "file,label\n1,1\n")
    after = weeks(workspace)
    import_text(workspace, "labels", "file,label\n1,1\n3,0\n", by_name=False)

    assert [week[:6] for week in after] == [("2026-W53", 2, 2, 2, 0, 1), ("2027-W01", 1, 1, 1, 0, 0)]
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True]
    assert [old == new for old, new in zip(after, weeks(workspace), strict=True)] == [True, False]
    with Snapshot(workspace.store) as snapshot:
        assert len(snapshot.taken(None, date(2027, 1, 3), date(2027, 1, 3))) == 2
    assert np.isnat(stored(workspace).day).tolist() == [False, False, False, True]


def test_files_are_counted_by_site_and_time(workspace, tmp_path):
    (write_export(tmp_path / "export", [1]) / "empty.dcm").touch()
    ingest(workspace, tmp_path / "export")
    now = datetime.now(UTC)
    with Snapshot(workspace.store) as snapshot:
        counts = snapshot.file_counts(now - timedelta(hours=1), now)
        assert [(c.site, c.outcome, c.files) for c in counts] == [
            ("North", "broken", 1),
            ("North", "ingested", 1),
        ]
        assert snapshot.file_counts(now) == []


@pytest.mark.usefixtures("all_text_shown")
def test_aliases_rename_sites_and_merge_stored_scanners(workspace, tmp_path):
    for number in (1, 2, 3):
        write_image(tmp_path / "export" / str(number), number, DeviceSerialNumber=str(number))
    ingest(workspace, tmp_path / "export")
    aliases = """[aliases]
        North = "St Anne's"
        "north / ACME X1 / 1" = "Room 1"
        "St Anne's / Acme X1 / 2" = "Room 1" """
    renamed = replan(workspace, aliases)

    assert stored(renamed).scanner.tolist() == ["Room 1", "Room 1", "St Anne's / Acme X1 / 3"]
    assert stored(renamed).site.tolist() == ["St Anne's"] * 3


def test_patients_are_scoped_by_site_and_a_placeholder_gives_way_to_the_study(workspace, tmp_path):
    ingest(workspace, write_export(tmp_path / "north", [1, 2], PatientID="77"))
    ingest(workspace, write_export(tmp_path / "south", [3], PatientID="77"), "South")
    for number in range(10, 54):
        write_image(
            tmp_path / "east" / str(number), number, PatientID="77", StudyInstanceUID=f"1.{number // 2}"
        )
    ingest(workspace, tmp_path / "east", "East")

    cases = stored(workspace)
    assert sorted(np.bincount(cases.patient)) == [1] + [2] * 23
    assert cases.notices[0].startswith("44 images have no patient id")


@pytest.mark.parametrize(
    ("damage", "message"), [("remove", "missing or cut short"), ("cut", "missing or cut short")]
)
def test_a_lost_or_damaged_batch_is_refused(workspace, tmp_path, damage, message):
    for number in (1, 2, 3):
        ingest(workspace, write_export(tmp_path / "export", [number]))
    path = manifest(workspace).of("images")[1].path(workspace.store.root)
    path.unlink() if damage == "remove" else path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ShiftAuditError, match=message):
        stored(workspace)
