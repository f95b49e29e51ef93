"""Time and peak memory at the usual size and at ten times that, each job in a process of its own.

The pictures and the backbone are tiny, so that our own bookkeeping is what shows. A million pictures
take about 4 GB of disk.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import finish, rounded, write_photos
from PIL import Image

from aspect_fsl import AspectCTMConfig, AspectCTMModel, build_index, train
from aspect_fsl_cli.main import app, run


def training(folder, count):
    """ResNet-18 at 32 px has as many features as at 224. There are 1.25 episodes for each image."""
    with patch("aspect_fsl.training.recipes.base.TRAINING_TASKS", 3 * count * 5 // 4):
        train(folder / "pictures", output_dir=folder / "run", image_size=32, max_steps=count // 80)


def inspecting(folder, count):
    table = ["--table", str(folder / "table.csv")]
    assert run(app, ["inspect", str(folder / "pictures"), *table]) == 0


def indexing(folder, count):
    model = AspectCTMModel(AspectCTMConfig(backbone="test_resnet", image_size=32))
    assert len(build_index(folder / "pictures", folder / "index", model=model)) == count


def updating(folder, count):
    assert len(build_index(folder / "pictures", folder / "index")) == count


def write_gallery(folder, count):
    rng = np.random.default_rng(0)
    for number in range(count):
        if number % 1000 == 0:
            (parent := folder / str(number // 1000)).mkdir(parents=True)
        Image.frombytes("RGB", (32, 32), rng.bytes(3072)).save(parent / f"{number}.bmp")


def write_table(file, count):
    """A shop's kinds of column: ids, prices, and categories with few values and with many."""
    rng, numbers = np.random.default_rng(0), np.arange(count)
    columns = {"file_name": [f"{number}.jpg" for number in numbers]}
    columns |= {"sku": rng.permutation(numbers), "price": rng.integers(99_999, size=count) / 100}
    for place in range(37):
        values = [f"value {each}" for each in range(2 + place**2)]
        columns[f"column {place}"] = pd.Categorical.from_codes(
            rng.integers(len(values), size=count), values
        )
    pd.DataFrame(columns).to_csv(file, index=False)


def measured(job, folder, count):
    words = [sys.executable, __file__, job.__name__, folder, str(count)]
    environment = os.environ | {"ASPECT_FSL_CACHE": folder}
    output = subprocess.run(words, check=True, stdout=subprocess.PIPE, env=environment).stdout
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__" and sys.argv[1:]:
    start = time.perf_counter()
    globals()[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
    finish(rounded({"seconds": time.perf_counter() - start}))
elif __name__ == "__main__":
    results = defaultdict(dict)
    for count in (8000, 80_000):
        with tempfile.TemporaryDirectory() as folder:
            write_photos(Path(folder, "pictures"), count, (32, 32), table=True)
            write_table(Path(folder, "table.csv"), count)
            for job in (inspecting, training):
                results[job.__name__][count] = measured(job, folder, count)
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write_gallery(Path(folder, "pictures"), count)
            for job in (indexing, updating):
                results[job.__name__][count] = measured(job, folder, count)
    finish(results)
