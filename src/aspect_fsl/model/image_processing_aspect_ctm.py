"""The image processor: pictures in, normalised pixel values out."""

import os
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import BatchFeature, ImageClassificationPipeline, ImageFeatureExtractionPipeline
from transformers.image_processing_backends import TorchvisionBackend

from .configuration_aspect_ctm import AspectCTMConfig
from .images import WHITE, ImageSource, read_pixels
from .saving import refuse_foreign


class AspectCTMImageProcessor(TorchvisionBackend):
    """Fits pictures into a square, on a background, and normalises them.

    It reads paths and PIL images itself: the stock loaders ignore EXIF rotation, blacken
    transparency and clip 16-bit images.
    """

    size = {"height": 224, "width": 224}  # noqa: RUF012
    image_mean = (0.485, 0.456, 0.406)
    image_std = (0.229, 0.224, 0.225)
    background = WHITE
    squeezed = False
    # As `register_for_auto_class`, but also in a checkpoint's own copy of the code, which may save it again.
    _auto_class: Any = "AutoImageProcessor"

    @classmethod
    def for_config(cls, config: AspectCTMConfig) -> "AspectCTMImageProcessor":
        return cls(  # type: ignore[call-arg]
            size={"height": config.image_size, "width": config.image_size},
            image_mean=config.image_mean,
            image_std=config.image_std,
            background=config.background,
            squeezed=config.squeezed,
        )

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> Any:
        refuse_foreign(save_directory, ["preprocessor_config.json"])
        return super().save_pretrained(save_directory, *args, **kwargs)

    def preprocess(
        self, images: ImageSource | list[Any], return_tensors: str = "pt"
    ) -> BatchFeature:
        """`pixel_values` of shape (images, 3, size, size) for one picture or a list of them.

        If the model is `squeezed`, three more channels hold what its tower sees.
        """
        batch = isinstance(images, list | tuple) or getattr(images, "ndim", 0) == 4
        sources: Any = images if batch else [images]
        options = self.size["height"], self.background, self.squeezed
        pictures = [read_pixels(each, *options) for each in sources]
        pixel_values = self.from_bytes(torch.from_numpy(np.stack(pictures)))
        return BatchFeature({"pixel_values": pixel_values}, tensor_type=return_tensors)

    def from_bytes(self, pixels: Tensor) -> Tensor:
        """Normalise 8-bit pixels, (images, size, size, 3 or 6). The result is channels-last in memory."""
        # A whole row at a time: a CPU is slow along an innermost dimension of 3.
        mean, std = (
            255
            * torch.tensor(each, device=pixels.device).repeat(pixels.shape[2], pixels.shape[3] // 3)
            for each in (self.image_mean, self.image_std)
        )
        return pixels.float().sub(mean).div_(std).permute(0, 3, 1, 2)


def _skip_stock_loader(pipeline: Any) -> None:
    """It would make RGB of a picture before our processor sees it. Other models are not affected."""
    stock = pipeline.preprocess

    @wraps(stock)
    def preprocess(self: Any, image: Any, *args: Any, **kwargs: Any) -> Any:
        # Any other text is a URL or base64.
        is_local = not isinstance(image, str) or os.path.isfile(image)
        if is_local and isinstance(self.image_processor, AspectCTMImageProcessor):
            return self.image_processor(image).to(self.dtype)
        return stock(self, image, *args, **kwargs)

    pipeline.preprocess = preprocess


# A checkpoint could name pipelines of its own, but transformers would then ask to trust it.
_skip_stock_loader(ImageClassificationPipeline)
_skip_stock_loader(ImageFeatureExtractionPipeline)
