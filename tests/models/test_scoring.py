import sys
from concurrent.futures import ThreadPoolExecutor

import monai
import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from scipy.special import expit
from torch import nn

from shiftaudit import ShiftAuditError, plan
from shiftaudit.models import describe_encoder, describe_model
from shiftaudit.models.scoring import load_task_model
from tests.models.makers import by_hand, small_network
from tests.networks import write_tiny_model

TASK_FEATURES = plan.Encoder(name="task-model")


def export(network, path, batch=2, dynamic=None):
    shapes = dynamic and ({0: dynamic},)
    program = torch.export.export(network, (torch.zeros(batch, 3, 32, 32),), dynamic_shapes=shapes)
    torch.export.save(program, path)


def test_one_logit_becomes_two_columns(tmp_path, images):
    scores = describe_model(write_tiny_model(tmp_path)).score(images)
    positive = expit(8 * (np.mean(images, axis=(1, 2)) - 0.5))
    assert scores.dtype == np.float32
    np.testing.assert_allclose(scores, np.c_[1 - positive, positive], atol=1e-5)


@pytest.mark.parametrize(
    ("architecture", "build"),
    [
        ("test_resnet", lambda: timm.create_model("test_resnet", num_classes=3, in_chans=1)),
        ("timm:test_vit", lambda: timm.create_model("test_vit", num_classes=3, in_chans=1, img_size=32)),
        ("torchvision:shufflenet_v2_x0_5", lambda: grey_shufflenet()),
        ("monai:EfficientNetBN", lambda: grey_efficientnet()),
    ],
)
def test_an_architecture_scores_as_its_library_does(tmp_path, model_file, images, architecture, build):
    torch.manual_seed(0)
    network = build()
    with torch.no_grad():  # Fresh normalisation statistics would give every image the same score.
        for layer in network.modules():
            layer.momentum = 1.0
        by_hand(network, images, 1)
    torch.save({"state_dict": network.state_dict()}, tmp_path / "m.pth")
    keys = {"arguments.model_name": "efficientnet-b0"} if "monai" in architecture else {}
    model = describe_model(model_file("m.pth", architecture=architecture, channels=1, **keys))
    expected = by_hand(network.eval(), images, 1).softmax(1).numpy()
    assert expected.std(axis=0).max() > 5e-4
    np.testing.assert_allclose(model.score(images), expected, atol=5e-5)


def grey_shufflenet():
    network = torchvision.models.shufflenet_v2_x0_5(num_classes=3)
    network.conv1[0] = nn.Conv2d(1, 24, 3, 2, 1, bias=False)
    return network


def grey_efficientnet():
    return monai.networks.nets.EfficientNetBN("efficientnet-b0", False, in_channels=1, num_classes=3)


@pytest.mark.parametrize(
    ("batch", "dynamic"),
    [(1, None), (3, None), (2, torch.export.Dim.DYNAMIC), (2, torch.export.Dim("n", max=4))],
)
def test_an_exported_program_gives_scores_and_features(tmp_path, model_file, images, batch, dynamic):
    network = small_network()
    export(network, tmp_path / "m.pt2", batch, dynamic)
    model = describe_model(model_file("m.pt2"))
    features = describe_encoder(TASK_FEATURES, model).embed(images)
    np.testing.assert_allclose(model.score(images), by_hand(network, images).softmax(1), atol=1e-6)
    np.testing.assert_allclose(features, by_hand(network[:-1], images), atol=1e-5)


class WithFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = small_network()

    def forward(self, batch):
        features = self.network[1:-1](self.network[0](batch).view(-1, 64))
        return self.network[-1](features), features


def test_a_program_that_views_its_memory_keeps_its_layout(tmp_path, model_file, images):
    export(WithFeatures().eval(), tmp_path / "m.pt2")
    scores = describe_model(model_file("m.pt2")).score(images)
    np.testing.assert_allclose(scores, by_hand(small_network(), images).softmax(1), atol=1e-6)


