"""Names for encoders, so that what one made is never taken for another's."""

import hashlib
import json
import re
from collections.abc import Mapping

import torch
from torch import Tensor

from aspect_fsl.encoding.devices import resolve_precision
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel

# Raise this when reading, resizing or pooling changes what an image's features are.
ENCODING_VERSION = 2
PIXELS = ("image_size", "image_mean", "image_std", "background", "views")


def features_key(model: AspectCTMModel, precision: str) -> str:
    """For everything besides the image that the backbone's features depend on."""
    config = model.config
    settings = [getattr(config, name) for name in ("backbone", "pooling", "stages", *PIXELS)]
    settings += [ENCODING_VERSION, resolve_precision(precision, model.device)]
    settings[:0] = [config.tower, config.backbone_size] if config.tower else []
    towers = torch.nn.ModuleList([model.backbone, model.tower]) if model.tower else model.backbone
    title = re.sub(r"[^\w.]+", "_", config.backbone)[-60:]
    return f"{title}-{config.image_size}px-{settings[-1]}-{_digest(towers.state_dict(), settings)}"


def encoder_identity(model: AspectCTMModel, precision: str) -> str:
    """For everything besides the image that embeddings depend on, up to the `Parts` of a search."""
    config, parts = model.config, ("backbone.", "tower.", "head.", "traversal.reshaper.")
    settings = [getattr(config, name) for name in (*PIXELS, "backbone_size", "pooling", "stages")]
    settings += [precision, bool(config.alignment_weight or config.gated)]
    weights = {key: each for key, each in model.state_dict().items() if key.startswith(parts)}
    return _digest(weights, settings)


def identity_in_version_2(model: AspectCTMModel, precision: str) -> str:
    """It took in the reader too."""
    settings = [getattr(model.config, name) for name in (*PIXELS, "alignment_weight")]
    return _digest(model.state_dict(), [precision, *settings])


def _digest(weights: Mapping[str, Tensor], settings: object) -> str:
    digest = hashlib.sha256(json.dumps(settings).encode())
    for name, each in sorted(weights.items()):
        digest.update(name.encode() + each.float().cpu().numpy().tobytes())
    return digest.hexdigest()[:24]
