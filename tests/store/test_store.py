import random
import subprocess
import sys
import time

import pytest

from shiftaudit.errors import ShiftAuditError
from shiftaudit.store import Snapshot
from shiftaudit.store.compaction import compact
from shiftaudit.store.erasure import find_patient
from tests.exports import import_text, ingest, manifest, new_workspace, stored, write_export

WRITER = """
import sys
from shiftaudit.store import Workspace
from shiftaudit.store.compaction import compact
from shiftaudit.store.journal import ActKind
store = Workspace.open(sys.argv[1]).store
while True:
    with store.writing() as commit:
        commit.record(ActKind.LOSS, {}, range(20_000))
    print(flush=True)
    compact(store, 3)
"""


def test_writers_and_compactions_killed_at_any_moment_leave_an_unbroken_journal(tmp_path):
    workspace, pauses = new_workspace(tmp_path / "workspace"), random.Random(0)
    command = [sys.executable, "-c", WRITER, str(workspace.root)]
    writers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    acknowledged = 0
    try:
        for writer in writers:
            acknowledged += len(writer.stdout.readline())
            time.sleep(pauses.random() / 10)
            writer.kill()
    finally:
        for writer in writers:
            writer.kill()
            acknowledged += len(writer.communicate()[0])

    acts = workspace.store.journal().acts
    assert len(acts) >= acknowledged >= 3
    assert [(act.number, len(act.members)) for act in acts] == [(n + 1, 20_000) for n in range(len(acts))]


def test_compaction_leaves_one_file_for_each_relation_and_spares_an_open_reader(tmp_path):
    workspace = new_workspace(tmp_path / "workspace")
    for number in (1, 2, 3):
        ingest(workspace, write_export(tmp_path / "export", [number]))
        import_text(workspace, "scores", f"file,score\n{number},0.{number}")
    with Snapshot(workspace.store) as reader:
        compact(workspace.store, 2)
        assert len(reader.digests(reader.taken())) == 3
    compact(workspace.store, 2)

    assert len(manifest(workspace).segments) == len(list(workspace.store.root.glob("*/*.parquet"))) == 5
    assert stored(workspace).scores[:, 1].tolist() == [0.1, 0.2, 0.3]
    assert stored(workspace, as_of="f2-t2-r1").scores[:, 1].tolist() == [0.1, 0.2]


def test_a_placeholder_id_is_not_erased(tmp_path):
    workspace = new_workspace(tmp_path / "workspace")
    rows = "".join(f"A{number},777,2026-03-02,Room 1\n" for number in range(260))
    (tmp_path / "exams.csv").write_text(f"accession_number,patient,date,scanner\n{rows}")
    ingest(workspace, tmp_path / "exams.csv")
    with pytest.raises(ShiftAuditError, match="placeholder"):
        find_patient(workspace, "777", "North")
