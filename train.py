"""`accelerate launch train.py ...` takes the arguments of `aspect-fsl train`, and `--import`."""

import argparse

from aspect_fsl_cli.main import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--import", dest="modules", action="append", default=[])
    own, rest = parser.parse_known_args()
    main([*(f"--import={each}" for each in own.modules), "train", *rest])
