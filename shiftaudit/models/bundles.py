"""Describe a MONAI bundle from its configuration, without importing MONAI."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.outputs import Activation
from shiftaudit.models.preparation import Transforms
from shiftaudit.models.recipes import components, followed, is_disabled, needed_by, recipe_for
from shiftaudit.models.shipped import Shipped, first_file, in_order, read_config

_CONFIGS = tuple(f"configs/inference.{suffix}" for suffix in ("json", "yaml", "yml"))
_WEIGHTS = ("models/model.pt", "models/model.safetensors", "models/model.ts", "models/model.onnx")
_LOADS_WEIGHTS = re.compile(r"CheckpointLoader|load_state_dict|jit\.load")
_WEIGHTS_NAME = re.compile(r"(?:models/((?:[\w.-]+/)*))?([\w.-]+\.(?:pth?|ts|ckpt|safetensors))\b")
_KEEPS_VALUES = re.compile(r"EnsureType|To(Device|Tensor|Numpy)|Identity|SqueezeDim|(Copy|Delete)Items|Save")
_OTHER_ACTIVATION = re.compile(r"\$(?:torch|torch\.nn\.functional|F)\.sigmoid")


def is_bundle(folder: Path) -> bool:
    return (folder / "configs").is_dir()


def describe_bundle(folder: Path) -> Shipped:
    """From configs/inference.json, configs/metadata.json and models/."""
    if not (path := first_file(folder, _CONFIGS)):
        raise ShiftAuditError("The bundle has no configs/inference.json or .yaml; add it.", str(folder))
    config = read_config(path, json.loads if path.suffix == ".json" else yaml.safe_load)
    _check_inferer(config)
    image, prediction = _formats(folder)
    network = next((key for key in ("network_def", "network") if key in config), None)
    built = next(components(network, config), ("", {}))[1] if network else {}
    channels = built.get("in_channels", built.get("n_input_channels", image.get("num_channels")))
    if built.get("spatial_dims") == 3:
        raise ShiftAuditError("The bundle is for volumes, and only 2D images are read.")
    recipe = recipe_for("preprocessing", config | {"preprocessing": _preprocessing(config)}, folder)
    classes = in_order(prediction.get("channel_def", {}))
    return Shipped(
        _weights(folder, config),
        recipe_for(network, config, folder) if network else None,
        Transforms(recipe, channels=channels if channels in (1, 3) else None),
        classes,
        _activation(config, len(classes)),
    )


def _formats(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the metadata says of the first input and the first output."""
    path = folder / "configs" / "metadata.json"
    formats = read_config(path).get("network_data_format", {}) if path.exists() else {}
    image: dict[str, Any] = next(iter(formats.get("inputs", {}).values()), {})
    prediction: dict[str, Any] = next(iter(formats.get("outputs", {}).values()), {})
    if prediction.get("format") == "segmentation":
        raise ShiftAuditError("The bundle segments images, and only a classifier can be monitored.")
    return image, prediction


def _check_inferer(config: dict[str, Any]) -> None:
    name, _ = next(components("inferer", config), ("SimpleInferer", {}))
    if name != "SimpleInferer":
        raise ShiftAuditError(
            f"The bundle runs its network through {name}, and only SimpleInferer can be followed; "
            "export the two as one model, or import its scores."
        )


def _preprocessing(config: dict[str, Any]) -> Any:
    """What the bundle's dataset is given, which by convention is called `preprocessing`."""
    dataset = config.get("dataset")
    if transform := isinstance(dataset, dict) and dataset.get("transform"):
        return followed(transform, config)
    if "preprocessing" not in config:
        raise ShiftAuditError("The bundle's inference configuration has no `preprocessing`; add it.")
    return config["preprocessing"]


def _weights(folder: Path, config: dict[str, Any]) -> Path:
    """The file that the configuration loads, or else the customary one."""
    loading = [needed_by(key, config) for key in config if _LOADS_WEIGHTS.search(repr(config[key]))]
    named = _weights_named(loading) - _weights_named(needed_by("network_def", config))
    if len(named) > 1:
        raise ShiftAuditError("The bundle loads several weights files; export its networks as one model.")
    if unusual := named - {_WEIGHTS[0]}:
        if not (file := folder / unusual.pop()).is_file():
            raise ShiftAuditError(
                "The weights that the bundle loads are not in models/; add them.", str(file)
            )
        return file
    files = [file for file in (folder / "models").glob("*") if file.suffix in (".pt", ".pth", ".ts")]
    if not (found := first_file(folder, _WEIGHTS) or (len(files) == 1 and files[0])):
        raise ShiftAuditError("The bundle has no models/model.pt; put its weights there.", str(folder))
    return found


def _weights_named(entries: object) -> set[str]:
    return {f"models/{''.join(parts)}" for parts in _WEIGHTS_NAME.findall(repr(entries))}


def _activation(config: dict[str, Any], outputs: int) -> Activation | None:
    """None if another step comes first that could change the scores, as a temperature does."""
    for name, arguments in _steps(config.get("postprocessing"), config):
        keys = arguments.get("keys", "pred")
        if name.startswith("Activations"):
            for activation in ("sigmoid", "softmax"):
                asked = arguments.get(activation)  # One value, or one for each key.
                if asked[0] if isinstance(asked, list) else asked:
                    return None if arguments.get("other") else activation
            if other := arguments.get("other"):
                return "sigmoid" if _OTHER_ACTIVATION.fullmatch(str(other)) else None
        elif name.startswith("AsDiscrete"):
            break
        elif "pred" in keys and not _KEEPS_VALUES.match(name):
            return None
    return "sigmoid" if outputs == 1 else "softmax"


def _steps(entry: Any, config: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The class name and the arguments of each transform, in the order in which they run."""
    entry = followed(entry, config)
    if isinstance(entry, list):
        for each in entry:
            yield from _steps(each, config)
    elif isinstance(entry, dict) and not is_disabled(entry):
        name = str(entry.get("_target_")).rpartition(".")[2]
        if name == "Compose":
            yield from _steps(entry.get("transforms"), config)
        else:
            yield name, {key: followed(value, config) for key, value in entry.items()}
    elif isinstance(entry, str):  # An expression, such as "$@first + @second".
        for key in re.findall(r"@(\w+)", entry) or [None]:
            yield from _steps(config[key], config) if key in config else [("expression", {})]
