"""Every way of searching ordinary photos, by `aspect-fsl evaluate`, beside the simple methods."""

import argparse
import sys
import tempfile
from pathlib import Path

import samples
from common import finish
from galleries import as_catalog, as_index, read_collection

from aspect_fsl import build_index, default_model
from aspect_fsl.data.joining import CORNERS
from aspect_fsl.evaluation.index_report import evaluate_index

QUERIES = 200
# Nothing that ships was trained or tuned on these.
UNSEEN = {
    "pacs": ["style", "object"],
    "actions": ["action"],
    "grocery": ["kind", "brand", "flavour"],
}


def evaluated(index, rows, **options):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(table := Path(folder, "table.csv"), index=False)
        found = evaluate_index(index, table, queries=QUERIES, **options)["columns"]
    print(found, file=sys.stderr, flush=True)
    return found


def measure(data, work):
    model, found = default_model(), {}
    for name, aspects in UNSEEN.items():
        build_index(data / name, work / name, model=model)
        holdout = "product" if name == "grocery" else None
        rows = samples.read_table(data, name)
        found[name] = evaluated(work / name, rows, aspects=aspects, holdout=holdout)
    with tempfile.TemporaryDirectory() as folder:
        rows = read_collection(data, "fashion", in_sample=True)
        as_index(as_catalog(data, "fashion", rows), model, Path(folder))
        found["fashion"] = evaluated(
            Path(folder, "index"),
            rows[["file_name", "articleType", "baseColour"]],
            by=["plain", "values", "examples", "marks", "labels"],
        )
    build_index(data / "coco", work / "coco", model=model)
    objects, found["coco"] = samples.objects(data), {"class": {}}
    asked = {
        "text": objects["class"].isin(samples.text_queries(objects, test=True)),
        "box": objects.index.isin(samples.box_queries(objects, test=True).index),
    }
    for way, tested in asked.items():
        rows = objects[["file_name", "class", *CORNERS]].assign(split="")
        rows.loc[tested, "split"] = "test"
        found["coco"]["class"] |= evaluated(work / "coco", rows, by=[way])["class"]
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the indexes in, for the next run"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        finish({"collections": measure(args.data, args.keep or Path(folder))})
