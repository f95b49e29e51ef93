"""Reading a TIFF of 12 bits for a model, beside tifffile and a NumPy stretch between two percentiles."""

import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from common import finish
from PIL import Image

from aspect_fsl.model.images import read_image

SIZE, ROUNDS = 224, 7
# Each file's side, bands and compression.
FILES = {
    "640 by 640, grey": (640, 1, None),
    "2,048 by 2,048, grey": (2048, 1, None),
    "6,000 by 6,000, grey": (6000, 1, None),
    "6,000 by 6,000, RGB, Deflate": (6000, 3, "zlib"),
}


def write(file, side, bands, compression):
    """Smooth shapes with a sensor's noise."""
    rng = np.random.default_rng(0)

    def band():
        coarse = Image.fromarray(rng.uniform(200, 3900, (20, 20)).astype(np.float32))
        smooth = np.asarray(coarse.resize((side, side), Image.Resampling.BILINEAR))
        return smooth.astype(np.uint16) + rng.integers(0, 64, smooth.shape, np.uint16)

    values = np.dstack([band() for _ in range(bands)]).squeeze()
    tifffile.imwrite(file, values, compression=compression)


def ours(file):
    return read_image(file, SIZE)


def stock(file):
    values = tifffile.imread(file, maxworkers=1)
    low, high = np.percentile(values, [0.5, 99.5]).tolist()
    levels = (values.astype(np.float32) - low) * (255 / (high - low))
    image = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    return image.resize((SIZE, SIZE), Image.Resampling.BICUBIC).convert("RGB")


def milliseconds(read, file):
    start = time.process_time()
    read(file)
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in FILES.items():
            write(file := Path(folder, "picture.tif"), *kind)
            rounds = [[milliseconds(read, file) for read in (ours, stock)] for _ in range(ROUNDS)]
            best = np.min(rounds, axis=0).round(1).tolist()
            figures[name] = dict(zip(("ours", "stock"), best, strict=True))
    finish({"milliseconds": figures})
