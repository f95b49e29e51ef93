"""Default training on people emoji with roles held out: matching, a sparse table, and search."""

import argparse
from pathlib import Path

from common import SEEDS, averaged, finish, thinned, train_and_test

from aspect_fsl.data.folders import read_folder

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="the people-emoji imagefolder; see docs/results.md"
    )
    catalog = read_folder(parser.parse_args().folder)
    whole, fifths = [], []
    for seed in SEEDS:
        model, figures = train_and_test(catalog, holdout="role", seed=seed)
        error = model.config.provenance["results"]["calibration_error"]
        whole.append(figures | {"calibration_error_percent": 100 * error})
        fifths.append(train_and_test(thinned(catalog, "role", seed, share=0.2), seed=seed)[1])
    finish(averaged(whole) | {"fifth": averaged(fifths)}, SEEDS)
