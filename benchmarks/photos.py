"""The ways to search ordinary photos by a query, by `aspect-fsl evaluate`, beside the simple methods."""

import argparse
import tempfile
import zlib
from pathlib import Path

from bare import bare, folder_of
from common import finish

from aspect_fsl.evaluation.few_labels import FEW_LABELS
from aspect_fsl.evaluation.index_report import evaluate_index

QUERIES = 200
# Nothing that ships was trained on these.
PHOTOS = {
    "pacs": ["style", "object"],
    "actions": ["action"],
    "grocery": ["kind", "brand", "flavour"],
}
EIGHT = PHOTOS | {"fashion": ["articleType", "baseColour"]}
# Their settings were chosen with the labels of half of those photos, so only the others are queries.
TUNED = ["plain", "name", "examples", "groups", "marks"]


def is_test(name, rows):
    return rows.file_name.map(lambda each: name not in PHOTOS or zlib.crc32(each.encode()) % 2 == 1)


def bare_index(data, name, work):
    """Where the index lies, and the rows that it is tested against."""
    return folder_of(name, work) / "index", bare(data, name, work)[1]


def evaluated(index, rows, **options):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(table := Path(folder, "table.csv"), index=False)
        found = evaluate_index(index, table, **{"queries": QUERIES} | options)
    few = found["few_labels"]
    return {
        name: ways | ({FEW_LABELS: few[name]} if name in few else {})
        for name, ways in found["columns"].items()
    }


def measure(data, name, work):
    index, rows = bare_index(data, name, work)
    options = {"aspects": EIGHT[name], "holdout": "product" if name == "grocery" else None}
    split = rows.assign(split=is_test(name, rows).map({True: "test", False: ""}))
    tuned = evaluated(index, split, by=TUNED, **options)
    others = evaluated(index, rows, by=["values", "labels"], **options)
    few = evaluated(index, split, by=[FEW_LABELS], aspects=EIGHT[name])
    return {column: tuned[column] | others[column] | few[column] for column in tuned}


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the indexes in, for the next run"
    )
    return parser.parse_args()


if __name__ == "__main__":
    args = arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        work = args.keep or Path(folder)
        finish({"collections": {name: measure(args.data, name, work) for name in EIGHT}})
