import numpy as np
import pytest
import torch

from shiftaudit import ShiftAuditError
from shiftaudit.models.identity import Preprocessing
from shiftaudit.models.inference import normalise, stack

CPU = torch.device("cpu")
COLOUR = Preprocessing((2, 3), mean=(0.1, 0.2, 0.3), std=(1, 2, 4))
RED = np.tile(np.float32([1, 0, 0]), (2, 3, 1))


def prepared(images, preprocessing):
    return normalise(stack(images, preprocessing, CPU), preprocessing).numpy()


def test_grey_colour_and_bytes_mix_in_one_batch():
    grey = np.full((2, 3), 0.2, "f4")
    batch = prepared([grey, RED, np.full((2, 3), 51, "u1")], COLOUR)
    expected = [[0.1, 0, -0.025], [0.9, -0.1, -0.075], [0.1, 0, -0.025]]
    np.testing.assert_allclose(batch[:, :, 1, 2], expected, atol=1e-7)
    np.testing.assert_array_equal(prepared([grey], COLOUR)[0], batch[0])


def test_a_one_channel_network_gets_luma():
    np.testing.assert_allclose(
        prepared([RED], Preprocessing((2, 3), (0,), (1,))), np.full((1, 1, 2, 3), 0.299)
    )


def test_an_image_of_another_size_is_refused():
    with pytest.raises(ShiftAuditError, match="resize"):
        prepared([np.zeros((1, 3), "f4")], COLOUR)
