"""Conditions on a picture, which each store compiles in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class OneOf:
    column: str
    cells: frozenset[str]

    def admits(self, cell: str) -> bool:
        return cell in self.cells


@dataclass(frozen=True)
class NoneOf:
    """An empty cell passes."""

    column: str
    cells: frozenset[str]

    def admits(self, cell: str) -> bool:
        return not cell or cell not in self.cells


@dataclass(frozen=True)
class Between:
    """For a column whose filled cells are all written like -1234.5. Both ends count."""

    column: str
    low: float
    high: float

    def admits(self, cell: str) -> bool:
        try:
            return self.low <= float(cell) <= self.high
        except ValueError:
            return False


@dataclass(frozen=True, eq=False)
class Among:
    """Some pictures, by id."""

    ids: np.ndarray


Predicate = OneOf | NoneOf | Between | Among
# A picture must pass them all.
Filter = Sequence[Predicate]


def passes(predicate: Predicate, id: int, row: Mapping[str, str]) -> bool:
    if isinstance(predicate, Among):
        return id in predicate.ids
    return predicate.admits(row.get(predicate.column, ""))
