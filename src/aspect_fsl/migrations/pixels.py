"""Whether an earlier release saw other pixels in a file, so that its embedding must be made again."""

import io
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageChops, ImageOps

from aspect_fsl.model.colours import backdrop, profile_transform
from aspect_fsl.model.images import read_image, shown_page


def was_misread(
    source: os.PathLike[str] | bytes, background: Sequence[int], version: int = 1
) -> bool:
    """The header answers for an ordinary picture. Any other is decoded in both ways.

    Args:
        version: Of the index. Version 1 knew no profiles, backdrops or bit depths. Versions 2 and 3
            read every file through Pillow, and scaled deep grey by its extremes.
    """
    with shown_page(source) as page:
        if page.is_plain and version > 1:
            return False
        if page.is_plain:
            image = page.decode()
            has_profile = bool(profile_transform(image))
            return has_profile or backdrop(image, background) != tuple(background)
    now = read_image(source)
    try:
        before = _through_pillow(source, version)
    except Exception:
        # Each decoder has its own exceptions.
        return True
    return (
        before.size != now.size or int(np.max(ImageChops.difference(before, now).getextrema())) > 1
    )


def _through_pillow(source: os.PathLike[str] | bytes, version: int) -> Image.Image:
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):
        low, high = _range(values := np.asarray(image), version)
        with np.errstate(all="ignore"):
            scaled = (values.astype(np.float32) - low) * (255 / (high - low or 1))
            image = Image.fromarray(np.nan_to_num(scaled).round().clip(0, 255).astype(np.uint8))
    if version == 1:
        image.info.pop("icc_profile", None)
    return read_image(image)


def _range(values: np.ndarray, version: int) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    if values.dtype.kind == "f":
        if high <= 1 if version == 1 else low >= -0.1 and 0.05 <= high <= 1.5:
            return 0, 1
        if version == 1 or low == high or (low >= 0 and 64 <= high <= 255):
            return 0, 255
    elif version == 1:
        return 0, 65535 if values.itemsize == 2 or high > 255 else 255
    elif low >= 0 and high < 2**16:
        bits = max(8 if values.itemsize > 2 else 1, int(high).bit_length())
        return 0, 2 ** (bits if bits <= 14 else 16) - 1
    return low, high
