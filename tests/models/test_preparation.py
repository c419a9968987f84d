import numpy as np
import pydicom
import pytest
import torch
from monai import transforms as monai
from PIL import Image
from torchvision import transforms as vision

from shiftaudit import ShiftAuditError, read_image
from shiftaudit.models import describe_model
from tests.models.makers import save_script, small_network, write_png, write_radiograph

MEAN, STD = [0.4, 0.5, 0.6], [0.1, 0.2, 0.3]
BICUBIC = "$torchvision.transforms.InterpolationMode.BICUBIC"
RESIZE = {"_target_": "Resize", "spatial_size": [32, 32]}


@pytest.fixture
def model_with(tmp_path, model_file):
    def describe(*steps, channels=3, **keys):
        save_script(small_network(channels=channels), tmp_path / "m.pt")
        keys = {"size": None, "mean": None, "std": None} | keys
        return describe_model(model_file("m.pt", preprocessing=list(steps), channels=channels, **keys))

    return describe


def own_scores(planes):
    planes = torch.as_tensor(np.asarray(planes), dtype=torch.float32)
    return small_network(channels=len(planes))(planes[None]).softmax(1)[0].detach()


@pytest.mark.parametrize("shape", [(75, 98), (99, 60, 3)])
def test_torchvisions_resize_and_crop_give_the_makers_scores(tmp_path, model_with, shape):
    steps = {"Resize": {"size": 40, "interpolation": BICUBIC}, "CenterCrop": {"size": 32}, "ToTensor": {}}
    steps["Normalize"] = {"mean": MEAN, "std": STD}
    model = model_with(
        *({"_target_": f"torchvision.transforms.{name}"} | keys for name, keys in steps.items()),
        pixels="pillow",
    )
    steps["Resize"]["interpolation"] = vision.InterpolationMode.BICUBIC
    own = vision.Compose([getattr(vision, name)(**keys) for name, keys in steps.items()])
    file = write_png(tmp_path / "a.png", shape=shape)
    expected = own_scores(own(Image.open(file).convert("RGB")))
    np.testing.assert_allclose(model.score_file(file), expected, atol=1e-6)
    np.testing.assert_allclose(model.score([read_image(file, None)])[0], expected, atol=1e-6)


@pytest.mark.parametrize("suffix", ["", "d"])
def test_monais_transforms_run_on_displayed_pixels_in_three_channels(tmp_path, model_with, suffix):
    steps = {
        "Resize": {"spatial_size": 32, "size_mode": "longest"},
        "SpatialPad": {"spatial_size": [32, 32]},
        "NormalizeIntensity": {"subtrahend": MEAN, "divisor": STD, "channel_wise": True},
    }
    keys = {"keys": "image"} if suffix else {}
    model = model_with(*({"_target_": name + suffix} | keys | own for name, own in steps.items()))
    file = write_radiograph(tmp_path / "a.dcm", PhotometricInterpretation="MONOCHROME1")
    own = monai.Compose([getattr(monai, name)(**own) for name, own in steps.items()])
    expected = own_scores(own(np.stack([read_image(file, None)] * 3)))
    np.testing.assert_allclose(model.score_file(file), expected, atol=1e-6)


@pytest.mark.parametrize(("pixels", "slope"), [("stored", 1), ("rescaled", 2)])
def test_stored_values_ignore_the_window_and_the_inversion(tmp_path, model_with, pixels, slope):
    keywords = {"PhotometricInterpretation": "MONOCHROME1", "RescaleSlope": 2, "RescaleIntercept": 0}
    file = write_radiograph(tmp_path / "a.dcm", **keywords)
    model = model_with(RESIZE, pixels=pixels, channels=1, mean=2000, std=1000)
    values = monai.Resize([32, 32])(slope * pydicom.dcmread(file).pixel_array[None].astype("f4"))
    np.testing.assert_allclose(model.score_file(file), own_scores((values - 2000) / 1000), atol=1e-6)
    with pytest.raises(ShiftAuditError, match="use score_file"):
        model.score([read_image(file, None)])


