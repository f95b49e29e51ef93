"""A picture's position along values that have an order."""

from dataclasses import dataclass

from torch import Tensor

from .aspect import Parts, Term
from .fits import Fits
from .teaching import Head


@dataclass(frozen=True, eq=False)
class Position(Term):
    """From 0 at the first value to K - 1 at the last, (..., 1)."""

    head: Head
    ranks: Tensor

    def points(self, parts: Parts) -> Tensor:
        shares = self.head.points(parts)[..., : len(self.ranks)] * (self.ranks >= 0)
        return (shares @ self.ranks / (shares.sum(dim=-1) + 1e-9))[..., None]


def fit_position(
    fits: Fits, head: Head, labelled: Parts, labels: Tensor, ranks: Tensor
) -> Position:
    return Position(head, ranks.to(labels).nan_to_num(-1))
