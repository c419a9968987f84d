import json

import numpy as np
import pytest


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(each)}" for key, each in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    return [(rng.random((32, 32)) * rng.uniform(0.3, 1)).astype("f4") for _ in range(11)]


@pytest.fixture
def model_file(tmp_path):
    """Write a model.toml for 32 x 32 images. A key set to None is left out."""

    def write(weights, **keys):
        defaults = {"classes": ["a", "b", "c"], "size": 32, "mean": 0.4, "std": 0.2, "activation": "softmax"}
        table = {"weights": weights} | defaults | keys
        lines = (f"{key} = {toml(value)}" for key, value in table.items() if value is not None)
        (tmp_path / "model.toml").write_text("\n".join(lines))
        return tmp_path / "model.toml"

    return write
