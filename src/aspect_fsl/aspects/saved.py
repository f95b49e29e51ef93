"""An aspect that is saved in an index: the user's definition, and what was made of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from aspect_fsl.migrations.saved_aspects import from_version_1
from aspect_fsl.model.errors import check_format_version
from aspect_fsl.model.graphs import flattened, restored
from aspect_fsl.model.packing import pack, unpack
from aspect_fsl.model.scope import Limit
from aspect_fsl.model.short_vectors import ShortVectors
from aspect_fsl.model.sorting import Sorting
from aspect_fsl.model.teaching import Head
from aspect_fsl.stores.base import View

FORMAT_VERSION = 3
# In the definition of one whose pictures have been encoded again, until it is made again too.
OUTDATED = "outdated"
# A picture's id. Version 2 wrote its name, which stays for as long as no picture has it.
Key = int | str
Labels = dict[Key, list[str]]


@dataclass(frozen=True, eq=False)
class Saved:
    """
    Attributes:
        definition: Its `values`, or its `labels` with all `values`, what it `applies_to`, and the
            built-in aspect that it `corrects`, with the rest of that list as `unused`, and whether
            they are `ordered`. Or its `triplets`, or the `model` that it came from. Or a
            `search`, whose pictures are its `examples`. An index of version 2 saved examples with no
            search. For another encoder it is made again from this.
        encoder: The identity of the one whose embeddings the tensors fit.
        quality: With labels, the scores on held-out pictures.
        head: If it has values. It holds its own blocks, so no later sample changes it.
        vectors: Its distance, unless that is the head's or a search's.
    """

    definition: dict[str, Any]
    encoder: str
    tensors: dict[str, Tensor]
    quality: dict[str, Any] | None = None
    head: Head | None = None
    scopes: Sequence[Limit] = ()
    vectors: ShortVectors | None = None

    def to_bytes(self) -> bytes:
        own: dict[str, Any] = {
            "definition": self.definition,
            "model": self.encoder,
            "quality": self.quality,
        }
        graph, tensors = flattened((self.head, self.scopes, self.vectors))
        return pack(own | graph | {"format_version": FORMAT_VERSION}, self.tensors | tensors)

    @classmethod
    def from_bytes(cls, content: bytes, name: str, device: torch.device | str = "cpu") -> "Saved":
        own, tensors = unpack(content, f"The saved aspect {name} is damaged; define it again.")
        check_format_version(
            own.get("format_version", 1), FORMAT_VERSION, f"The saved aspect {name}"
        )
        tensors = {key: each.to(device) for key, each in tensors.items()}
        if "format_version" not in own:
            definition, tensors, head, scopes = from_version_1(name, own["definition"], tensors)
            return cls(definition, own["model"], tensors, own["quality"], head, scopes)
        given = {key: each for key, each in tensors.items() if not key.startswith("tensor ")}
        return cls(own["definition"], own["model"], given, own["quality"], *restored(own, tensors))

    @property
    def labels(self) -> Labels:
        return dict(self.definition.get("labels", ()))

    @property
    def picture_ids(self) -> set[int]:
        """Of the collection's pictures that it, or a part of it, was made from."""
        keys = [*self.labels, *self.definition.get("examples", ())]
        found = {each for each in keys if isinstance(each, int)}
        for name, each in self.tensors.items():
            if name == "triplets":
                found.update(each.unique().tolist())
            elif name.startswith("part "):
                found |= self.from_bytes(each.cpu().numpy().tobytes(), name).picture_ids
        return found

    def by_id(self, view: View) -> "Saved":
        """With ids in place of names and of paths into the folder. Itself if nothing changes."""
        old = list(self.labels) or self.definition.get("examples", [])
        taken = set(self.labels)

        def id_of(key: Key) -> Key:
            if isinstance(key, int) or not key:
                return key
            inside = Path(key).is_relative_to(view.folder)
            name = Path(key).relative_to(view.folder).as_posix() if inside else key
            id = view.find(name, present=False) if (id := view.find(name)) is None else id
            return key if id is None or id in taken else id

        has_copies = any(name.startswith("copy") for name in self.tensors)
        if has_copies or (new := list(map(id_of, old))) == old:
            return self
        if not taken:
            return replace(self, definition={"examples": new})
        labels = list(zip(new, self.labels.values(), strict=True))
        return replace(self, definition=self.definition | {"labels": labels})

    @property
    def sorting(self) -> Sorting | None:
        values = [*self.definition.get("values", ()), *self.definition.get("unused", ())]
        return Sorting(values, self.head, self.scopes) if self.head else None
