"""Teaching by suggested labels on the specialists, beside logistic regression, and how far to trust it.

A round asks for as many labels as the aspect has values. Nobody is told the values beforehand.
"""

import shutil
import sys
import tempfile
import warnings
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from common import finish, rounded
from photos import arguments, bare_index
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from specialists import names_of, specialists_in
from stock_vectors import dinov2, siglip

from aspect_fsl import Index
from aspect_fsl.aspects.fitting import taught_aspect
from aspect_fsl.evaluation.baselines import logistic_regression
from aspect_fsl.search.collection import Collection

ROUNDS, LONGER, DRAWS = (1, 2, 3, 5, 10), (15, 20, 25), 3
PRECISIONS = 0.9, 0.95
# So much of a collection may be labelled, and the rest is tested.
MOST_LABELLED = 0.8


def balanced(right, truth):
    """Each true value counts equally."""
    return np.mean([right[truth == each].mean() for each in np.unique(truth)])


def scored(right, truth, quality):
    found = {"accuracy": balanced(right, truth), "right": right.mean()}
    return found | {
        "expected": quality["expected_accuracy"],
        "interval": quality["expected_interval"],
    }


def judged(index, truth, known):
    """None until the labels have two values."""
    if truth[known].nunique() < 2:
        return None
    quality = index.define("tried", labels=truth[known].to_dict())

    def guesses(precision):
        values = index.label("tried", precision=precision).set_index("file_name").value.drop(known)
        return values, (values == truth[values.index]).to_numpy()

    values, right = guesses(None)
    found = scored(right, truth[values.index].to_numpy(), quality)
    for precision in PRECISIONS:
        values, right = guesses(precision)
        found[str(precision)] = {"accepted": (values != "").mean(), "right": right.mean()}
    return found


def unjudged(truth):
    return {"accuracy": 1 / truth.nunique()}


def suggested(index, truth):
    known, found, size, last = [], {}, truth.nunique(), None
    for turn in range(1, ROUNDS[-1] + 1):
        known = (
            known + index.suggest("tried", count=size) if last else index.suggest(count=turn * size)
        )
        found[turn] = (last := judged(index, truth, known)) or unjudged(truth)
    return {turn: [found[turn]] for turn in ROUNDS}


def at_random(index, truth):
    orders = [list(truth.index[order(truth, draw)]) for draw in range(DRAWS)]
    return {
        turn: [judged(index, truth, e[: turn * truth.nunique()]) or unjudged(truth) for e in orders]
        for turn in ROUNDS
    }


def on_new_pictures(path, truth, vectors):
    """As `fit` does, from so many labels of each value. Half of the other pictures are tested."""
    with Collection.at(path, None).now() as now:
        reader, embeddings = now.reader, now.stored(np.array(now.view.find_all(list(truth.index))))
    values, found = truth.to_numpy(), defaultdict(lambda: defaultdict(list))
    for shots, draw in product((1, 5), range(DRAWS)):
        known = truth.reset_index(drop=True)[order(truth, draw)].groupby(values[order(truth, draw)])
        known = known.head(shots).index.to_numpy()
        more, tested = np.array_split([e for e in order(truth, draw) if e not in known], 2)
        for method, others in (("fit", more[:0]), ("fit, unlabelled", more)):
            labels = [*values[known], *[None] * len(others)]
            aspect = taught_aspect(reader, embeddings[np.r_[known, others]], labels, "tried")
            guesses = aspect.sorting.predictions(reader.parts(embeddings[tested]))
            right = np.array([each["label"] for each in guesses]) == values[tested]
            found[method][shots].append(scored(right, values[tested], aspect.record["quality"]))
        for kind, own in vectors.items():
            right = logistic_regression(own, known, values[known])[0][tested] == values[tested]
            found[f"fit, {kind}"][shots].append({"accuracy": balanced(right, values[tested])})
    return found


def order(truth, draw):
    return np.random.default_rng(draw).permutation(len(truth))


def regression(vectors, truth, asks):
    """As `baselines.logistic_regression`. If it `asks`, it takes the pictures of the least margin next."""
    inputs, values, size = (
        normalize(vectors - vectors.mean(axis=0)),
        truth.to_numpy(),
        truth.nunique(),
    )
    turns = [e for e in ROUNDS + LONGER if e in ROUNDS or e * size <= MOST_LABELLED * len(truth)]
    found = {turn: [] for turn in turns}
    for draw in range(DRAWS):
        queue = order(truth, draw)
        for turn in range(1, turns[-1] + 1) if asks else turns:
            known, rest = np.split(queue, [turn * size])
            score = unjudged(truth)
            if len(set(values[known])) > 1:
                fitted = LogisticRegression(C=10, max_iter=1000).fit(inputs[known], values[known])
                right = fitted.predict(inputs[rest]) == values[rest]
                score = {"accuracy": balanced(right, values[rest])}
                if asks:
                    shares = np.sort(fitted.predict_proba(inputs[rest]), axis=1)
                    queue = np.r_[known, rest[(shares[:, -1] - shares[:, -2]).argsort()]]
            found.get(turn, []).append(score)
    return found


def measure(data, name, work):
    path, rows = bare_index(data, name, work)
    files = [data / name / each for each in rows.file_name]
    vectors, found = {"SigLIP 2": siglip(files), "DINOv2": dinov2(files)}, {}
    with tempfile.TemporaryDirectory() as folder:
        index = Index(shutil.copytree(path, Path(folder, "index")))
        for column in names_of(data, name):
            truth = rows.set_index("file_name")[column].astype(str)
            methods = {"suggested": suggested(index, truth), "random": at_random(index, truth)}
            methods |= on_new_pictures(path, truth, vectors)
            for kind, own in vectors.items():
                methods[kind] = regression(own, truth, asks=False)
                methods[f"{kind}, asking"] = regression(own, truth, asks=True)
            found[column] = {"chance": round(1 / truth.nunique(), 3)} | summarised(methods)
    print(name, file=sys.stderr)
    return found


def summarised(methods):
    """Means over the draws. Those with one value among their labels count only in the accuracy."""

    def summary(draws):
        found = {"accuracy": np.mean([each["accuracy"] for each in draws])}
        if own := [each for each in draws if "expected" in each]:
            found["error"] = np.mean([abs(e["expected"] - e["right"]) for e in own])
            found["inside"] = np.mean(
                [e["interval"][0] <= e["right"] <= e["interval"][1] for e in own]
            )
            found["width"] = np.mean([np.ptp(e["interval"]) for e in own])
            for key in own[0].keys() & map(str, PRECISIONS):
                found[f"accepted at {key}"] = np.mean([e[key]["accepted"] for e in own])
                found[f"right at {key}"] = np.mean([e[key]["right"] for e in own])
        return found

    return rounded(
        {name: {turn: summary(e) for turn, e in own.items()} for name, own in methods.items()}
    )


if __name__ == "__main__":
    args = arguments(__doc__)
    warnings.simplefilter("ignore")
    data = args.data / "specialists"
    with tempfile.TemporaryDirectory() as folder:
        found = {
            name: measure(data, name, args.keep or Path(folder)) for name in specialists_in(data)
        }
    finish({"collections": found}, seeds=range(DRAWS))
