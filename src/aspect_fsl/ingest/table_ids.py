"""Find pictures by their `file_name`, or else by their id in the table."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral

import numpy as np

from aspect_fsl.data.cells import BETWEEN
from aspect_fsl.data.finder import URL, Finder, parts_of
from aspect_fsl.data.headings import heading_of
from aspect_fsl.data.listing import some
from aspect_fsl.data.text import as_text
from aspect_fsl.model.errors import InputError
from aspect_fsl.stores.base import NotFound, View, no_such_picture

ID_COLUMN = "id"
SEVERAL = re.compile(r"[,;|\[]")
Named = str | int | os.PathLike[str]


def is_whole_number(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def as_name(given: Named) -> str:
    if is_whole_number(given):
        return str(given)
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"A {type(given).__name__} names no picture of the index; give its file_name or its id."
        )
    return os.fspath(given)


def id_columns(view: View) -> list[str]:
    """The column that names the pictures comes before one that is headed `id`."""
    wanted = filter(None, [view.settings.table.file_column, ID_COLUMN])
    found = (heading_of(view.settings.columns, each) for each in wanted)
    return list(dict.fromkeys(filter(None, found)))


def find_named(view: View, names: Sequence[str]) -> list[int | None]:
    """As `View.find_all`, with the table's ids for names that no picture has."""
    found = dict(zip(names, view.find_all(names), strict=True))
    for heading in id_columns(view):
        if unknown := [name for name, id in found.items() if id is None and not URL.match(name)]:
            found |= _by_cell(view, heading, unknown)
    return list(map(found.__getitem__, names))


def unknown_picture(view: View, name: str) -> NotFound:
    if URL.match(name) or not (headings := id_columns(view)):
        return no_such_picture(name)
    return NotFound(
        f"The index has no picture named {name!r:.300}, and none with that {' or '.join(headings)}."
    )


def _by_cell(view: View, heading: str, names: list[str]) -> dict[str, int]:
    (cells, codes), names_files = view.column(heading), heading == view.settings.table.file_column
    keys = view.memory.get(
        ("table ids", heading, names_files), id(cells), lambda: _Keys(cells, names_files)
    )
    wanted = {name: _key(as_text(name)) for name in names}
    is_likely = np.isin(codes, keys.likely_cells(wanted.values()))
    holders, present = defaultdict(list), view.present()
    for picture in np.flatnonzero(is_likely[: len(present)] & present[: len(codes)]).tolist():
        for key in keys.of(cells[codes[picture]]):
            holders[key].append(picture)
    return {
        name: _only(view, heading, name, holders[key])
        for name, key in wanted.items()
        if key in holders
    }


def _only(view: View, heading: str, name: str, ids: list[int]) -> int:
    if len(ids) == 1:
        return ids[0]
    files = {each.name: each.id for each in view.pictures(ids)}
    # All pictures that one cell lists have that cell. Each goes by the part that named its file.
    if heading == view.settings.table.file_column and len(own := Finder([*files])(name)) == 1:
        return files[own[0]]
    raise InputError(
        f"{len(ids):,} pictures have the {heading} {name} ({some(sorted(files))}); give the "
        "file_name of one."
    )


def _key(text: str) -> str:
    """Without a cell's mark of its type, and the .0 that pandas gives ids if one is missing."""
    return text.rstrip().casefold().removesuffix(".0")


class _Keys:
    """The hashes of a column's ids, which take a tenth of a dict's memory. They grow with its cells."""

    def __init__(self, cells: list[str], names_files: bool) -> None:
        self._cells, self._names_files = cells, names_files
        # How many cells are known, and each id's hash and cell. Threads swap all three at once.
        self._known = 1, np.zeros(0, np.int64), np.zeros(0, np.int64)

    def of(self, cell: str) -> Collection[str]:
        if not SEVERAL.search(cell):
            return (_key(cell),)
        parts = [cell, *parts_of(cell, of_ids=True)] if self._names_files else cell.split(BETWEEN)
        return set(map(_key, filter(None, parts)))

    def likely_cells(self, keys: Iterable[str]) -> np.ndarray:
        """The places of those that hold one of these, or another with its hash."""
        count, hashes, places = self._known
        if new := self._cells[count:]:
            pairs = ((hash(e), at) for at, cell in enumerate(new, count) for e in self.of(cell))
            more = np.fromiter(pairs, "i8,i8")
            hashes, places = np.append(hashes, more["f0"]), np.append(places, more["f1"])
            self._known = count + len(new), hashes, places
        return places[np.isin(hashes, np.fromiter(map(hash, keys), np.int64))]
