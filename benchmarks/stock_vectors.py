"""The vectors that the simple methods are given: SigLIP 2's and DINOv2's, as their makers document them."""

from functools import cache

import torch
from torch.nn import functional as F
from transformers import AutoImageProcessor, AutoModel
from transformers.image_utils import load_image

from aspect_fsl.encoding.cache import cached_vectors
from aspect_fsl.encoding.devices import autocast
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER

DINO = "facebook/dinov2-base"
siglip = Stock(TOWER, REVISION).pictures


@cache
def _dino():
    return AutoImageProcessor.from_pretrained(DINO), AutoModel.from_pretrained(DINO)


@torch.no_grad()
def dinov2(files):
    """The class token beside the patches' mean, which is what its linear classifier takes."""

    def encode(some):
        processor, model = _dino()
        with autocast("auto", model.device):
            states = model(**processor([load_image(str(e)) for e in some], return_tensors="pt"))[0]
        return F.normalize(torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1).float())

    return cached_vectors("stock-dinov2-base", files, encode, "Encoding for DINOv2").numpy()
