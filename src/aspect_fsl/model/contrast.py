"""The one rule by which deep values become 8 bits: which value is black, and which is white."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# The range is judged on about so many values, on a grid over the picture.
SAMPLED = 2**19
# The bulk of a picture is all but this share at either end.
TAIL = 0.02
# How far outside a value must be for an outlier, and how near it is always kept: a lone pixel in
# widths of the range of the 3 by 3 medians, and a cluster of pixels in widths of the bulk.
LONE, CLUSTERED = (0.25, 0.1), (2, 0.5)
# High values that stand for "no data" or "saturated": all ones, or all nines.
FILLS = [2.0**bits - 1 for bits in range(8, 65)] + [10.0**digits - 1 for digits in range(3, 10)]
FEW_VALUES = 32
# So many distinct values at either end may be fills.
SUSPECTS = 3
# Averaged over a grid of 16 by 16, noise varies by less than this share of its bulk's width.
GRID, DETAIL = 16, 0.06
# What rises above the ground by less than so many times the noise is taken for noise.
ABOVE_NOISE = 8
# Noise, and the steps between values, are judged on about so many.
SOME = 2**13

Range = tuple[float, float]
# Gives stored values as floats, with NaN where there is no data.
Reader = Callable[[tuple[slice, slice]], np.ndarray]


@dataclass(frozen=True)
class _Sample:
    """Values on their grid, with NaN where there are none, and those that there are in order."""

    grid: np.ndarray
    ordered: np.ndarray

    @classmethod
    def of(cls, grid: np.ndarray) -> "_Sample":
        ordered = np.sort(grid, None)
        return cls(grid, ordered[: ordered.searchsorted(grid.dtype.type(np.nan))])

    def between(self, low: float, high: float) -> np.ndarray:
        # With ends of another type, all values would be converted.
        ordered, ends = self.ordered, np.array([low, high], self.ordered.dtype)
        return ordered[ordered.searchsorted(ends[0]) : ordered.searchsorted(ends[1], "right")]

    def without(self, values: list[float]) -> "_Sample":
        if not (values := [each for each in values if self.between(each, each).size]):
            return self
        grid = np.where(np.isin(self.grid, values), np.nan, self.grid)
        return _Sample(grid, self.ordered[~np.isin(self.ordered, values)])

    def ends(self, share: float = 0) -> Range:
        """But for this share of the values at either end."""
        place = int(share * self.ordered.size)
        return float(self.ordered[place]), float(self.ordered[-1 - place])

    def within(self, core: Range, widths: float) -> Range:
        margin = widths * (core[1] - core[0])
        inside = self.between(core[0] - margin, core[1] + margin)
        return (float(inside[0]), float(inside[-1])) if inside.size else core


def display_range(
    read: Reader, shape: tuple[int, ...], dtype: np.dtype, top: float, has_profile: bool = False
) -> Range:
    """A photograph keeps its full scale. Anything else is stretched, without its outliers.

    Args:
        shape: (height, width, bands). All bands get one range, so that hues stay.
        top: The highest value of the full scale, such as 65535, or 1 for floats.
    """
    values, smooth = map(_Sample.of, _grids(read, shape))
    if not values.ordered.size:
        return 0.0, top
    if not smooth.ordered.size:
        smooth = values
    whole, fills = values.ends(), _fills(values, smooth)
    if (rest := values.without(fills)).ordered.size:
        values, smooth = rest, smooth.without(fills)
    bulk, extent = smooth.ends(TAIL), _extent(values, smooth)
    low, high = _without_outliers(values, extent, *LONE)
    least, most = _without_outliers(values, bulk, *CLUSTERED)
    without_clusters = max(low, least), min(high, most), smooth.within(bulk, CLUSTERED[0])
    if without_clusters != (low, high, extent) and _has_detail(smooth.grid, bulk):
        low, high, extent = without_clusters
    # 8-bit values often arrive in a wider type, but 16 bits are a sensor's.
    for scale in (top, 255.0) if dtype.kind == "f" or dtype.itemsize > 2 else (top,):
        # 14 bits in 16 cover just under a quarter. Among floats, a dark photograph has no such twin.
        is_dark = scale == 1 and extent[0] < 1 / 8
        is_photo = extent[1] - extent[0] > scale / (16 if has_profile else 8 if is_dark else 4)
        if (-0.1 * scale <= low and high <= 1.1 * scale) and (
            is_photo or whole[0] == whole[1] or _has_8_bit_steps(values, (low, high), scale, dtype)
        ):
            return 0.0, scale
    # In a mask of labels, the lowest and the highest must still differ from what was left out.
    if dtype.kind != "f":
        low, high = low - (whole[0] < low), high + (whole[1] > high)
    return (low, high) if low < high else whole


def noise_level(values: np.ndarray) -> float:
    """About the deviation of the noise, from the differences between neighbours in a row."""
    steps = abs(np.diff(values[:: max(4, values.size // SOME) | 1], axis=1))
    steps = steps[~np.isnan(steps)]
    return float(np.median(steps)) if steps.size else 0.0


def _grids(read: Reader, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Some pixels, and medians of 3 by 3, which hold no hot or dead pixel, row or column."""
    step = math.ceil(math.sqrt(math.prod(shape) / SAMPLED))

    def finite(rows: slice, columns: slice) -> np.ndarray:
        values = read((rows, columns))
        values[np.isinf(values)] = np.nan
        return values

    def median(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        return np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))

    rows, columns = (
        [slice(shift, side - 2 + shift, step) if side > 2 else slice(None) for shift in range(3)]
        for side in shape[:2]
    )
    values = finite(slice(None, None, step), slice(None, None, step))
    if step == 1:
        # Neighbouring windows share their rows.
        across = median(*(values[:, column] for column in columns))
        return values, median(*(across[row] for row in rows))
    return values, median(*(median(*(finite(row, column) for column in columns)) for row in rows))


