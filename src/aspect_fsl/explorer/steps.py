"""What the page writes: labels, and saved aspects. Each step can be taken back, and taken again."""

import secrets
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aspect_fsl.data.cells import as_cell, shown
from aspect_fsl.data.text import as_text
from aspect_fsl.ingest.changes import is_printable, named_pictures
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.spelling import fold
from aspect_fsl.search import listing, names
from aspect_fsl.search.columns import Column
from aspect_fsl.search.corrections import relabelled
from aspect_fsl.search.served import ServedIndex
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import NotFound
from aspect_fsl.stores.batch import CORRECTED, Batch, Cells, empty_column

# A step holds a saved aspect as it was before and after, and each of those takes a few MB.
MOST_STEPS, MOST_BYTES = 200, 400_000_000


class NameTaken(InputError):
    """Saving would replace or hide an aspect, and the user has not agreed to that."""


class SavedAspect(NamedTuple):
    """What is saved under a name, if anything."""

    name: str
    content: bytes | None

    @classmethod
    def at(cls, now: Snapshot, name: str) -> "SavedAspect":
        return cls(name, now.view.aspects.get(name))

    def current(self, now: Snapshot) -> "SavedAspect":
        return self.at(now, self.name)

    def batch(self, now: Snapshot) -> Batch:
        return Batch(now.settings, aspects={self.name: self.content})


class GivenCells(NamedTuple):
    """By id, what the user has set in a column. With nothing, the table's cell counts.

    Attributes:
        is_new: Whether the column came with these, and so goes with the last of them.
    """

    name: str
    cells: Mapping[int, Cells]
    is_new: bool

    def _part(self, given: Cells, inside: bool) -> dict[str, str]:
        own = self.name, self.name + CORRECTED
        return {key: cell for key, cell in given.items() if (key in own) == inside}

    def current(self, now: Snapshot) -> "GivenCells":
        pictures = now.view.pictures(list(self.cells))
        return self._replace(cells={each.id: self._part(each.given, True) for each in pictures})

    def batch(self, now: Snapshot) -> Batch:
        columns = now.settings.columns
        pictures = [
            each._replace(given={**self._part(each.given, False), **self.cells[each.id]})
            for each in now.view.pictures(list(self.cells))
        ]
        if any(self.cells.values()):
            columns = list(dict.fromkeys([*columns, self.name]))
        elif self.is_new and self.name in columns:
            filled = now.view.select(Column.of(now, self.name).filled()).tolist()
            columns = [e for e in columns if e != self.name or set(filled) - self.cells.keys()]
        return Batch(replace(now.settings, columns=columns), pictures)


Given = SavedAspect | GivenCells


class Steps:
    """The latest ones, each by a token that its method gives as `step`. One thread writes at a time."""

    def __init__(self, index: Callable[[], ServedIndex]) -> None:
        self._index, self._known = index, OrderedDict[str, tuple[Given, Given]]()

    def _keep(self, before: Given, after: Given) -> dict[str, Any]:
        self._known[token := secrets.token_hex(8)] = before, after
        while len(self._known) > MOST_STEPS or (
            len(self._known) > 1 and self._bytes() > MOST_BYTES
        ):
            self._known.popitem(last=False)
        return {"step": token, "name": after.name}

    def _bytes(self) -> int:
        sides = (side for step in self._known.values() for side in step)
        return sum(len(each.content or b"") for each in sides if isinstance(each, SavedAspect))

    def _around(self, name: str, write: Callable[[], object]) -> dict[str, Any]:
        with self._index().collection.now() as now:
            before = SavedAspect.at(now, fold(name))
        write()
        with self._index().collection.now() as now:
            return self._keep(before, before.current(now))

    def save(self, name: str, replacing: bool, **asked: Any) -> dict[str, Any]:
        """As `Index.define`."""
        used = [*(asked.get("change") or ()), *(asked.get("where") or ())]
        differ = asked.get("differ") or ()
        if fold(name) in map(fold, [*used, *([differ] if isinstance(differ, str) else differ)]):
            raise InputError(
                f"This search changes {name} or filters by it, so it cannot take its place; choose "
                "another name."
            )
        with self._index().collection.now() as now:
            if not replacing and (found := names.known(now, name)):
                _refuse_if_hidden(now, name, found)
        return self._around(name, lambda: self._index().define(name, **asked))

    def forget(self, name: str) -> dict[str, Any]:
        with self._index().collection.now() as now:
            if fold(name) not in now.view.aspects:
                raise NotFound(f"The index has no saved aspect {name!r}.")
        return self._around(name, lambda: self._index().forget(name))

    def label(self, aspect: str, file_names: Sequence[str], value: str | None) -> dict[str, Any]:
        """Set a label, or withdraw it. A name that is not known makes a column.

        Returns:
            Also the labels from `before`, and whether they are `cells`.
        """
        if not (as_text(aspect) and is_printable(aspect)):
            raise InputError("Name what the label is about, such as colour or shortlist.")
        if value is not None and not as_text(value):
            raise InputError("A label needs a value; give one.")
        told: dict[str, Any] = {}
        sides: list[Given] = []

        def make(now: Snapshot) -> Batch:
            after, told["before"] = _labelled(now, aspect, file_names, value)
            sides[:] = after.current(now), after
            return after.batch(now)

        self._index().collection.change(make)
        return self._keep(*sides) | told | {"cells": isinstance(sides[0], GivenCells)}

    def turn(self, token: str, undone: bool) -> None:
        """Put back exactly what was there before the step, or after it."""
        if token not in self._known:
            raise NotFound("That step is too old, or from before a restart, so it stays as it is.")
        wanted, other = self._known[token][:: 1 if undone else -1]

        def make(now: Snapshot) -> Batch:
            if wanted.current(now) not in (wanted, other):
                raise InputError(f"{wanted.name} has been changed since, so it stays as it is.")
            return wanted.batch(now)

        self._index().collection.change(make)


def _refuse_if_hidden(now: Snapshot, name: str, found: names.Taken) -> None:
    if found.source == names.SAVED:
        raise NameTaken(f"You have saved “{found.name}” already, and this would replace it.")
    source = listing.source_of(now, found)
    kind = "a column" if source == names.COLUMN else f"a {source} aspect"
    raise NameTaken(f"“{name}” is the name of {kind}, and yours would be used in its place.")


def _labelled(
    now: Snapshot, aspect: str, file_names: Sequence[str], value: str | None
) -> tuple[Given, list[str | None]]:
    """A column's labels are its cells, so that the table's other cells go on counting."""
    found = names.known(now, aspect, columns_first=True)
    if found and found.source != names.COLUMN:
        saved, before = relabelled(now, aspect, dict.fromkeys(file_names, value))
        return SavedAspect(fold(aspect), saved.to_bytes() if saved else None), before
    heading = found.name if found else as_text(aspect)
    pictures = named_pictures(now.view, file_names)
    ids = [each.id for each in pictures]
    held = [row.get(heading, "") for row in now.view.rows(ids)]
    # A row shows the table's cell unless the user has set one, and the whole table is slow to read.
    is_covered = any(heading in each.given for each in pictures)
    stated = (
        list(map(now.view.table().get(heading, empty_column()).at, ids)) if is_covered else held
    )
    cells = {
        id: {} if value is None else {heading: as_cell(value), heading + CORRECTED: cell}
        for id, cell in zip(ids, stated, strict=True)
    }
    return GivenCells(heading, cells, not found), [shown(each) or None for each in held]
