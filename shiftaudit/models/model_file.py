"""Describe the monitored model from a model.toml, or from the folder that it ships in."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    JsonValue,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.bundles import describe_bundle, is_bundle
from shiftaudit.models.hugging_face import describe_hugging_face, is_hugging_face
from shiftaudit.models.identity import Architecture, Blueprint, Kind, Preprocessing, Recipe, Weights
from shiftaudit.models.outputs import Activation, Head
from shiftaudit.models.pixels import Pixels
from shiftaudit.models.preparation import Transforms
from shiftaudit.models.recipes import components, recipe_for
from shiftaudit.models.shipped import Shipped
from shiftaudit.models.task_model import TaskModel
from shiftaudit.plan import Location, Settings
from shiftaudit.results.polarity import positive_of
from shiftaudit.results.words import slug

MODEL_FILE = "model.toml"
LIBRARIES = ("timm", "torchvision", "monai")

_ONE_OR_MORE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_SQUARE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value, value])
_WEIGHTS_SUFFIXES = (".onnx", ".pt2", ".pt", ".pth", ".ts", ".ckpt", ".bin", ".safetensors")
_SIZE_ARGUMENTS = ("spatial_size", "roi_size", "size")
# Assumed of transforms that name no size. It only decides how many images are held in memory at once.
_UNKNOWN_SIZE = (1024, 1024)


class ModelFile(Settings):
    """The keys of model.toml. Preprocessing has no default: a wrong guess would give wrong scores."""

    weights: Location
    architecture: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    network: dict[str, JsonValue] | None = None
    state: str | None = None
    output: str | NonNegativeInt | None = None
    classes: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    multi_label: bool | None = None
    activation: Activation | None = None
    preprocessing: list[dict[str, JsonValue]] | dict[str, JsonValue] | None = None
    pixels: Pixels | None = None
    size: Annotated[tuple[PositiveInt, PositiveInt], _SQUARE] | None = None
    channels: Literal[1, 3] | None = None
    mean: Annotated[tuple[FiniteFloat, ...], _ONE_OR_MORE] = (0.0,)
    std: Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], _ONE_OR_MORE] = (1.0,)

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        required = [] if self.weights.is_dir() else ["classes", "activation"]
        if required and self.preprocessing is None:
            required += ["size", "mean", "std"]
            if self.pixels:
                raise ValueError("pixels needs `preprocessing`")
        if missing := [key for key in required if key not in self.model_fields_set]:
            raise ValueError("; ".join(f"{key}: Field required" for key in missing))
        if {len(self.mean), len(self.std)} - {1, self.channels or 3}:
            raise ValueError("mean and std take one value, or one per channel")
        return self

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        ships_its_own = self.weights.is_dir() or self.weights.suffix.lower() in (".pt2", ".onnx")
        if ships_its_own and (self.architecture or self.arguments or self.network):
            raise ValueError("a .pt2 or .onnx file, or a folder, takes no architecture, arguments or network")
        if self.network and (self.architecture or self.arguments):
            raise ValueError("give either an architecture with its arguments, or a network")
        if self.architecture and self.architecture.rpartition(":")[0] not in ("", *LIBRARIES):
            raise ValueError("architecture starts with timm:, torchvision: or monai:")
        return self


def describe_model(path: Path | str) -> TaskModel:
    """Say which model lies at `path`, without loading it.

    Args:
        path: A model.toml, the folder that holds one, a MONAI bundle, or a Hugging Face image classifier.
    """
    path = Path(path)
    if not path.exists():
        raise ShiftAuditError("The model is not there; correct --model, or `path` in the plan.", str(path))
    if path.suffix.lower() in _WEIGHTS_SUFFIXES and path.is_file():
        raise ShiftAuditError(
            "A weights file does not say how images are prepared or what its outputs mean; "
            "name it under `weights` in a model.toml, and give that.",
            str(path),
        )
    if path.is_dir() and not (path / MODEL_FILE).exists():
        return _from_folder(ModelFile(weights=path.resolve()), path.resolve())
    path = path / MODEL_FILE if path.is_dir() else path
    file, root = ModelFile.from_toml(path), path.resolve().parent
    model = _from_folder(file, root) if file.weights.is_dir() else _from_weights(file, root)
    return replace(model, blueprint=replace(model.blueprint, state=file.state, output=file.output))


def _from_weights(file: ModelFile, root: Path) -> TaskModel:
    architecture: Architecture | Recipe | None = None
    if file.network:
        architecture = recipe_for("network", {"network": file.network}, root)
    elif file.architecture:
        library, _, name = file.architecture.rpartition(":")
        architecture = Architecture(name, library or "timm", json.dumps(file.arguments, sort_keys=True))
    assert file.classes
    assert file.activation
    outputs = Head(file.classes, bool(file.multi_label), file.activation)
    channels = file.channels or 3
    if file.preprocessing is not None:
        return _assembled(file.weights, architecture, _own_transforms(file, root, channels), outputs)
    assert file.size
    mean, std = (values * (channels // len(values)) for values in (file.mean, file.std))
    return _assembled(file.weights, architecture, Preprocessing(file.size, mean, std), outputs)


def _from_folder(file: ModelFile, root: Path) -> TaskModel:
    """What the model.toml says, if there is one, overrides what the folder says."""
    shipped = _shipped(file.weights.resolve())
    transforms = shipped.transforms
    if file.preprocessing is not None:
        transforms = _own_transforms(file, root, file.channels or transforms.channels or 3)
    else:
        stated = file.model_fields_set & {"pixels", "channels", "size", "mean", "std"}
        transforms = replace(transforms, **{key: getattr(file, key) for key in stated})
    return _assembled(
        shipped.weights, shipped.architecture, transforms, _outputs(file, shipped), shipped.size
    )


def _shipped(folder: Path) -> Shipped:
    if is_bundle(folder):
        return describe_bundle(folder)
    if is_hugging_face(folder):
        return describe_hugging_face(folder)
    raise ShiftAuditError(
        "The model's folder holds no model.toml, no MONAI bundle and no Hugging Face config.json; "
        "check the path.",
        str(folder),
    )


def _outputs(file: ModelFile, shipped: Shipped) -> Head:
    if not (classes := file.classes or shipped.classes):
        raise ShiftAuditError(
            "The model's folder does not name its classes; "
            'add a model.toml to it, with weights = "." and `classes` in output order.'
        )
    activation = file.activation or ("sigmoid" if file.multi_label else shipped.activation)
    if not activation:
        raise ShiftAuditError(
            "The bundle's postprocessing has a step that may change its scores, and that is not run; export "
            "the two as one model. If it changes none, state `activation` in a model.toml."
        )
    one_output = len(shipped.classes or classes) == 1
    independent = shipped.activation == "sigmoid" and activation != "softmax" and not one_output
    if independent if file.multi_label is None else file.multi_label:
        return _as_shipped(Head(classes, True, activation), shipped.classes)
    if len(classes) == 1:
        return Head((f"no {classes[0]}", classes[0]), False, activation)
    outputs = _as_shipped(Head(classes, False, activation), shipped.classes)
    if positive_of([slug(name) for name in classes]) == 0:
        return replace(outputs, classes=classes[::-1], swapped=not outputs.swapped)
    return outputs


def _as_shipped(outputs: Head, shipped: tuple[str, ...]) -> Head:
    """A model.toml may rename a folder's classes. It does not move their scores."""
    ours, theirs = ([slug(name) for name in names] for names in (outputs.classes, shipped))
    moved = any(name in theirs and theirs.index(name) != place for place, name in enumerate(ours))
    if len(ours) == len(theirs) == 2 and not outputs.multi_label:
        opposed = {positive_of(ours), positive_of(theirs)} == {0, 1}
        return replace(outputs, swapped=moved or opposed)
    if moved and len(ours) == len(theirs):
        raise ShiftAuditError(
            f"`classes` are in another order than the model's own outputs; write {json.dumps(shipped)}."
        )
    return outputs


