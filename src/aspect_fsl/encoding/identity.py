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
ENCODING_VERSION = 4
PIXELS = ("image_size", "image_mean", "image_std", "background", "views")


def features_key(model: AspectCTMModel, precision: str) -> str:
    """For everything besides the image that the backbone's features depend on."""
    config = model.config
    settings = [getattr(config, name) for name in ("backbone", "pooling", "stages", *PIXELS)]
    # What `auto` is for a squeezed tower depends on its runtime too.
    exact = not (config.squeezed and precision == "auto")
    settings += [ENCODING_VERSION, resolve_precision(precision, model.device) if exact else "auto"]
    settings[:0] = [config.tower, config.backbone_size, config.squeezed] if config.tower else []
    towers = torch.nn.ModuleList([model.backbone, model.tower]) if model.tower else model.backbone
    title = re.sub(r"[^\w.]+", "_", config.backbone)[-60:]
    digest = weights_digest(towers.state_dict(), settings)
    return f"{title}-{config.image_size}px-{settings[-1]}-{digest}"


def encoder_identity(model: AspectCTMModel, precision: str) -> str:
    """For everything besides the image that embeddings depend on, up to the `Parts` of a search."""
    config, parts = model.config, ("backbone.", "tower.", "head.", "traversal.reshaper.")
    settings = [getattr(config, name) for name in (*PIXELS, "backbone_size", "pooling", "stages")]
    settings += [precision, bool(config.alignment_weight or config.joined)]
    settings += ["squeezed"] * config.squeezed
    weights = {key: each for key, each in model.state_dict().items() if key.startswith(parts)}
    return weights_digest(weights, settings)


def identity_in_version_2(model: AspectCTMModel, precision: str) -> str:
    """It took in the reader too."""
    settings = [getattr(model.config, name) for name in (*PIXELS, "alignment_weight")]
    return weights_digest(model.state_dict(), [precision, *settings])


def weights_digest(weights: Mapping[str, Tensor], settings: object) -> str:
    digest = hashlib.sha256(json.dumps(settings).encode())
    for name, each in sorted(weights.items()):
        digest.update(name.encode())
        digest.update(each.float().cpu().contiguous().numpy().data)
    return digest.hexdigest()[:24]
