"""Copies of a picture as people make them, and the same picture with its subject in another colour."""

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps


def resized(picture, rng):
    scale = rng.uniform(0.4, 0.8)
    return picture.resize([round(scale * side) for side in picture.size], Image.Resampling.BICUBIC)


def cropped(picture, rng):
    """It keeps 65 to 95% of each side."""
    kept = rng.uniform(0.65, 0.95, 2)
    start = rng.uniform(0, 1 - kept)
    return picture.crop(np.round(np.append(start, start + kept) * (picture.size * 2)).tolist())


def mirrored(picture, _):
    return ImageOps.mirror(picture)


def brightened(picture, rng):
    return ImageEnhance.Brightness(picture).enhance(rng.uniform(1.15, 1.5))


def stamped(picture, rng):
    """Words anywhere, solid or faint, and half the time on a label."""
    font = ImageFont.load_default(round(min(picture.size) * rng.uniform(0.07, 0.15)))
    words, layer = rng.choice(["SAMPLE", "(c) a shop", "-20%"]), Image.new("RGBA", picture.size)
    pen, alpha = ImageDraw.Draw(layer), int(rng.choice([140, 255]))
    corner = rng.uniform(0, 1, 2) * np.subtract(picture.size, font.getbbox(words)[2:])
    ink, ground = rng.permutation([(255, 255, 255), (0, 0, 0), (220, 20, 20)])[:2].tolist()
    if rng.random() < 0.5:
        box = np.add(pen.textbbox(corner.tolist(), words, font), [-4, -4, 4, 4])
        pen.rectangle(box.tolist(), (*ground, alpha))
    pen.text(corner.tolist(), words, (*ink, alpha), font)
    found = Image.alpha_composite(picture.convert("RGBA"), layer).convert("RGB")
    # Black words on a black sky are no stamp.
    shows = (abs(np.asarray(found, int) - picture).max(axis=2) > 20).sum() >= 4
    return found if shows else stamped(picture, rng)


def two_edits(picture, rng):
    for place in rng.permutation(4)[:2]:
        picture = (resized, cropped, mirrored, brightened)[place](picture, rng)
    return picture


def stamped_and_edited(picture, rng):
    edits = [stamped, (resized, cropped, mirrored, brightened)[rng.integers(4)]]
    # A crop could cut the stamp off.
    for place in (1, 0) if edits[1] is cropped else rng.permutation(2):
        picture = edits[place](picture, rng)
    return picture


COPIES = {
    "resized": resized,
    "recompressed": lambda picture, _: picture,
    "cropped": cropped,
    "mirrored": mirrored,
    "brightened": brightened,
    "two of those": two_edits,
}
EDITS = COPIES | {"stamped": stamped, "stamped, and one of those": stamped_and_edited}


def write_copy(source, edit, target, rng):
    quality = rng.integers(20, 50) if edit == "recompressed" else rng.integers(75, 95)
    EDITS[edit](Image.open(source).convert("RGB"), rng).save(target, quality=int(quality))


def recoloured(picture, rng):
    """Its commonest strong hue turns into another, and all else stays. None if it has hardly any."""
    hue, strength, light = np.moveaxis(np.asarray(picture.convert("HSV"), int), 2, 0)
    strong = (strength > 70) & (light > 60)
    commonest = np.bincount(hue[strong] // 8, minlength=1).argmax() * 8 + 4
    turned = (strength > 25) & (abs((hue - commonest + 128) % 256 - 128) < 20)
    if (turned & strong).mean() < 0.04:
        return None
    hue = (hue + turned * rng.integers(50, 206)) % 256
    return Image.fromarray(np.dstack([hue, strength, light]).astype(np.uint8), "HSV").convert("RGB")
