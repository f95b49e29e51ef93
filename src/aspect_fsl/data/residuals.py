"""Whether saving a picture again explains all that differs between two aligned pictures.

Compression and resampling leave a residual that is faint, even, and larger among edges. A second shot
leaves more than the files' quality explains, and has a grain of its own. A scratch or another number
stands out from the rest of the residual, however small it is.
"""

from typing import NamedTuple

import numpy as np

from aspect_fsl.data.alignment import Aligned

# For each scale: the channels of YCbCr, and the side of the blur.
SCALES = ((slice(0, 1), 3), (slice(0, 1), 7), (slice(1, 3), 7))
# A pixel's limit at each scale: levels of 255, and times the usual residual.
LIMITS = ((0.8, 8), (0.6, 9), (1.2, 4.5))
# Compression adds so many levels for each of its steps, and so many more within a block of an edge.
ROUNDING, RINGING = 0.2, 0.9
# Clipping adds so many for the lift.
CLIPPING = 6
# The usual residual is this quantile, in which a pixel counts by the contrast around it.
USUAL = 0.8
# What explains the usual residual at the last two scales, in levels: alone, by the step, by the lift.
EXPLAINED = np.array([[0.11, 0.033, 0.22], [0.5, 0.08, 3.0]])
# Even a file that keeps every pixel may have been saved so finely before.
LEAST_STEP = 2
# Grain has this variance or more. In a copy, nine tenths of it correlate by more than this.
GRAIN, SHARED_GRAIN = 1.5, 0.35
# Compression leaves less of it to share, and from this step on too little to tell.
WITHOUT_GRAIN = 8


class Residual(NamedTuple):
    """
    Attributes:
        excess: The usual residual, as a multiple of what the files' quality explains.
        odd: The pixels that stand out from it, (height, width).
        busier: 1 if the second has more edges there, as under a stamp, and -1 if the first has.
    """

    excess: float
    odd: np.ndarray
    shares_grain: bool
    busier: int


def residual(pair: Aligned, step: float) -> Residual:
    """
    Args:
        step: How coarsely the worse of the two files rounds its low frequencies, as JPEG counts.
    """
    both = np.array([each.convert("YCbCr").split() for each in pair.pictures])
    each_own = _around(both, np.maximum) - _around(both, np.minimum)
    contrasts = each_own.min(axis=0)
    # Colour is saved at half the size, so its edges reach farther.
    in_colour = _around(contrasts[1:].max(axis=0), np.maximum)
    near_edge = _around(_around(np.maximum(contrasts[0], in_colour), np.maximum), np.maximum)
    contrast, in_colour = contrasts.max(axis=0).astype(np.float32), in_colour.astype(np.float32)
    # A residual is counted in these units, which grow among edges.
    in_light = 1 + contrast.clip(max=60) / 30 + contrast / 100 + in_colour / 30
    units = in_light, in_light, 1 + contrast / 100 + in_colour / 8
    more = step * (ROUNDING + RINGING * near_edge.clip(max=100) / np.float32(100))
    gaps, odd, usual = both[0].astype(np.float32) - both[1], np.zeros(contrast.shape, bool), []
    sample = np.s_[:: max(2, len(odd) // 128), :: max(2, odd.shape[1] // 128)]
    for (channels, side), (least, times), unit in zip(SCALES, LIMITS, units, strict=True):
        seen = np.abs(_blurred(gaps[channels], side)).max(axis=0) / unit
        usual.append(
            np.quantile(seen[sample], USUAL, weights=contrast[sample] + 0.1, method="inverted_cdf")
        )
        limit = more / unit + float(least + times * usual[-1] + CLIPPING * abs(pair.lift))
        # At its edge, a crop lacks what its source has beyond.
        odd[1:-1, 1:-1] |= (seen > limit)[1:-1, 1:-1]
    excess = (usual[1:] / (EXPLAINED @ [1, max(step, LEAST_STEP), abs(pair.lift)])).max()
    needed = SHARED_GRAIN * (1 - max(step, LEAST_STEP) / WITHOUT_GRAIN)
    shares_grain = needed <= 0 or _shared_grain(both[:, 0].astype(np.float32)) > needed
    first, second = each_own.max(axis=1)[:, odd].sum(axis=1, dtype=float)
    return Residual(float(excess), odd, shares_grain, int(np.sign(second - first)))


def _shared_grain(greys: np.ndarray) -> float:
    """Where both have any."""
    grains = greys - _blurred(greys, 3)
    first, second, both = _blurred(grains[[0, 1, 0]] * grains[[0, 1, 1]], 9)[:, ::4, ::4]
    if (has := np.minimum(first, second) > GRAIN).mean() < 0.05:
        return 1
    return float(np.quantile(both[has] / np.sqrt(first[has] * second[has]), 0.1))


def _blurred(pixels: np.ndarray, side: int) -> np.ndarray:
    # Every search imports this file, and SciPy is slow to load.
    from scipy import ndimage

    return ndimage.uniform_filter(pixels, side, axes=(-2, -1))


def _around(pixels: np.ndarray, join: np.ufunc) -> np.ndarray:
    """Each joined with the 7 by 7 around it. SciPy's filters take five times as long."""
    found = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(3, 3)] * 2, "edge")
    for shift in (1, 2, 3):
        found = join(found[..., shift:], found[..., :-shift])
        found = join(found[..., shift:, :], found[..., :-shift, :])
    return found
