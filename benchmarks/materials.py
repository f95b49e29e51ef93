"""Agreement with people's votes on the likeness of materials (Lagunas et al. 2019)."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEEDS, averaged, finish

import aspect_fsl

IMAGES = ["query", "chosen", "rejected"]


def agreement(folder, train, test, seed):
    with tempfile.TemporaryDirectory() as work:
        train.to_csv(f"{work}/train.csv", index=False)
        test.to_csv(f"{work}/test.csv", index=False)
        model = aspect_fsl.train(
            folder, answers=f"{work}/train.csv", output_dir=f"{work}/run", seed=seed
        )
        report = aspect_fsl.evaluate_model(model, folder, answers=f"{work}/test.csv")
    return {
        "accuracy": 100 * report["fsl_accuracy"],
        "frozen": 100 * report["controls"]["context_free"]["fsl_accuracy"],
        "chance": 100 * report["controls"]["chance"]["fsl_accuracy"],
        "with_one_person": 100 * report["vote_accuracy"],
        "between_people": 100 * report["participant_agreement"],
        "rows": report["untied"],
    }


def on_new_materials(folder, train, test, seed):
    """No training row shows any of a random fifth of the materials, and each test query is one of them."""
    names = np.unique(train[IMAGES])
    new = np.random.default_rng(seed).choice(names, len(names) // 5, replace=False)
    return agreement(
        folder, train[~train[IMAGES].isin(new).any(axis=1)], test[test["query"].isin(new)], seed
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="holds images/ and both answers files; see docs/results.md"
    )
    folder = parser.parse_args().folder
    tables = [pd.read_csv(folder / f"answers-{split}.csv") for split in ("train", "test")]
    known, new = (
        [test(folder, *tables, seed) for seed in SEEDS] for test in (agreement, on_new_materials)
    )
    finish(averaged(known) | {"new_materials": averaged(new)}, SEEDS)
