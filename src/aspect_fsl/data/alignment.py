"""Lay one picture over another to a fraction of a pixel, and in the same tone, from a rough frame."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps, ImageStat

# The longest side at which each step of the fit is taken, before the tone is matched and after.
ROUGH, FINE = (48, 96, 224), (224,)
# The share of each side that the fit leaves out.
MARGIN = 0.04
# Of 255. A pixel that differs by more has less and less say in a fit, as those under a stamp should.
ODD = 12
# From here on a channel may have been clipped.
HIGHLIGHT = 243
# Up to this drift, or from this lift on, a move must bring the gap down to this share.
DRIFT, STRONG, CLEARLY = 0.03, 0.1, 0.85
LEVELS = np.arange(256) / 255


class Aligned(NamedTuple):
    """What two pictures both show, on the pixels of the coarser one.

    Attributes:
        boxes: Where that lies in each, as shares of its sides: left, top, right, bottom, (2, 4).
            In a mirrored one, left is beyond right.
        lift: The most by which the second is lighter than the first, from -1 to 1.
    """

    pictures: tuple[Image.Image, Image.Image]
    boxes: np.ndarray
    lift: float

    @property
    def shares(self) -> np.ndarray:
        """Of the width and the height of each, (2, 2)."""
        return abs(self.boxes[:, 2:] - self.boxes[:, :2])

    @property
    def is_mirrored(self) -> bool:
        return bool((self.boxes[:, 0] > self.boxes[:, 2]).any())


def aligned(first: Image.Image, second: Image.Image, frames: np.ndarray) -> Aligned | None:
    """None if they do not meet. The `frames` are those of `overlay`, one in each, (2, 4)."""
    if abs(frames[0, ::2].prod()) * np.prod(first.size) < abs(frames[1, ::2].prod()) * np.prod(
        second.size
    ):
        found = _onto(second, first, frames[::-1])
        return found and Aligned(found.pictures[::-1], found.boxes[::-1], -found.lift)
    return _onto(first, second, frames)


def _onto(fine: Image.Image, coarse: Image.Image, frames: np.ndarray) -> Aligned | None:
    # A place in the coarse picture, as shares of its sides, is at `scale * place + shift` in the fine one.
    scale = frames[0, ::2].astype(float) / frames[1, ::2]
    shift = (frames[0, 1::2] + 1 - scale * (frames[1, 1::2] + 1)) / 2
    if is_mirrored := scale[0] < 0:
        fine, scale[0], shift[0] = ImageOps.mirror(fine), -scale[0], 1 - shift[0]
    pictures = [fine, coarse]
    found = _toned(pictures, *_fitted(pictures, scale, shift, ROUGH), FINE)
    if found and _may_be_unmoved(found, pictures):
        unmoved = _toned(pictures, np.ones(2), np.zeros(2), ()) or found
        found = found if _mean_gap(found) < CLEARLY * _mean_gap(unmoved) else unmoved
    if found and is_mirrored:
        found.boxes[0, ::2] = 1 - found.boxes[0, ::2]
    return found


def _may_be_unmoved(found: Aligned, pictures: list[Image.Image]) -> bool:
    """A fit drifts where there is little detail, and takes outlines that brightening eats for a zoom."""
    fine, coarse = (np.array(each.size) for each in pictures)
    moved = abs(found.boxes - [0, 0, 1, 1]).max()
    same_shape = abs(fine[0] * coarse[1] / fine[1] - coarse[0]) < 1.5
    return same_shape and moved * coarse.max() > 0.2 and (moved < DRIFT or abs(found.lift) > STRONG)


def _toned(
    pictures: list[Image.Image], scale: np.ndarray, shift: np.ndarray, sides: tuple[int, ...]
) -> Aligned | None:
    """In one tone, and then fitted again at these sides."""
    pictures, size = [*pictures], pictures[1].size
    if (boxes := _shared(scale, shift, size, 0)) is None:
        return None
    darker, curve = _tone(*map(_thinned, _cut(pictures, boxes, max(size))))
    # Before it is resampled, since highlights clip pixel by pixel.
    pictures[darker] = pictures[darker].point(np.tile(np.round(255 * curve), 3).tolist())
    if (boxes := _shared(*_fitted(pictures, scale, shift, sides), size, 0)) is None:
        return None
    first, second = _cut(pictures, boxes, max(size))
    lift = float((curve - LEVELS).max()) * (-1 if darker else 1)
    return Aligned((first, second), boxes.reshape(2, 4), lift)


def _mean_gap(pair: Aligned) -> float:
    return sum(ImageStat.Stat(ImageChops.difference(*pair.pictures)).mean)


def _fitted(
    pictures: list[Image.Image], scale: np.ndarray, shift: np.ndarray, sides: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    greys = [each.convert("L") for each in pictures]
    for side in sides:
        if (boxes := _shared(scale, shift, greys[1].size, MARGIN)) is not None:
            moved = boxes[0] + _step(*_cut(greys, boxes, side)) * np.diff(boxes[0], axis=0)
            scale = np.diff(moved, axis=0)[0] / np.diff(boxes[1], axis=0)[0]
            shift = moved[0] - scale * boxes[1, 0]
    return scale, shift


def _shared(
    scale: np.ndarray, shift: np.ndarray, size: tuple[int, int], margin: float
) -> np.ndarray | None:
    """The corners in each, (2, 2, 2). In the coarse one they lie between pixels."""
    ends = ((np.array([[0], [1]]) - shift) / scale).clip(0, 1)
    ends += margin * np.diff(ends, axis=0) * [[1], [-1]]
    ends = np.array([np.ceil(ends[0] * size - 0.2), np.floor(ends[1] * size + 0.2)])
    if not (np.diff(ends, axis=0) >= 8).all():
        return None
    return np.array([scale * ends / size + shift, ends / size])


def _cut(pictures: list[Image.Image], boxes: np.ndarray, side: int) -> list[Image.Image]:
    size = np.diff(boxes[1], axis=0)[0] * pictures[1].size
    width, height = np.maximum(8, np.round(size * min(1, side / size.max()))).astype(int).tolist()
    corners = [(box.clip(0, 1) * e.size).ravel() for e, box in zip(pictures, boxes, strict=True)]
    return [
        each.resize((width, height), Image.Resampling.BICUBIC, tuple(box))
        for each, box in zip(pictures, corners, strict=True)
    ]


def _step(moving: Image.Image, still: Image.Image) -> np.ndarray:
    """How far each side of its box should move, as shares of the box (Lucas and Kanade 1981)."""
    seen, wanted = (np.asarray(each, np.float32) for each in (moving, still))
    down, across = np.gradient(seen, 1 / moving.height, 1 / moving.width)
    x, y = (((np.arange(side) + 0.5) / side).astype(np.float32) for side in moving.size)
    moves = across * (1 - x), down * (1 - y[:, None]), across * x, down * y[:, None]
    inputs = np.stack([*moves, seen, seen * seen / 255, np.full_like(seen, 255)])
    found = _regressed(inputs.reshape(len(inputs), -1), (wanted - seen).ravel())
    gain = max(0.5, 1 + found[4] + found[5] * seen.mean() / 128)
    return (found[:4] / gain).clip(-0.05, 0.05).reshape(2, 2)


def _thinned(picture: Image.Image) -> Image.Image:
    """Some of its pixels as they are. Averaged ones would not follow the tone curve."""
    step = -(-max(picture.size) // ROUGH[-1])
    return Image.fromarray(np.asarray(picture)[::step, ::step])


def _tone(first: Image.Image, second: Image.Image) -> tuple[int, np.ndarray]:
    """Which is the darker, and one curve from its levels to the other's. It cannot make black grey."""
    both = np.array([first, second], np.int32).reshape(2, -1)
    darker = int((both[0] - both[1]).clip(-ODD, ODD).sum() > 0)
    # Resampling and compression mix the levels at edges.
    edges = np.maximum(
        *(np.asarray(e.filter(ImageFilter.FIND_EDGES)) for e in (first, ImageOps.invert(first)))
    )
    weights = np.repeat(1 / (1 + (edges.max(axis=2) / np.float32(ODD)) ** 2), 3)
    counts = np.bincount(256 * both[darker] + both[1 - darker], weights, 256**2).reshape(256, 256)
    totals = counts.sum(axis=1)
    # For each level of the darker, the median of the other.
    light = (2 * counts.cumsum(axis=1) < totals[:, None]).sum(axis=1)
    terms = np.array([255 * LEVELS, 25 * LEVELS**0, 100 * (LEVELS**0.5 - LEVELS)])
    kept = light < HIGHLIGHT
    for _ in range(2):
        found = _regressed(terms, light - 255 * LEVELS, 10 * kept * np.sqrt(totals))
        curve = LEVELS + found @ terms / 255
        # A highlight tells only that the curve is no lower.
        kept |= 255 * curve < light - 1
    return darker, curve.clip(0.8 * LEVELS, 1.8 * LEVELS + 0.2).clip(max=1)


def _regressed(inputs: np.ndarray, wanted: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
    """Least squares that odd pixels do not upset, from (inputs, pixels), drawn a little towards 0."""
    weighted = inputs * weights
    for _ in range(3):
        products = weighted @ inputs.T + 1000 * np.eye(len(inputs))
        found = np.linalg.solve(products, weighted @ wanted).astype(np.float32)
        weighted = inputs * (weights / (1 + ((wanted - found @ inputs) / ODD) ** 2) ** 2)
    return found
