"""The monitored model, as a model.toml describes it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, JsonValue, PositiveInt, model_validator

from shiftaudit.models.identity import Architecture, Images, Preprocessing, Weights, fingerprint
from shiftaudit.plan import Location, Settings

Activation = Literal["softmax", "sigmoid", "none"]
LIBRARIES = ("timm", "torchvision", "monai")

_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_SQUARE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value, value])


class ModelFile(Settings):
    """The keys of model.toml. Preprocessing has no default: a wrong guess would give wrong scores."""

    weights: Location
    architecture: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    classes: tuple[str, ...] = Field(min_length=1)
    multi_label: bool = False
    size: Annotated[tuple[PositiveInt, PositiveInt], _SQUARE]
    channels: Literal[1, 3] = 3
    mean: Annotated[tuple[FiniteFloat, ...], _ONE_OR_MORE]
    std: Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], _ONE_OR_MORE]
    activation: Activation

    @model_validator(mode="after")
    def _check_input(self) -> Self:
        if {len(self.mean), len(self.std)} - {1, self.channels}:
            raise ValueError("mean and std take one value, or one per channel")
        return self

    @model_validator(mode="after")
    def _check_output(self) -> Self:
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("classes must differ from one another")
        if self.multi_label and self.activation == "softmax":
            raise ValueError("a multi_label model's activation is sigmoid or none")
        if not self.multi_label and len(self.classes) < 2:
            raise ValueError("name at least two classes, the negative one first")
        if not self.multi_label and self.activation == "sigmoid" and len(self.classes) > 2:
            raise ValueError("sigmoid over more than two classes needs multi_label = true")
        return self

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        exported = self.weights.suffix.lower() in (".pt2", ".onnx")
        if exported and (self.architecture or self.arguments):
            raise ValueError("a .pt2 or .onnx file takes no architecture or arguments")
        if not exported and not self.architecture:
            raise ValueError("give an architecture, or weights that end in .pt2 or .onnx")
        if self.architecture and self.architecture.rpartition(":")[0] not in ("", *LIBRARIES):
            raise ValueError("architecture starts with timm:, torchvision: or monai:")
        return self


@dataclass(frozen=True)
class TaskModel:
    """Says which model it is without loading it. `architecture` is None for an exported graph."""

    weights: Weights
    architecture: Architecture | None
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    multi_label: bool
    activation: Activation

    @property
    def id(self) -> str:
        return fingerprint(**vars(self) | {"weights": self.weights.sha256})

    @property
    def size(self) -> tuple[int, int]:
        return self.preprocessing.size

    def score(self, images: Images, device: str = "auto") -> np.ndarray:
        """Probabilities, (n, classes) float32, for images that are already at `size`."""
        from shiftaudit.models.scoring import score

        return score(self, images, device)


def describe_model(path: Path | str) -> TaskModel:
    """Read a model.toml, or the one in a folder."""
    path = Path(path)
    file = ModelFile.from_toml(path / "model.toml" if path.is_dir() else path)
    architecture = None
    if file.architecture:
        library, _, name = file.architecture.rpartition(":")
        architecture = Architecture(name, library or "timm", json.dumps(file.arguments, sort_keys=True))
    mean, std = (values * (file.channels // len(values)) for values in (file.mean, file.std))
    return TaskModel(
        Weights.from_file(file.weights),
        architecture,
        Preprocessing(file.size, mean, std),
        file.classes,
        file.multi_label,
        file.activation,
    )
