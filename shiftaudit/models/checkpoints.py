"""Find a timm checkpoint, on the hub or on disk, without importing timm where that can be avoided."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.identity import Architecture, Preprocessing, Weights

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
_WEIGHT_FILES = (WEIGHTS, "pytorch_model.bin")
_HUB_PREFIX = re.compile(r"hf[-_]hub:")


@dataclass(frozen=True)
class Checkpoint:
    """A timm network and its weights, which are random if None."""

    name: str
    architecture: Architecture
    preprocessing: Preprocessing
    weights: Weights | None


def random_checkpoint(name: str) -> Checkpoint:
    architecture = name.partition(".")[0]
    return Checkpoint(architecture, Architecture(architecture), Preprocessing(), None)


def hub_checkpoint(name: str) -> Checkpoint:
    """Download once. After that the hub is never asked, so the weights cannot change under a baseline."""
    if _HUB_PREFIX.match(name):
        repository = _HUB_PREFIX.sub("", name)
    elif _cached(f"timm/{name}"):
        repository = f"timm/{name}"
    else:
        repository = _registered(name)["hf_hub_id"]
    if not repository:
        raise ShiftAuditError(f"timm has no hub weights for {name}; set `weights` to a file or to 'random'.")
    return local_checkpoint(_cached(repository) or _download(repository), name)


def local_checkpoint(path: Path, name: str) -> Checkpoint:
    """A folder or a file. A timm config.json there says what it is; failing that, `name` does."""
    file = _weights_in(path) if path.is_dir() else path
    weights = Weights.from_file(file)
    config = _config_beside(file) or {"pretrained_cfg": _registered(name)}
    try:
        card = config["pretrained_cfg"]
        architecture = config.get("architecture") or card["architecture"]
        _, height, width = card["input_size"]
        mean, std = (tuple(map(float, card[key])) for key in ("mean", "std"))
    except (KeyError, TypeError, ValueError):
        raise ShiftAuditError(
            "The config.json beside the weights needs an architecture, and input_size, mean and std "
            "under pretrained_cfg.",
            private=str(file.parent),
        ) from None
    return Checkpoint(
        ".".join(filter(None, [architecture, card.get("tag")])),
        Architecture(architecture, arguments=json.dumps(config.get("model_args") or {}, sort_keys=True)),
        Preprocessing((height, width), mean, std),
        weights,
    )


def write_config(folder: Path, checkpoint: Checkpoint) -> None:
    """Describe newly trained weights in timm's own layout."""
    inputs = checkpoint.preprocessing
    config = {
        "architecture": checkpoint.architecture.name,
        "num_classes": 0,
        "model_args": json.loads(checkpoint.architecture.arguments),
        "pretrained_cfg": {
            "input_size": [inputs.channels, *inputs.size],
            "mean": inputs.mean,
            "std": inputs.std,
        },
    }
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def _weights_in(folder: Path) -> Path:
    files = [folder / name for name in _WEIGHT_FILES if (folder / name).exists()][:1] or [
        file for file in folder.iterdir() if file.suffix in (".safetensors", ".pth", ".pt", ".bin")
    ]
    if len(files) != 1:
        raise ShiftAuditError(
            f"The weights folder holds {len(files)} weights files; set `weights` to the file to use.",
            private=str(folder),
        )
    return files[0]


def _config_beside(file: Path) -> dict[str, Any] | None:
    folder = file.parent
    try:
        config = json.loads((folder / CONFIG).read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        raise ShiftAuditError(
            "The config.json beside the weights cannot be read as JSON; copy it again.", private=str(folder)
        ) from None
    timm_config = as_timm_config(config)
    if not timm_config and file.name in _WEIGHT_FILES and isinstance(config, dict) and "model_type" in config:
        raise ShiftAuditError(
            "The weights are in the layout of the transformers library, and an encoder must be in timm's; "
            'use its timm release, or give a classifier as the model and set the encoder to "task-model".',
            private=str(folder),
        )
    return timm_config


def as_timm_config(config: object) -> dict[str, Any] | None:
    """A config.json in timm's present layout, or None if it is another library's."""
    if not isinstance(config, dict):
        return None
    if "pretrained_cfg" in config:
        return config
    if "architecture" not in config or "input_size" not in config:
        return None
    # The older layout is flat.
    return config | {"pretrained_cfg": config, "label_names": config.get("labels")}


def _registered(name: str) -> dict[str, Any]:
    import timm

    try:
        card = timm.get_pretrained_cfg(name)
    except RuntimeError:
        card = None
    if card is None:
        raise ShiftAuditError(
            "timm has no model of that name; choose one from timm.list_pretrained(). "
            "A folder or file goes in `weights`.",
            private=name,
        )
    return vars(card) | {"architecture": name.partition(".")[0]}


def _address(repository: str) -> dict[str, Any]:
    """OWNER/REPO, perhaps followed by @ and a branch, tag or commit."""
    name, _, revision = repository.partition("@")
    return {"repo_id": name, "revision": revision or None}


def _cached(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config, *weights = (
            try_to_load_from_cache(filename=name, **_address(repository)) for name in (CONFIG, *_WEIGHT_FILES)
        )
    except ValueError:  # Not a repository's name.
        return None
    found = (Path(file) for file in weights if isinstance(file, str) and isinstance(config, str))
    return next(found, None)


def _download(repository: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    fetch = partial(hf_hub_download, **_address(repository))
    try:
        fetch(filename=CONFIG)
        try:
            return Path(fetch(filename=WEIGHTS))
        except RemoteEntryNotFoundError:
            return Path(fetch(filename=_WEIGHT_FILES[1]))
    except Exception as error:  # The client passes on its transport's errors, which share no base.
        raise ShiftAuditError(
            f"The weights could not be downloaded from Hugging Face ({type(error).__name__}); fetch them on "
            "a connected machine and set `weights` to their folder.",
            private=repository,
        ) from None
