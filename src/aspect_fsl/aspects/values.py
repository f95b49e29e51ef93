"""An aspect from words for its values."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from aspect_fsl.aspects.saved import Saved
from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model import reading
from aspect_fsl.model.fits import Fits
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.scope import Limit, strays
from aspect_fsl.model.spelling import as_typed
from aspect_fsl.model.worded import Worded
from aspect_fsl.stores.settings import digest

# In bytes, each of which may be a token. With a prompt they must stay within 64.
LONGEST_WORD = 54


def from_values(
    fits: Fits, encoder: str, values: Sequence[str], applies_to: Sequence[str] = ()
) -> Saved:
    worded = typed(fits, values := reading.checked_values(values), applies_to)
    worded.warn_unless_divided(values)
    definition = {"values": values} | ({"applies_to": list(applies_to)} if applies_to else {})
    return Saved(definition, encoder, {}, None, worded.head, scopes_of(worded))


def typed(fits: Fits, values: list[str], applies_to: Sequence[str]) -> Worded:
    return fits.typed(values, reading.encode_values(fits.basis.reader, values), applies_to)


def scopes_of(worded: Worded) -> list[Limit]:
    sample = worded.basis.sample
    return [*worded.scopes, *strays(worded.basis, sample, sample[:0])]


def encoded_values(reader: Reader, values: list[str]) -> Tensor:
    """Cached, and cut short where they are too long."""
    revision = reader.config.tower["revision"]
    return cached_vectors(
        revision and f"values-{revision}-{digest(reading.PROMPTS)[:8]}",
        [as_typed(each).encode()[:LONGEST_WORD].decode(errors="ignore") for each in values],
        partial(reading.encode_values, reader),
        "Encoding the values",
    ).to(reader.device)
