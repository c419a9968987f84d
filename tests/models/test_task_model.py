import pickle
import shutil

import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.models import describe_model
from tests.networks import write_tiny_model


def test_id_follows_content_not_location(tmp_path):
    model = describe_model(write_tiny_model(tmp_path / "a"))
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert describe_model(copy).id == pickle.loads(pickle.dumps(model)).id == model.id
    (copy / "model.safetensors").write_bytes(b"other")
    assert describe_model(copy).id != model.id


def test_a_short_model_file_keeps_the_id_that_version_0_1_gave_it(tmp_path, model_file):
    (tmp_path / "m.pt2").write_bytes(b"")
    assert describe_model(model_file("m.pt2")).id.startswith("6a2dc1a666a2a997")
    assert describe_model(write_tiny_model(tmp_path / "tiny")).id.startswith("4b2fdb305c526315")


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"mean": [0.4, 0.4, 0.4], "size": [32, 32]}, True),
        ({"mean": 0.5}, False),
        ({"size": [32, 64]}, False),
        ({"channels": 1}, False),
        ({"classes": ["b", "a", "c"]}, False),
        ({"activation": "none"}, False),
    ],
)
def test_id_changes_exactly_when_the_scores_would(tmp_path, model_file, change, same):
    (tmp_path / "m.pt2").write_bytes(b"")
    before = describe_model(model_file("m.pt2")).id
    assert (describe_model(model_file("m.pt2", **change)).id == before) == same


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mean": None}, "mean: Field required"),
        ({"std": 0}, "greater than 0"),
        ({"mean": [0.1, 0.2]}, "one per channel"),
        ({"classes": ["a"]}, "at least two"),
        ({"classes": ["a", "a"]}, "must differ"),
        ({"multi_label": True}, "sigmoid or none"),
        ({"activation": "sigmoid"}, "needs multi_label"),
        ({"architecture": "resnet18"}, "takes no architecture"),
        ({"weights": "model.toml"}, "give an architecture"),
        ({"pixels": "stored"}, "needs `preprocessing`"),
        ({"weights": "m.pth", "architecture": "keras:resnet"}, "starts with timm:"),
        ({"weights": "absent.pt2"}, "cannot be read"),
    ],
)
def test_a_faulty_model_file_is_explained(tmp_path, model_file, keys, message):
    with pytest.raises(ShiftAuditError, match=message) as error:
        describe_model(model_file(**{"weights": "m.pt2"} | keys))
    assert str(tmp_path) not in str(error.value)


def test_weights_replaced_after_describing_are_refused(tmp_path, images):
    model = describe_model(write_tiny_model(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(b"other")
    with pytest.raises(ShiftAuditError, match="changed during the run"):
        model.score(images)
