"""Drawn chest phantoms and a small model for them, so that the demonstration needs no patient's data."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from scipy import ndimage

_SIZE, _MODEL_SIZE = 256, 32
_OPACITY, _FAINT = (0.1, 0.4), (0.03, 0.2)
"""The range of an opacity's brightness."""
_SHADOWED = 0.25
_MODEL = f"""\
weights = "model.safetensors"
architecture = "monai:FullyConnectedNet"
arguments = {{ in_channels = {_MODEL_SIZE**2}, hidden_channels = [] }}
classes = ["normal", "opacity"]
size = {_MODEL_SIZE}
channels = 1
mean = 0.0
std = 1.0
activation = "sigmoid"
"""


def phantom(
    rng: np.random.Generator, *, opacity: bool, sharpened: bool = False, faint: bool = False
) -> np.ndarray:
    """A torso with lungs, ribs and a heart, in [0, 1].

    Some opacities are slight, and some healthy lungs have a shadow, so that no model is always right.
    `sharpened` imitates a processing update, and `faint` an earlier stage of the disease.
    """
    axis = np.linspace(-1, 1, _SIZE, dtype=np.float32)
    x = (axis[None, :] - rng.normal(0, 0.015)) / rng.normal(1, 0.03)
    y = (axis[:, None] - rng.normal(0, 0.015)) / rng.normal(1, 0.03)

    def oval(cx: float, cy: float, width: float, height: float, edge: float = 12) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh(edge / 2 * (1 - np.hypot((x - cx) / width, (y - cy) / height)))

    heart = oval(0.12, 0.28, rng.normal(0.28, 0.02), 0.27)
    lungs = (oval(-0.38, -0.05, 0.29, 0.62) + oval(0.38, -0.05, 0.29, 0.62)) * (1 - heart)
    ribs = np.sin(rng.normal(30, 1) * (y - 0.4 * x * x) + rng.uniform(0, 6.3))
    image = 0.7 * oval(0, 0.15, 0.88, 1.2, edge=30) - lungs * (0.45 - 0.05 * ribs)
    if opacity or rng.random() < _SHADOWED:
        cloud = oval(rng.choice([-0.4, 0.42]), rng.uniform(-0.3, 0.2), 0.2, 0.26, edge=5)
        image += rng.uniform(*(_FAINT if faint or not opacity else _OPACITY)) * cloud * lungs
    image = image * rng.normal(1, 0.03) + 0.08 + 0.012 * rng.standard_normal(image.shape, np.float32)
    if sharpened:
        image += 1.5 * (image - ndimage.uniform_filter(image, 5))
    return image.clip(0, 1)


def write_model(folder: Path, rng: np.random.Generator) -> Path:
    """Fit a linear discriminant to phantoms of its own, and write it as any user's model is written."""
    labels, step = np.arange(400) % 2, _SIZE // _MODEL_SIZE
    images = (phantom(rng, opacity=bool(label)) for label in labels)
    x = np.array(
        [image.reshape(_MODEL_SIZE, step, _MODEL_SIZE, step).mean(axis=(1, 3)).ravel() for image in images]
    )
    means = np.array([x[labels == label].mean(axis=0) for label in (0, 1)])
    covariance = np.cov(x - means[labels], rowvar=False) + 0.005 * np.eye(x.shape[1])
    weights = np.linalg.solve(covariance, means[1] - means[0])
    folder.mkdir(parents=True)
    tensors = {"output.weight": weights[None], "output.bias": -weights[None] @ means.mean(axis=0)}
    save_file(
        {name: values.astype(np.float32) for name, values in tensors.items()}, folder / "model.safetensors"
    )
    (folder / "model.toml").write_text(_MODEL)
    return folder / "model.toml"
