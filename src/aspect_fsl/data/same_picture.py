"""Whether two files that look alike hold the very same picture, and else where they differ."""

import io
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from aspect_fsl.data.alignment import Aligned, aligned
from aspect_fsl.data.residuals import residual
from aspect_fsl.model.images import count_pages, pages, read_scaled, shown_page

# The longest side at which pictures are compared. Most that differ do so at the first, even with this step.
SIDES, ROUGH_STEP = (320, 1280), 12.0
# The rounding step of a lossy file that states none.
UNKNOWN_STEP = 10.0
# Programs resize with different filters. From this change of scale on, that counts as such a step.
RESIZED, RESIZING_STEP = 0.08, 6.0
LOSSY = ("WEBP", "AVIF", "HEIF", "GIF", "JPEG2000")
# Of a side: what a crop may show beyond its source, and by how much it may be stretched.
BEYOND, STRETCHED = 0.01, 0.02
# Deep pictures are stretched one by one. Their ranges may differ by this share.
OTHER_RANGE = 0.03
# The excess up to which an earlier, coarser saving that left no trace could explain a residual.
PLAUSIBLE = 2.3
# Levels this close are one tone. A symbol's ink is so much of what is not its ground, and both of the whole.
ONE_TONE, SOLID, TWO_TONED = 4, 0.6, 0.85
MOST_PAGES, MOST_BOXES = 500, 8

Box = tuple[float, float, float, float]
WHOLE: Box = (0.0, 0.0, 1.0, 1.0)


class Opened(NamedTuple):
    """
    Attributes:
        views: The picture within each of the `SIDES`.
        step: How coarsely its file rounds low frequencies, or 0 if it keeps every pixel.
        hides_bands: Whether the file has bands that are not shown.
    """

    source: Path | bytes
    views: tuple[Image.Image, Image.Image]
    step: float
    pages: int
    hides_bands: bool


class Comparison(NamedTuple):
    """
    Attributes:
        excess, busier: As in a `Residual`.
        agrees: Whether nothing else speaks against their being copies.
        is_second_shot: Whether they are no copies, though no part differs.
    """

    excess: float = np.inf
    agrees: bool = False
    is_second_shot: bool = False
    busier: int = 0


def opened(source: Path | bytes) -> Opened:
    small = (large := read_scaled(source, SIDES[1])).copy()
    small.thumbnail((SIDES[0],) * 2)
    with shown_page(source) as page:
        return Opened(source, (small, large), _step(source), count_pages(source), bool(page.bands))


def _step(source: Path | bytes) -> float:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    formats = [each for each in ("JPEG", *LOSSY) if each in Image.OPEN]
    with (
        suppress(OSError, Image.DecompressionBombError),
        Image.open(file, formats=formats) as lossy,
    ):
        luma = getattr(lossy, "quantization", {}).get(0)
        return (luma[0] + luma[1] + luma[8]) / 3 if luma else UNKNOWN_STEP
    return 0


def compared(first: Opened, second: Opened, frames: np.ndarray) -> Comparison:
    """What cannot be compared whole, such as a band that is not shown, does not agree."""
    if first.pages != second.pages or first.pages > MOST_PAGES:
        return Comparison()
    if first.hides_bands or second.hides_bands:
        return Comparison()
    step, (own, other) = max(first.step, second.step), (first.views, second.views)
    if any(small.size != large.size for small, large in (own, other)):
        rough = _compared(own[0], other[0], frames, max(step, ROUGH_STEP))
        if rough.busier or rough.excess > 2 * PLAUSIBLE:
            return rough
    found = Comparison(0, True)
    every_page = zip(*(pages(e.source, SIDES[1]) for e in (first, second)), strict=True)
    for pair in every_page if first.pages > 1 else [(own[1], other[1])]:
        last = _compared(pair[0], pair[1], frames, step)
        found = last._replace(excess=max(last.excess, found.excess))
        if not found.agrees:
            break
    return found


def _compared(
    first: Image.Image, second: Image.Image, frames: np.ndarray, step: float
) -> Comparison:
    pair = aligned(first, second, frames) if _same_range(first, second) else None
    if pair is None:
        return Comparison()
    sizes = np.array([first.size, second.size])
    is_resized = abs(np.log(_scales(pair, sizes))).max() > RESIZED
    excess, odd, shares_grain, busier = residual(pair, max(step, RESIZING_STEP * is_resized))
    if odd.any() or (pair.is_mirrored and _is_symbol(first)):
        return Comparison(excess, busier=busier)
    agrees = excess < PLAUSIBLE and _is_crop(pair, sizes) and shares_grain
    return Comparison(excess, agrees, not agrees and excess < 2 * PLAUSIBLE)


def _is_symbol(picture: Image.Image) -> bool:
    """One ink on one ground. An arrow's mirror image is another arrow."""
    levels = np.array(picture.convert("L").histogram())
    counts = np.convolve(levels, np.ones(2 * ONE_TONE + 1), "same")
    ink = abs(np.arange(256) - counts.argmax()) > 6 * ONE_TONE
    ground, solid = counts.max(), counts[ink].max()
    return bool(solid > SOLID * levels[ink].sum() and ground + solid > TWO_TONED * levels.sum())


def _same_range(first: Image.Image, second: Image.Image) -> bool:
    own, other = (np.ravel(each.info.get("range", ())) for each in (first, second))
    if not (own.size and other.size):
        return True
    return own.size == other.size and abs(own - other).max() <= OTHER_RANGE * np.ptp(own)


def _scales(pair: Aligned, sizes: np.ndarray) -> np.ndarray:
    """Across and down."""
    return np.divide(*(pair.shares * sizes))


def _is_crop(pair: Aligned, sizes: np.ndarray) -> bool:
    """Or all of the other. If each shows what the other lacks, neither is spare."""
    is_whole = (1 - pair.shares - 1 / sizes < BEYOND).all(axis=1)
    across, down = _scales(pair, sizes)
    return bool(is_whole.all() or (is_whole.any() and abs(np.log(across / down)) < STRETCHED))


def differences(first: Opened, second: Opened, frames: np.ndarray) -> list[Box]:
    """The parts of the second that stand out, the largest first. If none does, it differs as a whole."""
    from scipy import ndimage

    if (pair := aligned(first.views[1], second.views[1], frames)) is None:
        return [WHOLE]
    odd = residual(pair, max(first.step, second.step)).odd
    parts = ndimage.label(ndimage.maximum_filter(odd, max(odd.shape) // 25 + 1))[0]
    spans = [[(e.start, e.stop) for e in each[::-1]] for each in ndimage.find_objects(parts)]
    if not spans:
        return [WHOLE]
    # (parts, start and end, across and down), as shares of what both show.
    corners = np.transpose(spans, (0, 2, 1)) / odd.shape[::-1]
    corners = corners[np.argsort(-np.diff(corners, axis=1).prod(axis=(1, 2)), kind="stable")]
    if len(rest := corners[MOST_BOXES - 1 :]) > 1:
        corners = np.array([*corners[: MOST_BOXES - 1], [rest[:, 0].min(0), rest[:, 1].max(0)]])
    start, end = pair.boxes[1].reshape(2, 2)
    boxes = np.sort(start + corners * (end - start), axis=1).clip(0, 1).round(3)
    return [(left, top, right, bottom) for (left, top), (right, bottom) in boxes.tolist()]
