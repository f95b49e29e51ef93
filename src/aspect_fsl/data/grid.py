"""Find rows of an attribute table that equal a given row in some columns, without listing pairs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from math import comb

import numpy as np

from aspect_fsl.data.tasks import NONE

DRAWS = 32
SUBSETS_PER_LEVEL = 6
# More columns have too many subsets to try. Where no row matches in all, the best of a pool serve.
MOST_COLUMNS, POOL = 13, 512
# Of sorted rows, over all orders that are kept.
MOST_KEPT = 2**23

# Takes the drawn rows, (some, DRAWS), and the numbers of the wanted rows they were drawn for.
Accept = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Grid:
    """A table of value codes, (rows, columns), in which `NONE` marks an empty cell.

    An empty cell is neither equal to anything nor different from anything.
    """

    def __init__(self, codes: np.ndarray, rng: np.random.Generator) -> None:
        self.codes = codes
        self.rng = rng
        self._empty = np.ascontiguousarray(codes.T == NONE)
        # A row's key is a wrapping dot product with these, so any number of columns fits 64 bits.
        self._multipliers = rng.integers(1, 2**63, size=(codes.shape[1],))
        self._sorted: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def differs(self, rows: np.ndarray, column: int, values: np.ndarray) -> np.ndarray:
        """Whether each of `rows`, (n, draws), is known to differ from its value, (n,)."""
        found = self.codes[rows, column]
        return (found != NONE) & (found != values[:, None])

    def closest(
        self, wanted: np.ndarray, equal: Sequence[int], rest: Sequence[int], accept: Accept
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw accepted rows that match in `equal`, and in as many columns of `rest` as possible.

        Returns:
            The draws, (wanted, DRAWS), with `NONE` for rejected ones, and for each wanted row
            whether some column of `rest` had to be given up.
        """
        found = np.full((len(wanted), DRAWS), NONE)
        relaxed = np.ones(len(wanted), dtype=bool)
        pending = np.arange(len(wanted))
        for kept in self._subsets(rest) if len(rest) <= MOST_COLUMNS else [tuple(rest)]:
            rows = self._draw(wanted[pending], (*equal, *kept))
            rows[~accept(rows, pending)] = NONE
            done = (rows != NONE).any(axis=1)
            found[pending[done]] = rows[done]
            relaxed[pending[done]] = len(kept) < len(rest)
            pending = pending[~done]
            if not len(pending):
                break
        if len(rest) > MOST_COLUMNS:
            for some in np.array_split(pending, len(pending) // 64 + 1):
                rows = self._draw(wanted[some], tuple(equal), POOL)
                rows[~accept(rows, some)] = NONE
                cells = self.codes[rows]
                matches = ((cells == wanted[some, None]) & (cells != NONE))[..., rest].sum(axis=2)
                best = np.where(rows == NONE, 1, -matches).argsort(axis=1, kind="stable")
                found[some] = np.take_along_axis(rows, best[:, :DRAWS], axis=1)
        return found, relaxed

    def _subsets(self, columns: Sequence[int]) -> Iterator[tuple[int, ...]]:
        """Subsets from the largest to the empty one; a sample where a size has too many."""
        for size in range(len(columns), -1, -1):
            if size == len(columns) - 1 or comb(len(columns), size) <= SUBSETS_PER_LEVEL:
                yield from combinations(self.rng.permutation(columns).tolist(), size)
            else:
                for _ in range(SUBSETS_PER_LEVEL):
                    yield tuple(self.rng.choice(columns, size, replace=False).tolist())

    def _draw(self, wanted: np.ndarray, columns: tuple[int, ...], draws: int = DRAWS) -> np.ndarray:
        columns = tuple(sorted(columns))
        if columns not in self._sorted:
            if len(self._sorted) * len(self.codes) > MOST_KEPT:
                self._sorted.clear()
            filled = np.flatnonzero(~self._empty[list(columns)].any(axis=0))
            keys = self._keys(self.codes, columns)[filled]
            order = keys.argsort(kind="stable")
            self._sorted[columns] = keys[order], np.append(filled[order], NONE)
        keys, rows = self._sorted[columns]
        wanted_keys = self._keys(wanted, columns)
        start = np.searchsorted(keys, wanted_keys)
        count = np.searchsorted(keys, wanted_keys, side="right") - start
        # Each draw is from its own slice, so that a small group is seen whole.
        slices = self.rng.random((len(wanted), draws)).argsort(axis=1)
        position = (slices + self.rng.random((len(wanted), 1))) / draws
        drawn = rows[start[:, None] + (position * count[:, None]).astype(int)]
        return np.where(count[:, None] > 0, drawn, NONE)

    def _keys(self, codes: np.ndarray, columns: tuple[int, ...]) -> np.ndarray:
        return codes @ (self._multipliers * np.isin(np.arange(codes.shape[1]), columns))