def _fills(values: _Sample, smooth: _Sample) -> list[float]:
    """Values that lie far from all others, however many pixels have them.

    The usual ones, such as 0, -9999 or 65535, are known. Any other must cover a part of a picture that
    has detail without it, or it could be the picture itself.
    """
    lowest, highest = _outermost(values.ordered, FEW_VALUES + 1)
    is_drawn = len(lowest) <= FEW_VALUES
    usual = [each for each in lowest[:2] if each <= 0]
    usual += [each for each in highest[:2] if each in FILLS or each >= 1e9]
    common = [
        each
        for each in {*lowest[:SUSPECTS], *highest[:SUSPECTS]} - {*usual}
        if not is_drawn and values.between(each, each).size > TAIL * values.ordered.size
    ]
    if not (usual or common) or not (rest := smooth.without(usual + common)).ordered.size:
        return []
    (low, high), bulk, (far, near) = rest.ends(), rest.ends(TAIL), CLUSTERED

    def apart(suspects: list[float], widths: float) -> list[float]:
        gap = widths * (bulk[1] - bulk[0] or high - low)
        return [each for each in suspects if gap and not low - gap <= each <= high + gap]

    others = apart(common, far)
    # The few values of a drawing or a mask have gaps between them anyway.
    fills = apart(usual, far if is_drawn else near)
    return fills + others if others and _has_detail(rest.grid, bulk) else fills


def _outermost(ordered: np.ndarray, count: int) -> tuple[list[float], list[float]]:
    """So many distinct values from below, and from above."""
    lowest: list[float] = []
    highest, start, end = [], 0, len(ordered)
    while start < len(ordered) and len(lowest) < count:
        lowest.append(float(ordered[start]))
        highest.append(float(ordered[end - 1]))
        start = int(ordered.searchsorted(ordered[start], "right"))
        end = int(ordered.searchsorted(ordered[end - 1]))
    return lowest, highest


def _has_detail(smooth: np.ndarray, bulk: Range) -> bool:
    """Whether the bulk shows more than noise and uneven light. If not, the outliers are the picture."""
    (low, high), (height, width) = bulk, (side // GRID for side in smooth.shape[:2])
    if not (low < high and height and width):
        return low < high
    inside = (smooth >= low) & (smooth <= high)
    counts, sums = (
        each[: GRID * height, : GRID * width].reshape(GRID, height, GRID, -1).sum((1, 3), float)
        for each in (inside, np.where(inside, smooth - low, 0))
    )
    y, x = np.nonzero(counts)
    means = sums[y, x] / counts[y, x] / (high - low)
    shading = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1)
    return bool(len(x)) and np.std(means - shading @ np.linalg.lstsq(shading, means)[0]) > DETAIL


def _extent(values: _Sample, smooth: _Sample) -> Range:
    """Of the medians. If those hold only noise, the picture is one of thin lines or single points."""
    low, high = smooth.ends()
    if high - low > ABOVE_NOISE * noise_level(values.grid):
        return low, high
    return values.ends(min(3 / values.ordered.size, TAIL))


def _without_outliers(values: _Sample, core: Range, far: float, near: float) -> Range:
    """An end that lies `far` outside the core is moved in to the last value that is `near` it."""
    (low, high), (least, most), inside = core, values.ends(), values.within(core, near)
    gap = far * (high - low)
    return (least if least >= low - gap else inside[0]), (most if most <= high + gap else inside[1])


def _has_8_bit_steps(values: _Sample, ends: Range, top: float, dtype: np.dtype) -> bool:
    """Whether an 8-bit picture was merely converted, as by `* 257`, `<< 8` or `/ 255`."""
    some = values.between(*ends)
    some = np.append(some[:: some.size // SOME + 1], ends)
    error = max(float(np.finfo(dtype).eps), 1e-6) if dtype.kind == "f" else 0.5
    # Up to 255, any whole numbers would pass.
    return (
        (top == 1 or top > 255)
        and ends[1] - ends[0] > top / 257
        and any(
            abs(some - (some / step).round() * step).max() <= error
            for step in ([top / 255] if dtype.kind == "f" else [top / 255, (top + 1) / 256])
        )
    )
