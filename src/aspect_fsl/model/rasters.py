"""Stored values of any depth and number of bands, and the 8-bit picture that they show."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL import Image

from .contrast import Range, display_range, noise_level
from .interrupts import interruption_point

# So many values are converted at a time, which fit a CPU's cache.
CHUNK = 2**18
# A channel's range is at least so many times its noise, or an empty one would drown the others.
CHANNEL_NOISE = 32


@dataclass(frozen=True)
class Raster:
    """
    Attributes:
        values: (height, width, bands), with 1 band for grey, 2 or 3 for colour, and 4 for CMYK.
        alpha: (height, width), of any depth.
        doubts_alpha: Writers declare any last band as alpha, near infrared too.
        top: The highest value that the file allows, if that is less than its type's.
        are_channels: Each band is a recording of its own, as in a microscope, and gets its own range.
        info: What Pillow would know of it, such as its `icc_profile`.
    """

    values: np.ndarray
    alpha: np.ndarray | None = None
    doubts_alpha: bool = True
    top: float | None = None
    nodata: float | None = None
    white_is_zero: bool = False
    premultiplied: bool = False
    are_channels: bool = False
    info: dict[Any, Any] = field(default_factory=dict)

    def image(self) -> Image.Image:
        """In 8 bits. Its `info` has the `range` if it was stretched, and `bands` if alpha was none."""
        height, width, bands = self.values.shape
        mode = {1: "L", 4: "CMYK"}.get(bands, "RGB")
        opacity = None if mode == "CMYK" else self._opacity()
        with np.errstate(over="ignore", invalid="ignore"):
            ranges = replace(self, alpha=opacity)._ranges()
            pixels = np.zeros((height, width, len(mode) + (opacity is not None)), np.uint8)
            for rows in _chunks(self.values):
                pixels[rows, :, :bands] = self._levels(rows, ranges)
        if opacity is not None:
            pixels[..., -1], mode = opacity, mode + ("a" if self.premultiplied else "A")
        image = Image.frombuffer(mode, (width, height), pixels, "raw", mode, 0, 1)
        image = image.convert(mode.upper()) if self.premultiplied else image
        image.info = dict(self.info)
        if any(each not in ((0, self._top(self.values)), (0, 255)) for each in ranges):
            image.info["range"] = tuple(end for each in ranges for end in each)
        if self.alpha is not None and opacity is None:
            image.info["bands"] = bands, bands + 1
        return image

    def _top(self, values: np.ndarray) -> float:
        if values.dtype.kind in "bf":
            return 1.0
        return float(self.top or np.iinfo(values.dtype).max)

    def _floats(self, where: Any) -> np.ndarray:
        """A copy, with NaN where there is no data."""
        stored = self.values[where]
        values = np.asarray(stored).astype(np.result_type(stored.dtype, np.float32), order="C")
        if self.nodata is not None:
            values[values == values.dtype.type(self.nodata)] = np.nan
        if np.ma.is_masked(stored):
            values[np.ma.getmaskarray(stored)] = np.nan
        return values

    def _visible(self, where: tuple[slice, slice]) -> np.ndarray:
        values = self._floats(where)
        if self.alpha is not None:
            values[self.alpha[where] == 0] = np.nan
        return values

    def _ranges(self) -> list[Range]:
        """One for all bands, or one for each."""
        shape, dtype, top = self.values.shape, self.values.dtype, self._top(self.values)
        # An amount of ink is no measurement.
        if dtype in (np.uint8, bool) or shape[2] == 4:
            return [(0, top)]
        if not self.are_channels:
            return [display_range(self._visible, shape, dtype, top, "icc_profile" in self.info)]
        ranges = []
        for band in range(shape[2]):
            own = replace(self, values=self.values[..., band : band + 1], are_channels=False)
            ((low, high),) = own._ranges()
            noise = noise_level(own._floats(slice(None, None, shape[0] // 256 + 1)))
            ranges.append((low, high if high == top else max(high, low + CHANNEL_NOISE * noise)))
        return ranges

    def _levels(self, rows: slice, ranges: list[Range]) -> np.ndarray:
        values, (low, high) = self._floats(rows), np.transpose(ranges)
        gain = 255 / np.where(high > low, high - low, 1)
        values -= (high if self.white_is_zero else low).astype(values.dtype)
        values *= (-gain if self.white_is_zero else gain).astype(values.dtype)
        values[np.isnan(values)] = 0
        return values.clip(0, 255, out=values).round(out=values)

    def _opacity(self) -> np.ndarray | None:
        if (alpha := self.alpha) is None:
            return None
        top, most = self._top(alpha), float(np.fmax.reduce(alpha, None))
        opaque = top
        if alpha.dtype != np.uint8:
            # Real alpha is mostly at its highest value, which may be 4095 in 16 bits, or fades from full.
            visible = np.count_nonzero(alpha)
            if 0 < visible <= 2 * np.count_nonzero(alpha == most):
                opaque = top if top / 4 < most <= top else most
            elif self.doubts_alpha and (most != top or 50 * np.sum(alpha > top / 2) < visible):
                return None
        own, opacity = Raster(alpha[..., None]), np.empty(alpha.shape, np.uint8)
        for rows in _chunks(alpha):
            opacity[rows] = own._levels(rows, [(0, opaque)])[..., 0]
        return opacity


def _chunks(values: np.ndarray) -> Iterator[slice]:
    step = CHUNK // values[0].size + 1
    for start in range(0, len(values), step):
        interruption_point()
        yield slice(start, start + step)


def from_array(values: np.ndarray, **known: Any) -> Raster:
    """Of (height, width) or (height, width, bands). The last of two or four bands is alpha."""
    values = np.atleast_3d(values)
    if values.shape[2] in (2, 4):
        return Raster(values[..., :-1], np.asarray(values[..., -1]), **known)
    return Raster(values[..., :3], **known)
