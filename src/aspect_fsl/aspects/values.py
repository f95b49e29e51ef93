"""An aspect from words for its values."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model import reading
from aspect_fsl.model.aspect import Parts
from aspect_fsl.model.fits import Fits
from aspect_fsl.model.ordering import fit_position
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.scope import Limit, strays
from aspect_fsl.model.sorting import NO_VALUE
from aspect_fsl.model.spelling import as_typed
from aspect_fsl.model.teaching import Head
from aspect_fsl.model.worded import Worded
from aspect_fsl.stores.settings import digest

# In bytes, each of which may be a token. With a prompt they must stay within 64.
LONGEST_WORD = 54


def from_values(
    fits: Fits,
    encoder: str,
    values: Sequence[str],
    applies_to: Sequence[str] = (),
    ordered: bool = False,
) -> Saved:
    worded = typed(fits, values := reading.checked_values(values), applies_to)
    worded.warn_unless_divided(values)
    definition: dict[str, Any] = {"values": values}
    definition |= {"applies_to": list(applies_to)} if applies_to else {}
    head = worded.head
    if ordered:
        definition["ordered"], nothing = True, worded.vectors.new_zeros(0, len(values))
        head = in_order(fits, head, values, fits.basis.sample[:0], nothing)
    return Saved(definition, encoder, {}, None, head, scopes_of(worded))


def in_order(fits: Fits, head: Head, values: list[str], labelled: Parts, labels: Tensor) -> Head:
    """With a position along the values."""
    ranks = [torch.nan if each == NO_VALUE else place for place, each in enumerate(values)]
    return replace(
        head, position=fit_position(fits, head, labelled, labels, labels.new_tensor(ranks))
    )


def typed(fits: Fits, values: list[str], applies_to: Sequence[str]) -> Worded:
    return fits.typed(values, reading.encode_values(fits.basis.reader, values), applies_to)


def scopes_of(worded: Worded) -> list[Limit]:
    sample = worded.basis.sample
    return [*worded.scopes, *strays(worded.basis, sample, sample[:0])]


def encoded_values(reader: Reader, values: Sequence[str]) -> Tensor:
    """Cached, and cut short where they are too long."""
    revision = reader.config.tower["revision"]
    return cached_vectors(
        revision and f"values-{revision}-{digest(reading.PROMPTS)[:8]}",
        [as_typed(each).encode()[:LONGEST_WORD].decode(errors="ignore") for each in values],
        partial(reading.encode_values, reader),
        "Encoding the values",
    ).to(reader.device)
