"""How well a hit's `score` tells whether it fits, on collections that the scores were not fitted to.

With --fit it first fits the regressions that ship, on product photos, emoji and cards.
"""

import json
import sys
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import searches
import torch
from bare import bare, side_by_side
from common import finish, rounded
from photos import PHOTOS, arguments
from scipy.optimize import minimize
from scipy.special import expit

from aspect_fsl.aspects import chances
from aspect_fsl.evaluation.stock import PROMPT, Stock
from aspect_fsl.model.bundled import REVISION, TOWER
from aspect_fsl.search import scoring

FITTED_ON = ("fashion", "people-emoji", "set-cards")
QUERIES, TOP = 40, 10
# Added to the logit of a text, since things in scenes are smaller than in the pictures that are fitted to.
# It was chosen with the texts for validation.
LENIENCE = 1.2
# The feature that says how widely a query's distances spread tells collections apart, so it is held back.
SPREAD, CAUTION = 3, 0.02


def every_search(data, work, name, test):
    if name == "pairs":
        index, halves = side_by_side(data, work, test)
        return index, searches.in_pairs(halves, QUERIES)
    index, rows = bare(data, name, work, test)
    if name == "coco":
        return index, searches.in_scenes(data, QUERIES)
    strangers = sorted((data / "materials").rglob("*.[jp][pn]g"))[int(test) :: 7]
    by_picture = searches.by_picture(name, index, rows, strangers, QUERIES)
    return index, (e for some in (searches.by_text(name, rows, test), by_picture) for e in some)


def judged(index, search):
    """The first ten hits and twelve ever later ones, and whether each fits."""
    hits = index.search(**search.asked, top_k=len(index))
    places = np.union1d(np.arange(TOP), np.geomspace(TOP + 1, len(hits), 12).astype(int) - 1)
    hits = [hits[each] for each in places]
    return hits, np.array([each["file_name"] in search.right for each in hits], float)


def regression(features, fits):
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-9
    centre[-1], spread[-1] = 0, 1
    inputs, penalty = (features - centre) / spread, np.ones(len(centre))
    penalty[SPREAD], penalty[-1] = CAUTION * len(fits), 0

    def loss(weights):
        logits = inputs @ weights
        total = np.logaddexp(0, logits).sum() - logits @ fits + penalty @ weights**2
        return total, inputs.T @ (expit(logits) - fits) + 2 * penalty * weights

    bounds = [(0 if place < chances.RISING else None, None) for place in range(len(centre))]
    weights = minimize(loss, np.zeros(len(centre)), jac=True, bounds=bounds).x / spread
    weights[-1] -= weights @ centre
    return weights.round(3).tolist()


def fit(data, work):
    rows, scales, scale_of = defaultdict(list), [], scoring.scale_of
    with patch.object(scoring, "scale_of", lambda *a: scales.append(scale_of(*a)) or scales[-1]):
        for name in (*FITTED_ON, "pairs"):
            index, every = every_search(data, work, name, test=False)
            for search in every:
                scales.clear()
                hits, fits = judged(index, search)
                distances, way = torch.tensor([[e["distance"] for e in hits]]), scales[0].way
                for own in [way, *[chances.OTHER_TEXT] * (way == chances.TEXT)]:
                    features = chances.Scale(own, scales[0].usual).features(distances)[0]
                    # A picture outside an aspect's scope is very far, which says no more than far.
                    rows[own].append((features.clamp(-50, 50).double().numpy(), fits))
    found = {
        way: regression(*map(np.concatenate, zip(*own, strict=True))) for way, own in rows.items()
    }
    found[chances.TEXT][-1] = round(found[chances.TEXT][-1] + LENIENCE, 3)
    lines = (f" {json.dumps(way)}: {found[way]}" for way in sorted(found))
    chances.WEIGHTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    chances.shipped.cache_clear()


def errors(scores, fits, by_rank):
    """The calibration error over ten bins, and Brier scores. `by_rank` is a score that knows only that."""
    bins = (10 * scores).astype(int).clip(max=9)
    return {
        "hits": len(fits),
        "error": np.abs(np.bincount(bins, scores - fits)).sum() / len(fits),
        "brier": np.square(scores - fits).mean(),
        "brier_constant": fits.var(),
        "brier_rank": np.square(by_rank - fits).mean(),
        "fit_above_half": fits[scores >= 0.5].mean(),
        "fit_below_half": fits[scores < 0.5].mean(),
    }


def best_cosine(texts):
    """Stock SigLIP's threshold, chosen with the answers. Its own sigmoid is below 0.5 for most true texts."""
    absent, present = (
        np.array(
            [cosine for (_, kind), own in texts.items() if kind == wanted for _, cosine in own]
        )
        for wanted in ("absent", "present")
    )
    return max(present, key=lambda least: (absent < least).mean() + (present >= least).mean())


def measure(data, work):
    found, texts, stock = defaultdict(list), defaultdict(list), Stock(TOWER, REVISION)
    for name in (*PHOTOS, "coco", "fashion"):
        index, every = every_search(data, work, name, test=True)
        vectors = stock.pictures([index.folder / each["file_name"] for each in index.rows()])
        for search in every:
            if search.kind in ("present", "absent", "nearly"):
                cosine = (vectors @ stock.texts([PROMPT.format(search.asked["text"])])[0]).max()
                gives = bool(index.search(**search.asked, min_score=0.5))
                texts[name, search.kind].append((gives, cosine))
            elif name == "fashion":
                break
            if name != "fashion" and search.kind != "nearly":
                hits, fits = judged(index, search)
                kind = "text" if "query" not in search.asked else search.kind
                found[kind].append(np.array([[e["score"] for e in hits], fits, range(len(fits))]))
    ways = {kind: np.concatenate(own, axis=1) for kind, own in found.items()}
    ways["all"] = np.concatenate(list(ways.values()), axis=1)

    def of(scores, fits, ranks):
        ranks = ranks.astype(int)
        return errors(scores, fits, (np.bincount(ranks, fits) / np.bincount(ranks))[ranks])

    gave, least = defaultdict(dict), best_cosine(texts)
    for (name, kind), own in texts.items():
        gave[kind][name] = [len(own), *(np.array(own) >= [1, least]).sum(axis=0)]
    return rounded({"ways": {kind: of(*own) for kind, own in ways.items()}, "texts": gave})


if __name__ == "__main__":
    is_fitting, sys.argv = "--fit" in sys.argv, [each for each in sys.argv if each != "--fit"]
    args = arguments(__doc__)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        if is_fitting:
            fit(args.data, args.keep or Path(folder))
        finish(measure(args.data, args.keep or Path(folder)))
