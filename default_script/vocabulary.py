"""Encode the vocabulary with the default model's text tower, and put it into the package."""

import json

from safetensors.torch import save_file

from aspect_fsl.model.bundled import REVISION, TOWER, VOCABULARY, WORDS
from aspect_fsl.model.towers import describe
from aspect_fsl.vocabulary.encoded import for_model
from aspect_fsl.vocabulary.entries import world_entries

if __name__ == "__main__":
    vocabulary, words = for_model(world_entries(), describe(TOWER, REVISION))
    save_file(words, WORDS)
    VOCABULARY.write_text(json.dumps(vocabulary) + "\n", encoding="utf-8")
