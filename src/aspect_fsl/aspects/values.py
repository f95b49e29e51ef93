"""An aspect from words for its values."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.aspects.sample import Sample
from aspect_fsl.aspects.saved import Saved
from aspect_fsl.data.content import content_hash
from aspect_fsl.encoding.cache import open_cache
from aspect_fsl.model import reading
from aspect_fsl.model.reader import Reader
from aspect_fsl.model.words import Values

# In characters. A longer value is no word.
LONGEST_WORD = 60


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
    return Values.of(_encoded(reader, [each[:LONGEST_WORD] for each in values]), sample.parts)


def _encoded(reader: Reader, values: list[str]) -> Tensor:
    """A column's values take the text tower seconds, so those of a published one are cached."""
    if not (revision := (reader.config.tower or {}).get("revision")):
        return reading.encode_values(reader, values)
    hashes = np.array(
        [content_hash(json.dumps([each, reading.PROMPTS]).encode()) for each in values]
    )
    with open_cache(f"words-{revision}") as cache:
        if len(new := np.flatnonzero(~cache.holds(hashes))):
            encoded = reading.encode_values(reader, [values[each] for each in new])
            cache.put(hashes[new], encoded.cpu().numpy())
        return torch.from_numpy(np.stack(list(map(cache.get, hashes.tolist())))).to(reader.device)
