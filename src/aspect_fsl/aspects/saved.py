"""An aspect that is saved in an index: the user's definition, and what was made of it."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from torch import Tensor

from aspect_fsl.aspects.ridge import Fitted
from aspect_fsl.aspects.scope import Scope, of_values
from aspect_fsl.encoding.packing import pack, unpack
from aspect_fsl.model.aspect import Aspect
from aspect_fsl.model.gallery import Gallery
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.reading import from_examples
from aspect_fsl.model.words import Values
from aspect_fsl.stores.base import View

# A picture's id. Version 2 wrote its name, which stays for as long as no picture has it.
Key = int | str
Labels = dict[Key, list[str]]


@dataclass(frozen=True, eq=False)
class Saved:
    """
    Attributes:
        definition: Its `values`, or its `labels` with all `values`, and what it `applies_to`. Or a
            `search`, whose pictures are its `examples`. Version 2 saved examples with no search. For
            another encoder it is made again from this.
        encoder: The identity of the one whose embeddings the tensors fit.
        quality: With labels, the scores on held-out pictures.
    """

    definition: dict[str, Any]
    encoder: str
    tensors: dict[str, Tensor]
    quality: dict[str, Any] | None = None

    def to_bytes(self) -> bytes:
        own = {"definition": self.definition, "model": self.encoder, "quality": self.quality}
        return pack(own, self.tensors)

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> "Saved":
        own, tensors = unpack(content, f"The saved aspect {name} is damaged; define it again.")
        return cls(own["definition"], own["model"], tensors, own["quality"])

    @property
    def labels(self) -> Labels:
        return dict(self.definition.get("labels", ()))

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

    def term(self, reader: Reader) -> Values | Fitted | None:
        """What gives the values' logits, if it has values."""
        if "examples" in self.tensors:
            return None
        kind = Fitted if "labels" in self.definition else Values
        return kind(*(self.tensors[field.name].to(reader.device) for field in fields(kind)))

    def scope(self, reader: Reader) -> Scope | None:
        return Scope.among(self.tensors, reader.device)

    def aspect(self, reader: Reader, gallery: Gallery | None) -> Aspect:
        """Of any but a search."""
        if term := self.term(reader):
            return of_values(reader, term, self.scope(reader))
        return from_examples(reader, self.tensors["examples"].to(reader.device), gallery)
