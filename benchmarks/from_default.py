"""Training that starts from the default model, on people emoji with roles held out."""

import argparse
from pathlib import Path

from common import SEEDS, averaged, finish, from_report, train_and_test

from aspect_fsl import default_model, evaluate_model
from aspect_fsl.data.folders import read_folder
from aspect_fsl.evaluation.held_out import unseen_images

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, help="the people-emoji imagefolder; see docs/results.md"
    )
    catalog, trained, untrained = read_folder(parser.parse_args().folder), [], []
    for seed in SEEDS:
        model, figures = train_and_test(catalog, model="default", holdout="role", seed=seed)
        test = catalog.subset(unseen_images(model, catalog))
        trained.append(figures)
        untrained.append(from_report(evaluate_model(default_model(), test)))
    finish(averaged(trained) | {"before_training": averaged(untrained)}, SEEDS)
