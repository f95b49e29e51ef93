"""Default training on photos of SET cards, tested on held-out sessions."""

import argparse

from common import SEEDS, averaged, finish, train_and_test

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="the set-cards imagefolder; see docs/results.md")
    folder = parser.parse_args().folder
    options = {"aspects": "number,colour,shading,shape", "holdout": "session"}
    finish(averaged([train_and_test(folder, seed=seed, **options)[1] for seed in SEEDS]), SEEDS)
