"""From ctm to spread: each kind of features under each traversal, on a frozen ResNet-18.

Run it again to go on after a stop.
"""

import argparse
from pathlib import Path

from common import finish, from_report, rounded
from thesis import SHORT, run_row

from aspect_fsl.sources import open_catalog

TRAVERSALS = ("ctm", "deepset", "spread")
FEATURES = {
    "last map": {"pooling": "none"},
    "mean of the last stage": {"pooling": "mean", "stages": "last"},
    "mean of all stages": {"pooling": "mean"},
    "moments of all stages": {"pooling": "moments"},
}
BUDGETS = {
    "cpu": SHORT | {"image_size": 112},
    "full": {"max_steps": 10_000, "per_device_train_batch_size": 32},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setting", choices=BUDGETS, default="cpu", help="full wants a GPU")
    setting, catalog = parser.parse_args().setting, open_catalog("aspect-shapes")
    base = BUDGETS[setting] | {"loss": "tuplet", "learning_rate": 3e-3}
    rows = {
        f"{traversal}, {name}": base | features | {"traversal": traversal}
        for name, features in FEATURES.items()
        for traversal in TRAVERSALS
    }
    output = Path(f"runs/thesis-{setting}")
    finish(
        rounded(
            {name: from_report(run_row(name, each, catalog, output)) for name, each in rows.items()}
        )
    )
