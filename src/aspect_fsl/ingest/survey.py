"""What a folder's files hold, and which picture of the index each of them is."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import count, product
from pathlib import Path
from unicodedata import normalize

import numpy as np

from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.devices import from_every_process, own_share, side_by_side
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.batch import ADDED, REMOVED, File, Picture

# How a file is recognised, the surest way first: unchanged, moved, renamed, edited in place.
LIKENESSES: list[Callable[[File | Picture], Hashable]] = [
    lambda each: (normalize("NFC", each.name), each.hash),
    lambda each: (each.name.rpartition("/")[2], each.hash),
    lambda each: each.hash,
    lambda each: normalize("NFC", each.name),
]


def stamp_of(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def survey(folder: Path, names: list[str], known: Sequence[Picture]) -> list[File]:
    """A file whose size and times are as they were is not read again."""
    before = {each.name: each for each in known if each.present}

    def surveyed(name: str) -> File:
        try:
            stamp, old = stamp_of(path := os.path.join(folder, name)), before.get(name)
            return File(
                name, old.hash if old and old.stamp == stamp else content_hash(Path(path)), stamp
            )
        except (OSError, InputError):
            # Reading it as an image comes next, and names the cause.
            return File(name, 0, "")

    parts = np.array_split(own_share(np.arange(len(names))), 64)
    own = list(side_by_side(lambda places: [surveyed(names[each]) for each in places], parts))
    return [file for share in from_every_process(own) for part in share for file in part]


def perhaps_moved(folder: Path, names: list[str], missing: Sequence[Picture]) -> set[str]:
    """Those of these files that are as large as one of these pictures was, which is quick to tell."""
    sizes = {each.stamp.partition(":")[0] for each in missing}
    there = (name for name in names if sizes and os.path.exists(folder / name))
    return {name for name in there if str(os.path.getsize(folder / name)) in sizes}


def sparing(known: Sequence[Picture], files: list[File]) -> list[File]:
    """Less those that would bring back a removed picture, or take the place of an added one."""
    removed = {(each.name, each.hash) for each in known if each.stamp == REMOVED}
    added = {normalize("NFC", e.name): e.hash for e in known if e.present and e.stamp == ADDED}
    kept = [
        each for each in files if added.get(normalize("NFC", each.name), each.hash) == each.hash
    ]
    return [each for each in kept if (each.name, each.hash) not in removed]


def with_ids(
    known: Sequence[Picture], files: Sequence[File], next_id: int, by_name: bool = True
) -> dict[int, Picture]:
    """All pictures, once the folder holds these files. An added one stays, unless a file has its name.

    Args:
        by_name: Whether other content under a picture's name is an edit of that picture.
    """
    found: dict[int, Picture] = {}
    for present, likeness in product((True, False), LIKENESSES if by_name else LIKENESSES[:-1]):
        waiting = defaultdict(list)
        for old in reversed(known) if files else ():
            comparable = old.stamp != ADDED or likeness in (LIKENESSES[0], LIKENESSES[-1])
            if old.present == present and old.id not in found and comparable:
                waiting[likeness(old)].append(old)
        files, asking = [], files
        for file in asking:
            if alike := waiting.get(likeness(file)):
                old = alike.pop()
                found[old.id] = Picture(old.id, *file, True, old.given)
            else:
                files.append(file)
    found |= {id: Picture(id, *file) for id, file in zip(count(next_id), files)}
    names = {each.name for each in found.values()}
    for old in known:
        if old.id not in found:
            stays = old.present and old.stamp == ADDED and old.name not in names
            found[old.id] = old._replace(present=stays)
    return found
