"""Transforms that medical models use and MONAI lacks. A model.toml names them as it names MONAI's."""

from typing import Any

import numpy as np
from monai.transforms import Flip, Resize, SpatialCrop, Transform
from PIL import Image, ImageOps


class ResizeShortest(Transform):
    """Resize so that the shorter side is `size`, rounding the longer one down as torchvision does.

    Args:
        size: The shorter side, in pixels.
        options: Those of MONAI's Resize, such as `mode` and `anti_aliasing`.
    """

    def __init__(self, size: int, **options: Any) -> None:
        self.size, self.options = size, options

    def __call__(self, image: Any) -> Any:
        sides = image.shape[1:]
        return Resize([self.size * side // min(sides) for side in sides], **self.options)(image)


class CenterSquareCrop(Transform):
    """Keep the largest square at the centre, as torchxrayvision's XRayCenterCrop does."""

    def __call__(self, image: Any) -> Any:
        sides = image.shape[1:]
        return SpatialCrop([side // 2 for side in sides], [min(sides)] * 2)(image)


class FlipByLaterality:
    """Mirror the images of one side, so that all face the same way. One of no known side gets no score.

    Args:
        side: The laterality to mirror, L or R.
        spatial_axis: The axis that runs across the image. After LoadImage, which transposes, it is 0.
    """

    def __init__(self, side: str, spatial_axis: int = 1) -> None:
        if side not in ("L", "R"):
            raise ValueError("side is L or R")
        self.side, self.flip = side, Flip(spatial_axis)

    def __call__(self, image: Any, laterality: str | None) -> Any:
        if laterality not in ("L", "R"):
            raise ValueError("the header does not say whether the image is of the left or the right side")
        if laterality != self.side:
            return image
        return ImageOps.mirror(image) if isinstance(image, Image.Image) else self.flip(image)


class ImageProcessor:
    """Hugging Face's image processor, on a Pillow image. Needs the `transformers` extra.

    Args:
        folder: Holds preprocessor_config.json.
    """

    def __init__(self, folder: str) -> None:
        from transformers import AutoImageProcessor

        self.processor = AutoImageProcessor.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )

    def __call__(self, image: Image.Image) -> np.ndarray:
        return np.asarray(self.processor(images=image, return_tensors="pt")["pixel_values"][0])
