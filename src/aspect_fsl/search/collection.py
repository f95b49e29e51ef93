"""A store at one moment, with its model and what has been worked out from both."""

import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.features import embed_images, model_identity
from aspect_fsl.memory import Memory
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.gallery import LEAST_PICTURES, Gallery
from aspect_fsl.model.images import ImageSource
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.search.marks import Traits
from aspect_fsl.search.scan import scan
from aspect_fsl.stores.base import View, Work, no_such_picture

Pictures = Sequence[ImageSource]
Result = TypeVar("Result")


class Name(str):
    """A `file_name` of the index, which is never taken for a path."""


class Collection:
    def __init__(self, view: View, memory: Memory, device: str | None) -> None:
        self.view, self.memory, self._device = view, memory, device

    @property
    def model(self) -> AspectCTMModel:
        return self.memory.get(
            "model", self.view.settings["model"], lambda: self.view.load_model(self._device)
        )

    @property
    def identity(self) -> str:
        settings = self.view.settings
        return settings.get("identity") or self.once(
            "identity", lambda: model_identity(self.model, settings["precision"])
        )

    def once(self, name: Hashable, make: Callable[[], Result]) -> Result:
        """For what depends only on the model and the sample."""
        return self.memory.get(name, self.view.epoch, make)

    @property
    def sample(self) -> Parts:
        return self.once("sample", lambda: self.model.parts(self._tensor(self.view.sample())))

    @property
    def gallery(self) -> Gallery | None:
        if len(self.sample.raw) < LEAST_PICTURES:
            return None
        return self.once(
            "gallery", lambda: Gallery(self.sample, self.model.head.raw_distance.sizes)
        )

    @property
    def seen_by_gate(self) -> Gallery | None:
        return self.gallery if self.model.head.meaning else None

    @property
    def traits(self) -> Traits:
        return self.once("traits", lambda: Traits(self.model, self.sample))

    def work(self, measure: Callable[[Parts], Tensor]) -> Work:
        return partial(scan, self.model, measure)

    def stored(self, ids: np.ndarray) -> Tensor:
        return self._tensor(self.view.embeddings(ids))

    def _tensor(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(rows).to(self.model.device, torch.float32)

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
        """Rounded as the gallery's embeddings are."""
        model, precision = self.model, self.view.settings["precision"]
        if len(pictures) == 1 and isinstance(upload := pictures[0], bytes):
            # A page searches with one upload in several aspects.
            key = self.view.settings["model"], content_hash(upload)
            embeddings = self.memory.get(
                "upload", key, lambda: embed_images(model, pictures, precision)
            )
        else:
            embeddings = embed_images(model, pictures, precision)
        return embeddings.half().float() if self.view.half else embeddings

    def hashes(self, pictures: Pictures) -> set[int]:
        """Of those that are files."""
        found = set()
        for picture in pictures:
            source = getattr(picture, "filename", None) or picture
            if (id := self.id_of(picture)) is not None:
                found.add(self.view.records([id])[0].hash)
            elif isinstance(source, bytes) or (
                isinstance(source, str | os.PathLike) and os.path.exists(source)
            ):
                found.add(content_hash(source if isinstance(source, bytes) else Path(source)))
        return found


def listed(pictures: Pictures | None, what: str) -> list[ImageSource]:
    if not isinstance(pictures, list | tuple | None):
        raise InputError(f"Give the {what} as a list of images.")
    return list(pictures or [])
