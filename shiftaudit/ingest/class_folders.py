"""Labels that are given as one folder for each class, as many public data sets give them."""

import csv
from collections.abc import Iterable, Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path

from shiftaudit import imaging
from shiftaudit.errors import ShiftAuditError
from shiftaudit.ingest.sources import SourceFile, list_files
from shiftaudit.results.polarity import sides, sign
from shiftaudit.results.words import slug

MOST_CLASSES = 20
"""More folders than this are patients or studies, whose names must not become labels."""
_FILES_TRIED = 5


def classes_by_folder(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """The class of each file under `root`, or nothing if its folders cannot be classes.

    The class is at the first depth with a name such as `normal`, as in `train/normal/1.png`. Failing that,
    it is at the first depth where the folders differ.
    """
    folders = {path: Path(path).relative_to(root).parts[:-1] for path in paths}
    folders = {path: parts for path, parts in folders.items() if parts}
    levels = [set(names) for names in zip(*folders.values(), strict=False)]
    varied = [depth for depth, names in enumerate(levels) if len(names) > 1]
    telling = [depth for depth in varied if any(_says_healthy(name) for name in levels[depth])]
    depth = next(iter(telling + varied), None)
    if depth is None or len(levels[depth]) > MOST_CLASSES:
        return {}
    return {path: parts[depth] for path, parts in folders.items()}


def are_plainly_classes(classes: Mapping[str, str]) -> bool:
    """Whether the names themselves say which class is healthy, so that they are no scanners or months."""
    names = set(classes.values())
    return any(map(_says_healthy, names)) or (len(names) == 2 and bool(sides(set(map(slug, names)))))


def as_table(classes: Mapping[str, str]) -> bytes:
    """A CSV file of each path and its label."""
    text = StringIO()
    csv.writer(text).writerows([("file", "label"), *classes.items()])
    return text.getvalue().encode(errors="replace")


def read_class_folders(place: Path) -> bytes | None:
    """A folder or ZIP file as a table of labels, if it holds images in a folder for each class."""
    if not (place.is_dir() or (place.suffix.lower() == ".zip" and place.is_file())):
        return None
    root = place.resolve()
    entries = [
        entry for entry in list_files(root).entries if not _is_hidden(Path(entry.id).relative_to(root))
    ]
    classes = classes_by_folder(root, (entry.id for entry in entries))
    labelled = [entry for entry in entries if entry.id in classes]
    spread = labelled[:: len(labelled) // _FILES_TRIED + 1]
    return as_table(classes) if any(map(_is_image, spread)) else None


def _says_healthy(name: str) -> bool:
    """Not `0` or `n`, which folders are also called for other reasons."""
    return len(name) > 1 and sign(slug(name)) is False


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _is_image(entry: SourceFile) -> bool:
    with suppress(ShiftAuditError):
        return bool(imaging.read_header(entry.file))
    return False
