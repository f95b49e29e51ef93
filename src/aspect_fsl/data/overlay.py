"""Lay one picture over another: find the part of it that the other shows, perhaps mirrored."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

# The sides of the pictures that come in, of those that are overlaid, and of a sketch.
SIZE, OVERLAID, SKETCH = 96, 48, 8
# A crop keeps so much of each side, or more. Windows are tried at this step.
LEAST_SIDE, STEP = 0.5, 0.1
# Of 1. A pixel that differs by more has less and less say in the fit, as those under a stamp should.
ODD = 0.05
# The side at which each step of the fit is taken.
STEPS = (12, 12, 20, 20, 20, 32, 32)


def grey(pictures: Tensor) -> Tensor:
    """From (..., 3, S, S), as JPEG weighs the channels."""
    red, green, blue = pictures.unbind(dim=-3)
    return 0.299 * red + 0.587 * green + 0.114 * blue


@cache
def spans(step: float) -> Tensor:
    """The starts and ends of what a crop may keep of one side, the whole first, (spans, 2)."""
    cuts = range(round((1 - LEAST_SIDE) / step) + 1)
    return torch.tensor(
        [[start * step, 1 - (cut - start) * step] for cut in cuts for start in range(cut + 1)]
    )


def sketches(greys: Tensor, sides: Tensor) -> Tensor:
    """Of the window for each two spans, from (N, S, S) to (N, spans, spans, SKETCH²), at length 1.

    They are so blurred that a window need only be about right, and light and contrast do not count.
    """
    start, end = sides[:, :1, None], sides[:, 1:, None]
    middles = (torch.arange(SKETCH)[:, None] + 0.5) / SKETCH
    pixels = ((torch.arange(greys.shape[-1]) + 0.5) / greys.shape[-1] - start) / (end - start)
    weights = _bell((pixels - middles) * SKETCH / 0.7, (pixels - 0.5).abs() <= 0.5).flatten(0, 1)
    found = (weights @ greys @ weights.T).view(len(greys), len(sides), SKETCH, len(sides), SKETCH)
    found = found.transpose(2, 3).flatten(3) @ _sharpening()
    return F.normalize(found, dim=3, eps=1e-3)


def _bell(offsets: Tensor, kept: Tensor | bool = True) -> Tensor:
    """Weights that sum to 1. Its tails are cut, since a CPU is slow with tiny numbers."""
    return F.normalize((1 - offsets.square() / 4).relu().square().square() * kept, p=1, dim=-1)


@cache
def _sharpening() -> Tensor:
    """Most photos are light above and dark below, which tells them apart less than their detail does."""
    blur = _bell((torch.arange(SKETCH)[:, None] - torch.arange(SKETCH)) / 2.5)
    return (torch.eye(SKETCH**2) - torch.kron(blur, blur)).T


def mirrored(sketch: Tensor) -> Tensor:
    return sketch.unflatten(-1, (SKETCH, SKETCH)).flip(-1).flatten(-2)


def guessed(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Where each second grey picture lies in the first, and how well, from -1 to 1.

    Returns:
        Frames, (N, 4): the second's scale and middle across and down, as `affine_grid` takes them.
    """
    sides, (first, second) = spans(STEP), F.avg_pool2d(pairs, 3).unbind(dim=1)
    own = sketches(second, sides[:1])[:, 0, 0]
    fits = sketches(first, sides).flatten(1, 2) @ torch.stack([own, mirrored(own)], dim=2)
    fit, place = fits.flatten(1).max(dim=1)
    down, across, turn = torch.unravel_index(place, (len(sides), len(sides), 2))
    scales, middles = sides[:, 1] - sides[:, 0], sides.sum(dim=1) - 1
    frames = scales[across] * (1 - 2 * turn), middles[across], scales[down], middles[down]
    return torch.stack(frames, dim=1), fit


def framed(pictures: Tensor, frames: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """What lies in each frame, (N, channels, side, side), and where that is inside the picture."""
    steps = (2 * torch.arange(side) + 1) / side - 1
    pixels = (2 * torch.arange(size := pictures.shape[-1]) + 1) / size - 1
    scales, middles = frames[:, ::2, None], frames[:, 1::2, None]
    places = scales * steps + middles
    # A bell as wide as a pixel of the frame, so that a crop and its source are blurred alike.
    widths = (scales[..., None] * 1.5 / side).abs().clamp(min=1 / size)
    across, down = _bell((pixels - places[..., None]) / widths)[:, :, None].unbind(dim=1)
    # At its edge, a crop lacks what its source has beyond.
    inside = (places.abs() < 1 - widths[..., 0]) & (steps.abs() < 1 - 1.5 / side)
    return down @ pictures @ across.mT, inside[:, 1, :, None] & inside[:, 0, None]


def whole(count: int) -> Tensor:
    return torch.tensor([1.0, 0.0, 1.0, 0.0]).repeat(count, 1)


def fitted(first: Tensor, second: Tensor, frames: Tensor) -> Tensor:
    """The frames, moved until the grey pictures agree best (Lucas and Kanade 1981)."""
    first, second = (F.avg_pool2d(each[:, None], 2) for each in (first, second))
    targets = {side: framed(second, whole(1), side)[0][:, 0] for side in set(STEPS)}
    for side in STEPS:
        seen, inside = framed(first, frames, side)
        seen, steps = seen[:, 0], (2 * torch.arange(side) + 1) / side - 1
        down, across = torch.gradient(seen, spacing=2 / side, dim=(1, 2))
        moves = across * steps, across, down * steps[:, None], down
        inputs = torch.stack([*moves, seen, torch.ones_like(seen)], dim=1).flatten(2)
        wanted, weights = (targets[side] - seen).flatten(1), inside.flatten(1).float()
        for _ in range(3):
            found = regressed(inputs, wanted, weights)
            errors = wanted - (found[:, None] @ inputs)[:, 0]
            weights = inside.flatten(1) / (1 + (errors / ODD) ** 2) ** 2
        shifts = (found[:, :4] / (1 + found[:, 4:5]).clamp(min=0.3)).clamp(-0.15, 0.15)
        frames = frames + shifts * frames[:, [0, 0, 2, 2]]
    return frames


def regressed(inputs: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    """Weighted least squares, from (N, inputs, pixels) to (N, inputs), drawn a little towards 0."""
    weighted = inputs * weights[:, None]
    products = (weighted @ inputs.mT).double() + 0.01 * torch.eye(inputs.shape[1])
    return torch.linalg.solve(products, (weighted @ wanted[..., None]).double())[..., 0].float()