@pytest.mark.parametrize(
    ("steps", "own"),
    [
        (
            [{"_target_": "CenterSquareCrop"}, RESIZE],
            lambda image: monai.Resize([32, 32])(image[:, :, 98 // 2 - 75 // 2 :][:, :, :75]),
        ),
        (
            [{"_target_": "ResizeShortest", "size": 36}, {"_target_": "CenterSpatialCrop", "roi_size": 32}],
            lambda image: monai.Resize([36, 47])(image)[:, 2:34, 7:39],
        ),
    ],
)
def test_crops_that_keep_the_aspect_ratio(tmp_path, model_with, steps, own):
    file = write_png(tmp_path / "a.png")
    model = model_with(*steps, channels=1, mean=0.5, std=0.1)
    expected = own_scores((own(read_image(file, None)[None]) - 0.5) / 0.1)
    assert model.size == (32, 32)
    np.testing.assert_allclose(model.score_file(file), expected, atol=1e-6)


def test_one_side_is_mirrored_and_an_unknown_side_gets_no_score(tmp_path, model_with):
    model = model_with({"_target_": "FlipByLaterality", "side": "R"}, RESIZE, channels=1)
    left, right = (write_radiograph(tmp_path / f"{side}.dcm", ImageLaterality=side) for side in "LR")
    image = np.asarray(monai.Resize([32, 32])(read_image(left, None)[None]))
    np.testing.assert_allclose(model.score_file(left), own_scores(image), atol=1e-6)
    np.testing.assert_allclose(model.score_file(right), own_scores(image[..., ::-1].copy()), atol=1e-6)
    assert np.isnan(model.score([read_image(left, None)])).all()
    with pytest.raises(ShiftAuditError, match="failed on the image") as error:
        model.score_file(write_png(tmp_path / "a.png"))
    assert "left or the right" in error.value.private


def test_images_of_many_shapes_keep_their_order(tmp_path, model_file):
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten())
    save_script(network, tmp_path / "m.pt")
    keys = {
        "size": None,
        "mean": None,
        "std": None,
        "channels": 1,
        "classes": ["a", "b"],
        "activation": "none",
    }
    model = describe_model(model_file("m.pt", preprocessing=[], **keys))
    images = [np.full((8, width), level, "f4") for width, level in [(9, 0.2), (8, 0.4), (9, 0.6), (7, 0.8)]]
    np.testing.assert_allclose(model.score(images)[:, 1], [0.2, 0.4, 0.6, 0.8], atol=1e-5)


def test_transforms_are_part_of_the_id(model_with):
    ids = [
        model_with(RESIZE).id,
        model_with(RESIZE | {"mode": "bilinear"}).id,
        model_with(RESIZE, pixels="stored").id,
        model_with(RESIZE, mean=0.5).id,
    ]
    assert len(set(ids)) == 4
    assert model_with(dict(reversed(RESIZE.items()))).id == ids[0]


@pytest.mark.parametrize(
    ("step", "keys", "message", "detail"),
    [
        ({"_target_": "Resise"}, {}, "cannot build", "Resise"),
        ({"_target_": "Resize", "size": 32}, {}, "cannot build", "size"),
        ({"_target_": "RandFlip"}, {}, "random step RandFlip", ""),
        ({"_target_": "Resized", "keys": "image", "spatial_size": [8, 8, 8, 8]}, {}, "plain grey image", ""),
        (RESIZE, {"size": 48}, "plain grey image", "(32, 32), not (48, 48)"),
        (RESIZE, {"pixels": "pillow"}, "plain grey image, where Resize is given a Pillow image", ""),
        ({"_target_": "torchvision.transforms.ColorJitter", "contrast": 0.1}, {}, "step ColorJitter", ""),
        ({"_target_": "torchvision.transforms.AutoAugment"}, {"pixels": "pillow"}, "step AutoAugment", ""),
        ({"Resize": 32}, {}, "needs a _target_", ""),
    ],
)
def test_wrong_transforms_stop_the_run_with_their_cause(tmp_path, model_with, step, keys, message, detail):
    with pytest.raises(ShiftAuditError, match=message) as error:
        model_with(step, **keys).score_file(write_png(tmp_path / "a.png"))
    assert detail in error.value.private
