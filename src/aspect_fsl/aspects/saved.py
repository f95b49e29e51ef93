"""An aspect that is saved in an index: the user's definition, and what was made of it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from aspect_fsl.encoding.packing import pack, unpack
from aspect_fsl.migrations.saved_aspects import from_version_1
from aspect_fsl.model.blocks import Features, Projected, Shifted
from aspect_fsl.model.errors import check_format_version
from aspect_fsl.model.fits import Sorting
from aspect_fsl.model.scope import Familiar, Inside, Limit, Scope
from aspect_fsl.model.teaching import Head
from aspect_fsl.model.words import Values, Wording
from aspect_fsl.stores.base import View

FORMAT_VERSION = 2
# Their names and the names of their fields are part of the format.
KINDS = {
    e.__name__: e
    for e in (Head, Features, Projected, Shifted, Values, Wording, Scope, Inside, Familiar)
}
# A picture's id. Version 2 wrote its name, which stays for as long as no picture has it.
Key = int | str
Labels = dict[Key, list[str]]


@dataclass(frozen=True, eq=False)
class Saved:
    """
    Attributes:
        definition: Its `values`, or its `labels` with all `values`, what it `applies_to`, and the
            built-in aspect that it `corrects`, with the rest of that list as `unused`. Or a
            `search`, whose pictures are its `examples`. An index of version 2 saved examples with no
            search. For another encoder it is made again from this.
        encoder: The identity of the one whose embeddings the tensors fit.
        quality: With labels, the scores on held-out pictures.
        head: If it has values. It holds its own blocks, so no later sample changes it.
    """

    definition: dict[str, Any]
    encoder: str
    tensors: dict[str, Tensor]
    quality: dict[str, Any] | None = None
    head: Head | None = None
    scopes: Sequence[Limit] = ()

    def to_bytes(self) -> bytes:
        own: dict[str, Any] = {
            "definition": self.definition,
            "model": self.encoder,
            "quality": self.quality,
        }
        tensors, nodes = dict(self.tensors), dict[int, Any]()
        made = _flattened((self.head, self.scopes), tensors, nodes)
        own |= {"format_version": FORMAT_VERSION, "made": made, "nodes": list(nodes.values())}
        return pack(own, tensors)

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
        nodes: list[Any] = []
        for kind, each in own["nodes"]:
            nodes.append(KINDS[kind](**{k: _restored(e, tensors, nodes) for k, e in each.items()}))
        return cls(
            own["definition"],
            own["model"],
            tensors,
            own["quality"],
            *_restored(own["made"], tensors, nodes),
        )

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

    @property
    def sorting(self) -> Sorting | None:
        values = [*self.definition.get("values", ()), *self.definition.get("unused", ())]
        return Sorting(values, self.head.shares, self.scopes) if self.head else None


def _flattened(thing: Any, tensors: dict[str, Tensor], nodes: dict[int, Any]) -> Any:
    """As JSON, which names `tensors` and `nodes`. A block that several others use is written once."""
    if isinstance(thing, Tensor):
        tensors[key := f"tensor {len(tensors)}"] = thing.clone()
        return {"tensor": key}
    if isinstance(thing, list | tuple):
        return [_flattened(each, tensors, nodes) for each in thing]
    if not is_dataclass(thing):
        return thing
    if id(thing) not in nodes:
        own = {e.name: _flattened(getattr(thing, e.name), tensors, nodes) for e in fields(thing)}
        nodes[id(thing)] = type(thing).__name__, own
    return {"node": list(nodes).index(id(thing))}


def _restored(flat: Any, tensors: dict[str, Tensor], nodes: list[Any]) -> Any:
    if isinstance(flat, dict):
        return tensors.pop(flat["tensor"]) if "tensor" in flat else nodes[flat["node"]]
    return tuple(_restored(e, tensors, nodes) for e in flat) if isinstance(flat, list) else flat
