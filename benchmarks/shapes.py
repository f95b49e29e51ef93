"""Default training on the shapes, tested on unseen images. Each seed draws its own split."""

import tempfile
from pathlib import Path

from common import SEEDS, averaged, finish, train_and_test

from aspect_fsl import write_shapes

if __name__ == "__main__":
    runs = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            runs.append(train_and_test(write_shapes(Path(folder, "shapes"), seed), seed=seed)[1])
    finish(averaged(runs), SEEDS)
