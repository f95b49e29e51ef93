"""Search among a million rows, beside faiss.

Both sides run in this process with the same threads, one query at a time. The rows take 9 GB of disk.
recall.py measures what these searches miss.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import faiss
import numpy as np
import torch
from common import finish, rounded, timed
from large_index import large_index
from recall import searches

from aspect_fsl import Index
from aspect_fsl.stores import store_at

QUERIES = 40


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


def ours(index, rows):
    names, found = [f"{each:07}.jpg" for each in range(rows)], {}
    for kind, asked in searches(index, names, QUERIES, 0).items():
        index.search(**asked[0])
        found[kind] = 1 / mean(timed(index.search, **each)[1] for each in asked)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the indexes in, for the next run"
    )
    args = parser.parse_args()
    faiss.omp_set_num_threads(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        found = ours(
            Index(path := large_index(args.data, args.keep or Path(work), args.rows)), args.rows
        )
        peer = filled(faiss.IndexFlatIP(768), path)
        flat = per_second(peer, peer.reconstruct_n(0, 20))
    figures = {
        "saved_vs_faiss": found["saved"] / flat,
        "open_vs_faiss": min(found["examples"], found["marks"]) / flat,
    }
    figures |= {"rows": args.rows, "ours": found, "faiss_flat": flat}
    finish(rounded(figures), name=f"search_speed_{args.rows}")
