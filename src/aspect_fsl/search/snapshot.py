"""A collection at one moment, with its reader, and its encoder once a new picture needs that."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.scan import Measure, as_tensor, scan
from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.model_copy import load_model, load_reader
from aspect_fsl.memory import Memory
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.reader import Reader
from aspect_fsl.stores.base import View, Work, no_such_picture

if TYPE_CHECKING:
    from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

Pictures = Sequence[ImageSource]
Result = TypeVar("Result")


class Name(str):
    """A `file_name` of the index, which is never taken for a path."""


class Snapshot:
    def __init__(self, view: View, memory: Memory, device: str | None) -> None:
        self.view, self.settings, self.memory, self._device = view, view.settings, memory, device

    @property
    def model(self) -> "AspectCTMModel":
        load = partial(load_model, self.view, self._device)
        return self.memory.get("model", self.settings.model.name, load)

    @property
    def reader(self) -> Reader:
        name, load = self.settings.model.name, partial(load_reader, self.view, self._device)
        return self.memory.get("reader", name, lambda: load() or self.model)

    def once(self, name: Hashable, make: Callable[[], Result]) -> Result:
        """For what depends only on the model and the sample."""
        return self.memory.get(name, self.settings.epoch, make)

    @property
    def sample(self) -> Sample:
        return self.once(
            "sample", lambda: Sample(self.reader, self.view.sample(), self.settings.encoder)
        )

    def work(self, measure: Measure) -> Work:
        return partial(scan, self.reader, measure)

    def stored(self, ids: np.ndarray) -> Tensor:
        return as_tensor(self.reader, self.view.embeddings(ids))

    def id_of(self, picture: ImageSource) -> int | None:
        """Of a picture that is given by its name in the index. A path that exists comes first."""
        if isinstance(picture, Name):
            if (id := self.view.find(picture)) is None:
                raise no_such_picture(picture)
            return id
        if not isinstance(picture, str | os.PathLike) or os.path.exists(picture):
            return None
        if (id := self.view.find(Path(picture).as_posix())) is None:
            raise InputError(
                f"Image {picture} does not exist, and is no file_name of the index; check the path."
            )
        return id

    def embed(self, pictures: Pictures) -> Tensor:
        ids = list(map(self.id_of, pictures))
        new = [each for each, id in zip(pictures, ids, strict=True) if id is None]
        known = iter(self.stored(np.array([id for id in ids if id is not None], int)))
        fresh = iter(self.encode(new) if new else ())
        return torch.stack([next(fresh if id is None else known) for id in ids])

    def encode(self, pictures: Pictures) -> Tensor:
        """Rounded as the stored embeddings are."""
        from aspect_fsl.encoding.features import embed_images

        embed = partial(embed_images, self.model, pictures, self.settings.precision)
        if len(pictures) == 1 and isinstance(upload := pictures[0], bytes):
            # A page searches with one upload in several aspects.
            key = self.settings.encoder, content_hash(upload)
            embeddings = self.memory.get("upload", key, embed)
        else:
            embeddings = embed()
        embeddings = embeddings.to(self.reader.device)
        return embeddings.half().float() if self.settings.half else embeddings

    def hashes(self, pictures: Pictures) -> set[int]:
        """Of those that are files."""
        found = set()
        for picture in pictures:
            source = getattr(picture, "filename", None) or picture
            if (id := self.id_of(picture)) is not None:
                found.add(self.view.pictures([id])[0].hash)
            elif isinstance(source, bytes) or (
                isinstance(source, str | os.PathLike) and os.path.exists(source)
            ):
                found.add(content_hash(source if isinstance(source, bytes) else Path(source)))
        return found


def listed(pictures: Pictures | None, what: str) -> list[ImageSource]:
    if not isinstance(pictures, list | tuple | None):
        raise InputError(f"Give the {what} as a list of images.")
    return list(pictures or [])
