"""Terms as JSON and tensors, so that an aspect can be stored, and holds no code."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

from torch import Tensor

from .aspect import Aspect, Mask
from .blocks import Features, Projected, Shifted
from .evidence import Stretched
from .marks import Leaning
from .ordering import Position
from .scope import Familiar, Inside, Outside, Scope
from .short_vectors import ShortVectors
from .sorting import Sorting
from .teaching import Head
from .weight_free import AlongExamples, RawDistance
from .words import Values, Wording

# Their names and the names of their fields are part of the stored formats.
KINDS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        *(Aspect, ShortVectors, Sorting, Head, Position, Values, Wording),
        *(Features, Projected, Shifted, Stretched, Leaning, Mask, RawDistance, AlongExamples),
        *(Scope, Familiar, Inside, Outside),
    )
}


def flattened(thing: Any) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A node or a tensor that several others use is written once."""
    tensors, nodes = dict[int, tuple[str, Tensor]](), dict[int, Any]()

    def flat(own: Any) -> Any:
        if isinstance(own, Tensor):
            return {"tensor": tensors.setdefault(id(own), (f"tensor {len(tensors)}", own))[0]}
        if isinstance(own, list | tuple):
            return list(map(flat, own))
        if not is_dataclass(own):
            return own
        if id(own) not in nodes:
            parts = {each.name: flat(getattr(own, each.name)) for each in fields(own)}
            nodes[id(own)] = type(own).__name__, parts
        return {"node": list(nodes).index(id(own))}

    made = flat(thing)
    # Copies, since some are views of larger ones.
    copies = {name: each.clone() for name, each in tensors.values()}
    return {"made": made, "nodes": list(nodes.values())}, copies


def restored(described: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    nodes: list[Any] = []

    def whole(flat: Any) -> Any:
        if isinstance(flat, dict):
            return tensors[flat["tensor"]] if "tensor" in flat else nodes[flat["node"]]
        return tuple(map(whole, flat)) if isinstance(flat, list) else flat

    for kind, parts in described["nodes"]:
        nodes.append(KINDS[kind](**{name: whole(each) for name, each in parts.items()}))
    return whole(described["made"])