def _own_transforms(file: ModelFile, root: Path, channels: int) -> Transforms:
    recipe = recipe_for("preprocessing", {"preprocessing": file.preprocessing}, root)
    return Transforms(recipe, file.pixels, channels, file.size, file.mean, file.std)


def _assembled(
    path: Path,
    architecture: Architecture | Recipe | None,
    inputs: Preprocessing | Transforms,
    outputs: Head,
    size: tuple[int, int] | None = None,
) -> TaskModel:
    weights = Weights.from_file(path)
    if kind := _graph_in(path):
        architecture = None
    elif architecture is None:
        raise ShiftAuditError(
            "The weights hold no graph; give an architecture, or a TorchScript, .pt2 or .onnx file."
        )
    else:
        kind = "bundle" if isinstance(architecture, Recipe) else cast(Kind, architecture.library)
    size = inputs.size or size or _last_size(inputs.recipe)
    blueprint = Blueprint(kind, weights, architecture, inputs.channels or 3, size, outputs.width)
    return TaskModel(blueprint, inputs, outputs)


def _graph_in(path: Path) -> Kind | None:
    """Torch saves three kinds of file under the same suffixes, so its archives are told by what they hold."""
    parts = set()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            parts = {name.partition("/")[2] for name in archive.namelist()}
    if "constants.pkl" in parts:
        return "torchscript"
    if "archive_format" in parts or path.suffix.lower() == ".pt2":
        return "program"
    return "onnx" if path.suffix.lower() == ".onnx" else None


def _last_size(recipe: Recipe) -> tuple[int, int]:
    size = _UNKNOWN_SIZE
    for _, arguments in components(recipe.key, json.loads(recipe.config)):
        stated: Any = next((arguments[name] for name in _SIZE_ARGUMENTS if name in arguments), None)
        sides = stated if isinstance(stated, list) else [stated]
        if sides and all(isinstance(side, int) and side > 0 for side in sides):
            size = sides[0], sides[-1]
    return size
