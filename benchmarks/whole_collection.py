"""`neighbours` beside faiss's all-pairs, and the time and memory of it and `duplicates` as an index grows.

The indexes are made by perturbing the fashion sample's embeddings. A million rows take 8 GB of disk.
They have no files, so `duplicates` compares no pixels here; duplicates.py times that.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import faiss
import numpy as np
import torch
from common import finish, rounded, timed
from large_index import large_index
from photos import arguments
from search_speed import filled

from aspect_fsl import Index
from aspect_fsl.search.asking import Query
from aspect_fsl.search.collection import Collection
from aspect_fsl.search.respects import told

SMALL, LARGE, QUERIES, TOP = 100_000, 1_000_000, 500, 10
WAYS = {
    "colour": {"aspect": "colour"},
    "kind": {"aspect": "kind"},
    "plain": {},
    "one_per": {"aspect": "colour", "one_per": "shelf"},
    "filtered": {"aspect": "colour", "where": {"shelf": "7"}},
}


def recall(path, table, aspect=None, one_per=None, where=None):
    """Against measuring every picture. A picture's name is its number, and its shelf the last two digits."""
    asked = np.arange(0, SMALL, SMALL // QUERIES)
    with Collection.at(path, None).now() as now:
        points = told(now, Query(None, aspect=aspect)).points
        own = torch.from_numpy(now.view.apply(now.work(points), asked))
        work = now.work(lambda parts: torch.cdist(points(parts) - own[0], own - own[0]))
        distances = now.view.apply(work, np.arange(SMALL)).T
    shelves, shares = np.arange(SMALL) % 100, []
    for query, gaps in zip(asked, distances, strict=True):
        order = gaps.argsort()
        order = order[(order != query) & (shelves[order] == int(where["shelf"]) if where else True)]
        if one_per:
            order = order[shelves[order] != shelves[query]]
            order = order[np.sort(np.unique(shelves[order], return_index=True)[1])]
        found = table.neighbour[TOP * query : TOP * query + TOP]
        shares.append(len(set(found) & {f"{each:07}.jpg" for each in order[:TOP]}) / TOP)
    return np.mean(shares)


def beside_faiss(path):
    """Each way starts from a newly opened index. faiss's time is ten times that of a tenth of the queries."""
    flat, found = filled(faiss.IndexFlatIP(768), path), {}
    _, seconds = timed(flat.search, flat.reconstruct_n(0, SMALL // 10), TOP + 1)
    found["faiss"] = {"seconds": 10 * seconds, "recall": 1}
    for way, asked in WAYS.items():
        table, seconds = timed(lambda **options: Index(path).neighbours(**options), **asked)
        found[way] = {"seconds": seconds, "recall": recall(path, table, **asked)}
        print(way, found, file=sys.stderr, flush=True)
    return found


def command(*words):
    """Its time leaves out the imports, which would flatter the growth."""
    code = "import sys, time, aspect_fsl.search.served; from aspect_fsl_cli.main import app, run; "
    code += "start = time.perf_counter(); assert not run(app, sys.argv[1:]); "
    code += "print(time.perf_counter() - start)"
    child = subprocess.Popen([sys.executable, "-c", code, *map(str, words)], stdout=subprocess.PIPE)
    seconds = float(child.stdout.read().split()[-1])
    return {"seconds": seconds, "peak_gb": os.wait4(child.pid, 0)[2].ru_maxrss / 1e6}


if __name__ == "__main__":
    args, growth = arguments(__doc__), {}
    faiss.omp_set_num_threads(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        paths = {
            count: large_index(args.data, args.keep or Path(folder), count)
            for count in (SMALL, LARGE)
        }
        output = "--output", Path(folder, "found.parquet")
        for name, flags in {"neighbours": ["--aspect", "colour"], "duplicates": []}.items():
            growth[name] = {e: command(name, paths[e], *flags, *output) for e in paths}
            print(growth, file=sys.stderr, flush=True)
        ways = beside_faiss(paths[SMALL])
    finish(rounded({"ways": ways, "growth": growth}))
