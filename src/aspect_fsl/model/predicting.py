"""What a model does with new pictures: `predict` and `encode`."""

from collections.abc import Mapping
from importlib import import_module
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .aspect import Parts
from .errors import InputError, check_names
from .images import as_list, is_one_picture
from .reader import Reader
from .spelling import fold
from .taught import TaughtAspect

BATCH_SIZE = 16


class Predictor(Reader):
    """`AspectCTMModel` supplies the encoder."""

    embed: Any
    image_processor: Any
    dtype: Any
    # By precision, what runs its tower, once the package has encoded a picture.
    runtimes: Mapping[str | None, Any] = MappingProxyType({})

    def __getstate__(self) -> dict[str, Any]:
        """Without what is made again when it is needed."""
        state = super().__getstate__()
        return {key: each for key, each in state.items() if key not in ("runtimes", "_unpacked")}

    def set_taught(self, aspects: Mapping[str, TaughtAspect]) -> None:
        config, self._taught = self.config, (self.device, dict(aspects))
        had, config.taught = config.taught, list(aspects) or None
        labels = [str(each) for each in self.taught_aspect().labels] if len(aspects) == 1 else []
        if labels or had:
            config.id2label = dict(enumerate(labels or ["LABEL_0", "LABEL_1"]))
            config.label2id = {label: place for place, label in config.id2label.items()}

    def taught_aspect(self, name: str | None = None) -> TaughtAspect:
        """By default, its only one."""
        if not self.taught:
            raise InputError(
                "The model was taught no aspect; make one that was, with fit or Index.as_model."
            )
        if name is None and len(self.taught) > 1:
            raise InputError(
                f"The model was taught {', '.join(self.taught)}; name one as the aspect, or make a "
                "model of one with Index.as_model."
            )
        key = next(iter(self.taught)) if name is None else fold(name)
        check_names([key], self.taught, "aspect")
        return self.taught[key]

    @torch.no_grad()
    def embed_pictures(
        self, images: Any, batch_size: int | None = None, precision: str | None = None
    ) -> Tensor:
        """The embeddings of one picture or of several, which may be a Dataset or its column."""
        images = [images] if is_one_picture(images) else images
        # A checkpoint's own copy of the code runs without the package, and so without its runtime.
        has_package = __name__.startswith("aspect_fsl.")
        listed = import_module("aspect_fsl.data.pictures").pictures_of if has_package else as_list
        if not len(images := listed(images, "pictures")):
            raise InputError("Give at least one picture.")
        if has_package and self.dtype == torch.float32:
            features = import_module("aspect_fsl.encoding.features")
            return features.embed_images(features.Runtime.of(self, precision), images, batch_size)
        processor, found = self.eval().image_processor(), []
        for places in torch.arange(len(images)).split(batch_size or BATCH_SIZE):
            pixels = processor([images[each] for each in places.tolist()])["pixel_values"]
            found.append(self.embed(pixels.to(self.device, self.dtype)))
        return torch.cat(found)

    def _in_full(self, embeddings: Tensor) -> Parts:
        """A taught aspect stays in fp32, whatever the model's precision."""
        return self.parts(embeddings).map(Tensor.float)

    def outputs(self, embeddings: Tensor, aspect: str | None = None) -> dict[str, Tensor]:
        """As `TaughtAspect.outputs`. A model that was not taught gives vectors for plain similarity."""
        if self.taught or aspect is not None:
            return self.taught_aspect(aspect).outputs(self._in_full(embeddings))
        return {"vector": self.plain_points(embeddings)}

    @torch.no_grad()
    def predict(self, images: Any, *, aspect: str | None = None, precision: str = "fp32") -> Any:
        """Each picture's `{"label", "score"}`, or just that for one picture.

        The label is None for a stray, and for "none of these". Ordered values add a `position`.

        Args:
            images: Paths, PIL images, arrays, a Dataset or its column.
            aspect: Which one, if the model was taught several.
            precision: Of the backbones. `auto` is faster on most machines, but moves the scores a
                little, and so changes about one label in a hundred.
        """
        if not (sorting := (own := self.taught_aspect(aspect)).sorting):
            raise InputError("The model's aspect has no values to predict; use encode.")
        chunks = self.embed_pictures(images, precision=precision).split(1024)
        found = [each for e in chunks for each in sorting.predictions(self._in_full(e), own.labels)]
        return found[0] if is_one_picture(images) else found

    @torch.no_grad()
    def encode(
        self, images: Any, *, aspect: str | None = None, precision: str = "fp32"
    ) -> np.ndarray:
        """Vectors whose squared distance is the aspect's, (pictures, length), or (length,) for one."""
        chunks = self.embed_pictures(images, precision=precision).split(1024)
        found = torch.cat([self.outputs(each, aspect)["vector"] for each in chunks]).float().cpu()
        return (found[0] if is_one_picture(images) else found).numpy()
