"""A vision-language model as its makers document it: transformers' own processor and model, in fp32.

It is the baseline for searching, so nothing of ours may come between the file and its vector.
"""

import io
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional as F
from transformers.image_utils import load_image

from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.model.fetching import fetch
from aspect_fsl.model.towers import load_pretrained, load_tokenizer

# The zero-shot pipeline's own.
PROMPT = "This is a photo of {}."


class Stock:
    """Its vectors have length 1. Those of a published model are cached."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.revision = name, revision

    @cached_property
    def _model(self) -> Any:
        return load_pretrained("AutoModel", self.name, self.revision)

    @cached_property
    def _processor(self) -> Any:
        folder = Path(fetch(self.name, "preprocessor_config.json", self.revision)).parent
        return transformers.AutoImageProcessor.from_pretrained(folder)

    @cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(self.name, self.revision)

    def pictures(self, files: Sequence[Path | bytes]) -> np.ndarray:
        def encode(some: list[Path | bytes]) -> Any:
            opened = (io.BytesIO(each) if isinstance(each, bytes) else each for each in some)
            images = [load_image(Image.open(each)) for each in opened]
            return self._model.get_image_features(**self._processor(images, return_tensors="pt"))

        return self._vectors("pictures", files, encode)

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        def encode(some: list[str]) -> Any:
            ids = self._tokenizer(
                [each.lower() for each in some],
                padding="max_length",
                max_length=self._model.config.text_config.max_position_embeddings,
                truncation=True,
                return_tensors="pt",
            ).input_ids
            return self._model.get_text_features(ids)

        return self._vectors("texts", texts, encode)

    def picture(self, image: Image.Image) -> np.ndarray:
        image.save(file := io.BytesIO(), "bmp")
        return self.pictures([file.getvalue()])[0]

    def zero_shot(self, vectors: np.ndarray, values: Sequence[str]) -> np.ndarray:
        """Each picture's probabilities of the values."""
        words = self.texts([PROMPT.format(each.replace("_", " ")) for each in values])
        return softmax(self._model.logit_scale.exp().item() * vectors @ words.T, axis=1)

    @torch.no_grad()
    def _vectors(self, kind: str, things: Sequence[Any], encode: Any) -> np.ndarray:
        def unit(some: list[Any]) -> Tensor:
            return F.normalize(encode(some).pooler_output)

        key = self.revision and f"stock-{kind}-{self.revision}"
        return cached_vectors(key, things, unit, f"Encoding {kind} for the baseline").numpy()
