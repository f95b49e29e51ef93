"""Conditions on a column, which each store compiles in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class OneOf:
    column: str
    cells: frozenset[str]

    def admits(self, cell: str) -> bool:
        return cell in self.cells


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


Predicate = OneOf | Between
# A picture must pass them all.
Filter = Sequence[Predicate]
