"""Find a network's tensors in a checkpoint as people save it, without running any of its code."""

import re
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from shiftaudit.errors import ShiftAuditError
from shiftaudit.models.failures import explained
from shiftaudit.models.identity import Blueprint, Weights

State = dict[str, Tensor]

# Where a checkpoint holds several networks, the first of these names is the one that is used.
_PREFERRED = ("state_dict", "model", "model_state_dict", "teacher", "encoder_q", "base_encoder")
# Added by DataParallel and by torch.compile.
_WRAPPERS = re.compile(r"^(module\.)+|(?<![^.])_orig_mod\.")
# A loss or a metric, and the extra heads of GoogLeNet and Inception, have no part in a score.
_TRAINING_ONLY = re.compile(
    r"[^.]*(loss|criterion|metric)[^.]*\.|(.*\.)?(aux[12]|AuxLogits)\.", re.IGNORECASE
)
# Torch cannot list the classes in a file from before version 1.6. These are the usual ones.
_IN_OLD_FILES = (
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
)
# Beside a state dict lie epochs, losses and optimisers. Only this would change a score.
_SCALING = re.compile(r"(log_)?temperature", re.IGNORECASE)
_KEYS_SHOWN = 3


def read_state(
    weights: Weights, module: nn.Module, named: str | None = None, *, alone: bool = False
) -> tuple[State, list[str]]:
    """The tensors under the prefix that fits `module` best, without that prefix, and the keys left over.

    `named` says which network is meant, where the file holds several. Without it, one that must be
    `alone` may share its dictionary with no other.
    """
    path = weights.verified()
    with explained(
        "The weights are damaged, or neither safetensors nor a state dict; save model.state_dict()"
    ):
        content = load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    states = dict(_states_in(content))
    if not states:
        raise ShiftAuditError(
            "The weights file holds a whole pickled object, and no plain state dict; "
            "save model.state_dict(), or export the model."
        )
    wanted = module.state_dict().keys()
    fits = {
        (place, prefix): count
        for place, state in states.items()
        for prefix, count in _prefixes(state, wanted).items()
    }
    whole = [candidate for candidate, count in fits.items() if count == len(wanted)]
    place, prefix = _named(whole, named) if named else _best(fits, len(wanted))
    state = states[place]
    inside = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    rivals = tuple(other for where, other in whole if where == place and other and other != prefix)
    others = [key for key in state if not key.startswith(prefix)]
    if named:
        others = [key for key in others if not key.startswith(rivals)]
    elif rivals and alone:
        raise _several((place, each) for each in (prefix, *rivals))
    beside = [key for where in states if where != place for key in states[where] if _SCALING.fullmatch(key)]
    return inside, others + beside


def load_weights(module: nn.Module, blueprint: Blueprint, name: str) -> None:
    """Give a classifier its weights. Any that are left over could have changed its scores."""
    state, others = read_state(blueprint.weights, module, blueprint.state, alone=True)
    load_state(module, state, name, others)


def load_state(module: nn.Module, state: State, name: str, others: Collection[str] = ()) -> None:
    problem = f"The weights do not fit {name}"
    for key, ours in module.state_dict().items():
        if key in state and not is_lazy(ours) and ours.ndim and state[key].shape != ours.shape:
            raise ShiftAuditError(
                f"{problem}: {key} has shape {tuple(state[key].shape)}, not {tuple(ours.shape)}; check the "
                "architecture, classes, activation (a sigmoid has one output), channels and size."
            )
    with explained(f"{problem}; check the architecture"):
        keys = module.load_state_dict(state, strict=False)
    faults = {"missing": keys.missing_keys, "left over": [*keys.unexpected_keys, *others]}
    faults = {word: [key for key in keys if not _TRAINING_ONLY.match(key)] for word, keys in faults.items()}
    if listed := [
        f"{len(keys)} {word} ({', '.join(keys[:_KEYS_SHOWN])})" for word, keys in faults.items() if keys
    ]:
        raise ShiftAuditError(
            f"{problem}: of its tensors, {' and '.join(listed)}; check the architecture, or export a model "
            "that has layers of its own."
        )


class _Ignored:
    """Stands in for each class that a checkpoint names beside its tensors, so that none is imported."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class _IgnoredDict:
    """Torch's restricted unpickler fills only its own kinds of dictionary."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


def _unpickle(path: Path) -> object:
    listable = zipfile.is_zipfile(path)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if listable else _IN_OLD_FILES
    stand_ins: list[Any] = [
        (_IgnoredDict if name.lower().endswith(("dict", "cfgnode")) else _Ignored, name) for name in names
    ]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


def _states_in(content: object, place: str = "") -> Iterator[tuple[str, State]]:
    """Each dictionary of tensors, with the keys that lead to it. An optimiser's have numbers for keys."""
    if isinstance(content, Mapping):
        named = {key: value for key, value in content.items() if isinstance(key, str)}
        if state := {_WRAPPERS.sub("", key): value for key, value in named.items() if torch.is_tensor(value)}:
            yield place, state
        for key, value in named.items():
            yield from _states_in(value, f"{place}{key}.")


def _prefixes(state: State, wanted: Collection[str]) -> Counter[str]:
    """How many of the wanted keys lie under each prefix."""
    counts = Counter({"": 0})
    for key in state:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        counts.update(key[:start] for start in starts if key[start:] in wanted)
    return counts


def _best(fits: dict[tuple[str, str], int], wanted: int) -> tuple[str, str]:
    def rank(candidate: tuple[str, str]) -> list[int]:
        names = "".join(candidate).split(".")[:-1]
        return [_PREFERRED.index(name) if name in _PREFERRED else len(_PREFERRED) for name in names]

    most = max(fits.values())
    if 2 * most <= wanted:  # Another naming, which timm may convert, or another network.
        unprefixed = [(place, prefix) for place, prefix in fits if not prefix]
        return min(unprefixed, key=lambda candidate: rank(candidate) or [len(_PREFERRED)])
    first, *rest = sorted((candidate for candidate, count in fits.items() if count == most), key=rank)
    if rest and rank(first) == rank(rest[0]):
        raise _several([first, *rest])
    return first


def _named(whole: list[tuple[str, str]], name: str) -> tuple[str, str]:
    for candidate in whole:
        if _name_of(candidate) == name:
            return candidate
    choices = ", ".join(f'"{_name_of(each)}"' for each in whole) or "none"
    raise ShiftAuditError(f"`state` names no network in the file that fits. Those that fit: {choices}.")


def _several(candidates: Iterable[tuple[str, str]]) -> ShiftAuditError:
    choices = " or ".join(f'"{_name_of(each)}"' for each in candidates)
    return ShiftAuditError(
        f"The weights file holds several networks that fit; set `state` in model.toml to {choices}, "
        "or save the deployed one's state dict alone."
    )


def _name_of(candidate: tuple[str, str]) -> str:
    return "".join(candidate).removesuffix(".")
