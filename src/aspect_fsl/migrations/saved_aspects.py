"""Saved aspects of version 1, whose logits were linear in the embedding. They keep their vectors."""

from typing import Any

from torch import Tensor

from aspect_fsl.model.blocks import Features
from aspect_fsl.model.scope import Limit, Scope
from aspect_fsl.model.teaching import Head
from aspect_fsl.model.words import Values


def from_version_1(
    name: str, definition: dict[str, Any], tensors: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor], Head | None, list[Limit]]:
    """Its definition, the tensors that belong to that, its head and its scopes."""
    head, scopes = None, list[Limit]()
    if "scope things" in tensors:
        scopes.append(Scope(*(tensors[f"scope {key}"] for key in ("things", "values", "least"))))
    if "directions" in tensors:
        head = Head.of_words(Values(tensors["directions"], tensors["typical"]))
    elif "weights" in tensors:
        centre, weights, bias, spare = (tensors[e] for e in ("centre", "weights", "bias", "spare"))
        inputs = tuple(map(Features, ("learned", "raw", "meaning")))
        head = Head(inputs, weights, bias - centre @ weights, spare, -centre @ spare)
    if "start" in definition:
        definition = {k: each for k, each in definition.items() if k != "start"} | {
            "corrects": name
        }
    own = ("examples", "windows", "verdicts", "copy ", "part ")
    return definition, {k: each for k, each in tensors.items() if k.startswith(own)}, head, scopes
