"""Encode the vocabularies with the default model's text tower, and put them into the package."""

import json
from functools import partial

from safetensors.torch import save_file

from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.encoding.words import encoded_vocabulary
from aspect_fsl.model.bundled import REVISION, TOWER, VOCABULARY, WORDS
from aspect_fsl.model.text_tower import encode_texts
from aspect_fsl.model.towers import describe
from aspect_fsl.vocabulary.entries import world_entries
from aspect_fsl.vocabulary.words import WORLD_WORDS, packed

if __name__ == "__main__":
    vocabulary, words = encoded_vocabulary(tower := describe(TOWER, REVISION))
    save_file(words, WORDS)
    VOCABULARY.write_text(json.dumps(vocabulary) + "\n", encoding="utf-8")
    encode = partial(
        cached_vectors, f"texts-{REVISION}", encode=partial(encode_texts, tower), title="Encoding"
    )
    save_file(packed(world_entries(), encode), WORLD_WORDS)