def test_onnx_gives_scores_and_features_and_its_id_covers_external_weights(tmp_path, model_file, images):
    example, shapes = (torch.zeros(2, 3, 32, 32),), ({0: "batch"},)
    torch.onnx.export(WithFeatures().eval(), example, tmp_path / "m.onnx", dynamic_shapes=shapes)
    model, network = describe_model(model_file("m.onnx")), small_network()
    features = describe_encoder(TASK_FEATURES, model).embed(images)
    np.testing.assert_allclose(model.score(images), by_hand(network, images).softmax(1), atol=1e-6)
    np.testing.assert_allclose(features, by_hand(network[:-1], images), atol=1e-5)
    (tmp_path / "m.onnx.data").write_bytes(b"retrained")
    assert describe_model(tmp_path).id != model.id
    (tmp_path / "m.onnx.data").unlink()
    with pytest.raises(ShiftAuditError, match="further files"):
        describe_model(tmp_path)


def test_onnx_without_its_runtime_names_the_extra(tmp_path, model_file, images, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (tmp_path / "m.onnx").write_bytes(b"")
    with pytest.raises(ShiftAuditError, match="`onnx` extra"):
        describe_model(model_file("m.onnx")).score(images)


def test_findings_of_a_multi_label_model_are_independent(tmp_path, model_file, images):
    export(network := small_network(2), tmp_path / "m.pt2")
    model = describe_model(model_file("m.pt2", classes=["a", "b"], activation="sigmoid", multi_label=True))
    np.testing.assert_allclose(model.score(images), by_hand(network, images).sigmoid(), atol=1e-6)


@pytest.mark.parametrize(
    ("network", "keys", "message"),
    [
        (small_network(4), {}, "4 outputs for 3 classes"),
        (small_network(), {"activation": "none"}, "not probabilities"),
        (small_network(3, nn.Softmax(1)), {}, "already gives probabilities"),
        (small_network(1), {"classes": ["a", "b"]}, "one output"),
        (small_network(2), {"classes": ["a", "b"], "activation": "sigmoid"}, "two outputs"),
        (small_network(3, nn.Threshold(9, float("inf"))), {}, "not finite"),
        (small_network(3, nn.BatchNorm1d(3)).train(), {}, r"model.eval\(\)"),
        (small_network(), {"size": 48}, "check its size and channels"),
    ],
)
def test_a_model_that_contradicts_its_file_is_explained(tmp_path, model_file, network, keys, message):
    export(network, tmp_path / "m.pt2")
    model = describe_model(model_file("m.pt2", **keys))
    with pytest.raises(ShiftAuditError, match=message):
        model.score([np.zeros(model.size, "f4")])


@pytest.mark.parametrize("name", ["m.pt2", "m.onnx", "m.pth", "m.safetensors"])
def test_a_corrupt_file_is_explained_without_its_path(tmp_path, model_file, images, name, capfd):
    (tmp_path / name).write_bytes(b"not a model")
    architecture = None if name in ("m.pt2", "m.onnx") else "test_resnet"
    with pytest.raises(ShiftAuditError, match=r"cannot be loaded|state dict") as error:
        describe_model(model_file(name, architecture=architecture)).score(images)
    assert str(tmp_path) not in str(error.value)
    assert capfd.readouterr().err == ""


def test_a_pickled_module_is_not_unpickled(tmp_path, model_file, images):
    torch.save(small_network(), tmp_path / "m.pth")
    with pytest.raises(ShiftAuditError, match="whole pickled object"):
        describe_model(model_file("m.pth", architecture="test_resnet")).score(images)


@pytest.mark.parametrize(("name", "message"), [("test_resnet", "do not fit"), ("absent", "cannot build")])
def test_weights_of_another_network_are_refused(tmp_path, model_file, images, name, message):
    save_file(timm.create_model("test_resnet", num_classes=7).state_dict(), tmp_path / "m.safetensors")
    with pytest.raises(ShiftAuditError, match=message):
        describe_model(model_file("m.safetensors", architecture=name)).score(images)


def test_threads_share_one_load_and_any_division_gives_the_same_bits(tmp_path, model_file, images):
    network = timm.create_model("test_resnet", num_classes=3).eval()
    save_file(network.state_dict(), tmp_path / "m.safetensors")
    model = describe_model(model_file("m.safetensors", architecture="test_resnet"))
    loads = load_task_model.cache_info().misses
    with ThreadPoolExecutor(4) as pool:
        parts = list(pool.map(model.score, [images[:1], [], images[1:4], images[4:]]))
    assert load_task_model.cache_info().misses == loads + 1
    np.testing.assert_array_equal(np.concatenate(parts), model.score(images[::-1])[::-1])

    network.reset_classifier(0)
    features = describe_encoder(TASK_FEATURES, model).embed(images)
    np.testing.assert_allclose(features, by_hand(network, images), atol=1e-5)
