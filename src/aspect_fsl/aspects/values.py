"""An aspect from words for its values."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from aspect_fsl.aspects import scope
from aspect_fsl.aspects.fits import Fits
from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.aspects.scope import Scope
from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model import reading
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.spelling import as_typed
from aspect_fsl.model.words import Values
from aspect_fsl.stores.settings import digest

# In bytes, each of which may be a token. With a prompt they must stay within 64.
LONGEST_WORD = 54


def from_values(fits: Fits, values: Sequence[str], applies_to: Sequence[str] = ()) -> Saved:
    sample, values = fits.sample, reading.checked_values(values)
    term = reading.values_term(sample.reader, values, sample.gallery)
    found = scope_of(fits, values, reading.encode_values(sample.reader, values), applies_to)
    definition = {"values": values} | ({"applies_to": list(applies_to)} if applies_to else {})
    return Saved(definition, sample.encoder, vars(term) | (found.tensors() if found else {}))


def scope_of(
    fits: Fits, values: list[str], vectors: Tensor | None, applies_to: Sequence[str]
) -> Scope | None:
    """As it is said, or else as the values' words suggest."""
    sample, vocabulary = fits.sample, fits.vocabulary
    if applies_to:
        return scope.said(sample, vocabulary, applies_to, vectors, vocabulary.resembling(values))
    return None if vectors is None else scope.inferred(sample, vocabulary, values, vectors)


def words_for(sample: Sample, values: list[str]) -> tuple[Values | None, Tensor | None]:
    """What the names of some labels say, if the reader knows words, and their vectors if it reads them.

    A built-in aspect has its own.
    """
    reader = sample.reader
    for name, known in (reader.config.vocabulary or {}).items():
        if set(known["values"]) == set(values):
            term = reader.vocabulary(sample.gallery)[name]
            order = list(map(known["values"].index, values))
            return Values(term.directions[order], term.typical[order]), None
    if not reader.config.knows_words:
        return None, None
    return Values.of(encoded := encoded_values(reader, values), sample.parts), encoded


def encoded_values(reader: Reader, values: list[str]) -> Tensor:
    """Cached, and cut short where they are too long."""
    revision = reader.config.tower["revision"]
    return cached_vectors(
        revision and f"values-{revision}-{digest(reading.PROMPTS)[:8]}",
        [as_typed(each).encode()[:LONGEST_WORD].decode(errors="ignore") for each in values],
        partial(reading.encode_values, reader),
        "Encoding the values",
    ).to(reader.device)
