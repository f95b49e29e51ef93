"""The colour of a part, among pictures of two products side by side.

A query is one half of a picture. A hit is right if either half is that kind of product in that colour.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import finish
from galleries import read_collection
from PIL import Image
from samples import write_pairs

from aspect_fsl import build_index
from aspect_fsl.evaluation.index_report import summary
from aspect_fsl.evaluation.stock import PROMPT, Stock
from aspect_fsl.evaluation.trials import Trial
from aspect_fsl.model.bundled import REVISION, TOWER

QUERIES = 100


def measure(data, folder, output):
    halves = write_pairs(data, read_collection(data, "fashion", in_sample=True), folder)
    names, stock = list(halves.file_name.unique()), Stock(TOWER, REVISION)
    index, vectors = build_index(folder, output), stock.pictures([folder / each for each in names])
    colours = sorted({each.lower() for each in halves.colour})

    def ours(query, **asked):
        hits = index.search(query.file_name, aspect="colour", top_k=len(names), **asked)
        return np.argsort([hit["file_name"] for hit in hits])

    def by_stock(query):
        """As a crop, and by the words for the crop's likeliest colour and its kind."""
        picture = Image.open(folder / query.file_name)
        crop = stock.picture(picture.crop(np.multiply(query.box, picture.size * 2).tolist()))
        kind = query.part.removeprefix("a ")
        words = stock.texts([PROMPT.format(f"{each} {kind}") for each in colours])
        return {"stock": -vectors @ crop, "zero-shot": -vectors @ words[(words @ crop).argmax()]}

    trials = {"whole": [], "box": [], "focus": []}
    for query in halves.head(QUERIES).itertuples():
        same = (halves.part == query.part) & (halves.colour == query.colour)
        right, theirs = np.isin(names, halves.file_name[same]), by_stock(query)
        ways = {"whole": {}, "box": {"box": query.box}, "focus": {"focus": query.part}}
        for way, asked in ways.items():
            distances = {"ours": ours(query, **asked)} | theirs
            trials[way].append(Trial(right, np.array(names) != query.file_name, distances))
    return {way: summary(each) for way, each in trials.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    with tempfile.TemporaryDirectory() as work:
        finish(
            {"ways": measure(parser.parse_args().data, Path(work, "pairs"), Path(work, "index"))}
        )
