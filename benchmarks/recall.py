"""How many of the exact ten hits a large collection's search finds, for 100 queries of each kind.

The real rows are of 16,591 different pictures, encoded at 96 px to save time. The drawn rows are
independent draws from Gaussians that are fitted to those, so none lies between others or beside a real one.
$POSTGRES_BIN names the programs of a PostgreSQL with pgvector.
"""

import argparse
import sys
import tempfile
from itertools import chain
from pathlib import Path
from statistics import mean

import faiss
import numpy as np
import torch
from common import finish, rounded, timed
from large_index import COLOURS, index_of_rows
from sklearn.cluster import KMeans
from torch.nn import functional as F

from aspect_fsl import build_index
from aspect_fsl.search.asking import Query
from aspect_fsl.search.build import copy_index
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.plan import planned
from aspect_fsl.search.query import prepare
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import REMOVED, Batch

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import postgres

COLLECTIONS = "fashion actions coco grocery pacs set-cards people-emoji omniglot-background".split()  # noqa: SIM905
QUERIES, GAUSSIANS, RANK = 100, 16, 1000
TEXTS = """a white t-shirt, brown boots, a floral top, a leather wallet, blue jeans, a baseball cap, a horse,
someone drinking, a pizza, a train, a painting of a dog, red apples, a tub of yoghurt, three purple diamonds,
a smiling nurse, a handwritten letter, children running, a bottle of perfume, a kitchen, a lighthouse"""
TEXTS = TEXTS.replace("\n", " ").split(", ")
FILTER = {"shelf": {"max": 9}}


def real_rows(data, work):
    """The model, the embeddings, and each one's collection."""
    (folder := work / "every/pictures").mkdir(parents=True, exist_ok=True)
    for name in (each for each in COLLECTIONS if not (folder / each).exists()):
        (folder / name).symlink_to((data / name).resolve())
    index = build_index(folder, place := work / "every/index", image_size=96, regions=False)
    with store_at(place).view() as view:
        pictures = {each.hash: each for each in view.pictures(view.select())}.values()
        rows = view.embeddings(np.array([each.id for each in pictures]))
    return index.model, rows, np.array([each.name.partition("/")[0] for each in pictures])


