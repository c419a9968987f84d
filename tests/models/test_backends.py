import argparse
import collections
import pathlib
import shutil

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from shiftaudit import ShiftAuditError
from shiftaudit.models import describe_model
from shiftaudit.models.scoring import load_task_model
from tests.models.makers import by_hand, save_script, small_network

NETWORK = {"_target_": "tests.models.makers.small_network"}


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def other(state):
    return {key: value + 1 for key, value in state.items()}


CHECKPOINTS = {
    "data parallel": lambda state: {"model_state_dict": under("module.", state)},
    "compiled": lambda state: {
        "model_state_dict": under("_orig_mod.", state),
        "optimizer": {"state": {0: state}},
    },
    "lightning": lambda state: {
        "state_dict": under("model._orig_mod.", state) | {"criterion.pos_weight": torch.ones(3)},
        "hyper_parameters": argparse.Namespace(
            root=pathlib.Path("data"), seen=collections.defaultdict(int, a=1)
        ),
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.9)}},
    },
    "numpy beside": lambda state: {"net": state, "auc": np.float64(0.9), "confusion": np.eye(2)},
    "with an average": lambda state: {"state_dict_ema": other(state), "state_dict": state},
}


@pytest.mark.parametrize("wrap", CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_a_wrapped_state_dict_is_found(tmp_path, model_file, images, wrap):
    torch.save(wrap(small_network().state_dict()), tmp_path / "m.ckpt")
    scores = describe_model(model_file("m.ckpt", network=NETWORK)).score(images)
    np.testing.assert_allclose(scores, by_hand(small_network(), images).softmax(1), atol=1e-6)


def test_a_file_from_before_torch_1_6_is_read(tmp_path, model_file, images):
    checkpoint = {"state_dict": small_network().state_dict(), "auc": np.float64(0.9)}
    torch.save(checkpoint, tmp_path / "m.pth.tar", _use_new_zipfile_serialization=False)
    scores = describe_model(model_file("m.pth.tar", network=NETWORK)).score(images)
    np.testing.assert_allclose(scores, by_hand(small_network(), images).softmax(1), atol=1e-6)


def test_no_code_in_a_checkpoint_runs(tmp_path, model_file, images):
    class Copy:
        def __reduce__(self):
            return shutil.copy, (str(tmp_path / "m.pth"), str(tmp_path / "touched"))

    torch.save({"model": small_network().state_dict(), "note": Copy()}, tmp_path / "m.pth", pickle_protocol=2)
    assert describe_model(model_file("m.pth", network=NETWORK)).score(images).shape == (11, 3)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda state: {"first": state, "second": other(state)}, 'several networks.*"first" or "second"'),
        (lambda state: under("model.", state) | under("ema.", other(state)), '"model" or "ema"'),
        (lambda state: {"state_dict": state, "temperature": torch.ones(1)}, r"1 left over \(temperature"),
        (lambda state: state | {"5.bias": torch.ones(1)}, r"5.bias has shape \(1,\), not \(3,\).*activation"),
        (lambda state: under("net.", state) | {"temperature": torch.ones(1)}, r"1 left over \(temperature"),
        (lambda state: dict(list(state.items())[:-1]), r"1 missing \(5.bias"),
    ],
)
def test_a_checkpoint_that_leaves_doubt_is_refused(tmp_path, model_file, images, wrap, message):
    torch.save(wrap(small_network().state_dict()), tmp_path / "m.pth")
    with pytest.raises(ShiftAuditError, match=message):
        describe_model(model_file("m.pth", network=NETWORK)).score(images)


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (lambda state: {"state_dict": other(state), "state_dict_ema": state}, "state_dict_ema"),
        (
            lambda state: {"state_dict": under("model.", other(state)) | under("ema.", state)},
            "state_dict.ema",
        ),
    ],
)
def test_one_of_several_networks_is_chosen_by_name(tmp_path, model_file, images, wrap, name):
    torch.save(wrap(small_network().state_dict()), tmp_path / "m.pth")
    model = describe_model(model_file("m.pth", network=NETWORK, state=name))
    np.testing.assert_allclose(model.score(images), by_hand(small_network(), images).softmax(1), atol=1e-6)
    assert model.id != describe_model(model_file("m.pth", network=NETWORK)).id
    with pytest.raises(ShiftAuditError, match=f'Those that fit: .*"{name}"'):
        describe_model(model_file("m.pth", network=NETWORK, state="absent")).score(images)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-200], "cut short"),
        (lambda _: b"version https://git-lfs.github.com", "lfs pull"),
    ],
)
def test_a_file_that_was_not_copied_whole_is_named_as_such(tmp_path, model_file, damage, message):
    torch.save(small_network().state_dict(), file := tmp_path / "m.pth")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ShiftAuditError, match=message):
        describe_model(model_file("m.pth", network=NETWORK))


def test_googlenet_must_say_whether_it_rescales_its_input(tmp_path, model_file, images):
    torch.manual_seed(0)
    network = torchvision.models.GoogLeNet(3, transform_input=True, init_weights=False).eval()
    torch.save(network.state_dict(), tmp_path / "m.pth")
    keys = {"architecture": "torchvision:googlenet"}
    with pytest.raises(ShiftAuditError, match="transform_input = true"):
        describe_model(model_file("m.pth", **keys)).score(images)
    model = describe_model(model_file("m.pth", arguments={"transform_input": True}, **keys))
    np.testing.assert_allclose(model.score(images), by_hand(network, images).softmax(1), atol=1e-6)


