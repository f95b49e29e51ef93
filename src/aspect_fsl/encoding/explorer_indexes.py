"""Where `app` keeps its indexes. They hold the user's work, so those in the cache are moved out."""

import filecmp
import hashlib
import json
import os
import re
import shutil
import warnings
from contextlib import suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from aspect_fsl.encoding.cache import cache_folder
from aspect_fsl.storage import data_folder, staged, sync, write_text

INDEXES = "indexes"


def index_of(folder: Path, model: str | None = None) -> Path:
    """The place of a folder's index. The path that an index had in the cache stands for it too."""
    model = os.path.abspath(model) if model and os.path.exists(model) else model or "default"
    digest = hashlib.sha256(ascii([os.path.realpath(folder), model]).encode()).hexdigest()[:12]
    name = f"{re.sub(r'[^A-Za-z0-9]+', '-', folder.resolve().name)[:40]}-{digest}"
    if folder.resolve().parent == (cached := cache_folder() / INDEXES).resolve():
        name = folder.name
    move_out_of_cache()
    own = data_folder() / INDEXES / name
    return cached / name if _files(cached / name) and not _files(own) else own


def move_out_of_cache() -> None:
    """One that cannot be moved now stays in use where it is."""
    cached, own = cache_folder() / INDEXES, data_folder() / INDEXES
    for index in sorted(cached.glob("[!.]*")) if cached.resolve() != own.resolve() else ():
        try:
            own.mkdir(parents=True, exist_ok=True)
            with FileLock(own / ".moving"):
                if _files(index):
                    # An index's own locks, so that no write is under way.
                    with FileLock(index / ".building", 0), FileLock(index / ".lock", 10):
                        _move(index, own)
                shutil.rmtree(index, ignore_errors=True)
        except OSError as error:
            cause = "another process is writing it" if isinstance(error, Timeout) else error
            warnings.warn(
                f"The index {index} cannot be moved to {own} just now ({cause}). It holds your work, "
                "so do not empty the cache yet.",
                stacklevel=2,
            )


def _files(index: Path) -> list[Path]:
    """From its folder, and without locks and what is being staged."""
    found = (Path(folder, name) for folder, _, names in os.walk(index) for name in names)
    own = (each.relative_to(index) for each in found)
    return [each for each in own if not any(part.startswith(".") for part in each.parts)]


def _move(index: Path, folder: Path) -> None:
    """Wherever it is cut short, the index is whole in one place, and the next call goes on."""
    _name_pictures_absolutely(index)
    files = _files(index)
    for number in count():
        target = folder / (f"{index.name}-from-cache-{number}" if number else index.name)
        if not _files(target):
            _put(index, target)
            break
        if all(_is_same(index / each, target / each) for each in files):
            break
    for each in files:
        (index / each).unlink(missing_ok=True)
    if number:
        warnings.warn(
            f"The cache held another index of the same folder as {folder / index.name}. Both are "
            f"kept; open the cache's with aspect-fsl app --index {target}.",
            stacklevel=2,
        )


def _is_same(file: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(file, other, shallow=False)


def _put(index: Path, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    try:
        index.resolve().rename(target)
    except OSError:
        # Across file systems, and on Windows, which renames no folder that has an open file.
        with staged(target) as new:
            shutil.copytree(index, new, ignore=shutil.ignore_patterns(".*"))
    sync(target.parent)


def _name_pictures_absolutely(index: Path) -> None:
    """Versions 1 and 2 know only the way from the index to its pictures."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        manifest = json.loads((file := index / "index.json").read_bytes())
        if not os.path.isabs(manifest["folder"]):
            manifest["folder"] = os.path.normpath(index.resolve() / manifest["folder"])
            write_text(file, json.dumps(manifest, indent=2) + "\n")