def drawn_rows(real, sources, count, meaning, seed):
    """Each collection gives its share, from some centres and the covariance round them."""
    rng, found = torch.Generator().manual_seed(seed), []
    for name in COLLECTIONS:
        own = torch.from_numpy(real[sources == name]).float()
        fit = KMeans(GAUSSIANS, n_init=1, random_state=seed).fit(own[:, -meaning:])
        piles = torch.from_numpy(fit.labels_).long()
        centres = torch.stack([own[piles == each].mean(dim=0) for each in range(GAUSSIANS)])
        spread = (own - centres[piles])[torch.randperm(len(own), generator=rng)[:RANK]]
        chosen = piles[torch.randint(len(own), (count * len(own) // len(real) + 1,), generator=rng)]
        noise = torch.randn(len(chosen), len(spread), generator=rng) / len(spread) ** 0.5
        rows = centres[chosen] + noise @ spread
        rows[:, -meaning:] = F.normalize(rows[:, -meaning:])
        found.append(rows.half().numpy())
    return np.concatenate(found)[:count]


def searches(index, names, count, seed):
    """Examples are four pictures alike in colour or in kind, and groups four pairs that are.

    Marks are three likes and three dislikes, or ten of each. The texts have been encoded before.
    """
    rng, kept, found = np.random.default_rng(seed), set(names), {}

    def near(picture, aspect, most, count):
        hits = [e["file_name"] for e in index.search(picture, aspect=aspect, top_k=most)[1:]]
        hits = [each for each in hits if each in kept]
        return [*hits[:: max(1, len(hits) // count)], *map(str, rng.choice(names, count))][:count]

    for number in range(count):
        picture, *others = map(str, rng.choice(names, 11, replace=False))
        query, aspect = {"query": picture}, ("kind", "hue")[number % 2]
        likes = [each for each in near(picture, "hue", 100, 11) if each not in others]
        index.search(text=(text := TEXTS[number % len(TEXTS)]))
        groups = [[each, *near(each, aspect, 20, 2)[1:]] for each in others[:4]]
        own = {
            "saved": query | {"aspect": "hue"},
            "plain": query,
            "text": {"query": None, "text": text},
            "examples": query | {"examples": near(others[0], aspect, 300, 4)},
            "groups": query
            | {"groups": groups if len({*chain(*groups)}) == 8 else [others[:2], others[2:4]]},
            "marks": query | {"like": likes[::4], "dislike": others[:3]},
            "twenty_marks": query | {"like": likes[:10], "dislike": others},
        }
        for kind, asked in own.items():
            found.setdefault(kind, []).append(asked)
    return found


def exact_distances(path, kinds):
    """Of `exact=True`, (searches, ids), in one pass that works out what searches share only once."""

    def measure(parts):
        return torch.stack([plan.distances(parts) for plan in plans], dim=2)

    with Collection.at(path, None).now() as now:
        plans = [planned(now, Query(**each)) for each in chain(*kinds.values())]
        return now.view.apply(now.work(measure), np.arange(now.settings.next_id)).T


def measured(index, kinds, distances, passing, where=None):
    found, each_search = {}, iter(distances)
    for kind, asked in kinds.items():
        index.search(**asked[0], where=where)
        times, shares = [], []
        for each, own in zip(asked, each_search, strict=False):
            hits, seconds = timed(index.search, **each, where=where)
            marked = [int(name[:-4]) for name in (*each.get("like", ()), *each.get("dislike", ()))]
            # A hit that ties with the tenth is as right.
            tenth = np.sort(own[np.setdiff1d(passing, marked)])[9]
            shares.append(sum(own[int(hit["file_name"][:-4])] <= tenth for hit in hits) / 10)
            times.append(seconds)
        found[kind] = {"per_second": 1 / mean(times), "recall": mean(shares)}
    print(rounded(found), file=sys.stderr, flush=True)
    return found


def remove(path, ids):
    """As `remove` does one by one, for as long as the sample is not drawn anew."""

    def batch(view):
        changed = (each._replace(present=False, stamp=REMOVED) for each in view.pictures(ids))
        return Batch(view.settings, list(changed))

    store_at(path).append(batch)


def hnsw(rows):
    """faiss on SigLIP's own numbers, which serves one fixed similarity."""
    rows = np.ascontiguousarray(rows[:, -768:], np.float32)
    flat, graph = faiss.IndexFlatIP(768), faiss.IndexHNSWFlat(768, 16, faiss.METRIC_INNER_PRODUCT)
    flat.add(rows)
    graph.add(rows)
    queries, graph.hnsw.efSearch = rows[:: len(rows) // QUERIES][:QUERIES], 64
    found, seconds = timed(lambda: [graph.search(each[None], 10)[1][0] for each in queries])
    pairs = zip(flat.search(queries, 10)[1], found, strict=True)
    return {
        "per_second": QUERIES / seconds,
        "recall": mean(len({*a} & {*b}) / 10 for a, b in pairs),
    }


def derived_kb(path, rows):
    return sum(each.stat().st_size for each in path.glob("derived-*")) / rows / 1000


def recalls(model, rows, path, seed, in_postgres):
    """The removed third is the last, which takes whole collections out, and leaves the sample unfit."""
    index, ids = index_of_rows([rows], model, path, len(rows)), np.arange(len(rows))
    codes = {
        "seconds": timed(prepare, Collection.at(path, None))[1],
        "kb": derived_kb(path, len(rows)),
    }
    index.define("hue", values=COLOURS)
    codes["kb_with_an_aspect"] = derived_kb(path, len(rows))
    stay, go = np.split(ids, [2 * len(ids) // 3])
    kinds = searches(index, [f"{id:07}.jpg" for id in stay], QUERIES, seed)
    distances = exact_distances(path, kinds)
    found = {
        "rows": len(rows),
        "codes": codes,
        "faiss": hnsw(rows),
        "folder": measured(index, kinds, distances, ids),
    }
    if in_postgres:
        with postgres() as server:
            copy = copy_index(str(path), server.url)
            found["postgres"] = measured(copy, kinds, distances, ids)
            found["postgres_filtered"] = measured(
                copy, kinds, distances, ids[ids % 100 < 10], FILTER
            )
    remove(path, go)
    return found | {"after_removals": measured(index, kinds, distances, stay)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="settings were chosen with 1")
    parser.add_argument("--keep", type=Path, help="a folder to keep the encoded pictures in")
    args = parser.parse_args()
    faiss.omp_set_num_threads(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        model, real, sources = real_rows(args.data, args.keep or Path(work))
        drawn = drawn_rows(real, sources, args.rows, model.head.meaning, args.seed)
        figures = {
            name: recalls(model, rows, Path(work, name), args.seed, name == "drawn")
            for name, rows in {"real": real, "drawn": drawn}.items()
        }
    finish(rounded(figures), [args.seed])
