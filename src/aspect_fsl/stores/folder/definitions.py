"""The small part of a saved aspect that the user gave, from which the rest can be fitted again."""

from aspect_fsl.data.sqlite_files import checksum
from aspect_fsl.model.graphs import flattened
from aspect_fsl.model.packing import pack, unpack


def definition_of(content: bytes) -> bytes:
    """As an aspect of no encoder, which is made again when it is loaded. Empty if that cannot be."""
    try:
        own, tensors = unpack(content, "")
        if "format_version" not in own or "model" in own["definition"]:
            return b""
    except (ValueError, KeyError, TypeError, RuntimeError):
        return b""
    unfitted = own | flattened((None, (), None))[0] | {"model": "", "quality": None}
    return pack(unfitted, {k: each for k, each in tensors.items() if not k.startswith("tensor ")})


def definition_checksum(name: str, next_id: int, content: bytes) -> int | None:
    return checksum((name, next_id), own) if (own := definition_of(content)) else None
