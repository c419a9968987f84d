import numpy as np
import pytest
import torch

from shiftaudit import ShiftAuditError, plan
from shiftaudit.models import describe_encoder, describe_model, train_classifier, train_encoder

QUICK = {"architecture": "test_resnet", "pretrained": False, "batch_size": 16, "learning_rate": 3e-3}


@pytest.fixture(autouse=True)
def one_thread():
    """Beside other test processes, threads that share a batch spend their time waiting on each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def stripes(count):
    """Three classes: plain, striped down and striped across. Each patient has two images."""
    rng = np.random.default_rng(0)
    patients = np.arange(count) // 2
    wave = np.tile(60 * (np.arange(32) // 4 % 2), (32, 1))
    patterns = np.stack([np.full_like(wave, 30), wave, wave.T])
    return (
        (patterns[patients % 3] + rng.integers(40, 140, (count, 32, 32))).astype("u1"),
        patients % 3,
        patients,
    )


def test_a_trained_classifier_loads_and_separates_unseen_patients(tmp_path):
    images, labels, patients = stripes(90)
    classes, calls = ("plain", 'say "down"', "œdème"), []
    result = train_classifier(
        images,
        labels,
        classes,
        tmp_path,
        groups=patients,
        epochs=8,
        progress=lambda *c: calls.append(c),
        **QUICK,
    )
    model = describe_model(tmp_path)
    assert (model.classes, model.size) == (classes, (32, 32))
    assert result.auc > 0.95
    assert (model.score(images / np.float32(255)).argmax(axis=1) == labels).mean() > 0.9
    assert not set(patients[result.held_out]) & set(np.delete(patients, result.held_out))
    assert calls == [("Training", done, 40) for done in range(1, 41)]


def test_simclr_learns_and_its_folder_loads_with_no_name(tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (32, 2, 2, 3), "u1").repeat(16, 1).repeat(16, 2)
    result = train_encoder(images, tmp_path, epochs=10, **QUICK)
    encoder = describe_encoder(plan.Encoder(weights=tmp_path), None)
    assert np.mean(result.losses[-3:]) < 0.75 * result.losses[0]
    assert (encoder.name, encoder.size) == ("test_resnet, last layer", (32, 32))
    assert encoder.embed(images).shape == (32, 96)


def test_training_repeats_under_one_seed(tmp_path):
    def weights(folder, seed):
        train_encoder(stripes(5)[0], tmp_path / folder, epochs=1, seed=seed, **QUICK)
        return (tmp_path / folder / "model.safetensors").read_bytes()

    assert weights("a", 0) == weights("b", 0) != weights("c", 1)


def test_training_starts_from_a_local_checkpoint_and_never_overwrites_one(tmp_path):
    images = stripes(4)[0]
    first = train_encoder(images, tmp_path / "a", epochs=1, architecture="test_vit", pretrained=False).path
    frozen = {"architecture": "test_vit", "pretrained": first, "epochs": 1, "learning_rate": 0, "seed": 1}
    second = train_encoder(images, tmp_path / "b", **frozen).path
    assert len({describe_encoder(plan.Encoder(weights=folder), None).id for folder in (first, second)}) == 1
    with pytest.raises(ShiftAuditError, match="already holds"):
        train_encoder(images, first, **frozen)


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0] * 10 + [1] * 2, "at least 5 patients"), ([0, 2] * 6, "index them"), ([0, 1], "for each image")],
)
def test_unusable_labels_are_refused_before_training(tmp_path, labels, message):
    with pytest.raises(ShiftAuditError, match=message):
        train_classifier(stripes(12)[0], labels, ["a", "b"], tmp_path, **QUICK)
