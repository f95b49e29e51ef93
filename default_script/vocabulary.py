"""Encode default_vocabulary.toml with the default model's text tower, and put it into the package."""

import json

from safetensors.torch import save_file

from aspect_fsl.encoding.words import encoded_vocabulary
from aspect_fsl.model.bundled import REVISION, TOWER, VOCABULARY, WORDS
from aspect_fsl.model.towers import describe

if __name__ == "__main__":
    vocabulary, words = encoded_vocabulary(describe(TOWER, REVISION))
    save_file(words, WORDS)
    VOCABULARY.write_text(json.dumps(vocabulary) + "\n", encoding="utf-8")
