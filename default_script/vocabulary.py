"""Encode vocabulary.toml with the default model's text tower, and put it into the package."""

import json
import tomllib
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch.nn import functional as F

from aspect_fsl.model.bundled import REVISION, TOWER, VOCABULARY, WORDS
from aspect_fsl.model.text_tower import encode_texts
from aspect_fsl.model.towers import describe

if __name__ == "__main__":
    written = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    tower, vocabulary, vectors = describe(TOWER, REVISION), {}, []
    for name, aspect in sorted(written.items()):
        values = [" ".join(each.split()) for each in aspect["values"].split(",")]
        texts = [prompt.format(value) for value in values for prompt in aspect["prompts"]]
        means = F.normalize(encode_texts(tower, texts).unflatten(0, (len(values), -1)).mean(dim=1))
        vocabulary[name] = {"values": values, "also": aspect.get("also", [])}
        vectors.append(means - means.mean(dim=0))
    scales = torch.cat(vectors).abs().amax(dim=1, keepdim=True) / 127
    codes = (torch.cat(vectors) / scales).round().to(torch.int8)
    save_file({"word_codes": codes, "word_scales": scales}, WORDS)
    VOCABULARY.write_text(json.dumps(vocabulary) + "\n", encoding="utf-8")
