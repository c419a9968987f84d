"""Encoders, task models and their training. Torch is imported only when a network first runs."""

from shiftaudit.models.encoder import Encoder, describe_encoder
from shiftaudit.models.task_model import TaskModel, describe_model

__all__ = ["Encoder", "TaskModel", "describe_encoder", "describe_model"]
