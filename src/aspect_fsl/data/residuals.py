"""Whether saving a picture again explains all that differs between two aligned pictures.

Compression and resampling leave a residual that is faint, even, and larger among edges. A second shot
leaves more than the files' quality explains, and has a grain of its own. A scratch or another number
stands out from the rest of the residual, however small it is.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from aspect_fsl.data.alignment import Aligned

# The channels of YCbCr, the side of the blur, and a pixel's limit: levels of 255, and times the usual.
# Beside edges, compression adds some levels for each of its steps, and so does clipping for the lift.
SCALES = ((slice(0, 1), 3, 1.0, 11), (slice(0, 1), 7, 0.8, 13), (slice(1, 3), 7, 2.5, 9))
RINGING, CLIPPING = 0.12, 6
# The usual residual is this quantile, in which a pixel counts by the contrast around it.
USUAL = 0.8
# What explains the usual residual at the last two scales, in levels: alone, by the step, by the lift.
EXPLAINED = np.array([[0.11, 0.033, 0.22], [0.5, 0.08, 3.0]])
# Grain has this variance or more. In a copy, three quarters of it correlate by more than this.
GRAIN, SHARED_GRAIN = 0.5, 0.2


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
    both = np.array([each.convert("YCbCr") for each in pair.pictures]).transpose(0, 3, 1, 2)
    contrast = _contrast(both[:, 0]).min(axis=0).astype(np.float32)
    slack = 1 + contrast.clip(max=60) / 30 + contrast / 100
    more = RINGING * step + CLIPPING * abs(pair.lift)
    gaps, odd, usual = both[0].astype(np.float32) - both[1], np.zeros(contrast.shape, bool), []
    sample = np.s_[:: max(2, len(slack) // 128), :: max(2, slack.shape[1] // 128)]
    for channels, side, least, times in SCALES:
        seen = np.abs(_blurred(gaps[channels], side)).max(axis=0) / slack
        usual.append(
            np.quantile(seen[sample], USUAL, weights=contrast[sample] + 0.1, method="inverted_cdf")
        )
        # At its edge, a crop lacks what its source has beyond.
        odd[1:-1, 1:-1] |= seen[1:-1, 1:-1] > least + more + times * usual[-1]
    excess = (usual[1:] / (EXPLAINED @ [1, step, abs(pair.lift)])).max()
    return Residual(float(excess), odd, _shares_grain(both[:, 0].astype(np.float32)))


def _shares_grain(greys: np.ndarray) -> bool:
    """Where both have any. Compression smooths grain away, but makes none of its own."""
    grains = greys - _blurred(greys, 3)
    first, second, both = _blurred(grains[[0, 1, 0]] * grains[[0, 1, 1]], 9)[:, ::4, ::4]
    if (has := np.minimum(first, second) > GRAIN).mean() < 0.05:
        return True
    return bool(np.quantile(both[has] / np.sqrt(first[has] * second[has]), 0.25) > SHARED_GRAIN)


def _blurred(pixels: np.ndarray, side: int) -> np.ndarray:
    return ndimage.uniform_filter(pixels, side, axes=(-2, -1))


def _contrast(greys: np.ndarray) -> np.ndarray:
    """The range of the 7 by 7 pixels around each. SciPy's filters take five times as long."""
    high = low = np.pad(greys, ((0, 0), (3, 3), (3, 3)), "edge")
    for _ in range(2):
        for shift in (1, 2, 3):
            high = np.maximum(high[..., shift:], high[..., :-shift])
            low = np.minimum(low[..., shift:], low[..., :-shift])
        high, low = high.mT, low.mT
    return high - low
