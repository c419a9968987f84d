"""Give MONAI's LoadImage an image that is already decoded, as its own readers would have read it."""

from typing import Any

import numpy as np
from monai.data import ImageReader, PILReader, PydicomReader
from monai.transforms import LoadImage, LoadImaged
from PIL import Image
from pydicom import Dataset

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.pixels import DecodedImage

# All that PydicomReader takes from a header.
_ELEMENTS = (
    "RescaleSlope",
    "RescaleIntercept",
    "PixelSpacing",
    "ImageOrientationPatient",
    "ImagePositionPatient",
)


class Loader:
    """Stands in for the LoadImage or LoadImaged at the head of a model's transforms."""

    def __init__(self, step: LoadImage | LoadImaged, key: str) -> None:
        self.step, self.key = step, key
        loader = step._loader if isinstance(step, LoadImaged) else step
        named = None if loader.auto_select else loader.readers[-1]
        if named and not isinstance(named, PILReader | PydicomReader):
            raise ShiftAuditError(
                f"The model reads files with {type(named).__name__}, and only PILReader and PydicomReader "
                "can be followed; write its transforms under `preprocessing` in a model.toml."
            )
        self.pictures_only = isinstance(named, PILReader)
        self._pillow = next(each for each in reversed(loader.readers) if isinstance(each, PILReader))
        self._pydicom = next(each for each in reversed(loader.readers) if isinstance(each, PydicomReader))
        self._pydicom.has_series, self._pydicom.filenames = False, [""]

    def load_file(self, source: DecodedImage) -> dict[str, Any]:
        """From the file's stored values."""
        if source.dataset is None:
            return self.load_picture(Image.fromarray(source.picture.stored))
        header = _DecodedDataset(source.picture.stored)
        for keyword in _ELEMENTS:
            if source.dataset.get(keyword) not in (None, ""):
                header.add(source.dataset[keyword])
        return self._load(_DecodedReader(self._pydicom, header))

    def load_picture(self, image: Image.Image) -> dict[str, Any]:
        converter = self._pillow.converter
        return self._load(_DecodedReader(self._pillow, converter(image) if converter else image))

    def _load(self, reader: ImageReader) -> dict[str, Any]:
        if isinstance(self.step, LoadImaged):
            return dict(self.step({self.key: "image"}, reader))
        loaded = self.step("image", reader)
        return {self.key: loaded if self.step.image_only else loaded[0]}


class _DecodedDataset(Dataset):
    def __init__(self, stored: np.ndarray) -> None:
        super().__init__()
        self._stored = stored

    @property
    def pixel_array(self) -> np.ndarray:
        return self._stored


class _DecodedReader(ImageReader):
    """Lays `image` out as `reader` does, and opens no file."""

    def __init__(self, reader: ImageReader, image: object) -> None:
        self.reader, self.image = reader, image

    def verify_suffix(self, filename: Any) -> bool:
        return True

    def read(self, data: Any, **_: Any) -> object:
        return self.image

    def get_data(self, img: Any) -> tuple[np.ndarray, dict]:
        return self.reader.get_data(img)
