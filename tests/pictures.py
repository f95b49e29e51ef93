"""Pictures that a careless reader gets wrong, and copies of one."""

import struct

import numpy as np
from PIL import Image, ImageCms, ImageDraw, ImageEnhance, ImageOps

SCARLET, P3_SCARLET = (255, 36, 0), (235, 63, 36)


def disc(colour):
    picture = Image.new("RGB", (32, 32), "white")
    ImageDraw.Draw(picture).ellipse((4, 4, 28, 28), colour)
    return picture


def icon(grey):
    picture = Image.new("RGBA", (32, 32))
    ImageDraw.Draw(picture).ellipse((4, 4, 28, 28), (grey, grey, grey, 255))
    return picture


def display_p3():
    """The sRGB profile with P3's primaries, adapted to D50. The two share their curve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, xyz in primaries.items():
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(each * 2**16) for each in xyz))
    return bytes(profile)


def scene(seed, shirt=(200, 40, 40)):
    """Clutter, with a shirt in its middle."""
    rng, picture = np.random.default_rng(seed), Image.new("RGB", (240, 200), (120, 130, 110))
    pen = ImageDraw.Draw(picture)
    for size in np.geomspace(110, 8, 150):
        corner, draw = rng.uniform(-20, picture.size), rng.choice([pen.ellipse, pen.rectangle])
        box = [*corner, *(corner + size * rng.uniform(0.4, 1, 2))]
        draw(box, tuple(rng.integers(20, 200, 3).tolist()))
    pen.polygon(
        [(95, 70), (145, 70), (160, 90), (140, 95), (140, 135), (100, 135), (100, 95)], shirt
    )
    return picture


def stamped(picture):
    ImageDraw.Draw(copy := picture.copy()).text((130, 165), "SAMPLE", "white", font_size=24)
    return copy


EDITS = {
    "resized": lambda picture: picture.resize((132, 110)),
    "recompressed": lambda picture: picture,
    "cropped": lambda picture: picture.crop((30, 10, 225, 170)),
    "mirrored": ImageOps.mirror,
    "brightened": lambda picture: ImageEnhance.Brightness(picture).enhance(1.3),
    "stamped": stamped,
}


def write_copies(folder, scenes, blue, edits=EDITS):
    """Each edit copies the scene of its number, and the first scenes are there with a blue shirt too."""
    folder.mkdir(parents=True)
    for number in range(scenes):
        scene(number).save(folder / f"scene{number}.jpg", quality=95)
    for number in range(blue):
        scene(number, (40, 60, 200)).save(folder / f"blue{number}.jpg", quality=95)
    for number, edit in enumerate(edits):
        quality = 30 if edit == "recompressed" else 90
        EDITS[edit](scene(number)).save(folder / f"{edit}.jpg", quality=quality)
    return [[f"scene{number}.jpg", f"{edit}.jpg"] for number, edit in enumerate(edits)]
