"""Whether saving a picture again explains all that differs between two aligned pictures.

Compression and resampling leave a residual that is faint, even, and larger among edges. A second shot
leaves more than the files' quality explains, and has a grain of its own. A scratch or another number
stands out from the rest of the residual, however small it is.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from aspect_fsl.data.alignment import Aligned

# For each scale: the channels of YCbCr, the side of the blur, and how far an edge in colour bleeds into it.
SCALES = ((slice(0, 1), 3, 0.03), (slice(0, 1), 7, 0.03), (slice(1, 3), 7, 0.1))
# A pixel's limit at each scale: levels of 255, and times the usual residual.
LIMITS = ((1.0, 11), (0.8, 13), (2.5, 9))
# Compression adds so many levels for each of its steps, and so many more within a block of an edge.
ROUNDING, RINGING = 0.2, 0.6
# Clipping adds so many for the lift.
CLIPPING = 6
# The usual residual is this quantile, in which a pixel counts by the contrast around it.
USUAL = 0.8
# What explains the usual residual at the last two scales, in levels: alone, by the step, by the lift.
EXPLAINED = np.array([[0.11, 0.033, 0.22], [0.5, 0.08, 3.0]])
# Even a file that keeps every pixel may have been saved so finely before.
LEAST_STEP = 2
# Grain has this variance or more. In a copy, nine tenths of it correlate by more than this.
GRAIN, SHARED_GRAIN = 1.5, 0.25
# A coarser step leaves too little of it to tell.
KEEPS_GRAIN = 8


class Residual(NamedTuple):
    """
    Attributes:
        excess: The usual residual, as a multiple of what the files' quality explains.
        odd: The pixels that stand out from it, (height, width).
    """

    excess: float
    odd: np.ndarray
    shares_grain: bool


def residual(pair: Aligned, step: float) -> Residual:
    """
    Args:
        step: How coarsely the worse of the two files rounds its low frequencies, as JPEG counts.
    """
    both = np.array([each.convert("YCbCr").split() for each in pair.pictures])
    contrasts = (_around(both, np.maximum) - _around(both, np.minimum)).min(axis=0)
    contrast, in_colour = contrasts.max(axis=0).astype(np.float32), contrasts[1:].max(axis=0)
    # Colour is saved at half the size, so it reaches farther.
    in_colour = _around(in_colour, np.maximum)
    near_edge = _around(np.maximum(contrasts[0], _around(in_colour, np.maximum)), np.maximum)
    slack = 1 + contrast.clip(max=60) / 30 + contrast / 100
    more = step * (ROUNDING + RINGING * near_edge.clip(max=100) / np.float32(100)) / slack
    more += CLIPPING * abs(pair.lift)
    gaps, odd, usual = both[0].astype(np.float32) - both[1], np.zeros(contrast.shape, bool), []
    sample = np.s_[:: max(2, len(slack) // 128), :: max(2, slack.shape[1] // 128)]
    for (channels, side, bleeding), (least, times) in zip(SCALES, LIMITS, strict=True):
        seen = np.abs(_blurred(gaps[channels], side)).max(axis=0) / (
            slack + np.float32(bleeding) * in_colour
        )
        usual.append(
            np.quantile(seen[sample], USUAL, weights=contrast[sample] + 0.1, method="inverted_cdf")
        )
        # At its edge, a crop lacks what its source has beyond.
        odd[1:-1, 1:-1] |= (seen > more + (least + times * usual[-1]))[1:-1, 1:-1]
    excess = (usual[1:] / (EXPLAINED @ [1, max(step, LEAST_STEP), abs(pair.lift)])).max()
    shares_grain = step > KEEPS_GRAIN or _shares_grain(both[:, 0].astype(np.float32))
    return Residual(float(excess), odd, shares_grain)


def _shares_grain(greys: np.ndarray) -> bool:
    """Where both have any."""
    grains = greys - _blurred(greys, 3)
    first, second, both = _blurred(grains[[0, 1, 0]] * grains[[0, 1, 1]], 9)[:, ::4, ::4]
    if (has := np.minimum(first, second) > GRAIN).mean() < 0.05:
        return True
    return bool(np.quantile(both[has] / np.sqrt(first[has] * second[has]), 0.1) > SHARED_GRAIN)


def _blurred(pixels: np.ndarray, side: int) -> np.ndarray:
    return ndimage.uniform_filter(pixels, side, axes=(-2, -1))


def _around(pixels: np.ndarray, join: np.ufunc) -> np.ndarray:
    """Each joined with the 7 by 7 around it. SciPy's filters take five times as long."""
    found = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + [(3, 3)] * 2, "edge")
    for shift in (1, 2, 3):
        found = join(found[..., shift:], found[..., :-shift])
        found = join(found[..., shift:, :], found[..., :-shift, :])
    return found
