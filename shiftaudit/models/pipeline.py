"""Build a model's own transforms with MONAI, and run them on a decoded image."""

import json
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import LoadImage, LoadImaged, MapTransform, RandomizableTrait
from PIL import Image

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models import transforms
from shiftaudit.models.failures import explained, missing_extra
from shiftaudit.models.identity import Recipe
from shiftaudit.models.loaders import Loader
from shiftaudit.models.pixels import DecodedImage, Pixels
from shiftaudit.models.recipes import instantiate

_OURS = ("ResizeShortest", "CenterSquareCrop", "FlipByLaterality", "ImageProcessor")
# These treat each channel alike, so a grey image passes through them as one, at a third of the cost.
_GEOMETRIC = {
    *("Resize", "ResizeShortest", "ResizeWithPadOrCrop", "SpatialPad", "Flip", "FlipByLaterality"),
    *("CenterCrop", "CenterSpatialCrop", "CenterSquareCrop", "EnsureChannelFirst", "EnsureType"),
}
# A step that acts on half of its images passes for a fixed one once in 2,000 times.
_PROBES, _PROBE_SHAPE = 12, (288, 256)


class Pipeline:
    """From a decoded image to an array, (channels, H, W) if the transforms are right."""

    def __init__(self, steps: list[Any], pixels: Pixels | None, channels: int | None) -> None:
        self._key, self._grey = _image_key(steps), channels == 1
        self._pixels, self._steps = pixels or "displayed", steps
        self._loader: Loader | None = None
        self._as_picture = self._as_colour = False
        if steps and isinstance(steps[0], LoadImage | LoadImaged):
            self._start_from_loader(pixels, channels)
        elif channels == 3 and "RepeatChannel" not in map(_name, steps):
            first = next((i for i, step in enumerate(steps) if _name(step) not in _GEOMETRIC), len(steps))
            self._steps = [*steps[:first], _three_channels, *steps[first:]]

    @property
    def needs_stored_values(self) -> bool:
        return not self._as_picture if self._loader else self._pixels in ("stored", "rescaled")

    def __call__(self, source: DecodedImage) -> np.ndarray:
        *_, image = self._stages(source)
        return np.asarray(image, np.float32)

    def random_step(self) -> str | None:
        """The first step that is made for training, or that gives one image two results."""
        for step in self._steps:
            if isinstance(step, RandomizableTrait) or _name(step).startswith("Rand"):
                return _name(step)
        probe = DecodedImage.plain(_PROBE_SHAPE)
        runs = [list(self._digests(probe)) for _ in range(_PROBES)]
        stages = zip(self._steps, list(zip(*runs, strict=False))[1:], strict=False)
        return next((_name(step) for step, digests in stages if len(set(digests)) > 1), None)

    def _digests(self, source: DecodedImage) -> Iterator[int]:
        with suppress(Exception):  # A step that fails is explained when an image meets it.
            for image in self._stages(source):
                yield hash(np.asarray(image).tobytes())

    def _stages(self, source: DecodedImage) -> Iterator[Any]:
        """The image at the start, and after each step."""
        with warnings.catch_warnings(action="ignore"):
            data = self._start(source)
            yield data[self._key]
            for step in self._steps:
                try:
                    if isinstance(step, MapTransform):
                        data = step(data)
                    elif isinstance(step, transforms.FlipByLaterality):
                        data[self._key] = step(data[self._key], source.laterality)
                    else:
                        data[self._key] = step(data[self._key])
                except Exception as error:
                    error.add_note(f", where {_name(step)} is given {_kind(data[self._key])}")
                    raise
                yield data.get(self._key)

    def _start(self, source: DecodedImage) -> dict[str, Any]:
        if self._loader:
            # A PNG or JPEG file is the exported picture already, and keeps its 16 bits.
            converted = self._as_colour or self._pixels == "pillow"
            exported = self._as_picture if source.dataset is not None else converted
            if not exported and not (self._grey and source.picture.stored.ndim == 3):
                return self._loader.load_file(source)
            picture = source.pillow(grey=self._grey)
            return self._loader.load_picture(picture.convert("RGB") if self._as_colour else picture)
        if self._pixels == "pillow":
            return {self._key: source.pillow(grey=self._grey)}
        planes = torch.from_numpy(source.planes(self._pixels, grey=self._grey))
        return {self._key: MetaTensor(planes, meta={"original_channel_dim": 0})}

    def _start_from_loader(self, pixels: Pixels | None, channels: int | None) -> None:
        if pixels not in (None, "pillow"):
            raise ShiftAuditError(f'LoadImage cannot start from pixels = "{pixels}"; remove one of them.')
        self._loader, self._steps = Loader(self._steps[0], self._key), self._steps[1:]
        # Transforms that work only in colour were written for exported pictures, so they are given those.
        self._as_colour = not self._grey and not self._takes_grey(channels)
        self._as_picture = self._as_colour or self._loader.pictures_only or pixels == "pillow"

    def _takes_grey(self, channels: int | None) -> bool:
        try:
            planes = self(DecodedImage.plain())
        except Exception:
            return False
        return planes.ndim == 3 and channels in (None, len(planes))


@cache
def build_pipeline(recipe: Recipe, pixels: Pixels | None, channels: int | None) -> Pipeline:
    def qualified(entry: dict[str, Any]) -> dict[str, Any]:
        if entry.get("_target_") == "ImageProcessor" and not find_spec("transformers"):
            raise missing_extra("A Hugging Face model", "transformers", "transformers")
        ours = entry.get("_target_") in _OURS
        return entry | {"_target_": f"{transforms.__name__}.{entry['_target_']}"} if ours else entry

    config = json.dumps(json.loads(recipe.config, object_hook=qualified))
    with explained("MONAI cannot build the model's preprocessing; check each _target_ and its arguments"):
        steps = list(_flattened(instantiate(replace(recipe, config=config))))
    for step in steps:
        if not callable(step):
            raise ShiftAuditError(
                'Each step of `preprocessing` needs a _target_, such as _target_ = "Resize".'
            )
        if isinstance(step, MapTransform) and "label" in step.keys:
            step.allow_missing_keys = True
    pipeline = Pipeline(steps, pixels, channels)
    if random := pipeline.random_step():
        raise ShiftAuditError(
            f"The model's preprocessing has the random step {random}, which is for training; "
            "give the transforms that it is deployed with."
        )
    return pipeline


def _flattened(step: Any) -> Iterator[Any]:
    if type(step).__name__ == "Compose":  # MONAI's or torchvision's.
        if getattr(step, "lazy", False):
            raise ShiftAuditError("The model's preprocessing resamples lazily, which is not supported.")
        step = step.transforms
    if isinstance(step, list | tuple):
        for each in step:
            yield from _flattened(each)
    elif step is not None:
        yield step


def _name(step: Any) -> str:
    name = type(step).__name__
    return name.removesuffix("d") if isinstance(step, MapTransform) else name


def _kind(image: Any) -> str:
    return "a Pillow image" if isinstance(image, Image.Image) else "an array"


def _image_key(steps: list[Any]) -> str:
    keys = next((step.keys for step in steps if isinstance(step, MapTransform)), ["image"])
    return "image" if "image" in keys else str(keys[0])


def _three_channels(image: Any) -> Any:
    if isinstance(image, Image.Image):
        return image.convert("RGB")
    return image.repeat(3, 1, 1) if len(image) == 1 else image
