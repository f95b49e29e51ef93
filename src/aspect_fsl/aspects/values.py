"""An aspect from words for its values."""

from collections.abc import Sequence
from functools import partial

from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model import reading
from aspect_fsl.model.spelling import as_typed
from aspect_fsl.model.words import Values
from aspect_fsl.stores.settings import digest

# In bytes, each of which may be a token. With a prompt they must stay within 64.
LONGEST_WORD = 54


def from_values(sample: Sample, values: Sequence[str]) -> Saved:
    term = reading.values_term(sample.reader, values, sample.gallery)
    return Saved({"values": reading.checked_values(values)}, sample.encoder, vars(term))


def words_for(sample: Sample, values: list[str]) -> Values | None:
    """What the names of some labels say, if the reader knows words. A built-in aspect has its own."""
    reader = sample.reader
    for name, known in (reader.config.vocabulary or {}).items():
        if set(known["values"]) == set(values):
            term = reader.vocabulary(sample.gallery)[name]
            order = list(map(known["values"].index, values))
            return Values(term.directions[order], term.typical[order])
    if not reader.config.knows_words:
        return None
    revision = reader.config.tower["revision"]
    encoded = cached_vectors(
        revision and f"values-{revision}-{digest(reading.PROMPTS)[:8]}",
        [as_typed(each).encode()[:LONGEST_WORD].decode(errors="ignore") for each in values],
        partial(reading.encode_values, reader),
        "Encoding the values",
    )
    return Values.of(encoded.to(reader.device), sample.parts)
