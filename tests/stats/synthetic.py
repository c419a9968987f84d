"""Cohorts with a known structure: class along feature 0, sex along 1, processing along the last."""

import numpy as np
from scipy.special import expit

from shiftaudit import Cohort

SPREAD = np.linspace(1, 0.2, 24)


def draw(rng, n, prevalence=0.3, *, women=0.5, processed=0.0, separation=2.0, images=1, **changes):
    """`n` patients with `images` alike images each."""
    labels, female = (np.repeat(rng.random(n) < share, images) for share in (prevalence, women))
    patient = np.repeat(rng.standard_normal((n, len(SPREAD))), images, axis=0)
    noise = 0.9 * patient + 0.436 * rng.standard_normal(patient.shape)
    noise[:, 0] += separation * labels
    noise[:, 1] += 3 * female
    altered = np.repeat(rng.random(n) < processed, images)
    noise[:, -1] += 3 * altered
    reading = noise[:, 0] + 0.4 * rng.standard_normal(len(labels))
    fields = {
        "features": noise * SPREAD,
        "scores": expit(1.5 * (reading - separation / 2)),
        "labels": labels,
        "groups": np.repeat(np.arange(n), images),
        "attributes": {"sex": np.where(female, "F", "M"), "software_version": np.where(altered, "2", "1")},
        "properties": {"sharpness": noise[:, -1], "brightness": noise[:, 5]},
    }
    for name, change in changes.items():
        fields[name] = change(fields[name]) if callable(change) else change
    return Cohort(**fields)
