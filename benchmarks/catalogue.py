"""Aspects from a shop's columns: fit on the products outside the sample, and search those inside it.

With a number of labels, that many rows are drawn at random, five times. Every run knows the words for
all of a column's values.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import finish, rounded
from galleries import ASPECTS, as_catalog, as_index, read_collection
from tabulating import markdown_table

from aspect_fsl import default_model
from aspect_fsl.evaluation.baselines import svm_on_labels
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.ranking import among, search_scores

COUNTS, DRAWS = (0, 50, 150, 500, None), 5


def svm(known, labels, meaning, truth):
    """On stock SigLIP. Search is by the product of two pictures' probabilities."""
    shares = svm_on_labels(known, np.array(labels), meaning)
    scores = search_scores(
        lambda query: -shares @ shares[query],
        lambda query: truth == truth[query],
        range(len(truth)),
    )
    return [
        scores["precision_at_10"],
        scores["map"],
        np.mean(np.unique(labels)[shares.argmax(axis=1)] == truth),
    ]


def ours(index, names, truth, **taught):
    index.define("aspect", **taught)
    scores = among(
        index.vectors(names, aspect="aspect"), pd.get_dummies(truth).to_numpy(), len(names)
    )
    filled = index.label("aspect").set_index("file_name").loc[names]
    right = filled.value.to_numpy() == truth
    return [scores["precision_at_10"], scores["map"], right.mean(), filled.confidence.mean()]


def measure(data, folder):
    known, tested = (read_collection(data, "fashion", inside) for inside in (False, True))
    model, catalog = default_model(), as_catalog(data, "fashion", pd.concat([known, tested]))
    index, names = as_index(catalog, model, folder), list(tested.file_name)
    meaning = Stock(TOWER, REVISION).pictures(catalog.sources)
    known_meaning, meaning = meaning[: len(known)], meaning[len(known) :]
    results = defaultdict(dict)
    for column in ASPECTS["fashion"]:
        truth, filled = tested[column].to_numpy(), np.flatnonzero(known[column].notna())
        values = sorted(set(known[column].dropna()))
        plain = among(meaning, pd.get_dummies(truth).to_numpy(), len(truth))
        results[column]["plain"] = {
            "siglip": [plain["precision_at_10"], plain["map"]],
            "chance": [plain["chance"]],
        }
        for count in COUNTS:
            runs, start = defaultdict(list), time.perf_counter()
            for seed in range(DRAWS if count else 1):
                rows = np.random.default_rng(seed).permutation(filled)[:count]
                labels = dict(known.iloc[rows][["file_name", column]].to_numpy())
                runs["ours"].append(ours(index, names, truth, labels=labels, values=values))
                if labels:
                    runs["svm"].append(
                        svm(known_meaning[rows], list(labels.values()), meaning, truth)
                    )
            results[column]["all" if count is None else count] = {
                method: np.mean(each, axis=0) for method, each in runs.items()
            }
            print(f"{column}, {count} labels: {time.perf_counter() - start:.0f} s", flush=True)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        results = measure(parser.parse_args().data, Path(folder))
    rows = [
        [column, count, method, " / ".join(f"{100 * each:.1f}" for each in scores)]
        for column, counts in results.items()
        for count, methods in counts.items()
        for method, scores in methods.items()
    ]
    print(
        markdown_table(
            ["column", "labels", "method", "precision at 10 / MAP / right / confidence"], rows
        )
    )
    kind, colour = (100 * results[column]["all"]["ours"] for column in ASPECTS["fashion"])
    figures = {"type_precision": kind[0], "colour_precision": colour[0], "colour_right": colour[2]}
    finish(rounded(figures | {"shares": results}), range(DRAWS))
