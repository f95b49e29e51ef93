"""The folder store beside Lance: kills, syncs, reading and writing.

It needs `pip install pylance`, and strace.
"""

import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median

import lance
import numpy as np
import pyarrow as pa
from common import finish, rounded

from aspect_fsl.stores.batch import ADDED, Batch, Embeddings, Picture
from aspect_fsl.stores.folder.store import Folder
from aspect_fsl.stores.settings import Settings, StoredModel, digest

ROWS, WIDTH, KILLS = 100_000, 3264, 10
SETTINGS = Settings(digest(), "fp32", True, StoredModel(f"model-{digest()}", {}, {}), "pictures")


def embeddings_of(ids):
    return np.repeat((ids % 2000).astype(np.float16)[:, None], WIDTH, axis=1)


def touch(rows):
    """It reads every byte, and computes next to nothing."""
    return rows.view(np.uint64).max(axis=1)


class Ours:
    def __init__(self, folder):
        self.store = Folder(Path(folder))

    def __len__(self):
        with self.store.view() as view:
            return len(view)

    def add(self, ids):
        pictures = [Picture(id, f"{id}.jpg", id, ADDED) for id in ids.tolist()]
        new = Embeddings(SETTINGS.encoder, ids, embeddings_of(ids))
        batch = Batch(replace(SETTINGS, next_id=pictures[-1].id + 1), pictures, [new])
        self.store.append(lambda view: batch)

    def read_all(self):
        with self.store.view() as view:
            return view.scan(touch)

    def read(self, ids):
        with self.store.view() as view:
            return view.embeddings(ids)

    def set_cell(self, id):
        given = {"colour": "red"}
        self.store.append(
            lambda view: Batch(view.settings, [view.pictures([id])[0]._replace(given=given)])
        )


class Lance:
    def __init__(self, folder):
        self.folder = folder
        self.data = lance.dataset(folder) if any(Path(folder).iterdir()) else None

    def __len__(self):
        return self.data.count_rows()

    def add(self, ids):
        rows = pa.FixedSizeListArray.from_arrays(embeddings_of(ids).ravel(), WIDTH)
        names = [f"{id}.jpg" for id in ids]
        new = pa.table({"id": ids, "name": names, "colour": [""] * len(ids), "embedding": rows})
        mode = "create" if self.data is None else "append"
        self.data = lance.write_dataset(new, self.folder, mode=mode)

    def read_all(self):
        # Small batches are faster than its default, for rows so wide.
        batches = self.data.to_batches(columns=["embedding"], batch_size=128)
        return np.concatenate([touch(as_rows(each["embedding"])) for each in batches])

    def read(self, ids):
        return as_rows(self.data.take(ids, columns=["embedding"])["embedding"].combine_chunks())

    def set_cell(self, id):
        self.data.update({"colour": "'red'"}, where=f"id = {id}")


def as_rows(column):
    return column.flatten().to_numpy().reshape(-1, WIDTH)


def milliseconds(job, arguments):
    times = []
    for each in arguments:
        start = time.perf_counter()
        job(*each)
        times.append(1000 * (time.perf_counter() - start))
    return median(times)


def writer(kind, folder, writes):
    """The command of a process that adds one picture after another, and prints each id that is saved."""
    return [sys.executable, __file__, kind.__name__, folder, str(writes)]


def syncs(kind, folder):
    trace = ["strace", "--follow-forks", "--trace=fsync,fdatasync,msync,syncfs,sync_file_range"]
    run = subprocess.run([*trace, *writer(kind, folder, 1)], capture_output=True, check=True)
    return len(re.findall(rb"sync\w*\(", run.stderr))


def is_whole_after_a_kill(kind, folder, delay):
    with subprocess.Popen(writer(kind, folder, sys.maxsize), stdout=subprocess.PIPE) as process:
        first = process.stdout.readline()
        time.sleep(delay)
        process.kill()
        last = int([first, *process.stdout.read().split()][-1])
    ids = np.arange(ROWS, len(store := kind(folder)))
    return len(store) > last and np.array_equal(store.read(ids), embeddings_of(ids))


def measured(kind, folder):
    rng, store = np.random.default_rng(0), kind(folder)
    store.add(np.arange(ROWS))
    some = [[np.sort(rng.choice(ROWS, 120, replace=False))] for _ in range(51)]
    assert np.array_equal(store.read(*some[0]), embeddings_of(*some[0]))
    return {
        "read_all_ms": milliseconds(store.read_all, [[]] * 11),
        "read_some_ms": milliseconds(store.read, some),
        "syncs": syncs(kind, folder),
        "whole": sum(is_whole_after_a_kill(kind, folder, each) for each in rng.random(KILLS) / 2),
    }


def cell_time(kind, folder):
    """In a store of its own, since Lance moves a row that changes."""
    (store := kind(folder)).add(np.arange(ROWS))
    return {"set_cell_ms": milliseconds(store.set_cell, [[id] for id in range(0, ROWS, 4000)])}


if __name__ == "__main__" and sys.argv[1:]:
    store = {"Ours": Ours, "Lance": Lance}[sys.argv[1]](sys.argv[2])
    for _, id in zip(range(int(sys.argv[3])), count(len(store))):
        store.add(np.array([id]))
        print(id, flush=True)
elif __name__ == "__main__":
    results = {"rows": ROWS, "kills": KILLS, "Ours": {}, "Lance": {}}
    for kind in (Ours, Lance):
        for job in (measured, cell_time):
            with tempfile.TemporaryDirectory() as folder:
                results[kind.__name__] |= job(kind, folder)
    finish(rounded(results))
