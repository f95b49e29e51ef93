"""Find the pictures below a folder, and say what else lies there."""

import os
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from aspect_fsl.data.outputs import check_replaceable
from aspect_fsl.model.errors import InputError

IMAGE_SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".heic", ".heif", ".hif"),
    *(".gif", ".bmp", ".tif", ".tiff", ".jp2", ".ppm", ".pgm", ".pbm", ".ico"),
}
# Where a NAS or a system keeps thumbnails, snapshots and deleted files.
SYSTEM_FOLDERS = {
    *("@eadir", "@recycle", "@recently-snapshot", "@__thumb", "#recycle", "#snapshot"),
    *("$recycle.bin", "system volume information", "__macosx", "lost+found"),
}
METADATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
SHOWN = 3


def is_metadata(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.stem == "metadata" and path.suffix in METADATA_SUFFIXES


def is_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


@dataclass
class Listing:
    """Names are relative to the folder.

    Attributes:
        others: The files that are no pictures, and not hidden.
        passed: Whatever else was passed over, by kind.
    """

    images: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    passed: dict[str, list[str]] = field(default_factory=dict)

    def report(self, folder: Path | str, used: Callable[[str], bool] = is_metadata) -> None:
        """Warn of all that is skipped, which is all but the pictures and the `used` files."""
        if kinds := self._kinds(used):
            warnings.warn(f"Skipped in {folder}: {kinds}.", stacklevel=2)

    def no_images(self, folder: object, cure: str = "check the path") -> InputError:
        """The refusal of a folder with no pictures. It names the kinds of file that are there."""
        kinds = self._kinds(lambda name: False)
        if all(Path(name).suffix.lower() in METADATA_SUFFIXES for name in self.others):
            return InputError(f"{folder} holds no images{f', only {kinds}' * bool(kinds)}; {cure}.")
        return InputError(
            f"{folder} holds no images of a kind that we read, only {kinds}; convert any pictures to "
            f"PNG, JPEG or TIFF, or {cure}."
        )

    def _kinds(self, used: Callable[[str], bool]) -> str:
        kinds = Counter(Path(name).suffix.lower() for name in self.others if not used(name))
        parts = [f"{count:,} {kind or 'with no extension'}" for kind, count in kinds.most_common()]
        parts += [f"{len(names):,} {kind} ({some(names)})" for kind, names in self.passed.items()]
        return ", ".join(parts)


def some(names: Iterable[object]) -> str:
    """The first few, for a message."""
    texts = list(dict.fromkeys(map(str, names)))
    return ", ".join(texts[:SHOWN] + ["..."] * (len(texts) > SHOWN))


def list_folder(folder: Path) -> Listing:
    """Links are followed last, so that a folder that can be reached twice keeps its real name."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder; check the path.")
    found, waiting = Listing(), deque([""])
    # A link to a folder above this one is a loop too.
    visited = set(folder.resolve().parents)
    while waiting:
        prefix = waiting.popleft()
        if (real := (folder / prefix).resolve()) in visited:
            found.passed.setdefault("linked twice", []).append(prefix)
            continue
        visited.add(real)
        try:
            entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        except OSError:
            found.passed.setdefault("unreadable", []).append(prefix or ".")
            continue
        for entry in entries:
            name, linked = prefix + entry.name, entry.is_symlink()
            if is_hidden(entry.name):
                found.passed.setdefault("hidden or of the system", []).append(entry.name)
            elif os.path.isdir(entry) if linked else entry.is_dir():
                if not is_index(Path(entry)):
                    (waiting.append if linked else waiting.appendleft)(name + "/")
            elif is_image(name):
                found.images.append(name)
            elif linked and not os.path.exists(entry):
                found.passed.setdefault("linked to nothing", []).append(name)
            else:
                found.others.append(name)
    found.images.sort()
    return found


def is_index(folder: Path) -> bool:
    """Also if some of its files are lost."""
    named = any(os.path.isfile(folder / name) for name in ("index.json", "given.sqlite"))
    own = (folder.glob(f"{kind}-{'[0-9a-f]' * 24}*") for kind in ("embeddings", "model"))
    return named and any(map(any, own))


def check_output(target: Path | None, *inputs: str | os.PathLike[str] | None) -> None:
    """Refuse to write over these files, these folders' pictures, tables or shards, or any of the user's."""
    if not (target and target.exists()):
        return
    for given in (Path(each) for each in inputs if each):
        files = [given]
        if given.is_dir():
            found = list_folder(given)
            kept = [name for name in found.others if is_metadata(name) or is_index(given)]
            files = [given / name for name in found.images + kept]
        if any(os.path.exists(file) and target.samefile(file) for file in files):
            what = f"part of {given}" if given.is_dir() else "an input"
            raise InputError(f"{target} is {what}, and would be lost; name another file to write.")
    check_replaceable(target)
