"""Read and build objects that are written in MONAI's bundle syntax."""

import ast
import json
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shiftaudit.models.identity import Recipe, digest_of

_REFERENCE = re.compile(r"[@%](\w+)")
_BUILDING = threading.Lock()


def recipe_for(key: str, config: Mapping[str, Any], root: Path) -> Recipe:
    """Keep only what `key` needs, so that a bundle's data paths and loggers are no part of its id."""
    needed = needed_by(key, config) | ({"imports": config["imports"]} if "imports" in config else {})
    text = json.dumps(needed, sort_keys=True)
    scripts = [file for name in _own_modules(text, root) for file in _sources(root, name)]
    return Recipe(key, text, root, digest_of(scripts) if scripts else "")


def components(key: str, config: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The class name and the arguments of each object that `key` is made of, without building any."""

    def walk(value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        if isinstance(value, dict) and not is_disabled(value):
            if "_target_" in value:
                arguments = {name: followed(each, config) for name, each in value.items()}
                yield str(value["_target_"]).rpartition(".")[2], arguments
            yield from walk(list(value.values()))
        elif isinstance(value, list):
            for each in value:
                yield from walk(each)

    return walk(needed_by(key, config))


def is_disabled(entry: Mapping[str, Any]) -> bool:
    return entry.get("_disabled_") in (True, "true", "True")


def followed(value: Any, config: Mapping[str, Any]) -> Any:
    """A plain reference such as "@size" gives what it refers to."""
    return config.get(value[1:], value) if isinstance(value, str) and _REFERENCE.fullmatch(value) else value


def instantiate(recipe: Recipe) -> Any:
    """Build the object, on the CPU. This runs the recipe's expressions and scripts."""
    from monai.bundle import ConfigParser

    placed = {"bundle_root": str(recipe.root), "device": "$torch.device('cpu')"}
    own = _own_modules(recipe.config, recipe.root)
    with _BUILDING:
        # Every bundle calls its package `scripts`.
        for name in [name for name in sys.modules if name.partition(".")[0] in own]:
            del sys.modules[name]
        sys.path.insert(0, str(recipe.root))
        try:
            parser = ConfigParser(json.loads(recipe.config) | placed, globals={"torchvision": "torchvision"})
            return parser.get_parsed_content(recipe.key)
        finally:
            sys.path.remove(str(recipe.root))


def needed_by(key: str, config: Mapping[str, Any]) -> dict[str, Any]:
    """The entry `key`, and all that it refers to."""
    needed: dict[str, Any] = {}
    waiting = [key]
    while waiting:
        name = waiting.pop(0)
        if name in config and name not in (*needed, "bundle_root", "device"):
            needed[name] = config[name]
            waiting += _REFERENCE.findall(json.dumps(config[name]))
    return needed


def _own_modules(config: str, root: Path) -> list[str]:
    """The modules and packages in `root` that the configuration imports, and then those that they do."""
    names = re.findall(r"(?:import |from )(\w+)|(?<![\w.])(\w+)\.", config)
    own = sorted(name for name in {"".join(found) for found in names} if _sources(root, name))
    for name in own:  # It grows meanwhile.
        imported = {each for file in _sources(root, name) for each in _imports(file)}
        own += sorted(each for each in imported if each not in own and _sources(root, each))
    return own


def _imports(file: Path) -> Iterator[str]:
    with suppress(SyntaxError):  # Nothing can import such a file.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _sources(root: Path, name: str) -> list[Path]:
    return [*root.glob(f"{name}.py"), *sorted((root / name).rglob("*.py"))]
