"""Stock SigLIP on the test tasks of shapes.py, set_cards.py and emoji.py."""

import argparse
import tempfile
from pathlib import Path

import torch
from common import COLLECTIONS, SEEDS, averaged, finish

from aspect_fsl import write_shapes
from aspect_fsl.data.folders import read_folder
from aspect_fsl.data.sampling import sample_from
from aspect_fsl.data.splits import split_images
from aspect_fsl.evaluation.held_out import EXAMPLES, TEST_TASKS
from aspect_fsl.evaluation.scoring import accuracies, measure_untrained, measure_without_context
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.sources import open_catalog


def shapes_tasks(folder, seed):
    catalog = open_catalog(write_shapes(Path(folder, f"shapes-{seed}"), seed))
    return catalog, catalog.episodes["test"]


def table_tasks(folder, seed):
    catalog, (holdout, aspects) = read_folder(folder), COLLECTIONS[folder.name]
    ids = split_images(catalog, holdout, seed)["test"]
    # The seed draws the split. A training run always draws its test's tasks with seed 0.
    return catalog, sample_from(catalog, ids, aspects, TEST_TASKS, 0, EXAMPLES)


def scored(stock, catalog, tasks):
    used, tasks = tasks.compacted()
    vectors = torch.from_numpy(stock.pictures(catalog.subset(used).sources))
    ways = {"accuracy": measure_without_context, "untrained": measure_untrained}
    return {
        name: 100 * accuracies(tasks, way(vectors, tasks))["fsl_accuracy"]
        for name, way in ways.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    data, stock = parser.parse_args().data, Stock(TOWER, REVISION)
    with tempfile.TemporaryDirectory() as work:
        tests = {
            "shapes": (shapes_tasks, work),
            "set_cards": (table_tasks, data / "set-cards"),
            "emoji": (table_tasks, data / "people-emoji"),
        }
        found = {
            name: averaged([scored(stock, *draw(folder, seed)) for seed in SEEDS])
            for name, (draw, folder) in tests.items()
        }
    finish(found, SEEDS)
