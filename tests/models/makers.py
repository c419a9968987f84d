"""Small networks and images, for comparing our scores with those of a model's own pipeline."""

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

from shiftaudit.imaging.writing import write_dicom


def small_network(outputs=3, *last, channels=3):
    """For 32 x 32 images. It sees where things are, so a transposed or shifted image scores otherwise."""
    torch.manual_seed(0)
    body = [nn.Conv2d(channels, 4, 8, 8), nn.ReLU(), nn.Flatten(), nn.Linear(64, 5), nn.Tanh()]
    return nn.Sequential(*body, nn.Linear(5, outputs), *last).eval()


def by_hand(network, images, channels=3):
    batch = torch.from_numpy(np.stack(images))[:, None].repeat(1, channels, 1, 1)
    return network((batch - 0.4) / 0.2).detach()


def save_script(network, path):
    torch.jit.save(torch.jit.script(network), path)


def texture(seed, shape=(75, 98)):
    image = gaussian_filter(np.random.default_rng(seed).random(shape), (3, 3, 0)[: len(shape)])
    return (image - image.min()) / np.ptp(image)


def write_png(path, seed=0, shape=(75, 98)):
    Image.fromarray(np.rint(255 * texture(seed, shape)).astype("u1")).save(path)
    return path


def write_radiograph(path, seed=0, **keywords):
    return write_dicom(path, texture(seed), **keywords)
