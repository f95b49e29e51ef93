"""Checkpoints of versions 2 and 3 with a joined tower. They had a gate, and 21 aspects in words."""

from typing import Any

import torch
from torch import Tensor

from aspect_fsl.model.bundled import REVISION, TOWER, default_reader
from aspect_fsl.model.evidence import EVIDENCE


def without_gate(
    config: dict[str, Any], weights: dict[str, Tensor]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The shipped traversal takes the gate's place. The encoder and a trained mask stay as they are."""
    if not config.get("gated"):
        return config, weights
    known, tower = config.get("vocabulary") or {}, config["tower"]
    vocabulary, shipped = default_reader()
    is_shipped = (tower["name"], tower["revision"]) == (TOWER, REVISION) and all(
        set(each["values"]) <= set(vocabulary.get(name, {}).get("values", ()))
        for name, each in known.items()
    )
    if not (known and is_shipped):
        vocabulary = {name: each | {"general": True} for name, each in known.items()}
        shipped = {key: each for key, each in shipped.items() if not key.startswith("word_")}
        shipped |= {"word_centre": torch.zeros(weights["word_codes"].shape[1])} if known else {}
    config = {key: each for key, each in config.items() if key != "gated"}
    config |= {"vocabulary": vocabulary or None, "reader_traversal": EVIDENCE}
    return config, {k: each for k, each in weights.items() if not k.startswith("gate.")} | shipped
