import json
import pickle
import re

import pytest
from filelock import Timeout

from shiftaudit.errors import ShiftAuditError
from shiftaudit.plan import Plan, Settings
from shiftaudit.store import Workspace


def test_a_new_workspace_has_the_default_plan_and_survives_pickling(tmp_path):
    workspace = Workspace.create(tmp_path / "a" / "b")
    assert workspace.plan.monitored == Plan().monitored
    assert pickle.loads(pickle.dumps(workspace)).key == workspace.key != Workspace.create(tmp_path / "c").key


def test_the_commented_plan_is_valid_and_shows_every_setting(tmp_path):
    path = Workspace.create(tmp_path).root / "shiftaudit.toml"
    path.write_text(re.sub(r'(?m)^# (?=\[|\w+ = |")', "", path.read_text()))
    plan = Plan.from_toml(path)
    parts = [plan, *plan.sources, *(part for _, part in plan if isinstance(part, Settings))]
    shown = {name for part in [*parts, *plan.products.values()] for name in part.model_fields_set}
    assert {name for part in parts for name in type(part).model_fields} <= shown


def test_an_existing_workspace_or_plan_is_never_replaced(tmp_path):
    (tmp_path / "shiftaudit.toml").write_text("model.threshold = 0.3")
    assert Workspace.create(tmp_path).plan.model.threshold == 0.3
    with pytest.raises(ShiftAuditError, match="already a workspace"):
        Workspace.create(tmp_path)


@pytest.mark.parametrize("content", [None, "", "ab" * 32, "not a key"])
def test_a_lost_or_foreign_key_is_refused(tmp_path, monkeypatch, content):
    monkeypatch.setenv("SHIFTAUDIT_HOME", str(tmp_path))
    key = Workspace.personal().root / "hashing.key"
    key.unlink() if content is None else key.write_text(content)
    with pytest.raises(ShiftAuditError, match="restore it from a backup"):
        Workspace.personal()


def test_a_newer_format_and_a_plain_folder_are_refused(tmp_path):
    with pytest.raises(ShiftAuditError, match="shiftaudit init"):
        Workspace.open(tmp_path)
    (tmp_path / "workspace.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(ShiftAuditError, match=r"format 3.*upgrade"):
        Workspace.open(tmp_path)


def test_a_lock_excludes_a_second_holder(tmp_path):
    workspace = Workspace.create(tmp_path)
    with workspace.lock("audit"), pytest.raises(Timeout):
        workspace.lock("audit").acquire(timeout=0)


def test_a_plan_copied_from_a_page_reads_as_if_it_had_been_typed(tmp_path):
    (path := tmp_path / "plan.toml").write_text('[aliases]\n"a b" = "c d"'.replace(" ", "\xa0"), "utf-8")
    assert Plan.from_toml(path).aliases == {"a b": "c d"}
