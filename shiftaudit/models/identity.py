"""What a network's numbers depend on, and the hash that names it."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from shiftaudit.errors import ShiftAuditError

Images = Sequence[np.ndarray] | np.ndarray
"""Each (H, W) or (H, W, 3): floats in [0, 1], or uint8."""

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

# The protobuf entry by which an ONNX graph names a file of weights: key, then length and value.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


@dataclass(frozen=True)
class Preprocessing:
    """What a network expects. `mean` and `std` have one value per channel."""

    size: tuple[int, int] = (224, 224)
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    @property
    def channels(self) -> int:
        return len(self.mean)


@dataclass(frozen=True)
class Architecture:
    """A network that a library builds by name. `arguments` is JSON, so that it can be hashed."""

    name: str
    library: str = "timm"
    arguments: str = "{}"


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str

    @classmethod
    def from_file(cls, path: Path) -> Self:
        digest = hashlib.sha256()
        try:
            for part in [path, *_external_data(path)]:
                with part.open("rb") as file:
                    hashlib.file_digest(file, lambda: digest)
        except OSError as error:
            raise ShiftAuditError(
                f"A weights file cannot be read ({error.strerror}); check `weights`.",
                private=str(error.filename),
            ) from None
        return cls(path.absolute(), digest.hexdigest())

    def verified(self) -> Path:
        """The path, provided that the file is still the one that the id names."""
        if self.from_file(self.path) != self:
            raise ShiftAuditError("A weights file changed during the run; run again.", private=str(self.path))
        return self.path


def _external_data(path: Path) -> list[Path]:
    if path.suffix.lower() != ".onnx":
        return []
    graph = path.read_bytes()
    names = {graph[entry.end() : entry.end() + ord(entry[1])] for entry in _EXTERNAL_DATA.finditer(graph)}
    return [path.parent / name.decode() for name in sorted(names)]


def fingerprint(**parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=vars).encode()).hexdigest()
