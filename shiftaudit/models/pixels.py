"""A decoded image, in each of the forms from which a model's own preprocessing may start."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from shiftaudit.imaging.picture import Picture
from shiftaudit.models.identity import LUMA

if TYPE_CHECKING:
    from PIL import Image
    from pydicom import Dataset

Pixels = Literal["displayed", "pillow", "stored", "rescaled"]


@dataclass(frozen=True, repr=False)
class DecodedImage:
    """`dataset` is None for a PNG or JPEG file."""

    picture: Picture
    dataset: Dataset | None = None
    laterality: str | None = None

    @classmethod
    def from_displayed(cls, image: np.ndarray, laterality: str | None = None) -> Self:
        stored = image if image.dtype == np.uint8 else np.rint(image.clip(0, 1) * 65535).astype(np.uint16)
        table = np.linspace(0, 1, 256**stored.itemsize).astype(np.float32)
        return cls(Picture(np.ascontiguousarray(stored), table), None, laterality)

    @classmethod
    def plain(cls, shape: tuple[int, int] = (1024, 896)) -> Self:
        """An image that any preprocessing should cope with."""
        return cls.from_displayed(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8), "L")

    def planes(self, pixels: Pixels, *, grey: bool) -> np.ndarray:
        """(1 or 3, H, W) float32."""
        values = self.picture.displayed() if pixels == "displayed" else self.picture.stored
        if pixels == "rescaled" and self.dataset is not None:
            from pydicom.pixels import apply_modality_lut

            values = apply_modality_lut(values, self.dataset)
        values = values.astype(np.float32, copy=False)
        if values.ndim == 3 and grey:
            values = values @ LUMA
        return values[None] if values.ndim == 2 else values.transpose(2, 0, 1)

    def pillow(self, *, grey: bool) -> Image.Image:
        """As displayed, in 8 bits: what Pillow opens once the image is exported as PNG."""
        from PIL import Image

        table = np.rint(255 * self.picture.table).astype(np.uint8)
        unchanged = np.array_equal(table, np.arange(256)) and self.picture.stored.dtype == np.uint8
        values = self.picture.stored if unchanged else Picture(self.picture.stored, table).displayed()
        image = Image.fromarray(values)
        return image.convert("L") if grey else image
