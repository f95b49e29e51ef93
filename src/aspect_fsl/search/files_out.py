"""Copy or link an index's pictures into folders. Nothing is replaced, and no value becomes a path."""

import os
import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from zipfile import ZipFile

from aspect_fsl.data.content import content_hash
from aspect_fsl.data.listing import some
from aspect_fsl.data.text import as_text, valid
from aspect_fsl.ingest.changes import named_picture
from aspect_fsl.ingest.thumbnails import original
from aspect_fsl.model.errors import InputError
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.storage import naming_write_faults

# Names, or the value of each, which names its folder.
Wanted = Sequence[str] | Mapping[str, Any]
NO_VALUE = "no value"
# In bytes. Most file systems allow 255, and a number may follow.
LONGEST = 200
FORBIDDEN = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]')
DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\..*)?", re.IGNORECASE)


class Placed(NamedTuple):
    """
    Attributes:
        source: Its file, or the index's own smaller JPEG of it.
    """

    file_name: str
    source: Path | bytes
    folder: str
    name: str


def safe_name(text: str) -> str:
    """One part of a path, which is not hidden, and which every system takes."""
    name = FORBIDDEN.sub("_", valid(text)).encode()[:LONGEST].decode(errors="ignore")
    name = re.sub(r"^[. ]|[. ]$", "_", name)
    return f"_{name}" if DEVICES.fullmatch(name) else name


def numbered(name: str, suffix: str = "") -> Iterator[str]:
    yield name + suffix
    yield from (f"{name} ({number}){suffix}" for number in count(2))


def placed(now: Snapshot, pictures: Wanted) -> list[Placed]:
    """Two values never share a folder, even where capitals do not count."""
    if not isinstance(pictures, list | tuple | Mapping):
        raise InputError(
            "Give the pictures as a list of file names, or as a mapping to their values."
        )
    values = {e: as_text(pictures[e]) if isinstance(pictures, Mapping) else None for e in pictures}
    folders: dict[str | None, str] = {None: ""}
    taken = set[str]()
    # A value that needs no change gets its own name, and the same values always get the same folders.
    distinct = {each for each in values.values() if each is not None}
    for value in sorted(distinct, key=lambda each: (safe_name(each) != each or not each, each)):
        free = (e for e in numbered(safe_name(value) or NO_VALUE) if e.casefold() not in taken)
        folders[value] = next(free)
        taken.add(folders[value].casefold())
    found = []
    for file_name, own in values.items():
        picture = named_picture(now.view, file_name)
        source, path = original(now.view, picture), PurePosixPath(picture.name)
        suffix = ".jpg" if isinstance(source, bytes) else FORBIDDEN.sub("_", path.suffix)
        found.append(Placed(picture.name, source, folders[own], safe_name(path.stem) + suffix))
    if kept := [each.file_name for each in found if isinstance(each.source, bytes)]:
        warnings.warn(
            f"{len(kept):,} pictures have no file here ({some(kept)}), so the index's own smaller "
            "JPEGs were copied.",
            stacklevel=2,
        )
    return found


def copy_files(now: Snapshot, pictures: Wanted, output: Path, link: bool) -> dict[str, Path]:
    every = placed(now, pictures)
    for folder in {output, *(output / each.folder for each in every)}:
        if os.path.lexists(folder) and not folder.is_dir():
            raise InputError(
                f"{folder} is in the way, and is no folder; name another to write into."
            )
    if every and output.resolve().is_relative_to(now.view.folder.resolve()):
        warnings.warn(
            f"{output} lies in the indexed folder, so the next run of index takes these files in too.",
            stacklevel=2,
        )
    found, taken = {}, set[Path]()
    for each in every:
        (folder := output / each.folder).mkdir(parents=True, exist_ok=True)
        free = (folder / name for name in numbered(*os.path.splitext(each.name)))
        found[each.file_name] = next(
            e for e in free if e not in taken and _put(each.source, e, link)
        )
        taken.add(found[each.file_name])
    return found


def write_archive(now: Snapshot, pictures: Wanted, file: IO[bytes]) -> None:
    """What `copy_files` would put into an empty folder, as a ZIP."""
    taken = set[str]()
    with ZipFile(file, "w", strict_timestamps=False) as archive:
        for _, source, folder, name in placed(now, pictures):
            paths = (posixpath.join(folder, each) for each in numbered(*os.path.splitext(name)))
            taken.add((path := next(e for e in paths if e.casefold() not in taken)).casefold())
            if isinstance(source, bytes):
                archive.writestr(path, source)
            else:
                archive.write(source, path)


def _put(source: Path | bytes, target: Path, link: bool) -> bool:
    """False if something else has the name. The picture may be there already, from an earlier run."""
    try:
        if link and isinstance(source, Path):
            target.symlink_to(source.resolve())
            return True
        file = target.open("xb")
    except (FileExistsError, IsADirectoryError):
        return target.is_file() and content_hash(target) == content_hash(source)
    try:
        with naming_write_faults(target), file:
            file.write(source if isinstance(source, bytes) else source.read_bytes())
    except BaseException:
        target.unlink()
        raise
    if isinstance(source, Path):
        os.utime(target, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
    return True
