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
from .packing import fits_half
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
ROUNDED = {
    "Shifted": ("anchors", "shifts"),
    "Scope": ("things", "values"),
    "Values": ("directions",),
}


def flattened(thing: Any) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A node or a tensor that several others use is written once."""
    tensors, nodes = dict[int, tuple[str, Tensor]](), dict[int, Any]()

    def flat(own: Any) -> Any:
        if isinstance(own, Tensor):
            name, _ = tensors.setdefault(id(own), (f"tensor {len(tensors)}", own))
            return {"tensor": name} | ({"widened": True} if fits_half(own) else {})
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
    copies = {name: e.half() if fits_half(e) else e.clone() for name, e in tensors.values()}
    return {"made": made, "nodes": list(nodes.values())}, copies


def restored(described: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    nodes, tensors = list[Any](), dict(tensors)

    def whole(flat: Any) -> Any:
        if isinstance(flat, dict) and "tensor" in flat:
            own = tensors[name := flat["tensor"]]
            tensors[name] = own.float() if "widened" in flat else own
            return tensors[name]
        if isinstance(flat, dict):
            return nodes[flat["node"]]
        return tuple(map(whole, flat)) if isinstance(flat, list) else flat

    for kind, parts in described["nodes"]:
        nodes.append(KINDS[kind](**{name: whole(each) for name, each in parts.items()}))
    return whole(described["made"])


def rounded(thing: Any) -> Any:
    """With its large tensors of unit scale as 16 bits hold them, so that they are stored in those."""
    described, tensors = flattened(thing)
    for kind, parts in described["nodes"]:
        for own in (parts[each] for each in ROUNDED.get(kind, ())):
            own["widened"], tensors[own["tensor"]] = True, tensors[own["tensor"]].half()
    return restored(described, tensors)
