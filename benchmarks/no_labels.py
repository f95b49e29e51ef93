"""The default model with no labels: search by examples, by a word and by marks, and two candidates.

The galleries are the files listed in DATA/samples. A query is a picture of its gallery, and is left out
of its hits with the examples and the marked pictures. A hit is right if it has the query's value.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from common import COLLECTIONS, finish, from_report, rounded
from galleries import ASPECTS, as_catalog, as_index, example_sets, read_collection
from tabulating import markdown_table

from aspect_fsl import default_model, evaluate_model
from aspect_fsl.encoding.features import embed_features, encode
from aspect_fsl.evaluation.baselines import average_vector, best_cost, svm_on_marks
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.model.default import light_model
from aspect_fsl.model.reading import from_examples
from aspect_fsl.ranking import TOP, ranking_scores

TASKS, NAMED, MARKED_QUERIES = 150, 30, 60
WORDS = {"articleType": "kind", "baseColour": "colour", "number": "count"}
WORDS |= {name: name for name in ("colour", "shape", "style")}


class Collection:
    def __init__(self, data, name, folder, model, light):
        self.catalog = as_catalog(data, name, read_collection(data, name, in_sample=True))
        self.index = as_index(self.catalog, model, folder)
        self.places = {name: place for place, name in enumerate(self.catalog.file_names)}
        self.stock = Stock(TOWER, REVISION).pictures(self.catalog.sources)
        self.light, self.embeddings = light, embed_features(light, encode(light, self.catalog))

    def names(self, ids):
        return [self.catalog.file_names[id] for id in ids]

    def ours(self, query, top_k=None, **asked):
        hits = self.index.search(*self.names([query]), top_k=top_k or len(self.places), **asked)
        return np.array([self.places[hit["file_name"]] for hit in hits])

    def by_light(self, query, examples=()):
        parts = self.light.parts(self.embeddings)[None]
        aspect = from_examples(self.light, self.embeddings[list(examples)])
        return aspect.distances(parts[:, [query]], parts)[0].argsort().numpy()

    def by_qdrant(self, liked, disliked=()):
        return average_vector(self.stock, list(liked), list(disliked)).argsort()

    def by_examples(self, aspect, rng):
        values, found, read = self.catalog.table[aspect].to_numpy(), defaultdict(list), Counter()
        for number, examples in enumerate(example_sets(self.catalog.table, aspect, TASKS, rng)):
            query = rng.choice(np.setdiff1d(np.arange(len(values)), examples))
            orders = {
                "chance": rng.permutation(len(values)),
                "light_plain": self.by_light(query),
                "siglip_plain": self.by_qdrant([query]),
                "qdrant": self.by_qdrant([query], examples),
                "light_examples": self.by_light(query, examples),
                "plain": self.ours(query),
                "examples": self.ours(query, examples=self.names(examples)),
            }
            if aspect in WORDS:
                orders["word"] = self.ours(query, aspect=WORDS[aspect])
            if number < NAMED:
                read[self.index.read_aspect(self.names(examples)) or "no word"] += 1
            for method, order in orders.items():
                kept = order[~np.isin(order, [query, *examples])]
                found[method].append(ranking_scores(values[kept] == values[query]))
        scores = {method: 100 * np.mean(each, axis=0) for method, each in found.items()}
        return scores, dict(read.most_common(3))

    def by_marks(self, aspect, rng):
        """Mark the top ten truthfully, search again, and mark the next ten."""
        values = self.catalog.table[aspect].to_numpy()
        queries = rng.permutation(len(values))

        def third_ten(query, method):
            right, marked = values == values[query], np.zeros(0, int)
            for _ in range(3):
                order = method(query, marked[right[marked]], marked[~right[marked]])
                marked = np.append(marked, order[~np.isin(order, [query, *marked])][:TOP])
            return right[marked[-TOP:]].mean()

        def svm(cost):
            return lambda query, liked, disliked: svm_on_marks(
                self.stock, cost, [query, *liked], disliked
            ).argsort()

        cost = best_cost(lambda cost: sum(third_ten(each, svm(cost)) for each in queries[-20:]))
        methods = {
            "chance": lambda *_: rng.permutation(len(values)),
            "light_plain": lambda query, *_: self.by_light(query),
            "siglip_plain": lambda query, *_: self.by_qdrant([query]),
            "qdrant": lambda query, liked, disliked: self.by_qdrant([query, *liked], disliked),
            "svm": svm(cost),
            "marks": lambda query, liked, disliked: self.ours(
                query, TOP + 1, like=self.names(liked), dislike=self.names(disliked)
            ),
        }
        return {
            name: 100 * np.mean([third_ten(query, method) for query in queries[:MARKED_QUERIES]])
            for name, method in methods.items()
        }


def measure(data):
    model, light = default_model(), light_model()
    examples, read, marks, matching = {}, {}, {}, {}
    for name, aspects in ASPECTS.items():
        with tempfile.TemporaryDirectory() as folder:
            collection = Collection(data, name, Path(folder), model, light)
            rng = np.random.default_rng(0)
            for aspect in aspects:
                key = f"{name} {aspect}"
                examples[key], read[key] = collection.by_examples(aspect, rng)
                marks[key] = collection.by_marks(aspect, rng)
                print(key, rounded(examples[key]), read[key], rounded(marks[key]), file=sys.stderr)
        if name in COLLECTIONS:
            matching[name] = {
                title: from_report(evaluate_model(each, collection.catalog, aspects=aspects))
                for title, each in {"default": model, "light": light}.items()
            }
    for scores in (examples, marks):
        shared = [method for method in next(iter(scores.values())) if method != "word"]
        scores["mean"] = {
            key: np.mean([each[key] for each in scores.values()], axis=0) for key in shared
        }
    return examples, read, marks, matching


def show(scores):
    methods = list(next(iter(scores.values())))
    rows = [
        [
            name,
            *(" / ".join(f"{one:.1f}" for one in np.ravel(each.get(key, []))) for key in methods),
        ]
        for name, each in scores.items()
    ]
    print(markdown_table(["", *methods], rows), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    with torch.no_grad():
        examples, read, marks, matching = measure(parser.parse_args().data)
    show(examples)
    show(marks)
    figures = {
        "examples_map": examples["mean"]["examples"][1],
        "colour_by_examples": examples["fashion baseColour"]["examples"][0],
        "colour_by_word": examples["fashion baseColour"]["word"][0],
        "after_marks": marks["mean"]["marks"],
        "matching": matching,
        "examples": examples,
        "marks": marks,
    }
    finish(rounded(figures) | {"read_as": read})
