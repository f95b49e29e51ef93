"""A decoded picture as a viewer shows it: in 8-bit sRGB, on a backdrop that it can be seen against."""

import io
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms, ImageFilter

# Of 255. A pixel this close to the background cannot be told from it.
FAINT = 24
# A cut-out gets another backdrop if so much of it is faint.
FAINT_SHARE = 0.98
# The red, green and blue of sRGB, Display P3 and BT.2020 in CIE xy, by their codes in ITU-T H.273.
PRIMARIES = {
    1: ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06)),
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),
}
D65 = (0.3127, 0.329)


def profile_transform(image: Image.Image) -> ImageCms.ImageCmsTransform | None:
    """From the picture's ICC profile to sRGB, unless that would change nothing."""
    profile = image.info.get("icc_profile")
    mode = {"CMYK": "CMYK", "L": "L", "LA": "L", "1": "L"}.get(image.mode, "RGB")
    return _transform(profile, mode) if profile and isinstance(profile, bytes) else None


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            # Without its cache of one pixel, threads can share it.
            flags=ImageCms.Flags.NOCACHE,
        )
    except (ImageCms.PyCMSError, OSError):
        # Viewers too show a picture whose profile is broken.
        return None
    probe = Image.frombytes(mode, (32, 32), np.random.default_rng(0).bytes(1024 * len(mode)))
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if abs(change).max() > 2 else None


@lru_cache
def _to_srgb(primaries: int) -> ImageFilter.Color3DLUT:
    """For a HEIC that names its primaries and has no profile. Its curve is taken for sRGB's."""

    def to_xyz(code: int) -> np.ndarray:
        *corners, white = ([x / y, 1, (1 - x - y) / y] for x, y in (*PRIMARIES[code], D65))
        return np.transpose(corners) * np.linalg.solve(np.transpose(corners), white)

    # Red changes fastest in the table.
    coded = np.indices([65] * 3).reshape(3, -1)[::-1] / 64
    linear = np.where(coded <= 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    linear = np.linalg.solve(to_xyz(1), to_xyz(primaries) @ linear).clip(0, 1)
    coded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(65, coded.T.astype(np.float32).ravel())


def backdrop(image: Image.Image, background: Sequence[int]) -> tuple[int, ...]:
    """The background, or a grey if the picture would vanish against it, as a white icon does on white."""
    if image.has_transparency_data:
        small = image.resize((128, 128), Image.Resampling.NEAREST).convert("RGBA")
        pixels = np.asarray(small, int).reshape(-1, 4)
        alpha, faint = pixels[:, 3] / 255, abs(pixels[:, :3] - background).max(axis=1) <= FAINT
        if 0 < alpha.mean() < FAINT_SHARE and alpha[faint].sum() >= FAINT_SHARE * alpha.sum():
            return (64,) * 3 if np.mean(background) > 127 else (192,) * 3
    return tuple(background)


def to_rgb(image: Image.Image, behind: tuple[int, ...]) -> Image.Image:
    """A new picture, with no metadata, so that reading it again changes nothing."""
    transform = profile_transform(image)
    cut_out = image.convert("RGBA") if image.has_transparency_data else None
    if transform:
        shown = transform.apply((cut_out or image).convert(transform.input_mode))
    else:
        shown = (cut_out or image).convert("RGB")
        primaries = (image.info.get("nclx_profile") or {}).get("color_primaries")
        if primaries in PRIMARIES.keys() - {1} and not image.info.get("icc_profile"):
            shown = shown.filter(_to_srgb(primaries))
    if cut_out:
        shown.putalpha(cut_out.getchannel("A"))
        shown = Image.alpha_composite(Image.new("RGBA", image.size, behind), shown).convert("RGB")
    shown.info = {}
    return shown
