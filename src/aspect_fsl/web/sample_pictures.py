"""A drawn collection to open the explorer with: badges in six shapes, six colours and three patterns."""

import csv
import math
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from aspect_fsl.storage import staged

SIZE, SCALE = 320, 3
COLOURS = {
    "red": "#d92b2b",
    "orange": "#f58220",
    "yellow": "#f5cd14",
    "green": "#2a9d48",
    "blue": "#1f6fe0",
    "purple": "#8a3ec9",
}
SHAPES = ("circle", "square", "triangle", "star", "heart", "cross")
PATTERNS = ("plain", "striped", "dotted")


def _outline(shape: str) -> np.ndarray:
    """Corners within the square from -1 to 1."""
    turns = np.linspace(0, 2 * math.pi, {"star": 10, "triangle": 3}.get(shape, 120), endpoint=False)
    ring = np.column_stack([np.sin(turns), -np.cos(turns)])
    arm = np.array([(-0.33, -0.33), (-0.33, -0.92), (0.33, -0.92)])
    height = sum(size * np.cos(times * turns) for times, size in enumerate((13, -5, -2, -1), 1))
    return {
        "circle": lambda: 0.92 * ring,
        "square": lambda: 0.8 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]),
        "triangle": lambda: 1.15 * ring + (0, 0.25),
        "star": lambda: ring * np.tile([1.08, 0.52], 5)[:, None] + (0, 0.08),
        "heart": lambda: np.column_stack([np.sin(turns) ** 3, -(height + 2.5) / 16]),
        "cross": lambda: np.vstack(
            [arm @ np.linalg.matrix_power([[0, 1], [-1, 0]], turn) for turn in range(4)]
        ),
    }[shape]()


def badge(shape: str, colour: str, pattern: str) -> Image.Image:
    side = SIZE * SCALE
    face, step = Image.new("RGB", (side, side), COLOURS[colour]), side // 10
    pen = ImageDraw.Draw(face)
    for row, column in product(range(11), range(11)):
        x, y = step * (column + row % 2 / 2), step * row
        if pattern == "striped":
            pen.rectangle((0, y, side, y + 0.38 * step), "white")
        elif pattern == "dotted":
            pen.circle((x, y), 0.24 * step, "white")
    corners = [tuple(each) for each in (side * (0.5 + 0.39 * _outline(shape))).tolist()]
    ImageDraw.Draw(mask := Image.new("L", face.size)).polygon(corners, 255)
    picture = Image.composite(face, Image.new("RGB", face.size, "white"), mask)
    ImageDraw.Draw(picture).line([*corners, *corners[:2]], COLOURS[colour], 7 * SCALE, "curve")
    return picture.reduce(SCALE)


def sample_folder(folder: Path) -> Path:
    """It is drawn on first use."""
    if (folder / "metadata.csv").exists():
        return folder
    kinds = list(product(SHAPES, COLOURS, PATTERNS))
    with staged(folder) as new:
        new.mkdir()
        rows = [["file_name", "price", "in stock"]]
        for number, place in enumerate(np.random.default_rng(0).permutation(len(kinds)), 1):
            shape, colour, pattern = kinds[place]
            badge(shape, colour, pattern).save(
                new / (name := f"{number:03} {colour} {pattern} {shape}.png")
            )
            rows.append([name, str(2 + place % 23 / 2), "yes" if place % 4 else "no"])
        with open(new / "metadata.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder
