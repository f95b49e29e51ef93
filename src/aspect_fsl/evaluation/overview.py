"""A picture of the aspects that were discovered in a collection."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps

from aspect_fsl.data.text import valid
from aspect_fsl.model.images import read_scaled

COLUMNS, MOST_ROWS = 8, 5
# In pixels: a typical picture's side, and the gap between two.
SIDE, GAP = 112, 3
# In inches.
CELL, CAPTION, HEADING, MARGIN = 1.6, 0.48, 0.42, 0.2


def overview_figure(
    aspects: Sequence[dict[str, Any]],
    picture: Callable[[str], bytes],
    title: str,
) -> Figure:
    """For each of `Index.discover`'s aspects, its values as four typical pictures each."""
    shown = [each["values"][: COLUMNS * MOST_ROWS] for each in aspects]
    rows = [-(-len(each) // COLUMNS) for each in shown]
    width = 2 * MARGIN + CELL * max(4, min(COLUMNS, max(map(len, shown))))
    height = 2 * MARGIN + HEADING * (1 + len(aspects)) + (CELL + CAPTION) * sum(rows)
    figure = Figure(figsize=(width, height))

    def write(left: float, top: float, text: str, **style: Any) -> None:
        place = left / width, 1 - top / height
        figure.text(*place, valid(text), va="top", parse_math=False, **style)

    write(MARGIN, top := MARGIN, title, size=17, weight="bold")
    top += HEADING
    for aspect, values, count in zip(aspects, shown, rows, strict=True):
        write(MARGIN, top + 0.1, _heading(aspect, len(values)), size=13, weight="bold")
        top += HEADING
        for place, value in enumerate(values):
            row, column = divmod(place, COLUMNS)
            left, own, side = MARGIN + CELL * column, top + (CELL + CAPTION) * row, CELL - 0.12
            axes = figure.add_axes(
                (left / width, 1 - (own + side) / height, side / width, side / height)
            )
            axes.imshow(_mosaic(list(map(picture, aspect["typical"][value][:4]))))
            axes.set_axis_off()
            caption = f"{value}\N{NO-BREAK SPACE}({aspect['counts'][value]:,})"
            write(left, own + side + 0.05, textwrap.fill(caption, 21, max_lines=3), size=9)
        top += (CELL + CAPTION) * count
    return figure


def _heading(aspect: dict[str, Any], shown: int) -> str:
    count, without = len(aspect["values"]), aspect["without"]
    values = f"{count} values" if shown == count else f"the commonest {shown} of {count} values"
    return f"{aspect['name']}: {values}" + (f"; none fits {without:,} pictures" if without else "")


def _mosaic(pictures: list[bytes]) -> np.ndarray:
    sheet = np.full((2 * SIDE + GAP, 2 * SIDE + GAP, 3), 255, np.uint8)
    for place, each in enumerate(pictures):
        top, left = (SIDE + GAP) * np.array(divmod(place, 2))
        square = ImageOps.fit(read_scaled(each, 3 * SIDE), (SIDE, SIDE))
        sheet[top : top + SIDE, left : left + SIDE] = np.asarray(square)
    return sheet
