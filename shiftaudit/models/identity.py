"""What a network's numbers depend on, and the hash that names it."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from shiftaudit.errors import ShiftAuditError

Images = Sequence[np.ndarray] | np.ndarray
"""Each (H, W) or (H, W, 3): floats in [0, 1], or uint8."""

Kind = Literal["timm", "torchvision", "monai", "bundle", "transformers", "program", "torchscript", "onnx"]
"""The module of `backends` that loads a network."""

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601

# The protobuf entry by which an ONNX graph names a file of weights: key, then length and value.
_EXTERNAL_DATA = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")
_LFS_POINTER, _ZIP_START = b"version https://git-lfs", b"PK\x03\x04"


@dataclass(frozen=True, eq=False, repr=False)
class Prepared:
    """One image as a network takes it, (channels, H, W) float32, or the reason why there is none."""

    array: np.ndarray | None
    problem: str = ""


@dataclass(frozen=True)
class Preprocessing:
    """Stretch the whole image to `size`, and standardise it. `mean` and `std` have one value per channel."""

    size: tuple[int, int] = (224, 224)
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    @property
    def channels(self) -> int:
        return len(self.mean)

    @property
    def view(self) -> tuple[int, int]:
        return self.size

    def prepare(self, image: np.ndarray) -> Prepared:
        """The network's input for an image that is already at `size`."""
        return Prepared(standardised(self.planes(image), self.mean, self.std))

    def plain(self) -> np.ndarray:
        """The network's input for a mid-grey image."""
        return standardised(self.planes(np.full(self.size, 0.5, np.float32)), self.mean, self.std)

    def planes(self, image: np.ndarray) -> np.ndarray:
        """(channels, H, W) in [0, 1]."""
        if image.shape not in (self.size, (*self.size, 3)):
            raise ShiftAuditError(f"An image has shape {image.shape}; resize it to {self.size}.")
        pixels = image / np.float32(255) if image.dtype == np.uint8 else image.astype(np.float32, copy=False)
        if image.ndim == 3:
            pixels = pixels.transpose(2, 0, 1) if self.channels == 3 else pixels @ LUMA
        return np.broadcast_to(pixels, (self.channels, *self.size))


def standardised(planes: np.ndarray, mean: Sequence[float], std: Sequence[float]) -> np.ndarray:
    centre, scale = (np.array(values, np.float32).reshape(-1, 1, 1) for values in (mean, std))
    return (planes - centre) / scale


@dataclass(frozen=True)
class Architecture:
    """A network that a library builds by name. `arguments` is JSON, so that it can be hashed."""

    name: str
    library: str = "timm"
    arguments: str = "{}"


@dataclass(frozen=True)
class Recipe:
    """The entry `key` of a configuration in MONAI's bundle syntax.

    `config` is JSON. `files` is the hash of whatever else it reads from `root`, such as its own scripts.
    """

    key: str
    config: str
    root: Path
    files: str = ""


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str

    @classmethod
    def from_file(cls, path: Path) -> Self:
        try:
            _check_whole(path)
            return cls(path.absolute(), digest_of([path, *_further_parts(path)]))
        except OSError as error:
            raise ShiftAuditError(
                f"A weights file cannot be read ({error.strerror}); check `weights`.",
                private=str(error.filename),
            ) from None

    def verified(self) -> Path:
        """The path, provided that the file is still the one that the id names."""
        if self.from_file(self.path) != self:
            raise ShiftAuditError("A weights file changed during the run; run again.", private=str(self.path))
        return self.path


@dataclass(frozen=True)
class Blueprint:
    """All that a back end needs to load a network. An exported graph has no `architecture`.

    `state` says where in a checkpoint the network lies, and `output` which output holds the scores.
    """

    kind: Kind
    weights: Weights
    architecture: Architecture | Recipe | None
    channels: int
    size: tuple[int, int]
    outputs: int
    state: str | None = None
    output: str | int | None = None


def digest_of(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def fingerprint(**parts: Any) -> str:
    """A hash of settings and dataclasses, which leaves out where their files lie."""

    def fields(part: object) -> dict[str, Any]:
        return {name: value for name, value in vars(part).items() if not isinstance(value, Path)}

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=fields).encode()).hexdigest()


def _check_whole(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if start == _LFS_POINTER:
        raise ShiftAuditError("The weights file is only a Git LFS pointer; run `git lfs pull`.", str(path))
    if start.startswith(_ZIP_START) and not zipfile.is_zipfile(path):
        raise ShiftAuditError("The weights file is cut short; copy it again.", str(path))


def _further_parts(path: Path) -> list[Path]:
    """The files of an ONNX graph's external data, or of a sharded checkpoint's index."""
    names: set[str] = set()
    if path.name.endswith(".index.json"):
        names = set(json.loads(path.read_bytes())["weight_map"].values())
    elif path.suffix.lower() == ".onnx":
        graph = path.read_bytes()
        entries = _EXTERNAL_DATA.finditer(graph)
        names = {graph[entry.end() : entry.end() + ord(entry[1])].decode() for entry in entries}
    parts = [path.parent / name for name in sorted(names)]
    if absent := [part for part in parts if not part.exists()]:
        raise ShiftAuditError(
            "The weights file keeps its tensors in further files, and one is not beside it; copy that too.",
            str(absent[0]),
        )
    return parts
