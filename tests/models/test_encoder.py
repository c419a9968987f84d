import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from scipy.ndimage import uniform_filter

from shiftaudit import ShiftAuditError, plan
from shiftaudit.models import describe_encoder
from shiftaudit.models.embedding import load_encoder
from tests.networks import tiny_encoder_settings, write_tiny_model

NAME = "test_resnet.r160_in1k"


def encoder(**settings):
    return describe_encoder(plan.Encoder(**settings), None)


def noise(count, size):
    return list(np.random.default_rng(0).uniform(0.3, 0.6, (count, *size)).astype("f4"))


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """A model as a download leaves it in the hub's cache, on a machine that is now offline."""
    repository = tmp_path / "hub" / f"models--timm--{NAME}"
    folder = repository / "snapshots" / ("0" * 40)
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(folder.name)
    network = timm.create_model(NAME)
    save_file(network.state_dict(), folder / "model.safetensors")
    card = {key: network.pretrained_cfg[key] for key in ("tag", "input_size", "mean", "std")}
    (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": card}))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return folder


def test_describing_needs_neither_torch_nor_the_network(tmp_path, snapshot):
    script = f"""
import sys
def refuse(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(refuse)
from shiftaudit import plan
from shiftaudit.models import describe_encoder, describe_model
model = describe_model(sys.argv[1])
for name, weights in [("{NAME}", "pretrained"), ("{NAME}", sys.argv[2]), ("{NAME}", "random")]:
    describe_encoder(plan.Encoder(name=name, weights=weights), model)
describe_encoder(plan.Encoder(name="task-model"), model)
assert not {{"torch", "timm", "monai"}} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, write_tiny_model(tmp_path / "model"), snapshot]
    subprocess.run(command, env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub")}, check=True)


def test_the_same_weights_have_one_id_wherever_they_come_from(tmp_path, snapshot):
    copy = shutil.copytree(snapshot, tmp_path / "copy")
    bare = shutil.copy(snapshot / "model.safetensors", tmp_path / "bare.safetensors")
    routes = [
        encoder(name=NAME),
        encoder(name="test_resnet"),
        encoder(name=f"hf-hub:timm/{NAME}"),
        encoder(name=f"hf-hub:timm/{NAME}@main"),
        encoder(name=f"hf-hub:timm/{NAME}@{snapshot.name}"),
        encoder(weights=copy),
        encoder(weights=copy / "model.safetensors", layer="last"),
        encoder(name=NAME, weights=bare),
    ]
    assert {(route.id, route.name) for route in routes} == {(routes[0].id, f"{NAME}, last layer")}


@pytest.mark.parametrize(
    ("ending", "kept", "layer"), [("@v2", "@v2", "default"), ("@v2@6", "@v2", 6), ("@last", "", "last")]
)
def test_on_the_command_line_a_revision_is_told_from_a_layer(ending, kept, layer):
    named = plan.Encoder.named(f"hf-hub:owner/repo{ending}")
    assert (named.name, named.layer) == (f"hf-hub:owner/repo{kept}", layer)


def test_id_changes_with_weights_layer_and_preprocessing(snapshot):
    ids = [encoder(name=NAME).id, encoder(name=NAME, layer=2).id, encoder(name=NAME, weights="random").id]
    config = json.loads((snapshot / "config.json").read_text())
    config["pretrained_cfg"]["mean"] = [0, 0, 0]
    (snapshot / "config.json").write_text(json.dumps(config))
    ids.append(encoder(name=NAME).id)
    (snapshot / "model.safetensors").write_bytes(b"other")
    assert len({*ids, encoder(name=NAME).id}) == 5


def test_features_are_timms_own(snapshot):
    network = timm.create_model(NAME, checkpoint_path=snapshot / "model.safetensors").eval()
    images = noise(2, (160, 160))
    batch = (torch.tensor(np.stack(images))[:, None].repeat(1, 3, 1, 1) - 0.5) / 0.5
    with torch.no_grad():
        last = network.forward_features(batch).mean((2, 3))
        second = network.forward_intermediates(batch, intermediates_only=True)[1].mean((2, 3))
    np.testing.assert_allclose(encoder(name=NAME).embed(images), last, atol=1e-5)
    np.testing.assert_allclose(encoder(name=NAME, layer=2).embed(images), second, atol=1e-5)


@pytest.mark.parametrize("arguments", [{}, {"reg_tokens": 2, "init_values": 0.5}])
def test_a_transformers_features_are_the_mean_of_its_patch_tokens(tmp_path, monkeypatch, arguments):
    monkeypatch.setattr("shiftaudit.models.embedding.half_precision", lambda _: None)
    network = timm.create_model("test_vit", **arguments).bfloat16().float().eval()
    save_file(network.state_dict(), tmp_path / "model.safetensors")
    card = {"input_size": [3, 160, 160], "mean": [0] * 3, "std": [1] * 3}
    config = {"architecture": "test_vit", "model_args": arguments, "pretrained_cfg": card}
    (tmp_path / "config.json").write_text(json.dumps(config))
    images = noise(2, (160, 160))
    batch = torch.tensor(np.stack(images))[:, None].repeat(1, 3, 1, 1)
    tokens = network.forward_intermediates(batch, intermediates_only=True)[2].detach()
    np.testing.assert_allclose(
        encoder(weights=tmp_path, layer=3).embed(images), tokens.mean((2, 3)), atol=1e-5
    )


def test_a_pre_training_checkpoint_loads_without_its_decoder(tmp_path):
    state = timm.create_model("test_vit", num_classes=0).state_dict()
    save_file(state, tmp_path / "plain.safetensors")
    extras = {"mask_token": torch.zeros(1, 1, 8), "decoder_embed.weight": torch.zeros(8, 64)}
    torch.save({"model": state | extras, "args": argparse.Namespace(epochs=800)}, tmp_path / "mae.pth")
    plain, mae = (encoder(name="test_vit", weights=tmp_path / f) for f in ("plain.safetensors", "mae.pth"))
    images = noise(1, plain.size)
    np.testing.assert_array_equal(plain.embed(images), mae.embed(images))


def test_dinos_teacher_is_the_encoder_and_not_its_student(tmp_path):
    teacher, student = (timm.create_model("test_vit", num_classes=0).state_dict() for _ in range(2))
    save_file(teacher, tmp_path / "plain.safetensors")
    checkpoint = {
        "student": {f"module.backbone.{key}": value for key, value in student.items()},
        "teacher": {f"backbone.{key}": value for key, value in teacher.items()} | {"head.w": torch.ones(1)},
        "dino_loss": {"center": torch.zeros(1, 8)},
    }
    torch.save(checkpoint, tmp_path / "dino.pth")
    plain, dino = (encoder(name="test_vit", weights=tmp_path / f) for f in ("plain.safetensors", "dino.pth"))
    images = noise(1, plain.size)
    np.testing.assert_array_equal(plain.embed(images), dino.embed(images))


def test_timms_older_flat_config_is_read_as_timm_reads_it(snapshot):
    card = {"input_size": [3, 96, 96], "mean": [0.2] * 3, "std": [0.3] * 3}
    (snapshot / "config.json").write_text(json.dumps({"architecture": "test_resnet"} | card))
    flat = encoder(weights=snapshot)
    (snapshot / "config.json").write_text(json.dumps({"architecture": "test_resnet", "pretrained_cfg": card}))
    assert (flat.size, flat.id) == ((96, 96), encoder(weights=snapshot).id)


def test_a_transformers_folder_is_named_as_the_cause(snapshot):
    (snapshot / "config.json").write_text('{"model_type": "dinov2"}')
    with pytest.raises(ShiftAuditError, match="layout of the transformers library"):
        encoder(weights=snapshot)


@pytest.mark.parametrize("depth", [5, 7])
def test_weights_with_too_few_or_too_many_blocks_are_refused(tmp_path, depth):
    save_file(timm.create_model("test_vit", depth=depth).state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(ShiftAuditError, match="do not fit"):
        encoder(name="test_vit", weights=tmp_path).embed([])


def test_features_past_float16_are_refused(tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    save_file(state | {"bn1.bias": state["bn1.bias"] + 1e9}, tmp_path / "w.safetensors")
    loud = encoder(name="test_resnet", weights=tmp_path)
    with pytest.raises(ShiftAuditError, match="float16"):
        loud.embed(noise(1, loud.size))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "absent"}, "no model of that name"),
        ({"name": "resnet18.absent"}, "no model of that name"),
        ({"name": "/a/folder"}, "goes in `weights`"),
        ({"name": "resnet18"}, "could not be downloaded"),
        ({"name": "absent", "weights": "random"}, "cannot build"),
        ({"weights": "absent.pth"}, "cannot be read"),
        ({"weights": "."}, "holds 0 weights files"),
        ({"name": "resnet18", "weights": f"hub/models--timm--{NAME}/snapshots/{'0' * 40}"}, "describes"),
        ({"name": NAME, "layer": 9}, "has 5 blocks"),
        ({"name": "hf-hub:timm/test_resnet.r160_in1k@absent"}, "could not be downloaded"),
        ({"name": "task-model"}, "needs a task model"),
    ],
)
def test_there_is_no_fallback_to_another_encoder(tmp_path, snapshot, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ShiftAuditError, match=message):
        encoder(**settings).embed([])


@pytest.mark.parametrize("name", ["test_vit", "test_byobnet"])
def test_random_features_repeat_after_a_reload_and_under_any_division(name):
    first = encoder(name=name, weights="random", layer=2)
    images = noise(11, first.size)
    whole = first.embed(images)
    load_encoder.cache_clear()
    second = pickle.loads(pickle.dumps(first))
    parts = [second.embed(part) for part in (images[:1], [], images[1:4], images[4:])]
    np.testing.assert_array_equal(np.concatenate(parts), whole)


def test_the_tiny_encoder_sees_sharpening_and_brightness():
    tiny = describe_encoder(tiny_encoder_settings(), None)
    images = noise(8, tiny.size)
    plain = tiny.embed(images)
    for changed in ([1.5 * x - 0.5 * uniform_filter(x, 5) for x in images], [x + 0.05 for x in images]):
        moved = np.linalg.norm((tiny.embed(changed) - plain).mean(axis=0))
        assert moved > 5 * np.linalg.norm(plain.std(axis=0))
