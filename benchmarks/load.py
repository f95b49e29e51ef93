"""The service under 32 clients and a writer, its memory, and what adding a picture costs.

Of twenty searches, fourteen are in a saved aspect: two of those have a value as a filter, three a range
and one an upload. Four have marks and two examples. The writer sets prices, and after every 18 adds
and removes a picture. It goes on until the index has dropped its oldest versions, which it does past 1,000.
Half way, another process adds so many pictures at once that the files of derived vectors are written anew.
The clients run on the same machine. Memory is read from /proc, so this needs Linux.
"""

import argparse
import base64
import re
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from common import finish, rounded
from large_index import large_index

from aspect_fsl.search.derived import LEAST_ROWS
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch, Embeddings, Picture

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Command

CLIENTS, WRITES = 32, 1100
SHARES = {"saved": 8, "value": 2, "range": 3, "upload": 1, "marks": 4, "examples": 2}
WRITE = {"Authorization": "Bearer write"}


def asked(rng, rows, files):
    """A kind of search, and one of that kind."""
    query, *others = (f"{each:07}.jpg" for each in rng.integers(rows, size=7))
    saved, low = {"query": query, "aspect": "hue"}, float(rng.integers(180_000)) / 100
    kind = rng.choice(list(SHARES), p=np.array(list(SHARES.values())) / sum(SHARES.values()))
    if kind == "upload":
        picture = base64.b64encode(files[rng.integers(len(files))].read_bytes()).decode()
        return kind, saved | {"query": {"base64": picture}}
    return kind, {
        "saved": saved,
        "value": saved | {"where": {"shelf": "7"}},
        "range": saved | {"where": {"price": {"min": low, "max": low + 200}}},
        "examples": {"query": query, "examples": others[:4]},
        "marks": {"query": query, "like": others[:3], "dislike": others[3:]},
    }[kind]


def timed(call, *words, **options):
    start = time.perf_counter()
    try:
        failed = not call(*words, **options).is_success
    except httpx.TransportError:
        failed = True
    return time.perf_counter() - start, failed


def add_and_remove(client, file):
    added = timed(
        client.put, f"/pictures/new/{file.name}", content=file.read_bytes(), headers=WRITE
    )
    return added, timed(client.delete, f"/pictures/new/{file.name}", headers=WRITE)


def add_many(path):
    """Their embeddings are those of the first pictures."""

    def batch(view):
        ids = view.settings.next_id + np.arange(LEAST_ROWS)
        hashes = np.random.default_rng(ids[0]).integers(2**63, size=len(ids))
        pairs = zip(ids.tolist(), hashes.tolist(), strict=True)
        rows = view.embeddings(np.arange(len(ids)) % len(view))
        return Batch(
            replace(view.settings, next_id=int(ids[-1]) + 1),
            [Picture(id, f"more/{id}.jpg", hash, "") for id, hash in pairs],
            [Embeddings(view.settings.encoder, hashes, rows)],
        )

    store_at(path).append(batch)


def under_load(client, path, rows, files, seconds, memory):
    start, done = time.perf_counter(), threading.Event()

    def search(number):
        rng, found = np.random.default_rng(number), []
        while not done.is_set():
            kind, body = asked(rng, rows, files)
            found.append((kind, *timed(client.post, "/search", json=body)))
        return found

    with ThreadPoolExecutor(CLIENTS) as pool:
        running, writes, most = pool.map(search, range(CLIENTS)), [], 0
        rng = np.random.default_rng(0)
        while len(writes) < WRITES or time.perf_counter() < start + seconds:
            for _ in range(18):
                row, price = f"/rows/{rng.integers(rows):07}.jpg", round(2000 * rng.random(), 3)
                writes.append(timed(client.patch, row, json={"price": price}, headers=WRITE))
            writes += add_and_remove(client, files[len(writes) // 20])
            most = max(most, memory())
            if len(writes) == WRITES // 40 * 20:
                add_many(path)
        done.set()
        kinds, times, failures = map(
            np.array, zip(*(e for own in running for e in own), strict=True)
        )
    return {
        "seconds": (spent := time.perf_counter() - start),
        "searches_per_second": len(times) / spent,
        "median_ms": 1000 * np.median(times),
        "p99_ms": 1000 * np.percentile(times, 99),
        "longest_ms": 1000 * times.max(),
        "median_ms_by_kind": {each: 1000 * np.median(times[kinds == each]) for each in SHARES},
        "p99_ms_by_kind": {e: 1000 * np.percentile(times[kinds == e], 99) for e in SHARES},
        "writes": len(writes),
        "write_ms": {"median": 1000 * median(e for e, _ in writes), "most": 1000 * max(writes)[0]},
        "errors": int(failures.sum()) + sum(failed for _, failed in writes),
        "service_gb": most,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=120, help="at least")
    parser.add_argument(
        "--keep", type=Path, help="a folder to keep the indexes in, for the next run"
    )
    args, serve, figures = parser.parse_args(), Command(), {"add_ms": {}}
    files = sorted((args.data / "fashion/images").iterdir())

    def memory():
        status = Path(f"/proc/{serve.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1e6

    with tempfile.TemporaryDirectory() as work:
        try:
            for rows in (1000, args.rows):
                path = large_index(args.data, args.keep or Path(work), rows)
                with httpx.Client(
                    base_url=serve("serve", path, "--write-token", "write"), timeout=120
                ) as client:
                    figures["add_ms"][rows] = 1000 * median(
                        add_and_remove(client, each)[0][0] for each in files[-9:]
                    )
                    if rows == args.rows:
                        figures |= under_load(client, path, rows, files, args.seconds, memory)
        finally:
            serve.kill()
    finish(rounded(figures | {"rows": args.rows}))
