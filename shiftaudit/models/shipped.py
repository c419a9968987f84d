"""What a model's own folder says about it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.identity import Architecture, Recipe
from shiftaudit.models.outputs import Activation
from shiftaudit.models.preparation import Transforms


@dataclass(frozen=True)
class Shipped:
    """`classes` are in output order, and empty if the folder does not name them.

    `activation` is None if more than that is done to the outputs.
    """

    weights: Path
    architecture: Architecture | Recipe | None
    transforms: Transforms
    classes: tuple[str, ...]
    activation: Activation | None
    size: tuple[int, int] | None = None


def read_config(path: Path, parse: Callable[[bytes], Any] = json.loads) -> dict[str, Any]:
    try:
        return dict(parse(path.read_bytes()))
    except Exception as error:  # The JSON and YAML parsers' errors share no base.
        raise ShiftAuditError(
            f"The model's {path.name} cannot be read ({type(error).__name__}); copy it again.", str(path)
        ) from None


def in_order(names: dict[Any, Any]) -> tuple[str, ...]:
    """From {"0": "normal", "1": "pneumonia"}. Empty if the keys are not the outputs' numbers."""
    numbered = {str(number): str(name) for number, name in names.items()}
    places = [str(number) for number in range(len(numbered))]
    return tuple(numbered[place] for place in places) if set(places) == set(numbered) else ()


def first_file(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)
