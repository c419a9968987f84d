import csv

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks import precision
from shiftaudit import plan
from shiftaudit.models import describe_encoder, embedding


@pytest.fixture(scope="module")
def chest(public_data):
    with (public_data / "chest" / "index.csv").open() as index:
        files = [row["file"] for row in csv.DictReader(index)][::300]
    images = [np.asarray(Image.open(public_data / "chest" / file).convert("L")) for file in files]
    return images, np.load(public_data / "chest" / "features.npz")


def embed_in(dtype, settings, images):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(embedding, "half_precision", lambda _: dtype)
        patch.setattr(embedding, "load_encoder", embedding.load_encoder.__wrapped__)
        return describe_encoder(settings, None).embed(images, "cpu")


@pytest.mark.parametrize(("layer", "key"), [("default", "block6"), ("last", "cls")])
def test_the_default_encoder_agrees_with_plain_timm(chest, layer, key):
    images, stored = chest
    features = describe_encoder(plan.Encoder(layer=layer), None).embed(images[:8])
    error = (features - stored[key][::300][:8]) / stored[key].astype("f8").std(axis=0)
    assert np.sqrt(np.mean(error**2)) < 0.05


def test_machines_with_and_without_bfloat16_agree_in_every_direction(chest):
    images, stored = chest
    # Simulated, since a CPU without bfloat16 takes ten times as long over the real thing.
    half, full = (precision.embed(images, dtype, 8) for dtype in (torch.bfloat16, None))
    variances, directions = np.linalg.eigh(np.cov(stored["block6"].astype("f8").T))
    drift = (half - full).mean(axis=0) @ directions / np.sqrt(variances)
    # Rounding the weights on one side only would give 0.4.
    assert 0 < np.abs(drift).max() < 0.08


def test_the_float16_of_a_gpu_is_closer_to_float32_than_bfloat16_is():
    settings = plan.Encoder(name="test_vit", weights="random", layer=1)
    images = np.random.default_rng(0).random((2, 224, 224), "f4")
    full, gpu, cpu = (embed_in(dtype, settings, images) for dtype in (None, torch.float16, torch.bfloat16))
    assert 0 < np.abs(gpu - full).mean() < np.abs(cpu - full).mean() / 4
