"""A small collection whose aspects even a random backbone can see, and small models."""

import csv
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

from aspect_fsl import AspectCTMConfig, AspectCTMModel

COLOURS = {"red": (220, 30, 30), "green": (30, 170, 60), "blue": (40, 60, 220)}
SIZES = {"small": 6, "medium": 10, "large": 14}
SIDES = {"left": 0, "right": 16}
QUICK = {"backbone": "test_resnet", "pretrained": False, "image_size": 32, "disable_tqdm": True}
QUICK_FLAGS = ["--backbone", "test_resnet", "--no-pretrained", "--image-size", "32"]
QUICK_FLAGS += ["--disable_tqdm", "true"]


def write_toys(folder, sessions=5, shots=2):
    """Squares on a noisy ground that is dark on their side."""
    rng = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    rows = [["file_name", "colour", "size", "side", "session"]]
    for colour, size, side, session, shot in product(
        COLOURS, SIZES, SIDES, range(sessions), range(shots)
    ):
        pixels = rng.normal(200 if side == "left" else 150, 4, (32, 32, 3))
        top, left = rng.integers(2, 16), SIDES[side] + 1
        pixels[top : top + SIZES[size], left : left + SIZES[size]] = COLOURS[colour]
        name = f"images/{colour}-{size}-{side}-{session}-{shot}.png"
        # Splits are drawn by the files' hashes, and compressed bytes change with Pillow's version.
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name, compress_level=0)
        rows.append([name, colour, size, side, f"s{session}"])
    with open(folder / "metadata.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def toy(folder, colour="red", size="small", side="left"):
    return str(folder / f"images/{colour}-{size}-{side}-0-0.png")


def small_model(**settings):
    """Random weights everywhere, also in layers that start at zero.

    NumPy draws them, since the libraries' own draws change with their versions. How well the backbone
    sees the toys' sizes depends on the draw, so the tests' bars hold for this one.
    """
    torch.manual_seed(0)
    model = AspectCTMModel(
        AspectCTMConfig(**{"backbone": "test_resnet", "image_size": 32} | settings)
    )
    rng = np.random.default_rng(2)
    for _, weights in sorted(model.named_parameters()):
        noise = torch.tensor(rng.normal(size=weights.shape), dtype=weights.dtype)
        is_drawn = len(weights.unique()) > 1
        spread = weights[0].numel() ** -0.5 if is_drawn and weights.dim() > 1 else 0.05
        weights.data = spread * noise + (0 if is_drawn else weights.data)
    return model.eval()


def pixels(*shape, size=32):
    return torch.randn(*shape, 3, size, size, generator=torch.Generator().manual_seed(sum(shape)))


def about(hits, rel=1e-5, abs=1e-9):
    """The order of sums may differ between two copies of one model, and with the number of threads."""
    close = partial(pytest.approx, rel=rel, abs=abs)
    return [hit | {key: close(hit[key]) for key in ("distance", "score")} for hit in hits]
