"""Train the reader's traversal as `train.py --reader` does, and put it into the package.

It learns from the specialists that are not for testing only, from fashion, emoji and SET pictures
outside the test samples, and from drawn grids. Its report goes into benchmarks/results with --save.
"""

import argparse
import itertools
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.torch import save_file

import aspect_fsl
from aspect_fsl.data.catalog import Catalog
from aspect_fsl.data.content import Made, content_hash
from aspect_fsl.generator.collections import KINDS
from aspect_fsl.generator.layout import plan
from aspect_fsl.model.bundled import TRAVERSAL
from aspect_fsl.model.default import IMAGE_SIZE

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from common import finish, rounded
from galleries import ASPECTS, as_catalog, read_collection
from samples import read_table
from tabulating import TEST_ONLY

GRIDS, ROLES = 8, 20
PICTURES = {"fashion": 1000, "set-cards": 600}


def specialists(data):
    for about in sorted(data.glob("*/about.json")):
        if (name := about.parent.name) not in TEST_ONLY:
            columns = list(json.loads(about.read_text())["names"])
            yield as_catalog(data, name, read_table(data, name), columns)


def others(data):
    for name, columns in ASPECTS.items():
        rows = read_collection(data, name, in_sample=False).fillna("")
        if name in PICTURES:
            rows = rows.sample(PICTURES[name], random_state=0)
        else:
            rows = rows[rows.role.isin(rows.role.drop_duplicates().sample(ROLES, random_state=0))]
        own = as_catalog(data, name, rows, columns)
        own.table.columns = own.table.columns.str.lower()
        yield own


def grid(number):
    """Every combination of four aspects with two to four values."""
    rng = np.random.default_rng([77, number])
    odds, painter = KINDS[kind := ("figures", "tokens", "solids", "rings")[number % 4]]
    paint = painter(rng, chosen := plan(rng, odds), IMAGE_SIZE)
    codes = np.array(list(itertools.product(*map(range, rng.permutation([4, 3, 3, 2])))))

    def draw(row, *_):
        return paint(codes[row], np.random.default_rng([number, row]))

    names = [f"{kind}-{number}-{row}" for row in range(len(codes))]
    made = [Made(content_hash(name.encode()), partial(draw, row)) for row, name in enumerate(names)]
    return Catalog(
        f"grid-{number}", names, made, pd.DataFrame(codes, columns=chosen.aspects).astype(str)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    data = parser.parse_args().data
    every = [*specialists(data / "specialists"), *others(data), *map(grid, range(GRIDS))]
    with tempfile.TemporaryDirectory() as folder:
        model = aspect_fsl.train(every, reader=True, output_dir=folder, pretrained=False)
    save_file(model.reader_traversal.state_dict(), TRAVERSAL)
    finish(
        {"collections": rounded(model.config.provenance["reader"]["collections"])}, name="left_out"
    )
