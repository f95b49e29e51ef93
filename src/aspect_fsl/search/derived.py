"""What is worked out once for each picture, and kept by id in mapped files that may be deleted."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from aspect_fsl.model.interrupts import holding, interruption_point
from aspect_fsl.storage import staged
from aspect_fsl.stores.base import View
from aspect_fsl.stores.batch import Space

# The ids of one file, and those for which it makes room at a time.
SEGMENT, ROOM = 2**17, 2**10
# Fewer rows are not worth a file, or writing one again.
LEAST_ROWS = 5000
# Of the spaces that have this in their stem, an index keeps the files of the latest few.
PASSING, MOST_PASSING = "aspect_", 32
CHUNK, CHECKED = 2048, 4
HASH = "hash"
Segment = dict[str, np.ndarray]


class Derived:
    """A space's rows. Each field is (blocks, width), and a segment holds it as (blocks, ids, width).

    A row has the hash of the content that it was made from, so a picture that changes gets a new one.

    Args:
        stem: How its files' paths begin, if it has any. Those of another key give way to its own.
    """

    def __init__(self, space: Space, stem: Path | None) -> None:
        self.space, self._stem = space, stem
        self._fields = {HASH: np.dtype((np.int64, (1, 1)))}
        self._fields |= {name: space.row[name] for name in space.row.names or ()}
        self._row_bytes = sum(each.itemsize for each in self._fields.values())
        self._segments: list[Segment] = []
        self._unsaved: list[int] = []
        self._current: tuple[object, object] = None, None
        self._whole, self._writing = threading.Lock(), threading.Lock()

    def segments(self, field: str, block: int, count: int) -> list[np.ndarray]:
        """The rows of so many ids, (ids, width) each."""
        pairs = zip(range(0, count, SEGMENT), self._segments, strict=False)
        return [each[field][block, : count - start] for start, each in pairs]

    def column(self, field: str, block: int, count: int) -> np.ndarray:
        empty = np.zeros((0, self._fields[field].shape[1]), self._fields[field].base)
        return np.concatenate([empty, *self.segments(field, block, count)])

    def take(self, field: str, ids: np.ndarray, blocks: slice = slice(None)) -> np.ndarray:
        """(blocks, ids, width)."""
        if len(self._segments) == 1:
            return self._segments[0][field][blocks].take(ids, axis=1)
        ranked, kind = ids[order := ids.argsort(kind="stable")], self._fields[field]
        ends = ranked.searchsorted(SEGMENT * np.arange(len(self._segments) + 1)).tolist()
        found = np.empty((len(range(kind.shape[0])[blocks]), len(ids), kind.shape[1]), kind.base)
        for number, (start, end) in enumerate(pairwise(ends)):
            if start < end:
                own = self._segments[number][field][blocks]
                found[:, order[start:end]] = own.take(ranked[start:end] - SEGMENT * number, axis=1)
        return found

    def update(self, view: View, among: np.ndarray | None = None) -> "Derived":
        """Derive what it lacks of the pictures that are present, or only of some."""
        hashes, present = view.hashes(), view.present()
        if self._current[0] is hashes and self._current[1] is present:
            return self
        self._make_room(view)
        # A few pictures do not wait for a pass over all.
        if among is not None:
            self._derive(view, among[self.take(HASH, among)[0, :, 0] != hashes[among]])
            return self
        with holding(self._whole):
            known = self.segments(HASH, 0, len(hashes))
            pairs = zip(range(0, len(hashes), SEGMENT), known, strict=True)
            stale = [
                at + np.flatnonzero(own[:, 0] != hashes[at : at + SEGMENT]) for at, own in pairs
            ]
            lacking = [each[present[each]] for each in stale]
            with _progress(sum(map(len, lacking))) as advance:
                for number, ids in enumerate(lacking):
                    self._derive(view, ids, advance)
                    if self._stem and self._unsaved[number] >= LEAST_ROWS:
                        self._save(self._stem, number)
            self._current = hashes, present
        return self

    def _derive(
        self, view: View, ids: np.ndarray, advance: Callable[[int], object] = lambda _: None
    ) -> None:
        for start in range(0, len(ids), CHUNK):
            interruption_point()
            rows = self._made(view, some := ids[start : start + CHUNK])
            numbers, places = np.divmod(some, SEGMENT)
            with self._writing:
                for number in set(numbers.tolist()):
                    own, segment = numbers == number, self._segments[number]
                    for name in rows.dtype.names or ():
                        segment[name][:, places[own]] = rows[name][own].swapaxes(0, 1)
                    segment[HASH][0, places[own], 0] = view.hashes()[some[own]]
                    self._unsaved[number] += int(own.sum())
                self._current = None, None
            advance(len(some))
            if len(ids) > LEAST_ROWS:
                view.let_go()

    def _made(self, view: View, ids: np.ndarray) -> np.ndarray:
        if len(ids) > CHECKED and (rows := view.derived(self.space, ids)) is not None:
            some = {name: rows[name][:CHECKED] for name in rows.dtype.names or ()}
            if self._agrees(view, ids[:CHECKED], some):
                return rows
        return self.space.work(view, ids)

    def _agrees(self, view: View, ids: np.ndarray, found: dict[str, np.ndarray]) -> bool:
        """Another machine or release may have fitted another basis. Rounding moves a few bytes."""
        own = self.space.work(view, ids)
        return all(
            np.isclose(found[name], own[name], atol=1).mean(axis=(0, 2)).min() > 0.7
            if own[name].dtype == np.int8
            else np.allclose(found[name], own[name], atol=1e-3)
            for name in own.dtype.names or ()
        )

    def _segment(self, content: np.ndarray) -> Segment:
        """Its fields lie one after the other in these bytes."""
        found, room = {}, len(content) // self._row_bytes
        for name, kind in self._fields.items():
            own, content = np.split(content, [room * kind.itemsize])
            found[name] = own.view(kind.base).reshape(kind.shape[0], room, kind.shape[1])
        return found

    def _make_room(self, view: View) -> None:
        count = len(view.hashes())
        with holding(self._writing):
            for number, start in enumerate(range(0, count, SEGMENT)):
                if number == len(self._segments):
                    self._unsaved.append(0)
                    self._segments.append(self._read(view, number))
                old, room = self._segments[number], min(SEGMENT, -((start - count) // ROOM) * ROOM)
                if old[HASH].shape[1] < room:
                    self._segments[number] = self._segment(self._joined(old, room))

    def _joined(self, segment: Segment, room: int) -> np.ndarray:
        found = self._segment(content := np.zeros(room * self._row_bytes, np.uint8))
        for name, each in segment.items():
            found[name][:, : each.shape[1]] = each
        return content

    def _name(self, number: int, content: np.ndarray | None = None) -> str:
        """It ends in a checksum. With no content it is a pattern."""
        checksum = "*" if content is None else f"{zlib.crc32(content.data):08x}"
        return f"{self._stem and self._stem.name}-{self.space.key}-{number}-{checksum}.bin"

    def _read(self, view: View, number: int) -> Segment:
        start = number * SEGMENT
        for file in self._stem.parent.glob(self._name(number)) if self._stem else ():
            with suppress(OSError, ValueError):
                if self._name(number, content := _mapped(file)) == file.name:
                    known = (found := self._segment(content))[HASH][0, :, 0]
                    wanted = (view.hashes() * view.present())[start : start + len(known)]
                    places = np.flatnonzero((known[: len(wanted)] == wanted) & (wanted != 0))[
                        :CHECKED
                    ]
                    some = {name: each[:, places].swapaxes(0, 1) for name, each in found.items()}
                    if len(places) and self._agrees(view, start + places, some):
                        return found
        return self._segment(np.zeros(0, np.uint8))

    def _save(self, stem: Path, number: int) -> None:
        """An index that cannot be written to keeps them in memory."""
        with self._writing, suppress(OSError):
            self._unsaved[number], segment = 0, self._segments[number]
            for old in {*_outdated(stem, self.space.key), *stem.parent.glob(self._name(number))}:
                with suppress(OSError):
                    old.unlink()
            if stem.parent.is_dir():
                content = self._joined(segment, segment[HASH].shape[1])
                with staged(
                    file := stem.with_name(self._name(number, content)), durable=False
                ) as new:
                    content.tofile(new)
                self._segments[number] = self._segment(_mapped(file))


@contextmanager
def _progress(count: int) -> Iterator[Callable[[int], object]]:
    """A bar in a terminal, if there are many."""
    if count < LEAST_ROWS:
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=count, desc="Deriving codes", disable=None, leave=False, delay=2) as bar:
        yield bar.update


def _mapped(file: Path) -> np.ndarray:
    """Writing to it changes only this process's copy of a page."""
    return np.asarray(np.memmap(file, mode="c"))


def _outdated(stem: Path, key: str) -> Iterator[Path]:
    """The files of this space under another key, of the oldest spaces, and of any other layout."""
    files = sorted(stem.parent.glob("derived-*"), key=lambda each: -each.stat().st_mtime)
    stems = {file: file.name.rsplit("-", 3)[0] for file in files}
    oldest = [each for each in dict.fromkeys(stems.values()) if PASSING in each][MOST_PASSING:]
    for file, own in stems.items():
        if file.suffix != ".bin" or (key not in file.name if own == stem.name else own in oldest):
            yield file
