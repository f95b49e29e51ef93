"""Pictures that a careless reader gets wrong."""

import struct

from PIL import Image, ImageCms, ImageDraw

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
