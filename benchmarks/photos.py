"""The ways to search ordinary photos by a query, by `aspect-fsl evaluate`, beside the simple methods."""

import argparse
import sys
import tempfile
import zlib
from pathlib import Path

import samples
from common import finish
from galleries import as_catalog, as_index, read_collection

from aspect_fsl import build_index, default_model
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
    if name in PHOTOS:
        if not (work / name).exists():
            build_index(data / name, work / name, precision="fp32", regions=False)
        return work / name, samples.read_table(data, name)
    rows = read_collection(data, name, in_sample=True)
    if not (work / name).exists():
        as_index(as_catalog(data, name, rows), default_model(), work / name)
    return work / name / "index", rows


def evaluated(index, rows, **options):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(table := Path(folder, "table.csv"), index=False)
        found = evaluate_index(index, table, queries=QUERIES, **options)["columns"]
    print(found, file=sys.stderr, flush=True)
    return found


def measure(data, name, work):
    index, rows = bare_index(data, name, work)
    options = {"aspects": EIGHT[name], "holdout": "product" if name == "grocery" else None}
    split = rows.assign(split=is_test(name, rows).map({True: "test", False: ""}))
    tuned = evaluated(index, split, by=TUNED, **options)
    others = evaluated(index, rows, by=["values", "labels"], **options)
    return {column: tuned[column] | others[column] for column in tuned}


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
