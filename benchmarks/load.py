"""The service under 32 clients and a writer, its memory, and what adding a picture costs.

Of ten searches, seven are in a saved aspect (one of them filtered), two have marks and one has examples.
The clients run on the same machine. Memory is read from /proc, so this needs Linux.
"""

import argparse
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from common import finish, rounded
from large_index import large_index

from aspect_fsl import default_model

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Command

CLIENTS = 32
WRITE = {"Authorization": "Bearer write"}


def asked(rng, rows):
    query, *others = (f"{each:07}.jpg" for each in rng.integers(rows, size=7))
    kinds = [{"aspect": "hue"}] * 6 + [
        {"aspect": "hue", "where": {"shelf": "7"}},
        {"examples": others[:4]},
    ]
    kinds += [{"like": others[:3], "dislike": others[3:]}] * 2
    return {"query": query} | kinds[rng.integers(10)]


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


def under_load(client, rows, files, seconds, memory):
    end = time.perf_counter() + seconds

    def search(number):
        rng, found = np.random.default_rng(number), []
        while time.perf_counter() < end:
            found.append(timed(client.post, "/search", json=asked(rng, rows)))
        return found

    with ThreadPoolExecutor(CLIENTS) as pool:
        running, writes, most = pool.map(search, range(CLIENTS)), [], 0
        while time.perf_counter() < end:
            writes += add_and_remove(client, files[len(writes) // 2])
            most = max(most, memory())
            time.sleep(1)
        times, failures = np.array([each for found in running for each in found]).T
    return {
        "searches_per_second": len(times) / (time.perf_counter() - end + seconds),
        "median_ms": 1000 * np.median(times),
        "p99_ms": 1000 * np.percentile(times, 99),
        "writes": len(writes),
        "errors": int(failures.sum()) + sum(failed for _, failed in writes),
        "service_gb": most,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the collections; see docs/results.md")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=120)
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
                large_index(
                    args.data, default_model(), path := (args.keep or Path(work)) / str(rows), rows
                )
                with httpx.Client(
                    base_url=serve("serve", path, "--write-token", "write"), timeout=120
                ) as client:
                    figures["add_ms"][rows] = 1000 * median(
                        add_and_remove(client, each)[0][0] for each in files[-9:]
                    )
                    if rows == args.rows:
                        figures |= under_load(client, rows, files, args.seconds, memory)
        finally:
            serve.kill()
    finish(rounded(figures | {"rows": args.rows, "seconds": args.seconds}))
