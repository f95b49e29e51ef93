"""The one rule by which deep values become 8 bits: which value is black, and which is white."""

import math
from collections.abc import Callable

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
# Averaged over a grid of 16 by 16, noise varies by less than this share of its bulk's width.
GRID, DETAIL = 16, 0.06
# What rises above the ground by less than so many times the noise is taken for noise.
ABOVE_NOISE = 8

Range = tuple[float, float]
# Gives stored values as floats, with NaN where there is no data.
Reader = Callable[[tuple[slice, slice]], np.ndarray]


def display_range(
    read: Reader, shape: tuple[int, ...], dtype: np.dtype, top: float, has_profile: bool = False
) -> Range:
    """A photograph keeps its full scale. Anything else is stretched, without its outliers.

    Args:
        shape: (height, width, bands). All bands get one range, so that hues stay.
        top: The highest value of the full scale, such as 65535, or 1 for floats.
    """
    values, smooth = _sample(read, shape)
    if np.isnan(values).all():
        return 0.0, top
    if np.isnan(smooth).all():
        smooth = values.copy()
    whole = _ends(values)
    for fill in _fills(values, smooth):
        values[values == fill] = smooth[smooth == fill] = np.nan
    bulk, extent = _quantiles(smooth, TAIL), _extent(values, smooth)
    low, high = _without_outliers(values, extent, *LONE)
    if _has_detail(smooth, bulk):
        least, most = _without_outliers(values, bulk, *CLUSTERED)
        low, high = max(low, least), min(high, most)
        extent = _within(smooth, bulk, CLUSTERED[0])
    # 8-bit values often arrive in a wider type, but 16 bits are a sensor's.
    for scale in (top, 255.0) if dtype.kind == "f" or dtype.itemsize > 2 else (top,):
        # 14 bits in 16 cover just under a quarter. Among floats, a dark photograph has no such twin.
        is_photo = extent[1] - extent[0] > scale / (16 if has_profile else 8 if scale == 1 else 4)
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
    steps = _present(abs(np.diff(values[::4], axis=1)))
    return float(np.median(steps)) if steps.size else 0.0


def _sample(read: Reader, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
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
    smooth = median(*(median(*(finite(row, column) for column in columns)) for row in rows))
    return finite(slice(None, None, step), slice(None, None, step)), smooth


def _fills(values: np.ndarray, smooth: np.ndarray) -> list[float]:
    """Values such as 0, -9999 or 65535 that lie far from all others, however many pixels have them."""
    distinct = np.unique(_present(values))
    suspects = [each for each in distinct[:2].tolist() if each <= 0]
    suspects += [each for each in distinct[-2:].tolist() if each in FILLS or each >= 1e9]
    rest = _present(smooth)
    if not suspects or not (rest := rest[~np.isin(rest, suspects)]).size:
        return []
    (low, high), bulk = _ends(rest), _quantiles(rest, TAIL)
    # The few values of a drawing or a mask have gaps between them anyway.
    far, near = CLUSTERED
    gap = (near if len(distinct) > FEW_VALUES else far) * (bulk[1] - bulk[0] or high - low)
    return [each for each in suspects if gap and not low - gap <= each <= high + gap]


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


def _extent(values: np.ndarray, smooth: np.ndarray) -> Range:
    """Of the medians. If those hold only noise, the picture is one of thin lines or single points."""
    low, high = _ends(smooth)
    if high - low > ABOVE_NOISE * noise_level(values):
        return low, high
    present = _present(values)
    return _quantiles(present, min(3 / present.size, TAIL))


def _without_outliers(values: np.ndarray, core: Range, far: float, near: float) -> Range:
    """An end that lies `far` outside the core is moved in to the last value that is `near` it."""
    (low, high), (least, most), inside = core, _ends(values), _within(values, core, near)
    gap = far * (high - low)
    return (least if least >= low - gap else inside[0]), (most if most <= high + gap else inside[1])


def _within(values: np.ndarray, core: Range, widths: float) -> Range:
    margin = widths * (core[1] - core[0])
    return _ends(values[(values >= core[0] - margin) & (values <= core[1] + margin)], core)


def _has_8_bit_steps(values: np.ndarray, ends: Range, top: float, dtype: np.dtype) -> bool:
    """Whether an 8-bit picture was merely converted, as by `* 257`, `<< 8` or `/ 255`."""
    some = values[(values >= ends[0]) & (values <= ends[1])]
    some = np.append(some[:: some.size // 4096 + 1], ends)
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


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _ends(values: np.ndarray, default: Range = (0, 0)) -> Range:
    if not values.size:
        return default
    return float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))


def _quantiles(values: np.ndarray, share: float) -> Range:
    ordered = np.sort(_present(values))
    place = int(share * ordered.size)
    return float(ordered[place]), float(ordered[-1 - place])
