"""A collection at one moment, with its reader, and its encoder once a new picture needs that."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.chances import PROBES
from aspect_fsl.aspects.examples import Example
from aspect_fsl.aspects.parts import Regions
from aspect_fsl.aspects.scan import Measure, as_tensor, scan
from aspect_fsl.data.content import content_hash
from aspect_fsl.data.pictures import pictures_of
from aspect_fsl.encoding.model_copy import load_model, load_reader
from aspect_fsl.ingest.table_ids import find_named, id_columns, is_whole_number, unknown_picture
from aspect_fsl.ingest.upgrade import advise_once
from aspect_fsl.memory import Memory, Recent
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.basis import Basis
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.fits import Fits
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.reader import Reader
from aspect_fsl.regions import WINDOW_BOXES
from aspect_fsl.stores.base import VOCABULARY, View
from aspect_fsl.stores.batch import WHOLE, WINDOWS, Work
from aspect_fsl.vocabulary.encoded import Own

if TYPE_CHECKING:
    from aspect_fsl.encoding.runtime import Runtime
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

Pictures = Sequence[ImageSource]
Result = TypeVar("Result")
MOST_UPLOADS = 16
# The embeddings of so many pictures stay in memory, and a search measures all of them.
MOST_HELD = 10_000


class Name(str):
    """A `file_name` of the index or an id of its table, which is never taken for a path."""


def named(picture: Any) -> Any:
    """A whole number is an id of the table."""
    return Name(picture) if is_whole_number(picture) else picture


@dataclass(frozen=True, eq=False)
class Embedded:
    """A picture's rows by region. One of a saved search has its file's hash, and where it came from.

    Attributes:
        id: If the rows have just been read from the store.
    """

    rows: dict[int, np.ndarray]
    hash: int | None = None
    example: Example | None = None
    id: int | None = None


class Snapshot:
    """
    Attributes:
        named: The aspects that have been asked for by name so far.
    """

    def __init__(self, view: View, memory: Memory, device: str | None) -> None:
        self.view, self.settings, self.memory, self._device = view, view.settings, memory, device
        self._ids, self.named = dict[tuple[bool, str], int | None](), list[Any]()

    def of(self, view: View) -> "Snapshot":
        """Of another moment."""
        return Snapshot(view, self.memory, self._device)

    @property
    def model(self) -> "AspectCTMModel":
        load = partial(load_model, self.view, self._device)
        return self.memory.get("model", self.settings.model.name, load)

    @property
    def runtime(self) -> "Runtime":
        from aspect_fsl.encoding.runtime import Runtime

        model, precision = self.model, self.settings.precision
        return self.memory.get("runtime", (id(model), precision), lambda: Runtime(model, precision))

    @property
    def reader(self) -> Reader:
        name, load = self.settings.model.name, partial(load_reader, self.view, self._device)
        return self.memory.get("reader", name, lambda: load() or self.model)

    def advise(self) -> None:
        self.memory.get("advised", self.settings.encoder, partial(advise_once, self.view))

    def once(self, name: Hashable, make: Callable[[], Result]) -> Result:
        """For what depends only on the model and the sample."""
        return self.memory.get(name, self.settings.epoch, make)

    @property
    def basis(self) -> Basis:
        return self.once(
            "basis", lambda: Basis(self.reader, as_tensor(self.reader, self.view.sample()))
        )

    @property
    def sample(self) -> Parts:
        """As one task's pictures."""
        return self.once("sample", lambda: self.basis.sample.view(None))

    @property
    def probes(self) -> Parts:
        return self.once("probes", lambda: self.basis.sample.view(np.s_[None, :PROBES]))

    @property
    def is_large(self) -> bool:
        """Whether a search scans codes. Embeddings in full precision are short, or from version 1."""
        is_mapped_whole = self.view.path and not self.settings.half
        return len(self.view) > MOST_HELD and not is_mapped_whole

    @property
    def fits(self) -> Fits:
        content = self.view.aspects.get(VOCABULARY)

        def make() -> Fits:
            reader, encoder = self.reader, self.settings.encoder
            own = Own.from_bytes(content).words(reader, encoder) if content else {}
            return Fits(self.basis, reader.vocabulary(own))

        return self.memory.get("fits", (self.settings.epoch, content), make)

    @property
    def regions(self) -> Regions:
        def make() -> Regions:
            hashes = np.array(self.settings.sample, np.int64)
            if len(windows := self.view.by_hash(hashes, WINDOWS).rows) < len(hashes):
                raise self.view.damaged("some regions")
            return Regions(self.reader, self._as_parts(self.view.sample(), windows)[None])

        return self.once("regions", make)

    def work(self, measure: Measure) -> Work:
        return partial(scan, self.reader, measure)

    def measured(self, measure: Measure, ids: np.ndarray, windows: bool) -> np.ndarray:
        if not (windows and len(ids)):
            return self.view.apply(self.work(measure), ids)
        chunks = np.array_split(ids, len(ids) // 512 + 1)
        return (
            torch.cat([measure(self.stored_parts(each, True))[0] for each in chunks]).cpu().numpy()
        )

    def stored_parts(self, ids: np.ndarray, windows: bool) -> Parts:
        """As one task's pictures."""
        regions = [WHOLE, WINDOWS] if windows else [WHOLE]
        return self._as_parts(*(self.view.embeddings(ids, each) for each in regions))[None]

    def stored(self, ids: np.ndarray) -> Tensor:
        return as_tensor(self.reader, self.view.embeddings(ids))

    def id_of(self, picture: ImageSource | Embedded) -> int | None:
        """Of a picture that is given by its name or its table's id. A path that exists comes first."""
        return self._each_id([picture])[0]

    def _each_id(self, pictures: Sequence[ImageSource | Embedded]) -> list[int | None]:
        keys = [
            (isinstance(e, Name), os.fspath(e)) if isinstance(e, str | os.PathLike) else None
            for e in map(named, pictures)
        ]
        self._look_up([key for key in keys if key and key not in self._ids])
        return [
            self._ids[key] if key else each.id if isinstance(each, Embedded) else None
            for key, each in zip(keys, pictures, strict=True)
        ]

    def _look_up(self, keys: list[tuple[bool, str]]) -> None:
        """Each key says whether its text is a `Name`."""
        self._ids |= {key: None for key in keys if not key[0] and os.path.exists(key[1])}
        if not (keys := [key for key in keys if key not in self._ids]):
            return
        names = [text if is_name else Path(text).as_posix() for is_name, text in keys]
        for (is_name, text), id in zip(keys, find_named(self.view, names), strict=True):
            if id is None and is_name:
                raise unknown_picture(self.view, text)
            if id is None:
                nor = "".join(f", nor in its column {each}" for each in id_columns(self.view))
                raise InputError(
                    f"Image {text} does not exist, and is no file_name of the index{nor}; check the path."
                )
            self._ids[is_name, text] = id

    def ids_of(self, pictures: Pictures) -> np.ndarray | None:
        """None unless each has one."""
        ids = self._each_id(pictures)
        return None if None in ids else np.array(ids, np.int64)

    def own_id(self, picture: ImageSource | Embedded) -> int | None:
        """As `id_of`, but also of a path into the folder, and of a saved search's picture."""
        if isinstance(picture, Embedded):
            key = picture.example.key if picture.example else ""
            if isinstance(key, int):
                return key
            # Another picture may lie at that path by now.
            id = self._lying_at(key)
            return id if id is not None and self.view.hashes()[id] == picture.hash else None
        if (id := self.id_of(picture)) is not None or isinstance(picture, bytes):
            return id
        path = (
            picture if isinstance(picture, str | os.PathLike) else getattr(picture, "filename", "")
        )
        return self._lying_at(path)

    def _lying_at(self, path: str | os.PathLike[str]) -> int | None:
        for form in (os.path.abspath, os.path.realpath) if path else ():
            if (file := Path(form(path))).is_relative_to(folder := form(self.view.folder)):
                return self.view.find(file.relative_to(folder).as_posix())
        return None

    def embed(self, pictures: Pictures) -> Tensor:
        return as_tensor(self.reader, self.rows(pictures, [WHOLE])[0])

    def parts(self, pictures: Pictures, windows: bool = False) -> Parts:
        return self._as_parts(*self.rows(pictures, [WHOLE, WINDOWS] if windows else [WHOLE]))

    def _as_parts(self, whole: np.ndarray, windows: np.ndarray | None = None) -> Parts:
        parts = self.reader.parts(as_tensor(self.reader, whole))
        if windows is None:
            return parts
        return replace(parts, windows=torch.from_numpy(windows).to(self.reader.device))

    def rows(self, pictures: Pictures, regions: list[int]) -> list[np.ndarray]:
        every = self.embedded(pictures, regions)
        return [np.array([each.rows[region] for each in every]) for region in regions]

    def embedded(self, pictures: Pictures, regions: list[int]) -> list[Any]:
        """Each as `Embedded`. The new ones are encoded together, and the stored ones read together."""
        pairs = zip(pictures, self._each_id(pictures), strict=True)
        rest = [(each, id) for each, id in pairs if not isinstance(each, Embedded)]
        new, old = [e for e, id in rest if id is None], [id for _, id in rest if id is not None]
        encoded = self.encode(new) if new else {}
        fresh = {region: iter(encoded.get(region, ())) for region in regions}
        known = {e: iter(self.view.embeddings(np.array(old), e)) for e in regions if old}
        made = (
            Embedded({e: next((fresh if id is None else known)[e]) for e in regions}, id=id)
            for _, id in rest
        )
        return [each if isinstance(each, Embedded) else next(made) for each in pictures]

    def encode(self, pictures: Pictures) -> dict[int, np.ndarray]:
        """The rows that the store would hold, by region."""
        from aspect_fsl.encoding.features import embed_with_boxes
        from aspect_fsl.ingest.encoder import stored_rows

        def rows() -> dict[int, np.ndarray]:
            boxes = WINDOW_BOXES if self.settings.regions else ()
            found = embed_with_boxes(self.runtime, pictures, boxes)
            return stored_rows(*found, self.settings.half)

        if len(pictures) == 1 and isinstance(upload := pictures[0], bytes):
            # A page searches with one upload in several aspects.
            key = self.settings.encoder, self.settings.regions, content_hash(upload)
            return self.memory.get("uploads", None, partial(Recent, MOST_UPLOADS)).get(key, rows)
        return rows()

    def hashes(self, pictures: Pictures) -> set[int]:
        """Of those that are files."""
        found = set()
        for picture in pictures:
            source = getattr(picture, "filename", None) or picture
            if isinstance(picture, Embedded):
                found |= set() if picture.hash is None else {picture.hash}
            elif (id := self.id_of(picture)) is not None:
                found.add(int(self.view.hashes()[id]))
            elif isinstance(source, bytes) or (
                isinstance(source, str | os.PathLike) and os.path.exists(source)
            ):
                found.add(content_hash(source if isinstance(source, bytes) else Path(source)))
        return found


def listed(pictures: Pictures | None, what: str) -> list[ImageSource]:
    """Of a list, a Dataset's column, a pandas Series, or an array of pictures or of names."""
    return [] if pictures is None else list(map(named, pictures_of(pictures, what)))
