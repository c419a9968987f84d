"""Encoders, task models and their training. Torch is imported only when a network first runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftaudit.models.encoder import Encoder, describe_encoder
from shiftaudit.models.model_file import describe_model
from shiftaudit.models.task_model import TaskModel

if TYPE_CHECKING:
    from shiftaudit.models.training.classifier import train_classifier
    from shiftaudit.models.training.simclr import train_encoder

__all__ = ["Encoder", "TaskModel", "describe_encoder", "describe_model", "train_classifier", "train_encoder"]

_TRAINING = {"train_classifier": "classifier", "train_encoder": "simclr"}


def __getattr__(name: str) -> Any:
    if name not in _TRAINING:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.training.{_TRAINING[name]}"), name)
