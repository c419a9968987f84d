import numpy as np
import pytest

from shiftaudit import ShiftAuditError
from shiftaudit.models.identity import Preprocessing

COLOUR = Preprocessing((2, 3), mean=(0.1, 0.2, 0.3), std=(1, 2, 4))
RED = np.tile(np.float32([1, 0, 0]), (2, 3, 1))


def test_grey_colour_and_bytes_come_to_one_form():
    images = [np.full((2, 3), 0.2, "f4"), RED, np.full((2, 3), 51, "u1")]
    batch = np.stack([COLOUR.prepare(image).array for image in images])
    expected = [[0.1, 0, -0.025], [0.9, -0.1, -0.075], [0.1, 0, -0.025]]
    np.testing.assert_allclose(batch[:, :, 1, 2], expected, atol=1e-7)


def test_a_one_channel_network_gets_luma():
    np.testing.assert_allclose(
        Preprocessing((2, 3), (0,), (1,)).prepare(RED).array, np.full((1, 2, 3), 0.299)
    )


def test_an_image_of_another_size_is_refused():
    with pytest.raises(ShiftAuditError, match="resize"):
        COLOUR.prepare(np.zeros((1, 3), "f4"))
