"""What is found with nothing shown: a collection's aspects, and the pictures that one applies to.

It also times discovery, and the reading of examples.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from common import finish, rounded
from large_index import index_around
from photos import EIGHT, arguments, bare_index, is_test
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score, silhouette_score

from aspect_fsl import Index
from aspect_fsl.evaluation.stock import Stock
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.search.collection import Collection

COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 40)
# The shop's `subCategory`. Underwear and nightwear may have a neckline or not, and are left out.
TOPS, EITHER = (
    ["Topwear"],
    ["Innerwear", "Loungewear and Nightwear", "Dress", "Apparel Set", "Saree"],
)
NECKLINES = ["round neck", "v-neck", "collar", "hooded", "turtleneck"]
BREEDS = ["St Bernard", "beagle", "poodle", "labrador", "terrier", "husky"]
LARGE, LARGE_QUERIES = 100_000, 4


def values_of(index, name, rows):
    return index.label(name).set_index("file_name").value[rows.file_name].to_numpy()


def discovery(data, name, index, rows, columns):
    """For each column, the mutual information of the best of the aspects that are offered."""
    offered = {each["name"]: values_of(index, each["name"], rows) for each in index.discover()}
    vectors = Stock(TOWER, REVISION).pictures([data / name / each for each in rows.file_name])

    def clusters(count):
        return KMeans(count, n_init=3, random_state=0).fit_predict(vectors)

    found, unaided = (
        {},
        max(map(clusters, COUNTS), key=lambda each: silhouette_score(vectors, each)),
    )
    for column in columns:
        truth = rows[column].to_numpy()
        kept = is_test(name, rows).to_numpy() & (truth != "")

        def score(labels, truth=truth, kept=kept):
            return 100 * normalized_mutual_info_score(truth[kept], labels[kept])

        best = max(offered, key=lambda each: score(offered[each]), default="")
        ours = offered.get(best, np.zeros(len(rows)))
        found[column] = {
            "chance": score(np.random.default_rng(0).permutation(ours)),
            "k_means": score(unaided),
            "k_means_told": score(clusters(len(set(truth[kept])))),
            "ours": score(ours),
            "values": len(set(ours)),
            "true_values": len(set(truth[kept])),
        }
        found[column] = rounded(found[column]) | {"as": best}
    return {"offered": list(offered), "columns": found}


def scope(index, rows, has, lacks, **definition):
    """The shares of the pictures that have the aspect and get a label, and that lack it and get none."""
    index.define("tried", **definition)
    labelled = values_of(index, "tried", rows) != ""
    index.forget("tried")
    return rounded({"has": 100 * labelled[has].mean(), "lacks": 100 - 100 * labelled[lacks].mean()})


def scopes(indexes):
    (shop, products), (pacs, pictures) = indexes["fashion"], indexes["pacs"]
    kinds, dogs, test = products.subCategory, pictures.object == "dog", is_test("pacs", pictures)
    tops = shop, products, kinds.isin(TOPS), ~kinds.isin(TOPS + EITHER)
    return {
        "neckline, by its name": scope(*tops, aspect="neckline"),
        "five typed necklines": scope(*tops, values=NECKLINES),
        'those, with `applies_to="a top"`': scope(*tops, values=NECKLINES, applies_to="a top"),
        "breed on `pacs`, by its name": scope(
            pacs, pictures, dogs & test, ~dogs & test, aspect="breed"
        ),
        "six typed breeds": scope(pacs, pictures, dogs & test, ~dogs & test, values=BREEDS),
    }


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def reading(path, rows):
    """A search by four examples: the first after one by plain similarity, and the median of the next."""
    shown = np.random.default_rng(0).choice(rows.file_name, (31, 5)).tolist()

    (index := Index(path)).search(shown[0][0])
    first, *rest = (seconds(lambda e=each: index.search(e[0], e[1:])) for each in shown)
    return rounded({"first_ms": 1000 * first, "next_ms": 1000 * median(rest)})


def in_large(path, folder):
    """On perturbed copies of a collection's embeddings: the whole of `describe`, and some searches."""
    with Collection.at(path, None).now() as now:
        index = index_around(now.stored(now.view.select()), now.model, folder, LARGE)
    words = [sys.executable, "-m", "aspect_fsl_cli", "describe", folder]
    described = seconds(lambda: subprocess.run(words, check=True, stdout=sys.stderr))
    rng, found = np.random.default_rng(0), defaultdict(list)
    for query in (f"{each:07}.jpg" for each in rng.integers(LARGE, size=LARGE_QUERIES)):
        near = [hit["file_name"] for hit in index.search(query, aspect="flavour", top_k=500)]
        far = [f"{each:07}.jpg" for each in rng.integers(LARGE, size=10)]
        beside = [
            index.search(each, aspect="flavour", top_k=500)[-1]["file_name"] for each in far[:4]
        ]
        ways = {
            "a name": {"aspect": "flavour"},
            "groups": {"groups": list(zip(far, beside, strict=False))},
            "marks": {"like": near[-10:], "dislike": far},
        }
        for way, asked in ways.items():
            exact, hits = index.search(query, **asked, exact=True), index.search(query, **asked)
            recall = np.mean([hit["distance"] <= exact[-1]["distance"] + 1e-6 for hit in hits])
            found[way].append((1000 * seconds(partial(index.search, query, **asked)), recall))
    return rounded(
        {"describe_seconds": described} | {k: np.mean(e, axis=0) for k, e in found.items()}
    )


if __name__ == "__main__":
    args = arguments(__doc__)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        places = {name: bare_index(args.data, name, args.keep or Path(folder)) for name in EIGHT}
        indexes = {name: (Index(path), rows) for name, (path, rows) in places.items()}
        figures = {
            "discovery": {
                name: discovery(args.data, name, *each, EIGHT[name])
                for name, each in indexes.items()
            },
            "scopes": scopes(indexes),
            "reading": reading(*places["actions"]),
            "large": in_large(places["grocery"][0], Path(folder, "large")),
        }
    finish(figures)