@pytest.mark.parametrize(("name", "keys"), [("m.ts", {}), ("m.pth", {"architecture": "resnet18"})])
def test_torchscript_is_known_by_its_content(tmp_path, model_file, images, name, keys):
    save_script(nn.Sequential(small_network(), nn.Dropout()).train(), tmp_path / name)
    scores = describe_model(model_file(name, **keys)).score(images)
    np.testing.assert_allclose(scores, by_hand(small_network(), images).softmax(1), atol=1e-6)


def test_a_traced_convolution_is_not_allowed_tf32(tmp_path, model_file, images, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    torch.jit.save(torch.jit.trace(small_network(), torch.zeros(1, 3, 32, 32)), tmp_path / "m.ts")
    model, allowed = describe_model(model_file("m.ts")), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            if operator is torch.ops.aten._convolution.default:
                allowed.append(args[-1])
            return operator(*args, **kwargs or {})

    with load_task_model(model.blueprint, torch.device("cpu"), False).ready() as forward, Watch():
        forward(np.zeros((1, 3, 32, 32), "f4"))
    assert allowed == [False]
    np.testing.assert_allclose(model.score(images), by_hand(small_network(), images).softmax(1), atol=1e-6)


class Keras(nn.Module):
    """Channels last, ending in a softmax, and for bytes with its scaling inside."""

    def __init__(self):
        super().__init__()
        self.network = small_network(3, nn.Softmax(1))

    def forward(self, batch):
        batch = (batch / 255 - 0.4) / 0.2 if batch.dtype == torch.uint8 else batch
        return self.network(batch.permute(0, 3, 1, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8])
def test_onnx_is_fed_in_its_own_layout_and_type(tmp_path, model_file, images, dtype):
    images = [np.rint(255 * image) / 255 for image in images]
    network = Keras().half() if dtype == torch.float16 else Keras()
    torch.onnx.export(
        network.eval(), (torch.zeros(2, 32, 32, 3, dtype=dtype),), tmp_path / "m.onnx", dynamo=False
    )
    scale = {"mean": 0, "std": 1 / 255} if dtype == torch.uint8 else {}
    scores = describe_model(model_file("m.onnx", activation="none", **scale)).score(images)
    np.testing.assert_allclose(scores, by_hand(small_network(), images).softmax(1), atol=1e-3)


@pytest.mark.parametrize("scale", [{"mean": 0, "std": 1}, {"mean": 0.6, "std": 0.2}])
def test_a_model_that_takes_bytes_is_not_shown_a_black_image(tmp_path, model_file, images, scale):
    example = (torch.zeros(2, 32, 32, 3, dtype=torch.uint8),)
    torch.onnx.export(Keras().eval(), example, tmp_path / "m.onnx", dynamo=False)
    with pytest.raises(ShiftAuditError, match="takes bytes from 0 to 255"):
        describe_model(model_file("m.onnx", activation="none", **scale)).score(images)
    with pytest.raises(ShiftAuditError, match=r"shape \(32, 32, 3\) and is given \(48, 48, 3\)"):
        describe_model(model_file("m.onnx", size=48, mean=0, std=1 / 255)).score([np.zeros((48, 48))])


class ScoresLast(nn.Module):
    def __init__(self, named):
        super().__init__()
        self.network, self.named = small_network(), named

    def forward(self, batch):
        logits = self.network(batch)
        return {"aux": -logits, "logits": logits} if self.named else (logits.argmax(1), logits)


@pytest.mark.parametrize(("name", "output"), [("m.ts", "logits"), ("m.onnx", 1)])
def test_scores_that_do_not_come_first_must_be_named(tmp_path, model_file, images, name, output):
    example = (torch.zeros(2, 3, 32, 32),)
    if name == "m.ts":
        torch.jit.save(torch.jit.trace(ScoresLast(named=True), example, strict=False), tmp_path / name)
    else:
        torch.onnx.export(ScoresLast(named=False).eval(), example, tmp_path / name, dynamo=False)
    for wrong, message in [(None, "set `output` to the one"), ("absent", "no such output")]:
        with pytest.raises(ShiftAuditError, match=message):
            describe_model(model_file(name, output=wrong)).score(images)
    scores = describe_model(model_file(name, output=output)).score(images)
    np.testing.assert_allclose(scores, by_hand(small_network(), images).softmax(1), atol=1e-6)


def test_a_module_that_the_networks_own_imports_is_in_its_id_and_is_not_shared(tmp_path, model_file, images):
    torch.save(small_network().state_dict(), tmp_path / "m.pth")
    model_file("m.pth", network={"_target_": "own_nets.Net"})
    (tmp_path / "own_nets.py").write_text(
        "import torch, own_settings\n"
        "from tests.models.makers import small_network\n"
        "def Net(): return small_network(3, torch.nn.LeakyReLU(own_settings.SLOPE))\n"
    )
    ids = set()
    for slope in (2, 30):
        folder = shutil.copytree(tmp_path, tmp_path / f"{slope}", ignore=shutil.ignore_patterns("[0-9]*"))
        (folder / "own_settings.py").write_text(f"SLOPE = {slope}")
        ids.add((model := describe_model(folder)).id)
        expected = by_hand(small_network(3, nn.LeakyReLU(slope)), images).softmax(1)
        np.testing.assert_allclose(model.score(images), expected, atol=1e-5)
    assert len(ids) == 2
