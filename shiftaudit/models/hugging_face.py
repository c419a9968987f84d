"""Describe a Hugging Face image classifier's folder, without importing transformers or timm."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.checkpoints import CONFIG, as_timm_config, local_checkpoint
from shiftaudit.models.identity import Architecture, fingerprint
from shiftaudit.models.outputs import Activation
from shiftaudit.models.preparation import Transforms
from shiftaudit.models.recipes import recipe_for
from shiftaudit.models.shipped import Shipped, first_file, in_order, read_config

_PROCESSOR = "preprocessor_config.json"
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_EXPORTS = ("model.onnx", "onnx/model.onnx", "model.pt2")
# Saving a model again changes these, and none of its scores.
_INCIDENTAL = ("_name_or_path", "transformers_version")


def is_hugging_face(folder: Path) -> bool:
    return (folder / CONFIG).is_file()


def describe_hugging_face(folder: Path) -> Shipped:
    """As the image-classification pipeline of transformers reads it, or timm for a folder in its layout."""
    config = read_config(folder / CONFIG)
    if timm_config := as_timm_config(config):
        return _describe_timm(folder, timm_config)
    names = config.get("architectures") or []
    if "model_type" not in config or (names and not any("ForImageClassification" in name for name in names)):
        raise ShiftAuditError(
            "The folder's config.json describes no image classifier; give a model that was saved with its "
            "classification head.",
            ", ".join(names),
        )
    if not (weights := first_file(folder, (*_WEIGHTS, *_EXPORTS))):
        raise ShiftAuditError(
            "The Hugging Face folder has no model.safetensors or model.onnx; copy it again."
        )
    if not (folder / _PROCESSOR).is_file():
        raise ShiftAuditError(
            f"The Hugging Face folder has no {_PROCESSOR}; save the image processor beside the model."
        )
    steps = {"preprocessing": [{"_target_": "ImageProcessor", "folder": "@bundle_root"}]}
    recipe = replace(
        recipe_for("preprocessing", steps, folder), files=fingerprint(**_settings(folder / _PROCESSOR))
    )
    settings = json.dumps(_settings(folder / CONFIG), sort_keys=True)
    classes = in_order(config.get("id2label") or {0: "LABEL_0", 1: "LABEL_1"})
    side = config.get("image_size")
    return Shipped(
        weights,
        Architecture(config["model_type"], "transformers", settings) if weights.name in _WEIGHTS else None,
        Transforms(recipe, "pillow", config.get("num_channels", 3)),
        classes,
        _activation(config, classes),
        (side, side) if isinstance(side, int) else (224, 224),
    )


def _describe_timm(folder: Path, config: dict[str, Any]) -> Shipped:
    checkpoint, card = local_checkpoint(folder, ""), config["pretrained_cfg"]
    assert checkpoint.weights
    keys = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")
    step = {"_target_": "timm.data.create_transform", "interpolation": "bicubic"}
    recipe = recipe_for(
        "preprocessing", {"preprocessing": step | {k: card[k] for k in keys if k in card}}, folder
    )
    names = config.get("label_names") or config.get("id2label") or ()
    classes = in_order(names) if isinstance(names, dict) else tuple(map(str, names))
    inputs = checkpoint.preprocessing
    transforms = Transforms(recipe, "pillow", inputs.channels)
    activation = _activation(config, classes)
    return Shipped(
        checkpoint.weights.path, checkpoint.architecture, transforms, classes, activation, inputs.size
    )


def _activation(config: dict[str, Any], classes: tuple[str, ...]) -> Activation:
    if config.get("problem_type") == "regression":
        raise ShiftAuditError("The folder holds a regression model, and only a classifier can be monitored.")
    independent = config.get("problem_type") == "multi_label_classification"
    return "sigmoid" if independent or len(classes) == 1 else "softmax"


def _settings(path: Path) -> dict[str, Any]:
    return {key: value for key, value in read_config(path).items() if key not in _INCIDENTAL}
