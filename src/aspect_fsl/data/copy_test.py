"""Whether two pictures are one at a glance, by their pixels at a small size once they lie over each other.

Those agree in their detail, and in their colours after one tone curve for all three channels. They may
differ in a small part that has other edges, as under a stamp. A part that has the same edges in another
colour makes them two pictures. Only `same_picture` looks closely enough to call one of them spare.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from aspect_fsl.data import overlay
from aspect_fsl.data.overlay import OVERLAID, grey

# Pixels run from 0 to 1. Two may differ by so much, and by this share of the contrast around them.
TOLERANCE, AT_EDGES = 0.03, 0.15
# Detail counts half at this contrast, so that strong outlines do not decide. So many pixels need some.
FAINT, LEAST_DETAIL = 0.02, 30
# The correlation of the detail: to look further, for a look-alike, for a copy, and beside a stamp.
WORTH_A_LOOK, LOOKS_ALIKE, AGREES, AGREES_BESIDE_STAMP = 0.4, 0.88, 0.975, 0.982
# For a sure copy: its correlation, and the share of what is allowed by which a pixel may differ.
SURELY_AGREES, SURELY_WITHIN = 0.99, 0.5
# The share of the pixels that may differ: by chance, and under a stamp.
STRAY, MOST_STAMPED = 0.004, 0.2
# What differs leaves so much of the detail. A stamp's edges lie no more along the other picture's than this.
LEAST_KEPT, MOST_ALONG = 0.7, 0.6
# In another colour, so many of the pixels differ by twice what is allowed, and the edges lie so far along.
LEAST_RECOLOURED, RECOLOURED_ALONG = 0.01, 0.7
# Brightening clips, so for each step of it the limits above ease by these.
EASES_AGREEMENT, EASES_STRAY = 0.3, 0.3
# It does not excuse pixels that differ by twice what is allowed, where the edges lie further along than this.
MOST_EASED_ALONG = 0.5
GAINS = torch.arange(1.0, 1.75, 0.05)


class Likeness(IntEnum):
    NONE = 0
    # No copies, but nearly, as two photos of one card.
    LOOK_ALIKE = 1
    OTHER_COLOUR = 2
    # From here on they are copies at a glance.
    STAMPED = 3
    COPIES = 4
    SURE = 5


class Verdicts(NamedTuple):
    """
    Attributes:
        flaws: In how many ways each is worse than the other: cropped, brightened, stamped, (pairs, 2).
        frames: What both show, as a frame in each, (pairs, 2, 4).
        agreement: The correlation of the detail in those.
    """

    likeness: Tensor
    flaws: Tensor
    frames: Tensor
    agreement: Tensor


def judged(pairs: Tensor) -> Verdicts:
    """Of squeezed 8-bit pictures, (pairs, 2, SIZE, SIZE, 3)."""
    pairs = pairs.permute(0, 1, 4, 2, 3).contiguous() / 255
    frames, agreement = _laid_over(grey(pairs))
    likeness, flaws = (agreement > LOOKS_ALIKE) * Likeness.LOOK_ALIKE, torch.zeros(len(pairs), 2)
    if (kept := agreement > WORTH_A_LOOK).any():
        found, flaws[kept] = _compared(pairs[kept], frames[kept])
        likeness[kept] = likeness[kept].maximum(found)
    equal = _all_but_equal(pairs)
    frames[equal], agreement[equal] = overlay.whole(2), 1
    return Verdicts(likeness.masked_fill(equal, Likeness.SURE), flaws, frames, agreement)


def _all_but_equal(pairs: Tensor) -> Tensor:
    """This needs no detail, which a soft picture lacks. Two that are nearly blank do not count."""
    first, second = (F.avg_pool2d(each, 4) for each in pairs.unbind(dim=1))
    is_blank = first.std(dim=(2, 3)).amax(dim=1) < FAINT
    return ((first - second).abs().amax(dim=(1, 2, 3)) < TOLERANCE * SURELY_WITHIN) & ~is_blank


def _laid_over(greys: Tensor) -> tuple[Tensor, Tensor]:
    """A frame in each of the two, (pairs, 2, 4), and how well the detail in those agrees."""
    (forth, fit), (back, other) = overlay.guessed(greys), overlay.guessed(greys.flip(1))
    swapped, whole = other > fit, overlay.whole(len(greys))
    outer, inner = _swapped(greys, swapped).unbind(dim=1)
    fitted = overlay.fitted(outer, inner, torch.where(swapped[:, None], back, forth))
    # A large stamp can mislead the guess.
    tried = torch.stack([fitted, whole, whole * torch.tensor([-1, 1, 1, 1])])
    own = _detail(overlay.framed(inner[:, None], whole[:1], OVERLAID)[0][:, 0])
    seen = (overlay.framed(outer[:, None], each, OVERLAID) for each in tried)
    agreements = [_correlation(_detail(each[:, 0]), own, inside) for each, inside in seen]
    agreement, best = torch.stack(agreements).max(dim=0)
    frames = torch.stack([tried[best, torch.arange(len(best))], whole], dim=1)
    return _swapped(frames, swapped), agreement


def _compared(pairs: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
    seen, inside = _framed(pairs, frames)
    swapped = _sum((seen[:, 0] - seen[:, 1]).clamp(-0.05, 0.05).sum(dim=1), inside) > 0
    pairs, frames, seen = (_swapped(each, swapped) for each in (pairs, frames, seen))
    # Before they are blurred, since highlights clip pixel by pixel.
    pairs[:, 0] = _tone(seen, inside)(pairs[:, 0])
    before, seen = seen[:, 0], _framed(pairs, frames)[0]
    lift = (seen[:, 0] - before).abs().flatten(1).amax(dim=1)
    contrast = (_around(seen, torch.maximum) - _around(seen, torch.minimum)).amax(dim=2).amin(dim=1)
    eased = lift[:, None, None]
    allowed = TOLERANCE + eased / 10 + (AT_EDGES + eased) * contrast
    gaps = (seen[:, 0] - seen[:, 1]).abs().amax(dim=1) / allowed * inside
    odd = gaps > 1
    near = (_around(odd.float(), torch.maximum) > 0) & inside
    details, share = _detail(grey(seen)), _sum(odd, inside) / _sum(inside, inside).clamp(min=1)
    rest, every = (_sum(details.square(), e[:, None]).amin(dim=1) for e in (inside & ~near, inside))
    agreement = _correlation(details[:, 0], details[:, 1], inside & ~near)
    along, edges = _edges(seen, near)
    clean = (agreement > AGREES - EASES_AGREEMENT * lift) & (share <= STRAY + EASES_STRAY * lift)
    far = (gaps > 2).float().mean(dim=(1, 2))
    clean &= (far <= STRAY) | (along <= MOST_EASED_ALONG)
    stamped = (agreement > AGREES_BESIDE_STAMP) & (share < MOST_STAMPED) & (along < MOST_ALONG)
    stamped &= share > STRAY / 2
    areas = (frames[..., 0] * frames[..., 2]).abs()
    flaws = (areas > 1.06 * areas.flip(1)).float() + (stamped[:, None] & (edges > edges.flip(1)))
    flaws[:, 1] += lift > 0.06
    overlap = inside.float().mean(dim=(1, 2))
    sure = (agreement > SURELY_AGREES) & (gaps.amax(dim=(1, 2)) < SURELY_WITHIN + 2 * lift)
    counts = (rest > (LEAST_KEPT * every).clamp(min=LEAST_DETAIL)) & (overlap > 0.5)
    recoloured = (far > LEAST_RECOLOURED) & (along > RECOLOURED_ALONG)
    found = torch.where(clean, Likeness.COPIES + sure.long(), stamped * Likeness.STAMPED) * counts
    return found.maximum(recoloured * Likeness.OTHER_COLOUR), _swapped(flaws, swapped)


def _framed(pairs: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
    seen, inside = overlay.framed(pairs.flatten(0, 1), frames.flatten(0, 1), OVERLAID)
    return seen.unflatten(0, (-1, 2)), inside.unflatten(0, (-1, 2)).all(dim=1)


def _tone(seen: Tensor, inside: Tensor) -> Callable[[Tensor], Tensor]:
    """From the darker's pixels to the lighter's. It cannot make a black shirt grey."""
    dark, light = seen[..., ::3, ::3].flatten(2).unbind(dim=1)
    kept = inside[:, None, ::3, ::3].expand(-1, 3, -1, -1).flatten(1)

    def curve(pixels: Tensor, terms: Tensor) -> Tensor:
        offset, gain, bend = terms.T.reshape(3, -1, *[1] * (pixels.ndim - 1))
        found = offset + pixels * (1 + gain + bend * (1 - pixels))
        return found.clamp(0.8 * pixels, 1.8 * pixels + 0.2).clamp(max=1)

    def cost(guess: Tensor) -> Tensor:
        return ((guess - light).abs().clamp(max=0.1) * kept).sum(dim=-1)

    gains = GAINS[cost((GAINS[:, None, None] * dark).clamp(max=1)).argmin(dim=0)]
    plain = bent = F.pad(gains[:, None] - 1, (1, 1))
    inputs = torch.stack([torch.ones_like(dark), dark, dark * (1 - dark)], dim=1)
    for odd in (0.1, 0.05, 0.03):
        weights = (kept & (light < 0.96)) / (1 + ((light - curve(dark, bent)) / odd) ** 2) ** 2
        bent = overlay.regressed(inputs, light - dark, weights)
    tried = torch.stack([0 * plain, plain, bent])
    # A freer curve has to be clearly better.
    costs = torch.stack([cost(curve(dark, each)) for each in tried]) * torch.tensor(
        [[0.7], [0.9], [1]]
    )
    return lambda pixels: curve(pixels, tried[costs.argmin(dim=0), torch.arange(len(dark))])


def _edges(seen: Tensor, where: Tensor) -> tuple[Tensor, Tensor]:
    """How far the edges that differ run the same way in both, up to 1, and how strong each one's are."""
    down, across = torch.gradient(seen, dim=(3, 4))
    # With the angle doubled, light on dark is as dark on light.
    doubled = torch.stack([down.square() - across.square(), 2 * down * across]).sum(dim=3)
    strengths = torch.hypot(*doubled)
    weaker, stronger = strengths.aminmax(dim=1)
    cosines = doubled.prod(dim=2).sum(dim=0) / (stronger + 1e-4) / (weaker + 3e-4)
    weights = torch.hypot(down.diff(dim=1), across.diff(dim=1)).square().sum(dim=(1, 2)).sqrt()
    along = _sum(cosines * weights, where) / (_sum(weights, where) + 1e-9)
    return along, _sum(strengths.sqrt(), where[:, None])


def _detail(greys: Tensor) -> Tensor:
    offsets = greys - _around(greys, torch.add) / 9
    return offsets / (offsets.abs() + FAINT)


def _correlation(first: Tensor, second: Tensor, where: Tensor) -> Tensor:
    lengths = _sum(first.square(), where) * _sum(second.square(), where)
    return _sum(first * second, where) / (lengths + 1e-6).sqrt()


def _around(pixels: Tensor, join: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """Each pixel joined with its eight neighbours. torch's pooling takes ten times as long."""
    found = F.pad(pixels.flatten(0, -3), (1, 1, 1, 1), mode="replicate")
    found = join(join(found[..., :-2], found[..., 1:-1]), found[..., 2:])
    return join(join(found[:, :-2], found[:, 1:-1]), found[:, 2:]).view(pixels.shape)


def _sum(pixels: Tensor, where: Tensor) -> Tensor:
    return (pixels * where).sum(dim=(-2, -1))


def _swapped(pairs: Tensor, which: Tensor) -> Tensor:
    return torch.where(which.view(-1, *[1] * (pairs.ndim - 1)), pairs.flip(1), pairs)
