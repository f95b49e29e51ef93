"""Something of every picture at once, without holding all their embeddings or rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from aspect_fsl.aspects.scan import Measure
from aspect_fsl.model.interrupts import interruption_point
from aspect_fsl.search.codes import Codes, derived
from aspect_fsl.search.derived import Derived
from aspect_fsl.search.snapshot import Snapshot
from aspect_fsl.stores.base import View

CHUNK, MEASURED = 2**13, 2**9
# A smaller collection stays mapped, so that searches beside the pass do not slow down.
MOST_HELD = 50_000
VALUES = "values"


def chunks(ids: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(ids), CHUNK):
        interruption_point()
        yield ids[start : start + CHUNK]


def let_go(now: Snapshot) -> None:
    if len(now.view) > MOST_HELD:
        now.view.let_go()


def measured(
    now: Snapshot, ids: np.ndarray, measure: Measure, named: Sequence[Codes] = ()
) -> np.ndarray:
    """What it makes of each picture, with the help of what some aspects' codes keep."""
    found, kept = np.zeros(0, np.float32), [each for each in named if each.has_points]
    for start in range(0, len(ids), MEASURED):
        interruption_point()
        parts = now.stored_parts(some := ids[start : start + MEASURED], False)
        for each in kept:
            each.rows.update(now.view, some)
            each.recall(now, parts, some)
        own = measure(parts)[0].cpu().numpy()
        found = found if start else np.empty((len(ids), *own.shape[1:]), own.dtype)
        found[start : start + MEASURED] = own
        if start and not start % CHUNK:
            let_go(now)
    return found


def kept_for_each(
    now: Snapshot, name: object, made_from: object, measure: Measure, named: Sequence[Codes] = ()
) -> Derived:
    """Rows whose `VALUES` are what it makes of a picture, (few, width)."""
    shape = tuple(measure(now.sample[:, :1]).shape[2:])
    row = np.dtype([(VALUES, "<f4", shape)])

    def work(view: View, ids: np.ndarray) -> np.ndarray:
        return measured(now.of(view), ids, measure, named).reshape(len(ids), -1).view(row)[:, 0]

    return derived(now, name, made_from, row, work)


def names_and_hashes(now: Snapshot, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    names, hashes = np.empty(len(ids), object), np.empty(len(ids), np.int64)
    pictures = (each for some in chunks(ids) for each in now.view.pictures(some))
    for place, each in enumerate(pictures):
        names[place], hashes[place] = each.name, each.hash
    return names, hashes
