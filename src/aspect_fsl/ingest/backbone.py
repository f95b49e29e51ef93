"""The default model over another tower, or at another size."""

import os

from aspect_fsl.encoding.devices import place
from aspect_fsl.model.bundled import REVISION, TOWER, default_reader
from aspect_fsl.model.default import joined_with_light
from aspect_fsl.model.errors import InputError
from aspect_fsl.model.modeling_aspect_ctm import AspectCTMModel
from aspect_fsl.model.towers import describe, has_text, is_tower, vision_config
from aspect_fsl.vocabulary.encoded import for_model
from aspect_fsl.vocabulary.entries import general_entries

Named = AspectCTMModel | str | os.PathLike[str] | None


def asked_model(
    model: Named, backbone: str | None, image_size: int | None, device: str | None
) -> Named:
    if not backbone and image_size is None:
        return model
    if model is not None:
        flag = "--backbone" if backbone else "--image-size"
        raise InputError(f"A model has its own backbone and size; give either --model or {flag}.")
    return place(default_over(backbone, image_size), device)


def default_over(backbone: str | None, image_size: int | None) -> AspectCTMModel:
    """It has the default model's traversal, and its general aspects if the tower knows words."""
    if not is_tower(name := backbone or TOWER):
        raise InputError(
            f"The backbone {name} is no folder or repository of SigLIP, CLIP or DINOv2, such as {TOWER}. "
            "A timm model needs training first; see aspect-fsl train --backbone."
        )
    name = os.path.abspath(name) if os.path.isdir(name) else name
    tower = describe(name, REVISION if name == TOWER else None)
    vision = vision_config(tower)
    # DINOv2's config has the size of its last steps of training, and its processor takes 224.
    own = 224 if tower["type"] == "dinov2" else vision.image_size
    if not 16 <= (size := own if image_size is None else image_size) <= 1024:
        raise InputError(f"The image size must be from 16 to 1024, not {size}.")
    if size != own and size % vision.patch_size:
        raise InputError(
            f"{name} would cut off a picture of {size} px; give an --image-size that is a multiple of "
            f"{vision.patch_size}, such as its own {own}."
        )
    vocabulary, reading = default_reader()
    if name == TOWER:
        return joined_with_light(tower, size, vocabulary, reading)
    reading = {key: each for key, each in reading.items() if not key.startswith("word_")}
    general, words = for_model(general_entries(), tower) if has_text(tower) else (None, {})
    return joined_with_light(tower, size, general, reading | words)
