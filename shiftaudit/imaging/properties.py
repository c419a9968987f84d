"""Four numbers that say in plain terms how images changed."""

import numpy as np

PROPERTY_SIZE = (224, 224)
"""Fixed, so that properties depend on neither the detector's matrix nor the models in use."""


def measure_properties(image: np.ndarray) -> dict[str, float]:
    """Mean, standard deviation, RMS gradient and noise of an image in [0, 1].

    Noise is Immerkaer's estimate, with the median for the mean so that edges count little.
    """
    grey = image if image.ndim == 2 else image @ np.full(3, 1 / 3, np.float32)
    slopes = np.square(np.diff(grey, axis=0)).mean() + np.square(np.diff(grey, axis=1)).mean()
    residual = np.abs(np.diff(np.diff(grey, 2, axis=0), 2, axis=1))
    textured = np.sort(residual[residual > 1e-5])  # A blank background would pull the median to zero.
    return {
        "brightness": float(grey.mean()),
        "contrast": float(grey.std()),
        "sharpness": float(np.sqrt(slopes)),
        # The filter multiplies white noise by 6, and the median of |N(0, 1)| is 0.6745.
        "noise": float(textured[len(textured) // 2]) / (6 * 0.6745) if len(textured) else 0.0,
    }
