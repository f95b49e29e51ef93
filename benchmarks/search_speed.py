"""Search beside faiss, and recall in both stores.

Both sides of each ratio run in this process with the same threads, one query at a time. Recall is against
our exact scan. A million rows take 8 GB of disk.
$POSTGRES_BIN names the programs of a PostgreSQL with pgvector.
"""

import argparse
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path
from statistics import mean, median
from unittest.mock import patch

import faiss
import numpy as np
import torch
from common import finish, rounded
from large_index import large_index

from aspect_fsl import default_model
from aspect_fsl.aspects.marks import Traits
from aspect_fsl.search.asking import Query
from aspect_fsl.search.build import copy_index
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.filters import as_filter
from aspect_fsl.search.plan import planned
from aspect_fsl.stores import store_at

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import postgres

QUERIES = 10
FILTER = {"shelf": "7"}


def searches(index, seed=0):
    """Examples are four pictures alike in colour or in kind. Marks are three likes and three dislikes."""
    rng = np.random.default_rng(seed)
    names = [f"{each:07}.jpg" for each in range(min(len(index), 1000))]
    found = {"saved": [], "examples": [], "marks": []}
    for number in range(QUERIES):
        picture, *others = map(str, rng.choice(names, 7, replace=False))
        near = index.search(others[0], aspect=("kind", "hue")[number % 2], top_k=300, where=FILTER)
        examples = [hit["file_name"] for hit in near[:: len(near) // 4][:4]]
        liked = [hit["file_name"] for hit in index.search(picture, aspect="hue", top_k=100)[1::33]]
        found["saved"].append({"query": picture, "aspect": "hue"})
        found["examples"].append({"query": picture, "examples": examples})
        found["marks"].append({"query": picture, "like": liked, "dislike": others[3:]})
    return found


def exact_hits(path, kinds, where=None):
    """The hits of `exact=True` for several searches, in one pass that works out the traits once."""
    queries, traits, last = [Query(**each) for each in chain(*kinds.values())], Traits.__call__, {}

    def shared(self, parts):
        if last.get("parts") is not parts:
            last.update(parts=parts, traits=traits(self, parts))
        return last["traits"]

    with Collection.at(path, None).now() as now, patch.object(Traits, "__call__", shared):
        made = [planned(now, each) for each in queries]
        work = now.work(lambda parts: torch.stack([plan.distances(parts) for plan in made], dim=2))
        ids, distances = now.view.scan(work, as_filter(now, where))
        best = [now.view.pictures(ids[each.argsort()[:20]]) for each in distances.T]
    return [
        [hit.name for hit in hits if hit.name not in each.marks][:10]
        for hits, each in zip(best, queries, strict=True)
    ]


def measured(index, kinds, truth, where=None):
    found, truth = {}, iter(truth)
    for kind, asked in kinds.items():
        index.search(**asked[0], where=where)
        times, shares = [], []
        for each in asked:
            start = time.perf_counter()
            hits = index.search(**each, where=where)
            times.append(time.perf_counter() - start)
            shares.append(len({hit["file_name"] for hit in hits} & set(next(truth))) / 10)
        found[kind] = {"per_second": 1 / mean(times), "recall": mean(shares)}
    print(rounded(found), file=sys.stderr, flush=True)
    return found


def filled(peer, path):
    with store_at(path).view() as view:
        for part in np.array_split(view.select(), len(view) // 20_000 + 1):
            peer.add(view.embeddings(part)[:, -peer.d :].astype(np.float32))
    return peer


def per_second(peer, queries):
    times = []
    for each in queries:
        start = time.perf_counter()
        peer.search(each[None], 10)
        times.append(time.perf_counter() - start)
    return 1 / median(times)


def embedded(index, path):
    kinds = searches(index)
    ours = measured(index, kinds, exact_hits(path, kinds))
    flat = filled(faiss.IndexFlatIP(768), path)
    return ours, per_second(flat, flat.reconstruct_n(0, 20))


def hnsw(path):
    flat, graph = (
        filled(each, path)
        for each in (
            faiss.IndexFlatIP(768),
            faiss.IndexHNSWFlat(768, 16, faiss.METRIC_INNER_PRODUCT),
        )
    )
    queries, graph.hnsw.efSearch = flat.reconstruct_n(0, 100), 64
    pairs = zip(flat.search(queries, 10)[1], graph.search(queries, 10)[1], strict=True)
    return {
        "per_second": per_second(graph, queries),
        "recall": mean(len(set(a) & set(b)) / 10 for a, b in pairs),
    }


def in_postgres(index, path):
    kinds, found = searches(index), {}
    with postgres() as server:
        copy = copy_index(str(path), server.url)
        for name, where in {"all": None, "filtered": FILTER}.items():
            found[name] = measured(copy, kinds, exact_hits(path, kinds, where), where)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument(
        "--rows", type=int, default=1_000_000, help="PostgreSQL and HNSW get a tenth"
    )
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the indexes in, for the next run"
    )
    args, model = parser.parse_args(), default_model()
    faiss.omp_set_num_threads(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        large, small = (
            (args.keep or Path(work)) / str(rows) for rows in (args.rows, args.rows // 10)
        )
        ours, flat = embedded(large_index(args.data, model, large, args.rows), large)
        index = large_index(args.data, model, small, args.rows // 10)
        database = in_postgres(index, small)
        graph = hnsw(small)
    opened = [ours["examples"], ours["marks"]]
    figures = {
        "saved_vs_faiss": ours["saved"]["per_second"] / flat,
        "open_vs_faiss": min(each["per_second"] for each in opened) / flat,
        "recall": min(ours["saved"]["recall"], mean(each["recall"] for each in opened)),
        "postgres_recall": min(
            mean(each["recall"] for each in kinds.values()) for kinds in database.values()
        ),
    }
    details = {
        "rows": args.rows,
        "ours": ours,
        "faiss_flat": flat,
        "faiss_hnsw": graph,
        "postgres": database,
    }
    finish(rounded(figures | details))
