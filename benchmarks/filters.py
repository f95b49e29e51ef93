"""Filters among a million rows in both stores, and the costliest requests within the service's limits.

A time is that of the first ten rows that pass, with their total. The model is tiny, since filters on
columns read no embedding. $POSTGRES_BIN names the programs of a PostgreSQL with pgvector.
"""

import argparse
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import psycopg
import torch
from common import finish, rounded, timed
from large_index import index_of_rows

from aspect_fsl import AspectCTMConfig, AspectCTMModel, Index
from aspect_fsl.data.cells import as_cell
from aspect_fsl.ingest.copy import copied
from aspect_fsl.stores import store_at
from aspect_fsl.stores.batch import Batch, coded
from aspect_fsl.web.bodies import MAX_COLUMNS, MAX_CONDITIONS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from clients import client_of
from servers import postgres

RANGES = {
    "price": {"min": 100, "max": 300},
    "cost": {"min": "$1,000", "max": "$3,000"},
    "added": {"min": "2021-01-01", "max": "2021-06-30"},
}
WRITTEN = {"price": 150.125, "cost": "$1,234.56", "added": "2021-03-04 05:06:07"}
ROUNDS = 7


def with_columns(path, columns):
    def batch(view):
        table = dict(view.table()) | columns
        return Batch(replace(view.settings, columns=list(table)), table=table)

    store_at(path).append(batch)


def column(cells, count):
    return coded(np.arange(count), cells, count)


def shop(path, count):
    """`price` has 200,000 values, and `cost` and `added` have about one for each row."""
    model, rng = AspectCTMModel(AspectCTMConfig(backbone="test_resnet")), np.random.default_rng(0)
    index_of_rows([rng.random((count, model.config.embedding_dim), "f4")], model, path, count)
    moments = np.datetime64("2020-01-01") + rng.integers(15 * 10**7, size=count).astype("m8[s]")
    cost = (f"${each / 100:,.2f}" for each in rng.integers(2 * 10**6, size=count).tolist())
    with_columns(
        path, {"cost": column(cost, count), "added": column(moments.astype(str).tolist(), count)}
    )


def ranges(place):
    index, writer, found = Index(place), Index(place), {}
    for heading, ends in RANGES.items():

        def seconds(where={heading: ends}):  # noqa: B006
            return timed(index.rows, where=where, limit=10)[1]

        first, later, written = seconds(), [seconds() for _ in range(ROUNDS)], []
        for number in range(ROUNDS):
            writer.update(f"{number:07}.jpg", {heading: WRITTEN[heading]})
            written.append(seconds())
        found[heading] = {"first": first, "later": median(later), "written": max(written)}
    print(rounded(found), file=sys.stderr, flush=True)
    return found


def in_sql(url):
    """The same count on a column of numbers with no index, as a shop's own table would have."""
    with psycopg.connect(url) as connection:
        ask = connection.execute
        ask(
            "CREATE TABLE own AS SELECT id, (cells ->> 'price')::numeric AS price FROM aspect_fsl.pictures"
        )
        text = "SELECT count(*) FROM own WHERE price BETWEEN 100 AND 300"
        return median(timed(ask, text)[1] for _ in range(ROUNDS))


def costliest(path, count):
    """The CPU that one request takes.

    There are as many columns as a request may name, of numbers or of lists, with a value for each row.
    """
    rng, listed = np.random.default_rng(0), range(1, MAX_CONDITIONS // MAX_COLUMNS + 1)
    numbers = column(map(str, rng.permutation(count).tolist()), count)
    lists = column((as_cell(["sale", f"tag {each}"]) for each in range(count)), count)
    names = [f"n{each}" for each in range(MAX_COLUMNS - 2)] + ["t0", "t1"]
    with_columns(path, {name: numbers if name[0] == "n" else lists for name in names})
    conditions = {
        "the first, which types every column": lambda name: "1.." if name[0] == "n" else "sale",
        "ranges": lambda name: [f"{e}..{count - e}" for e in listed] if name[0] == "n" else "sale",
        "values": lambda name: [f"{e}.0" if name[0] == "n" else f"TAG {e}" for e in listed],
        "ambiguous commas": lambda name: (
            [f"{e},5" for e in listed[::2]] if name[0] == "n" else "sale"
        ),
        "unknown": lambda name: {"not": [f"tag {e} of " * 8 for e in listed]},
    }
    found = {}
    with client_of(path, prepared=True) as client, warnings.catch_warnings(action="ignore"):
        for kind, condition in conditions.items():
            body = {"query": "0000000.jpg", "where": {e: condition(e) for e in names}}
            start = time.process_time()
            status = client.post("/search", json=body).status_code
            found[kind] = {"seconds": time.process_time() - start, "status": status}
            print(kind, found[kind], file=sys.stderr, flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    count = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as work, torch.no_grad():
        shop(path := Path(work, "index"), count)
        figures = {"rows": count, "folder": ranges(path)}
        with postgres() as server, store_at(path).view() as view:
            # These rows have no files to make thumbnails of.
            store_at(server.url).append(lambda _: replace(copied(view), copies=()))
            figures |= {"postgres": ranges(server.url), "sql": in_sql(server.url)}
        figures["costliest"] = costliest(path, count)
    finish(rounded(figures))
