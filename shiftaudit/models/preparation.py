"""A model's own preprocessing, as a small value that the reader's workers can be sent and can run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from shiftaudit.errors import ShiftAuditError
from shiftaudit.imaging.picture import Picture
from shiftaudit.models.failures import detail
from shiftaudit.models.identity import Prepared, Recipe, standardised
from shiftaudit.models.pixels import DecodedImage, Pixels

if TYPE_CHECKING:
    from pydicom import Dataset

    from shiftaudit.imaging import Header
    from shiftaudit.models.pipeline import Pipeline


@dataclass(frozen=True)
class Transforms:
    """`recipe` gives the transforms, which start from `pixels` or else from their own LoadImage.

    `channels` and `size` are what they must give, where that is known. `mean` and `std` come last.
    """

    recipe: Recipe
    pixels: Pixels | None = None
    channels: int | None = None
    size: tuple[int, int] | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    @property
    def view(self) -> Self:
        return self

    def __call__(self, picture: Picture, header: Header, dataset: Dataset | None) -> Prepared:
        """What the reader calls, on its one decode."""
        return self._prepare(DecodedImage(picture, dataset, str(header.attributes["laterality"])))

    def prepare(self, image: np.ndarray) -> Prepared:
        """The network's input for a displayed image at full size."""
        if image.dtype != np.uint8 and self._pipeline().needs_stored_values:
            raise ShiftAuditError(
                "This model starts from a file's stored values, which a displayed image has lost; "
                "use score_file."
            )
        return self._prepare(DecodedImage.from_displayed(image))

    def _prepare(self, source: DecodedImage) -> Prepared:
        """One odd image costs only its own score. Transforms that fail on a plain one are a mistake."""
        self._pipeline()
        try:
            return Prepared(self._apply(source))
        except Exception as error:
            problem = detail(error)
        self.plain()
        return Prepared(None, problem)

    def plain(self) -> np.ndarray:
        """The network's input for an image that any preprocessing should cope with."""
        self._pipeline()
        try:
            return self._apply(DecodedImage.plain())
        except Exception as error:
            step = "".join(getattr(error, "__notes__", ()))
            raise ShiftAuditError(
                f"The model's preprocessing fails on a plain grey image{step}; check its transforms, "
                "`pixels`, `channels` and `size`.",
                detail(error),
            ) from None

    def _apply(self, source: DecodedImage) -> np.ndarray:
        planes = self._pipeline()(source)
        if planes.ndim != 3 or self.channels not in (None, len(planes)):
            raise ValueError(f"it gives shape {planes.shape}, not ({self.channels or 'channels'}, H, W)")
        if self.size not in (None, planes.shape[1:]):
            raise ValueError(f"it gives size {planes.shape[1:]}, not {self.size}")
        if not np.isfinite(planes).all():
            raise ValueError("it gives values that are not finite")
        return standardised(planes, self.mean, self.std)

    def _pipeline(self) -> Pipeline:
        from shiftaudit.models.pipeline import build_pipeline

        return build_pipeline(self.recipe, self.pixels, self.channels)
