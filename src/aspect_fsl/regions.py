"""The windows of a picture that an index keeps, their stored form, and boxes."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from aspect_fsl.model.errors import InputError

# Left, top, right and bottom, as fractions of the upright picture.
Box = tuple[float, float, float, float]
WHOLE_BOX: Box = (0.0, 0.0, 1.0, 1.0)
# Nine of half the picture's side, and sixteen of a quarter. These are part of the stored format.
WINDOW_BOXES: list[Box] = [
    (x / 4, y / 4, (x + side) / 4, (y + side) / 4)
    for side in (2, 1)
    for y in range(5 - side)
    for x in range(5 - side)
]
# Of 16 even levels, in deviations. It gives normal values the least error (Max 1960).
STEP = 0.335


def checked_box(box: object) -> Box:
    corners = box.tolist() if isinstance(box, np.ndarray) else box
    if not (
        isinstance(corners, list | tuple)
        and len(corners) == 4
        and all(isinstance(each, Real) for each in corners)
    ):
        raise InputError("Give the box as four numbers: left, top, right and bottom, from 0 to 1.")
    left, top, right, bottom = corners
    if not all(0 <= each <= 1 for each in corners):
        raise InputError(
            f"The box {tuple(corners)} lies outside the picture; give fractions of its width and "
            "height, from 0 to 1."
        )
    if not (left < right and top < bottom):
        raise InputError(
            f"The box {tuple(corners)} has no area; give left, top, right and bottom, with right "
            "beyond left and bottom below top."
        )
    return float(left), float(top), float(right), float(bottom)


def patch_shares(boxes: Sequence[Box], side: int) -> Tensor:
    """How much of each patch of a square grid lies in each box, (boxes, side²)."""
    corners, starts = side * torch.tensor(boxes, dtype=torch.float32)[..., None], torch.arange(side)
    inside = corners[:, 2:].minimum(starts + 1) - corners[:, :2].maximum(starts)
    across, down = inside.relu().unbind(dim=1)
    return (down[:, :, None] * across[:, None]).flatten(1)


def packed(windows: Tensor, whole: Tensor) -> np.ndarray:
    """Each window's difference from the whole picture's meaning, in four bits a number.

    A window's bytes hold the first half of its numbers in their low bits and the second in their high
    ones, and end in its step as a float16.
    """
    offsets = (windows - whole[:, None]).cpu()
    steps = (STEP * offsets.square().mean(dim=2, keepdim=True).sqrt()).clamp(min=1e-7).half()
    low, high = (offsets / steps + 8).clamp(0, 15).to(torch.uint8).chunk(2, dim=2)
    return torch.cat([low | high << 4, steps.view(torch.uint8)], dim=2).numpy()


def unpacked(windows: Tensor, whole: Tensor) -> Tensor:
    """The meanings of the whole and then of each window, (..., 1 + windows, M)."""
    codes, steps = windows[..., :-2], windows[..., -2:].contiguous().view(torch.float16).float()
    found = whole.new_empty(*whole.shape[:-1], 1 + codes.shape[-2], whole.shape[-1])
    found[..., 0, :] = whole
    low, high = (offsets := found[..., 1:, :]).chunk(2, dim=-1)
    low.copy_(codes & 15)
    high.copy_(codes >> 4)
    offsets.sub_(7.5).mul_(steps).add_(whole[..., None, :])
    return found
