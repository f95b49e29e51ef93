"""An aspect as a value. Nothing else turns embeddings into distances."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Parts:
    """Embeddings by their parts. All have the same leading dimensions, such as (tasks, N).

    Attributes:
        learned: What a mask multiplies, (..., D, H, W).
        raw: Blocks of the backbone's own features for the weight-free term, (..., F). F may be 0.
        meaning: The vision-language embedding, of length 1, (..., M), if the model has one.
        windows: The meanings of each picture's windows as an index packs them, if they were read.
    """

    learned: Tensor
    raw: Tensor
    meaning: Tensor = None  # type: ignore[assignment]
    windows: Any = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Parts":
        return Parts(*(change(part) for part in vars(self).values() if part is not None))

    def __getitem__(self, key: Any) -> "Parts":
        return self.map(lambda part: part[key])

    def joined(self, other: "Parts") -> "Parts":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Parts(*(torch.cat(pair) for pair in pairs if pair[0] is not None))

    def take(self, ids: Tensor) -> "Parts":
        """The rows (tasks, N), or the means of the rows (tasks, N, K). Padding, -1, gives row 0."""
        return self.map(lambda part: rows(part, ids).mean(2) if ids.ndim == 3 else rows(part, ids))


def rows(table: Tensor, ids: Tensor) -> Tensor:
    # Unlike indexing, this has a backward pass that is fast and deterministic on a CPU.
    return F.embedding(ids.clamp(min=0), table.flatten(1)).view(*ids.shape, *table.shape[1:])


class Term:
    """One summand of an aspect's distance. A leading dimension of 1 serves every task."""

    has_exact_points = True

    def points(self, parts: Parts) -> Tensor:
        """Vectors whose squared distance is the term's, from (tasks, N, ...) to (tasks, N, F)."""
        raise NotImplementedError

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        # From direct differences: as matrix products they would cancel among near-duplicates.
        return (self.points(candidates) - self.points(query)).square().sum(dim=2)


@dataclass(frozen=True)
class Mask(Term):
    """‖mask ⊙ (query - candidate)‖² over the learned part (Trinh 2022, section 5.4).

    Attributes:
        values: (tasks, D, H, W).
        to_unit_length: Whether masked embeddings are scaled to length 1 first.
    """

    values: Tensor
    to_unit_length: bool = False

    def points(self, parts: Parts) -> Tensor:
        points = (parts.learned * self.values[:, None]).flatten(2)
        return F.normalize(points, dim=2) if self.to_unit_length else points

    def _weights(self, parts: Parts) -> Tensor:
        return self.values.square().expand(-1, *parts.learned.shape[2:]).flatten(1)[:, None]

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        if self.to_unit_length:
            return super().distances(query, candidates)
        # One pass over a gallery, where masking it first would take three.
        given, asked = torch.broadcast_tensors(candidates.learned, query.learned)
        return (self._weights(query) @ F.mse_loss(given, asked, reduction="none").flatten(2).mT)[
            :, 0
        ]

    def table(self, queries: Parts, candidates: Parts) -> Tensor:
        """For training, (tasks, queries, candidates), as matrix products."""
        weights = self._weights(queries)
        (asked, given) = (each.learned.flatten(2) for each in (queries, candidates))
        own = (weights * asked.square()).sum(dim=2, keepdim=True)
        given = given.mT.squeeze(0)
        return own + weights @ given.square() - 2 * (weights * asked) @ given


@dataclass(frozen=True)
class Meaning(Term):
    """Squared distance between vision-language embeddings."""

    def points(self, parts: Parts) -> Tensor:
        return parts.meaning


@dataclass(frozen=True)
class Direction(Term):
    """As `Meaning`, once they are less a `centre`, multiplied by a matrix, and at length 1 again."""

    turn: Tensor
    centre: Tensor | float

    def points(self, parts: Parts) -> Tensor:
        return F.normalize((parts.meaning - self.centre) @ self.turn, dim=-1)


@dataclass(frozen=True)
class Aspect:
    """A respect in which pictures are alike, for each of some tasks: a weighted sum of terms.

    Attributes:
        terms: Each with its weight: a number, or one for each task, (tasks, 1).
        name: What it is called, if it is one aspect that has a name.
    """

    terms: tuple[tuple[Any, Term], ...]
    name: str | None = None

    @classmethod
    def of(cls, term: Term, weight: float = 1.0) -> "Aspect":
        return cls(((weight, term),))

    def __add__(self, other: "Aspect") -> "Aspect":
        return Aspect(self.terms + other.terms)

    def __mul__(self, factor: float | Tensor) -> "Aspect":
        return Aspect(tuple((factor * weight, term) for weight, term in self.terms), self.name)

    @property
    def mask(self) -> Mask:
        """The term that training shapes."""
        return next(term for _, term in self.terms if isinstance(term, Mask))

    def distances(self, query: Parts, candidates: Parts) -> Tensor:
        """From each task's query, (tasks, 1, ...), to its candidates, (tasks, N, ...): (tasks, N)."""
        each = [weight * term.distances(query, candidates) for weight, term in self.terms]
        return sum(each[1:], each[0])

    def points(self, parts: Parts) -> Tensor:
        """Vectors whose squared distance is the aspect's, (tasks, N, F)."""
        terms = [(torch.as_tensor(weight), term) for weight, term in self.terms]
        each = [(weight.sqrt(), term.points(parts)) for weight, term in terms if weight.any()]
        return torch.cat([root[..., None].to(points) * points for root, points in each], dim=2)
