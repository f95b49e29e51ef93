"""What a folder's files hold, and which picture of the index each of them is."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from itertools import count
from pathlib import Path
from unicodedata import normalize

import numpy as np

from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.devices import from_every_process, own_share, side_by_side
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.batch import ADDED, File, Picture

Likeness = Callable[[File | Picture], Hashable]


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


def sparing(known: Sequence[Picture], files: Sequence[File]) -> list[File]:
    """Less those that would bring back a removed picture, or take the place of an added one."""
    removed = {(each.name, each.hash) for each in known if each.is_removed}
    added = {normalize("NFC", e.name): e.hash for e in known if e.present and e.stamp == ADDED}
    kept = [
        each for each in files if added.get(normalize("NFC", each.name), each.hash) == each.hash
    ]
    return [each for each in kept if (each.name, each.hash) not in removed]


def _name(each: File | Picture) -> str:
    return normalize("NFC", each.name)


def with_ids(
    known: Sequence[Picture],
    files: Sequence[File],
    next_id: int,
    worked_on: Container[Picture],
    is_edit: Callable[[Picture, File], bool],
    product_of: Callable[[File | Picture], str],
) -> dict[int, Picture]:
    """All pictures, once the source holds these files. An added one stays, unless a file has its name.

    Args:
        worked_on: The pictures whose id passes to other content only if that `is_edit` of theirs.
    """
    found: dict[int, Picture] = {}

    def match(
        pictures: Iterable[Picture],
        likeness: Likeness,
        agree: Callable[[Picture, File], bool] = lambda *_: True,
    ) -> None:
        nonlocal files
        waiting: dict[Hashable, deque[Picture]] = defaultdict(deque)
        for old in pictures if files else ():
            if old.id not in found and (key := likeness(old)) != "":
                waiting[key].append(old)
        asking, files = files, (rest := [])
        for file in asking:
            alike = waiting.get(likeness(file), ())
            if same := next((each for each in alike if agree(each, file)), None):
                waiting[likeness(file)].remove(same)
                found[same.id] = Picture(same.id, *file, True, same.given)
            else:
                rest.append(file)

    for present in (True, False):
        own = [each for each in known if each.present == present]
        match(own, lambda each: (_name(each), each.hash))
        # Moved or renamed. An added picture lies in no folder, so a file that equals it is a copy.
        own = [each for each in own if not (present and each.stamp == ADDED)]
        match(own, lambda each: product_of(each) and (product_of(each), each.hash))
        match(own, lambda each: (each.name.rpartition("/")[2], each.hash))
        match(own, lambda each: each.hash)
    left = sorted((e for e in known if e.id not in found), key=lambda e: (not e.present, -e.id))
    for likeness in (_name, product_of):
        match((each for each in left if each in worked_on), likeness, is_edit)
    match((each for each in left if each not in worked_on), _name)
    found |= {id: Picture(id, *file) for id, file in zip(count(next_id), files)}
    names = set(map(_name, found.values()))
    replaced = [e for e in left if e.id not in found and e.present and _name(e) in names]
    if replaced := [e for e in replaced if e in worked_on and not (e.given and product_of(e))]:
        # Its content may live on in a copy, as when a camera's card was saved before it was used again.
        copies = {each.hash: each for each in found.values() if each not in worked_on}
        for old in replaced:
            if copy := copies.pop(old.hash, None):
                found[old.id] = copy._replace(id=old.id, given=old.given)
                found[copy.id] = copy._replace(present=False)
    for old in left:
        if old.id not in found:
            stays = old.present and old.stamp == ADDED and _name(old) not in names
            found[old.id] = old._replace(present=stays)
    return found
