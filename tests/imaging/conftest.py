from datetime import UTC
from itertools import count

import numpy as np
import pytest

from shiftaudit.imaging import read_file
from shiftaudit.imaging.writing import write_dicom


@pytest.fixture
def noise():
    return np.random.default_rng(0).integers(0, 4096, (48, 40), np.uint16)


@pytest.fixture
def dicom(tmp_path, noise):
    """Write a DICOM file with a name of its own."""
    names = count()
    return lambda pixels=noise, **keywords: write_dicom(tmp_path / str(next(names)), pixels, **keywords)


@pytest.fixture
def ingest():
    return lambda path: read_file(path, [(8, 8)], UTC)
