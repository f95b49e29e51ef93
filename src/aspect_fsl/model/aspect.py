"""An aspect as a value. Nothing else turns embeddings into distances."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from weakref import WeakKeyDictionary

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
        known: What `remembered` methods have made of these pictures, for as long as their owners last.
        source: The pictures that these are a `view` of, and where in those they lie.
    """

    learned: Tensor
    raw: Tensor
    meaning: Tensor = None  # type: ignore[assignment]
    windows: Any = None
    known: WeakKeyDictionary[Any, Tensor] = field(default_factory=WeakKeyDictionary, init=False)
    source: "tuple[Parts, Any] | None" = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Parts":
        own = self.learned, self.raw, self.meaning, self.windows
        found: list[Any] = [change(part) for part in own if part is not None]
        return Parts(*found)

    def __getitem__(self, key: Any) -> "Parts":
        return self.map(lambda part: part[key])

    def view(self, key: Any) -> "Parts":
        """As indexing, but what is `remembered` is worked out for all, and shared."""
        own = self[key]
        return Parts(own.learned, own.raw, own.meaning, own.windows, (self, key))

    def take(self, ids: Tensor) -> "Parts":
        """The rows (tasks, N), or the means of the rows (tasks, N, K). Padding, -1, gives row 0."""
        return self.map(lambda part: rows(part, ids).mean(2) if ids.ndim == 3 else rows(part, ids))


def remembered(method: Callable[[Any, Parts], Tensor]) -> Callable[[Any, Parts], Tensor]:
    """For a class's one costly method. Blocks share inputs, and many searches share their pictures."""

    @wraps(method)
    def once(self: Any, parts: Parts) -> Tensor:
        if (found := parts.known.get(self)) is not None:
            return found
        found = (
            once(self, parts.source[0])[parts.source[1]] if parts.source else method(self, parts)
        )
        return parts.known.setdefault(self, found)

    return once


def rows(table: Tensor, ids: Tensor) -> Tensor:
    # Unlike indexing, this has a backward pass that is fast and deterministic on a CPU.
    return F.embedding(ids.clamp(min=0), table.flatten(1)).view(*ids.shape, *table.shape[1:])


def counts(weight: float | Tensor) -> bool:
    return bool(weight.any() if isinstance(weight, Tensor) else weight)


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
        terms = [each for each in self.terms if counts(each[0])] or self.terms
        each = [weight * term.distances(query, candidates) for weight, term in terms]
        return sum(each[1:], each[0])

    def among(self, sample: Parts) -> Tensor:
        """Between some pairs of a sample's pictures, (pairs,)."""
        places = torch.arange(min(256, len(sample.raw)))
        return self.distances(*(sample.view((None, e)) for e in (places, places.roll(1))))[0]

    def points(self, parts: Parts) -> Tensor:
        """Vectors whose squared distance is the aspect's, (tasks, N, F)."""
        terms = [(torch.as_tensor(weight), term) for weight, term in self.terms]
        each = [(weight.sqrt(), term.points(parts)) for weight, term in terms if weight.any()]
        return torch.cat([root[..., None].to(points) * points for root, points in each], dim=2)
